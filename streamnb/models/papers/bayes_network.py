"""Scoring a Bayesian network in which each attribute has the class and up to two attributes as parents."""

import math
from dataclasses import replace

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, At, Section
from streamnb.core.state import Bools, Bytes, Floats, Longs, State
from streamnb.models.axes import COLUMNS
from streamnb.models.base import ModelOptions, ModelReport, Work
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.papers.planned import PlannedModel
from streamnb.models.shared.bayes import (
    FOLD_AT,
    cite,
    is_known,
    likeliest,
    two_likeliest,
    wants_evidence,
)
from streamnb.models.shared.counts import Counts, add
from streamnb.models.shared.families import (
    NONE,
    Families,
    add_to_families,
    context_of,
    relabel_families,
    slide_families,
)
from streamnb.models.shared.window import Window


class BayesNetwork(State):
    families: Families
    smoothing: float
    # Per column.
    used: Bools
    family: Longs  # that of its parents, or `NONE`
    stand_in: Bytes  # the code that a missing cell counts as; 0 to skip the cell

    def __init__(self, counts: Counts, smoothing: float) -> None:
        self.families, self.smoothing = Families(counts), smoothing

    def held_out_hits(self, window: Window, places: Longs, classes: int) -> Bools:
        """Which of these rows it gets right, each without its own counts."""
        hits = np.zeros(len(places), np.bool_)
        _try_rows(self, window, places, np.zeros(classes), hits)
        return hits


class NetworkModel(PlannedModel):
    """A subclass's planner chooses the columns and their parents."""

    explains_as_it_scores = True
    smoothing = 1.0
    section = Section(
        "bayes_network",
        1,
        counts=Counts.fields(),
        families=At("network.families", Families.fields()),
        used=At("network.used", Array(np.bool_, COLUMNS)),
        family=At("network.family", Array(np.int64, COLUMNS)),
        stand_in=At("network.stand_in", Array(np.uint8, COLUMNS)),
    )

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.counts = Counts(self.book)
        self.network = BayesNetwork(self.counts, self.smoothing)

    def restored(self) -> None:
        super().restored()
        self.network.families.restored()

    def plan_fully(self) -> None:
        self.network.families.catch_up(self.window)
        super().plan_fully()

    def relabel(self, place: int, label: int) -> None:
        relabel_families(self.network.families, self.window, place, label)

    def score_and_learn(self, work: Work) -> None:
        _score_and_learn(self.network, self.window, self.rows, self.encoder.columns.key, work)

    def selected_columns(self) -> Longs:
        return np.flatnonzero((self.encoder.columns.key != 0) & self.network.used)

    def report(self) -> ModelReport:
        name, network = self.encoder.columns.name, self.network
        parents = {
            name(column): [name(parent) for parent in network.families.members[family, :2] if parent != NONE]
            for column, family in enumerate(network.family.tolist())
            if family != NONE
        }
        return replace(super().report(), details={"parents": dict(sorted(parents.items()))})


@inner
def count_in_context(
    network: BayesNetwork, family: int, parent_code: int, second_code: int, column: int, code: int, label: int
) -> tuple[float, float]:
    """The class's rows in a context that have this code in the column, and those that have any."""
    families, counts = network.families, network.families.counts
    items = counts.book.item[column]
    if family == NONE:
        hits, missing, rows = (
            counts.single[items[code], label],
            counts.single[items[0], label],
            counts.classes[label],
        )
    elif families.members[family, 2] != NONE:
        layer = families.table[families.layer_of[context_of(families, family, parent_code, second_code)]]
        hits, missing, rows = float(layer[items[code], label]), 0.0, float(layer[items[0], label])
    else:
        parent, hits, missing, rows = families.members[family, 0], 0.0, 0.0, 0.0
        for turn in range(2 if parent_code == network.stand_in[parent] else 1):
            counted = 0 if turn else parent_code
            layer = families.table[families.layer_of[context_of(families, family, counted, second_code)]]
            hits += layer[items[code], label]
            missing += layer[items[0], label]
            rows += layer[counts.book.item[parent, counted], label]
    if network.stand_in[column]:
        return hits + missing * (code == network.stand_in[column]), rows
    return hits, rows - missing


@inner
def _known_code(network: BayesNetwork, codes: Bytes, column: int) -> int:
    code = codes[column] if codes[column] else network.stand_in[column]
    return code if is_known(network.families.counts, column, code) else 0


@inner
def _context(network: BayesNetwork, codes: Bytes, column: int) -> tuple[int, int, int]:
    """The column's family and its parents' codes. Without known parents it has no family."""
    families, family = network.families, network.family[column]
    if family != NONE:
        parent, second = families.members[family, 0], families.members[family, 1]
        code = _known_code(network, codes, parent)
        second_code = 0 if second == NONE else _known_code(network, codes, second)
        if (
            code
            and (second_code or second == NONE)
            and families.layer_of[context_of(families, family, code, second_code)]
        ):
            return family, code, second_code
    return NONE, 0, 0


@inner
def _factor(
    network: BayesNetwork, context: tuple[int, int, int], column: int, code: int, label: int
) -> float:
    hits, rows = count_in_context(network, context[0], context[1], context[2], column, code, label)
    return (hits + network.smoothing) / (rows + network.smoothing * network.families.counts.values[column])  # type: ignore[no-any-return]


@kernel
def _score(network: BayesNetwork, codes: Bytes, classes: int, scores: Floats) -> None:
    for label in range(classes):
        total, product = 0.0, network.families.counts.classes[label] + network.smoothing
        for column in range(len(codes)):
            code = _known_code(network, codes, column)
            if code and network.used[column]:
                product *= _factor(network, _context(network, codes, column), column, code, label)
                if product < 1 / FOLD_AT:
                    total, product = total + math.log(product), 1.0
        scores[label] = total + math.log(product)


@kernel
def _score_and_learn(
    network: BayesNetwork, window: Window, rows: EncodedRows, keys: Longs, work: Work
) -> None:
    for row in range(rows.count):
        _score(network, rows.codes[row], rows.classes, rows.scores[row])
        if wants_evidence(work, rows, row):
            best, second = two_likeliest(rows.scores[row], rows.classes)
            _explain(network, rows.codes[row], keys, work, rows.step[row], best, second)
        if rows.label[row] >= 0:
            slide_families(network.families, window, rows, row)


@kernel
def _try_rows(network: BayesNetwork, window: Window, places: Longs, scores: Floats, hits: Bools) -> None:
    for row in range(len(places)):
        codes, label = window.codes[places[row]], window.label[places[row]]
        for change in (-1, 1):
            add(network.families.counts, codes, label, float(change))
            add_to_families(network.families, codes, label, change)
            if change < 0:
                _score(network, codes, len(scores), scores)
        hits[row] = likeliest(scores, len(scores)) == label


@kernel
def _explain(
    network: BayesNetwork, codes: Bytes, keys: Longs, work: Work, step: int, best: int, second: int
) -> None:
    classes, members = network.families.counts.classes, network.families.members
    cite(
        work,
        step,
        math.log((classes[best] + network.smoothing) / (classes[second] + network.smoothing)),
        0,
        0,
        0,
    )
    for column in range(len(codes)):
        code = _known_code(network, codes, column)
        if code and network.used[column]:
            context = _context(network, codes, column)
            odds = _factor(network, context, column, code, best) / _factor(
                network, context, column, code, second
            )
            first_key = keys[members[context[0], 0]] if context[1] else 0
            second_key = keys[members[context[0], 1]] if context[2] else 0
            cite(work, step, math.log(odds), keys[column], first_key, second_key)
