"""Count terms, which are naive Bayes and AODE evidence from a row's keys, and the first mixer."""

import math

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, List, Section
from streamnb.core.simd import LANES, Lanes, load, log, single, splat, store
from streamnb.core.state import Floats, Longs, Singles
from streamnb.models.base import Work
from streamnb.models.blend import tuning
from streamnb.models.blend.mixer import Mixer, combine, train
from streamnb.models.blend.part import Part
from streamnb.models.blend.parts.code_records import CodeRecords, learn_records, read_records
from streamnb.models.blend.parts.key_weights import (
    FAST,
    OWNER,
    ROWS_COUNTED,
    SLOW,
    KeyWeights,
    look_up,
    recall_tokens,
    rehearse_weights,
    remember_tokens,
    train_weights,
)
from streamnb.models.blend.probation import Probation, relabel_lesson, train_later
from streamnb.models.blend.search.column_subsets import SUBSETS, Subset, Subsets, hash_genes, subset_key
from streamnb.models.blend.workspace import (
    DENORMAL_GUARD,
    KEYS,
    MIXED,
    MIXED_CALMLY,
    TREES,
    Workspace,
    indicator,
    pace_of,
    softmax_residual,
)
from streamnb.models.encoding.tokens import KINDS, Keys, extract
from streamnb.models.shared.key_table import use_key
from streamnb.models.shared.window import place_of

# The mixer's inputs: the early votes, the code records, the tokens of each kind, then two terms per subset.
CODE_RECORDS = TREES
FIRST_KIND = CODE_RECORDS + 1
FIRST_SUBSET = FIRST_KIND + KINDS
_TRUSTED = np.array([KEYS, *range(CODE_RECORDS, FIRST_SUBSET)])  # from the start
_INPUTS = (SUBSETS * 2 + FIRST_SUBSET).in_groups_of(LANES) * LANES


