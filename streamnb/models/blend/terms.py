"""Count terms, which are naive Bayes and AODE evidence from a row's keys, and the first mixer."""

import math

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.lanes import LANES, Lanes, load, log, single, splat, store, unsigned
from streamnb.core.state import Floats, Longs, Singles, State
from streamnb.models.base import Work
from streamnb.models.blend.board import (
    KEYS,
    MIXED,
    RECENT_PRIOR,
    TREES,
    Board,
    indicator,
    pace_of,
    softmax_residual,
    t,
)
from streamnb.models.blend.keys import (
    FAST,
    OWNER,
    ROWS_COUNTED,
    SLOW,
    RowKeys,
    look_up,
    remember_tokens,
    train_weights,
)
from streamnb.models.blend.mixer import Mixer, combine, train
from streamnb.models.blend.subsets import Subset, Subsets, hash_genes, subset_key
from streamnb.models.key_table import use_key
from streamnb.models.tokens import KINDS, Keys, extract
from streamnb.models.window import place_of

# The mixer's inputs: the early votes, the tokens of each kind, then a slow and a fast term per subset.
FIRST_KIND = TREES
FIRST_SUBSET = FIRST_KIND + KINDS

# In rows, when the classes are even.
_SLOW_MEMORY, _FAST_MEMORY, _SMOOTHING = 300, 6, 1.5
_YOUNG_ROWS = 100


class Terms(State):
    board: Board
    keys: RowKeys
    tokens: Keys
    owner: Singles  # per subset: the mark on its keys
    mixer: Mixer
    # Blind to the latest rows, and used once labels have come late.
    steady_mixer: Mixer
    late: bool

    # Of the row at hand.
    inputs: Singles
    per_prior: Singles
    kind_size: Singles
    t: Floats

    scratch = ("inputs", "per_prior", "kind_size")

    def __init__(self, board: Board) -> None:
        self.board, self.keys, self.tokens = board, RowKeys(board), Keys(rich=True)
        self.subsets: list[Subset] = []
        self.t = np.array([t("alpha", 1.5)], float)
        self.kind_size = np.zeros(KINDS, np.float32)
        weights, squares = np.zeros((2, FIRST_SUBSET), np.float32)
        weights[KEYS] = weights[FIRST_KIND:] = 0.3
        self.mixer, self.steady_mixer = Mixer(t("mr", 0.02)), Mixer(t("mr", 0.02))
        self.mixer.start(weights, squares)
        squares[RECENT_PRIOR:FIRST_KIND] = np.inf
        self.steady_mixer.start(weights, squares)

    def reshape(self) -> None:
        self.make_room()
        self.keys.reshape()
        self.inputs = np.zeros(len(self.mixer.weight) * self.board.stride, np.float32)
        self.per_prior = np.zeros(self.board.stride, np.float32)

    def make_room(self) -> None:
        """Before the table grows, clear out the keys of subsets that are no longer counted."""
        table = self.keys.table
        if table.wants_to_grow:
            owners = table.rows[:, OWNER]
            table.remove((owners != 0) & ~np.isin(owners, self.owner))
        table.fit(self.board.stride)

    def usefulness(self) -> Floats:
        """Per subset, how much the mixer leans on it."""
        weights = self.mixer.weight[FIRST_SUBSET : FIRST_SUBSET + 2 * len(self.subsets)]
        leaning: Floats = np.abs(weights[SLOW::2]) + np.abs(weights[FAST::2])
        return leaning

    def install(self, subsets: list[Subset], rows: int) -> None:
        """Count these subsets from now on. Those that stay keep their weights; new ones read so many rows."""
        if subsets == self.subsets:
            return
        known = {tuple(subset): index for index, subset in enumerate(self.subsets)}
        former = np.array([known.get(tuple(subset), -1) for subset in subsets], np.int64)
        self._rewire(self.mixer, former, steady=False)
        self._rewire(self.steady_mixer, former, steady=True)
        self.subsets = subsets
        self.keys.subsets.assign(subsets)
        self.owner = np.array([_mark(subset) for subset in subsets], np.float32)
        self.reshape()
        new = np.flatnonzero(former < 0)
        _count_window(self, Subsets([subsets[index] for index in new]), self.owner[new], rows)

    def _rewire(self, mixer: Mixer, former: Longs, steady: bool) -> None:
        inputs = slice(FIRST_SUBSET, FIRST_SUBSET + 2 * len(self.subsets))
        weights, squares = mixer.weight[inputs].reshape(-1, 2), mixer.squares[inputs].reshape(-1, 2)
        # At first the terms are trusted as in naive Bayes. Later ones must earn their weight.
        trust = 0.5 / max(len(former), 1) ** 0.5 if self.board.window.pushed < _YOUNG_ROWS else 0
        typical = squares[:, SLOW].sum() / max(len(squares), 1)
        weights = np.vstack([weights, [trust, 0]])[former]
        squares = np.vstack([squares, [typical, np.inf if steady else typical]])[former]
        mixer.start(
            np.append(mixer.weight[:FIRST_SUBSET], weights), np.append(mixer.squares[:FIRST_SUBSET], squares)
        )


