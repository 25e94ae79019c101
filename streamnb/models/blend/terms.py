"""Count terms: naive Bayes and AODE evidence from single values, subsets and tokens, and their mixer."""

import numpy as np

from streamnb.core import limits
from streamnb.core.kernel import inner, kernel
from streamnb.core.lanes import LANES, load, log, splat, sqrt, store, total
from streamnb.core.state import Floats, Ints, Ints2, Longs, Singles, Singles2, State
from streamnb.models.base import Work
from streamnb.models.blend.board import (
    KEYS, RECENT_PRIOR, MIXED, MIXED_STEADY, Board, indicator, softmax_residual, subset_key, widened,
)
from streamnb.models.blend.mixer import Mixer, combine, train
from streamnb.models.key_table import KeyTable, find_key, use_key
from streamnb.models.tokens import KINDS, Keys, extract
from streamnb.models.window import place_of

MOST_MEMBERS = 4
_SLOW_TOTAL, _FAST_TOTAL, _SQUARES = 1, 2, 3
_SLOW, _FAST, _WEIGHT = range(3)
_PRIOR_MEMORIES = (2000.0, 60.0, 6.0)
# Inputs beside the groups' own.
STEADY_EXTRA = 2 * KINDS + 5
RECENT_EXTRA = 5


class Terms(State):
    board: Board
    table: KeyTable
    keys: Keys
    mixer: Mixer
    steady_mixer: Mixer
    late: bool

    members: Ints2
    seed: Longs
    priors: Singles2  # [memory, class]: counts
    last_label: int

    inputs: Singles
    key: Longs
    place: Ints
    per_prior: Singles
    kind_count: Singles
    t: Floats

    scratch = ("inputs", "key", "place", "per_prior", "kind_count")

    def __init__(self, board: Board, t) -> None:
        self.board, self.table, self.keys = board, KeyTable(3), Keys(rich=True)
        self.mixer, self.steady_mixer = (Mixer(t("mr", 0.02), t("md", 0.999), t("mf", 1.0)) for _ in range(2))
        self.t = np.array([t("alpha", 1.5), t("slow", 300), t("fast", 6), t("lr", 0.15), t("lrt", 1.5), t("lr0", 0.5), t("lrd", 1.0), t("talpha", 1.5), t("lr0t", 1), t("lin", 0), t("margin", 0), t("temp", 1), t("k0", 1), t("k1", 1), t("k2", 1), t("kp", 0.5)], float)
        self.kind_count = np.zeros(KINDS, np.float32)
        self.members = np.zeros((0, 2 * MOST_MEMBERS), np.int32)
        weights = np.zeros(STEADY_EXTRA + RECENT_EXTRA, np.float32)
        weights[:KINDS] = t("w0t", 0.3)
        weights[1 + 2 * KINDS] = 0.3
        self.w0 = t("w0", 0.5)
        self.mixer.start(weights, weights * 0)
        self.steady_mixer.start(weights[:STEADY_EXTRA], weights[:STEADY_EXTRA] * 0)
        self.last_label = -1

    def reshape(self, class_room: int) -> None:
        stride = self.board.stride
        self.table.fit(class_room)
        self.inputs = np.zeros(self.mixer.inputs * stride, np.float32)
        self.per_prior = np.zeros(stride, np.float32)
        self.key = np.zeros(len(self.seed) + limits.KEYS_PER_ROW, np.int64)
        self.place = np.zeros(len(self.key), np.int32)

    def install(self, members: Ints2, seeds: Longs, replay_rows: int) -> None:
        """Count these subsets from now on. Those that stay keep their weights; new ones read the window."""
        known = {seed: index for index, seed in enumerate(self.seed.tolist())}
        old = np.array([known.get(seed, -1) for seed in seeds.tolist()], np.int64)
        new, before = old < 0, len(known)
        steady = np.concatenate([np.arange(STEADY_EXTRA), np.where(new, -1, STEADY_EXTRA + old)])
        recent = STEADY_EXTRA + before + np.concatenate([np.arange(RECENT_EXTRA), RECENT_EXTRA + old])
        recent[RECENT_EXTRA:][new] = -1
        first = self.w0 / max(len(seeds), 1) ** 0.5 if self.board.window.pushed < 100 else 0.0
        for mixer, source in (self.mixer, np.concatenate([steady, recent])), (self.steady_mixer, steady):
            weight = np.where(source < 0, 0, mixer.weight[source])
            weight[STEADY_EXTRA : STEADY_EXTRA + len(seeds)][new] = first
            typical = mixer.squares[STEADY_EXTRA : STEADY_EXTRA + before].mean() if before else 0
            mixer.start(weight, np.where(source < 0, typical, mixer.squares[source]))
        self.members, self.seed = members, seeds
        self.reshape(self.board.stride)
        self.replay(np.flatnonzero(new), replay_rows)

    def replay(self, groups: Longs, rows: int) -> None:
        _replay(self, groups, min(rows, self.board.window.size))


@inner
def _count(terms: Terms, place: int, label: int, pace: float) -> None:
    """Once a key has counted its limit it scales down as it adds, so each key forgets at its own pace."""
    cell, stride = terms.table.rows[np.uint64(place)], terms.board.stride
    slow_limit, fast_limit = np.float32(terms.t[1] / pace), np.float32(terms.t[2] / pace)
    slow = np.float32(1) - np.float32(1) / slow_limit if cell[_SLOW_TOTAL] >= slow_limit else np.float32(1)
    fast = np.float32(1) - np.float32(1) / fast_limit
    cell[_SLOW_TOTAL] += np.float32(1)
    for lane in range(0, stride, LANES):
        hit = indicator(label, lane) + 1e-12
        store(cell, LANES + lane, load(cell, LANES + lane) * slow + hit)
        store(cell, LANES + stride + lane, load(cell, LANES + stride + lane) * fast + hit)