class CountTerms(Part):
    keys: KeyWeights
    tokens: Keys
    records: CodeRecords
    owner: Singles  # per subset: the mark on its keys
    mixer: Mixer
    probation: Probation
    trained: int
    counted_from: Longs  # per subset: so many rows had been learned before the first that it counts
    calm_weight: Singles  # a long average of its weights, which suits steady data

    # Of the row at hand.
    inputs: Singles
    per_prior: Singles
    kind_size: Singles

    section = Section(
        "blend.terms",
        2,
        subsets=List(SUBSETS),
        mixer=Mixer.fields(_INPUTS),
        probation=Probation.fields(_INPUTS),
        trained=int,
        counted_from=Array(np.int64, SUBSETS),
        calm_weight=Array(np.float32, _INPUTS),
    )

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.keys, self.tokens = KeyWeights(workspace), Keys(rich=True)
        self.records, self.probation = CodeRecords(self.keys), Probation()
        self.subsets: list[Subset] = []
        self.kind_size = np.zeros(KINDS, np.float32)
        weights, squares = np.zeros((2, FIRST_SUBSET), np.float32)
        weights[_TRUSTED] = tuning.FIRST_MIXER_TRUST
        self.mixer = Mixer(tuning.FIRST_MIXER_RATE)
        self.mixer.start(weights, squares)
        self.calm_weight = self.mixer.weight.copy()

    def reshape(self) -> None:
        self.make_room()
        if len(self.per_prior) != self.workspace.stride:
            self.records.rewire(np.arange(len(self.subsets)))
            self.probation.clear(len(self.mixer.weight) * self.workspace.stride)
        self._make_work_arrays()

    def restored(self) -> None:
        self.records.restored()
        self._mark_subsets()
        self._make_work_arrays()

    def _mark_subsets(self) -> None:
        self.keys.subsets.assign(self.subsets)
        self.owner = np.array([_mark(subset) for subset in self.subsets], np.float32)

    def _make_work_arrays(self) -> None:
        self.keys.reshape()
        self.inputs = np.zeros(len(self.mixer.weight) * self.workspace.stride, np.float32)
        self.per_prior, self.probation.scores = np.zeros((2, self.workspace.stride), np.float32)

    def forget_class(self, label: int) -> None:
        self.keys.table.forget_class(label)
        self.records.forget_class(label)

    def adopt(self, place: int) -> None:
        _keep_no_tokens(self.keys)

    def relabel(self, place: int, age: int, label: int) -> None:
        _relabel(self, place, age, label)
        relabel_lesson(self.probation, self.trained - 1 - age, label)

    def set_patience(self, rows: int) -> None:
        self.probation.set_patience(rows, len(self.inputs))

    def rehearse(self, rows: int) -> None:
        has_text = len(self.keys.tokens) > 0
        if has_text or self.records.enabled:
            per_row = tuning.TEXT_REHEARSALS if has_text else tuning.CODE_REHEARSALS
            rehearse_weights(self.keys, rows * per_row)

    def relearn(self, first_draw: int, rows: int) -> None:
        rehearse_weights(self.keys, rows)
        # Wrong labels teach the mixer to distrust what remembers single rows.
        share = min(rows / max(self.workspace.fresh_rows(), tuning.LEAST_RELEARNED), 1.0)
        for weights in (self.mixer.weight, self.calm_weight):
            weights[_TRUSTED] += np.maximum(tuning.FIRST_MIXER_TRUST - weights[_TRUSTED], 0) * share

    def make_room(self, further: int = 0) -> None:
        """Before the table grows, clear out the keys of subsets that are no longer counted."""
        table = self.keys.table
        if table.wants_to_grow(further):
            owners = table.rows[:, OWNER]
            table.remove((owners != 0) & ~np.isin(owners, self.owner))
        table.fit(self.workspace.stride, further)

    def usefulness(self) -> Floats:
        """Per subset, how much the mixer leans on it."""
        weights = self.mixer.weight[FIRST_SUBSET : FIRST_SUBSET + 2 * len(self.subsets)]
        leaning: Floats = np.abs(weights[SLOW::2]) + np.abs(weights[FAST::2])
        return leaning

    def install(self, subsets: list[Subset], rows: int, has_codes: bool) -> None:
        """Count these subsets from now on. Those that stay keep their weights; new ones read so many rows."""
        if (subsets, has_codes) == (self.subsets, self.records.enabled):
            return
        known = {tuple(subset): index for index, subset in enumerate(self.subsets)}
        former = np.array([known.get(tuple(subset), -1) for subset in subsets], np.int64)
        self._rewire(former)
        read = self.workspace.stands_for[self.workspace.window.places(rows)].sum()
        self.counted_from = np.append(self.counted_from, self.trained - int(read))[former]
        self.subsets, self.records.enabled = subsets, has_codes
        self.records.rewire(former)
        self._mark_subsets()
        self.reshape()
        new = np.flatnonzero(former < 0)
        self.make_room(rows * len(new) // tuning.ROWS_PER_NEW_KEY if has_codes else 0)
        _count_window(self, Subsets([subsets[index] for index in new]), self.owner[new], rows)

    def _rewire(self, former: Longs) -> None:
        def moved(numbers: Singles, slow: float, fast: float) -> Singles:
            pairs = numbers[FIRST_SUBSET : FIRST_SUBSET + 2 * len(self.subsets)].reshape(-1, 2)
            return np.append(numbers[:FIRST_SUBSET], np.vstack([pairs, [slow, fast]])[former])

        # At first the terms are trusted as in naive Bayes. Later ones must earn their weight.
        is_young = self.workspace.window.pushed < tuning.YOUNG_ROWS
        trust = tuning.YOUNG_SUBSET_TRUST / max(len(former), 1) ** 0.5 if is_young else 0
        mixer, calm = self.mixer, moved(self.calm_weight, trust, 0)
        typical = float(mixer.squares[FIRST_SUBSET::2].sum()) / max(len(self.subsets), 1)
        mixer.start(moved(mixer.weight, trust, 0), moved(mixer.squares, typical, typical))
        self.calm_weight = np.zeros_like(mixer.weight)
        self.calm_weight[: len(calm)] = calm
        self.probation.clear(len(mixer.weight) * self.workspace.stride)


def _mark(subset: Subset) -> int:
    """Never zero, and exact as a float32."""
    return sum(gene * 40_009**place for place, gene in enumerate(subset)) % 16_777_213 + 1


@inner
def _count(terms: CountTerms, key: int, place: int, label: int, weight: float, pace: float) -> int:
    """Count a row under a key, and return its place. A key fades only as it counts, so at its own pace."""
    place, stride = use_key(terms.keys.table, key, place), terms.workspace.stride
    cell, pace = terms.keys.table.rows[place], min(pace * weight, single(1))
    is_full = cell[ROWS_COUNTED] * pace >= single(tuning.SLOW_MEMORY) * weight
    slow = single(1) - pace * single(1 / tuning.SLOW_MEMORY) * single(is_full)
    fast = single(1) - pace * single(1 / tuning.FAST_MEMORY)
    cell[ROWS_COUNTED] += weight
    for lane in range(0, stride, LANES):
        hit, at = indicator(label, lane) * weight + DENORMAL_GUARD, LANES + lane
        store(cell, at + SLOW * stride, load(cell, at + SLOW * stride) * slow + hit)
        store(cell, at + FAST * stride, load(cell, at + FAST * stride) * fast + hit)
    return place


@kernel
def _count_window(terms: CountTerms, subsets: Subsets, owner: Singles, rows: int) -> None:
    workspace, window = terms.workspace, terms.workspace.window
    pace = pace_of(single(workspace.latest_impurity))
    for age in range(rows - 1 if len(owner) else -1, -1, -1):
        at = place_of(window, age)
        hash_genes(subsets, workspace.scales, window.values[at], window.codes[at])
        for index in range(len(owner)):
            place = _count(
                terms, subset_key(subsets, index), 0, window.label[at], workspace.stands_for[at], pace
            )
            terms.keys.table.rows[place, OWNER] = owner[index]


@kernel
def _keep_no_tokens(keys: KeyWeights) -> None:
    keys.count = 0
    remember_tokens(keys)


@kernel
def _relabel(terms: CountTerms, place: int, age: int, label: int) -> None:
    """Move what is left of the row's counts. How often a key came since is told by how often it comes."""
    workspace, window, keys = terms.workspace, terms.workspace.window, terms.keys
    former, pace, subsets = window.label[place], pace_of(workspace.latest_impurity), len(terms.owner)
    tokens = recall_tokens(keys, (window.head - 1 - place) % len(window.label))
    look_up(keys, window.values[place], window.codes[place], max(tokens, 0), keys.scores, 0)
    for index in range(keys.count):
        span = terms.trained - (terms.counted_from[index] if index < subsets else 0)
        if keys.place[index] == 0 or age >= span:
            continue
        cell = keys.table.rows[keys.place[index]]
        since = (cell[ROWS_COUNTED] - 1) * pace * age / span
        past_full = max(cell[ROWS_COUNTED] * pace - tuning.SLOW_MEMORY, 0)
        for memory in range(FAST + 1):
            fading = (
                min(since, past_full) / tuning.SLOW_MEMORY if memory == SLOW else since / tuning.FAST_MEMORY
            )
            at = LANES + memory * workspace.stride
            moved = min(math.exp(-fading), cell[at + former])
            cell[at + former] -= moved
            cell[at + label] += moved


@inner
def term(terms: CountTerms, index: int, memory: int, lane: int) -> Lanes:
    """What the counts of the row's key add to the prior's log-odds."""
    cells = terms.keys.table.rows
    at = terms.keys.place[index] * cells.shape[1] + LANES + memory * terms.workspace.stride + lane
    return log(load(cells, at) * load(terms.per_prior, lane) + 1)


@inner
def _read_tokens(terms: CountTerms, subsets: int) -> None:
    tokens, inputs, stride = terms.tokens, terms.inputs, terms.workspace.stride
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
                store(
                    inputs,
                    at + lane,
                    load(inputs, at + lane) + term(terms, subsets + index, SLOW, lane) * size,
                )


@inner
def _train_mixer(terms: CountTerms, votes: Singles, row: int, pace: float) -> None:
    workspace, calm = terms.workspace, terms.calm_weight
    if terms.probation.patience:
        train_later(terms.probation, terms.mixer, workspace, terms.inputs, terms.trained, row)
    else:
        softmax_residual(workspace, votes, votes, MIXED * workspace.stride, workspace.rows.label[row])
        train(terms.mixer, workspace, terms.inputs, pace, 0)
    terms.trained += 1
    share = max(pace / tuning.CALM_MEMORY, tuning.CALM_RECENCY / (terms.trained + tuning.CALM_RECENCY))
    for at in range(0, len(calm), LANES):
        store(calm, at, load(calm, at) + (load(terms.mixer.weight, at) - load(calm, at)) * share)


@CountTerms.vote_kernel
def _vote(terms: CountTerms, work: Work) -> None:
    workspace, keys, inputs = terms.workspace, terms.keys, terms.inputs
    rows, stride, subsets = workspace.rows, workspace.stride, len(terms.owner)
    for row in range(rows.count):
        votes, label, pace = workspace.votes[row], rows.label[row], pace_of(workspace.impurity[row])
        extract(terms.tokens, work.batch, rows, row, False)
        for index in range(terms.tokens.count):
            keys.key[subsets + index] = terms.tokens.key[index]
        look_up(keys, rows.values[row], rows.codes[row], terms.tokens.count, votes, KEYS * stride)
        for lane in range(0, stride, LANES):
            shares = load(workspace.shares[row], lane)
            store(terms.per_prior, lane, 2 * workspace.impurity[row] / tuning.COUNT_SMOOTHING / shares)
            for index in range(subsets):
                at = (FIRST_SUBSET + 2 * index) * stride + lane
                store(inputs, at, term(terms, index, SLOW, lane))
                store(inputs, at + stride, term(terms, index, FAST, lane))
        _read_tokens(terms, subsets)
        read_records(terms.records, workspace.shares[row], inputs, CODE_RECORDS * stride)
        for at in range(0, CODE_RECORDS * stride, LANES):
            store(inputs, at, load(votes, at))

        combine(terms.mixer.weight, inputs, stride, votes, MIXED * stride)
        combine(terms.calm_weight, inputs, stride, votes, MIXED_CALMLY * stride)
        if label < 0:
            continue
        _train_mixer(terms, votes, row, pace)
        learn_records(terms.records, inputs, CODE_RECORDS * stride, label)
        for index in range(keys.count):
            keys.place[index] = _count(terms, keys.key[index], keys.place[index], label, single(1), pace)
            if index < subsets:
                keys.table.rows[keys.place[index], OWNER] = terms.owner[index]
        softmax_residual(workspace, votes, votes, KEYS * stride, label)
        train_weights(keys, single(1))
        if workspace.kept_for[row]:
            remember_tokens(keys)