def _mark(subset: Subset) -> int:
    """Never zero, and exact as a float32."""
    return sum(gene * 40_009**place for place, gene in enumerate(subset)) % 16_777_213 + 1


@inner
def _count(terms: Terms, key: int, place: int, label: int, weight: float, pace: float) -> int:
    """Count a row under a key, and return its place. A key fades only as it counts, so at its own pace."""
    place, stride = use_key(terms.keys.table, key, place), terms.board.stride
    cell, pace = terms.keys.table.rows[unsigned(place)], min(pace * weight, single(1))
    is_full = cell[ROWS_COUNTED] * pace >= single(_SLOW_MEMORY) * weight
    slow = single(1) - pace * single(1 / _SLOW_MEMORY) * single(is_full)
    fast = single(1) - pace * single(1 / _FAST_MEMORY)
    cell[ROWS_COUNTED] += weight
    for lane in range(0, stride, LANES):
        hit, at = indicator(label, lane) * weight + 1e-12, LANES + lane
        store(cell, at + SLOW * stride, load(cell, at + SLOW * stride) * slow + hit)
        store(cell, at + FAST * stride, load(cell, at + FAST * stride) * fast + hit)
    return place


@kernel
def _count_window(terms: Terms, subsets: Subsets, owner: Singles, rows: int) -> None:
    board, window = terms.board, terms.board.window
    pace = pace_of(single(board.latest_impurity))
    for age in range(rows - 1 if len(owner) else -1, -1, -1):
        at = place_of(window, age)
        hash_genes(subsets, board.scales, window.values[at], window.codes[at])
        for index in range(len(owner)):
            place = _count(terms, subset_key(subsets, index), 0, window.label[at], board.stands_for[at], pace)
            terms.keys.table.rows[place, OWNER] = owner[index]


@inner
def term(terms: Terms, index: int, memory: int, lane: int) -> Lanes:
    """What the counts of the row's key add to the prior's log-odds."""
    cells = terms.keys.table.rows
    at = terms.keys.place[unsigned(index)] * cells.shape[1] + LANES + memory * terms.board.stride + lane
    return log(load(cells, at) * load(terms.per_prior, lane) + 1)


@inner
def _read_tokens(terms: Terms, subsets: int) -> None:
    tokens, inputs, stride = terms.tokens, terms.inputs, terms.board.stride
    for at in range(FIRST_KIND * stride, FIRST_SUBSET * stride, LANES):
        store(inputs, at, splat(0))
    if tokens.count == 0:
        return
    for kind in range(KINDS):
        terms.kind_size[kind] = 0
    for index in range(tokens.count):
        terms.kind_size[tokens.kind[index]] += 1
    for kind in range(KINDS):
        terms.kind_size[kind] = 1 / math.sqrt(max(terms.kind_size[kind], 1))
    for index in range(tokens.count):
        if terms.keys.place[subsets + index]:
            at, size = (FIRST_KIND + tokens.kind[index]) * stride, terms.kind_size[tokens.kind[index]]
            for lane in range(0, stride, LANES):
                store(inputs, at + lane, load(inputs, at + lane) + term(terms, subsets + index, SLOW, lane) * size)


@kernel
def vote(terms: Terms, work: Work) -> None:
    board, keys, inputs = terms.board, terms.keys, terms.inputs
    rows, stride, subsets = board.rows, board.stride, len(terms.owner)
    for row in range(rows.count):
        votes, label, pace = board.votes[row], rows.label[row], pace_of(board.impurity[row])
        extract(terms.tokens, work.batch, rows, row, False)
        for index in range(terms.tokens.count):
            keys.key[subsets + index] = terms.tokens.key[index]
        look_up(keys, rows.values[row], rows.codes[row], terms.tokens.count, votes, KEYS * stride)
        for lane in range(0, stride, LANES):
            store(terms.per_prior, lane, 2 * board.impurity[row] / terms.t[0] / load(board.shares[row], lane))
            for index in range(subsets):
                at = (FIRST_SUBSET + 2 * index) * stride + lane
                store(inputs, at, term(terms, index, SLOW, lane))
                store(inputs, at + stride, term(terms, index, FAST, lane))
        _read_tokens(terms, subsets)
        for at in range(0, FIRST_KIND * stride, LANES):
            store(inputs, at, load(votes, at))

        terms.late |= label >= 0 and not rows.serve[row] and work.ticket[rows.step[row]] >= 0
        for which in range(1 + terms.late):
            mixer = terms.steady_mixer if which else terms.mixer
            combine(mixer, inputs, stride, votes, (MIXED + which) * stride)
            if label >= 0:
                softmax_residual(board, votes, votes, (MIXED + which) * stride, label)
                train(mixer, board, inputs, pace)
        if label < 0:
            continue
        for index in range(keys.count):
            keys.place[index] = _count(terms, keys.key[index], keys.place[index], label, single(1), pace)
            if index < subsets:
                keys.table.rows[unsigned(keys.place[index]), OWNER] = terms.owner[index]
        softmax_residual(board, votes, votes, KEYS * stride, label)
        train_weights(keys, single(1))
        if board.kept_for[row]:
            remember_tokens(keys)