@kernel
def _replay(terms: Terms, groups: Longs, rows: int) -> None:
    window = terms.board.window
    for group in groups:
        for age in range(rows - 1, -1, -1):
            at = place_of(window, age)
            key = subset_key(terms.board, terms.members[group], window.values[at], window.codes[at], terms.seed[group])
            _count(terms, use_key(terms.table, key, 0), window.label[at], min(2 * terms.board.latest_impurity, 1.0))


@inner
def _read_keys(terms: Terms, votes: Singles, recent: int) -> None:
    stride, inputs, cells, keys = terms.board.stride, terms.inputs, terms.table.rows, terms.keys
    groups, length = len(terms.seed), terms.table.rows.shape[1]
    for lane in range(0, stride, LANES):
        per_prior, weights = load(terms.per_prior, lane), splat(0)
        for group in range(groups):
            cell = terms.place[group] * length + LANES + lane
            store(inputs, (STEADY_EXTRA + group) * stride + lane, log(load(cells, cell) * per_prior + 1))
            fast = log(load(cells, cell + stride) * per_prior + 1)
            store(inputs, recent + (RECENT_EXTRA + group) * stride + lane, fast)
            weights += load(cells, cell + 2 * stride)
        store(votes, KEYS * stride + lane, weights)
        for kind in range(2 * KINDS):
            store(inputs, kind * stride + lane, splat(0))
    for index in range(keys.count):
        if terms.place[groups + index]:
            cell, scale = terms.place[groups + index] * length + LANES, terms.kind_count[keys.kind[index]]
            term = keys.kind[index] * stride
            ta = np.float32(terms.t[0] / terms.t[7])
            share = scale * np.float32(terms.t[9]) / (cells[terms.place[groups + index], _SLOW_TOTAL] + np.float32(1))
            for lane in range(0, stride, LANES):
                odds = log(load(cells, cell + lane) * load(terms.per_prior, lane) * ta + 1)
                store(inputs, term + lane, load(inputs, term + lane) + odds * scale)
                store(inputs, term + KINDS * stride + lane, load(inputs, term + KINDS * stride + lane) + load(cells, cell + lane) * share)
                weights = load(votes, KEYS * stride + lane) + load(cells, cell + 2 * stride + lane) * scale
                store(votes, KEYS * stride + lane, weights)


@inner
def _learn_keys(terms: Terms, votes: Singles, label: int, pace: float) -> None:
    board, table, stride, groups = terms.board, terms.table, terms.board.stride, len(terms.seed)
    for lane in range(0, stride, LANES):
        store(terms.per_prior, lane, load(votes, KEYS * stride + lane) * terms.t[11] - indicator(label, lane) * (terms.t[10] if terms.keys.count else 0))
    softmax_residual(board, votes, terms.per_prior, 0, label)
    size = np.float32(0)
    for lane in range(0, stride, LANES):
        size += total(load(board.residual, lane) * load(board.residual, lane))
    for index in range(groups + terms.keys.count):
        place = use_key(table, terms.key[index], terms.place[index])
        cell = table.rows[np.uint64(place)]
        _count(terms, place, label, pace)
        cell[_SQUARES] = cell[_SQUARES] * np.float32(terms.t[6]) + size
        step = np.float32(terms.t[3] if index < groups else terms.t[4]) / np.sqrt(cell[_SQUARES] + np.float32(terms.t[5] if index < groups else terms.t[8]))
        for lane in range(0, stride, LANES):
            at = LANES + 2 * stride + lane
            store(cell, at, load(cell, at) + load(board.residual, lane) * step)


@kernel
def vote(terms: Terms, work: Work) -> None:
    board, keys, inputs = terms.board, terms.keys, terms.inputs
    rows, stride, groups = board.rows, board.stride, len(terms.seed)
    recent = (STEADY_EXTRA + groups) * stride
    for row in range(rows.count):
        votes, label = board.votes[row], rows.label[row]
        for group in range(groups):
            terms.key[group] = subset_key(board, terms.members[group], rows.values[row], rows.codes[row], terms.seed[group])
        extract(keys, work.batch, rows, row, False)
        for kind in range(KINDS):
            terms.kind_count[kind] = 1e-9
        for index in range(keys.count):
            terms.key[groups + index] = keys.key[index]
            terms.kind_count[keys.kind[index]] += 1
        for kind in range(KINDS):
            terms.kind_count[kind] = terms.t[12 + kind] / terms.kind_count[kind] ** terms.t[15]
        for index in range(groups + keys.count):
            terms.place[index] = find_key(terms.table, terms.key[index])
        pace = min(2 * board.impurity[row], 1.0)
        for lane in range(0, stride, LANES):
            store(terms.per_prior, lane, (2 * board.impurity[row] / terms.t[0]) / load(board.shares[row], lane))
        _read_keys(terms, votes, recent)
        for at in range(0, RECENT_PRIOR * stride, LANES):
            store(inputs, 2 * KINDS * stride + at, load(votes, at))
            store(inputs, recent + at, load(votes, RECENT_PRIOR * stride + at))
        terms.late |= label >= 0 and not rows.serve[row] and work.ticket[rows.step[row]] >= 0
        for which in range(1 + terms.late):
            mixer = terms.steady_mixer if which else terms.mixer
            combine(mixer, inputs, stride, votes, (MIXED + which) * stride)
            if label >= 0:
                softmax_residual(board, votes, votes, (MIXED + which) * stride, label)
                train(mixer, board, inputs, pace)
        if label >= 0:
            _learn_keys(terms, votes, label, pace)
