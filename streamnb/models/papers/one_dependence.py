"""Scoring by the average of one-dependence estimators, each with one column as the parent of all others."""

import math

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Bytes, Floats, Floats2, Longs, State
from streamnb.models.base import Work
from streamnb.models.shared.bayes import FOLD_AT, cite, explain_score, is_known, probability, score
from streamnb.models.shared.families import Families, context_of


class Estimators(State):
    """The estimators of the row at hand: one for each family whose parent has a known value."""

    families: Families
    ones: Floats

    count: int
    parent: Longs
    layer: Longs
    # [class, estimator]: the product of P(value | class, parent) over the other columns, over exp(`scale`).
    product: Floats2
    scale: Floats
    folded: Floats

    # Per column with a known value.
    item: Longs
    missing_item: Longs
    values: Floats

    def __init__(self, families: Families) -> None:
        self.families = families

    def resize(self) -> None:
        counts, parents = self.families.counts, len(self.families.members)
        width, classes = counts.book.width, len(counts.classes)
        self.parent, self.layer = np.zeros(parents, np.int64), np.zeros(parents, np.int64)
        self.product, self.scale, self.folded = (
            np.zeros((classes, parents)),
            np.zeros(classes),
            np.zeros(parents),
        )
        self.item, self.missing_item = np.zeros(width, np.int64), np.zeros(width, np.int64)
        self.ones, self.values = np.ones(width), np.zeros(width)


@inner
def _prepare(estimators: Estimators, codes: Bytes) -> int:
    """List the estimators and the known values. Returns how many of those there are."""
    families, counts, known = estimators.families, estimators.families.counts, 0
    for column in range(len(codes)):
        if is_known(counts, column, codes[column]):
            items = counts.book.item[column]
            estimators.item[known], estimators.missing_item[known] = items[codes[column]], items[0]
            estimators.values[known] = counts.values[column]
            known += 1
    count = 0
    for family in range(len(families.members)):
        parent = families.members[family, 0]
        code = codes[parent]
        layer = families.layer_of[context_of(families, family, code, 0)]
        if layer and is_known(counts, parent, code):
            estimators.parent[count], estimators.layer[count] = parent, layer
            count += 1
    estimators.count = count
    return known


@inner
def _parent_rows(estimators: Estimators, estimator: int, codes: Bytes, label: int) -> float:
    counts, parent = estimators.families.counts, estimators.parent[estimator]
    return counts.single[counts.book.item[parent, codes[parent]], label]  # type: ignore[no-any-return]


@inner
def _multiply(estimators: Estimators, codes: Bytes, known: int, label: int) -> None:
    families = estimators.families
    item, missing_item, values = estimators.item, estimators.missing_item, estimators.values
    product, top = estimators.product[label], -np.inf
    for estimator in range(estimators.count):
        layer = families.table[estimators.layer[estimator]]
        rows = _parent_rows(estimators, estimator, codes, label)
        # The loop takes in the parent too, to spare a branch; this cancels its factor.
        above, below = rows + families.counts.values[estimators.parent[estimator]], rows + 1
        folded = 0.0
        for index in range(known):
            above *= layer[item[index], label] + 1
            below *= rows - layer[missing_item[index], label] + values[index]
            if below > FOLD_AT:
                folded, above, below = folded + math.log(above / below), 1.0, 1.0
        product[estimator], estimators.folded[estimator], top = above / below, folded, max(top, folded)
    for estimator in range(estimators.count):
        if estimators.folded[estimator] != top:
            product[estimator] *= math.exp(estimators.folded[estimator] - top)
    estimators.scale[label] = top


@inner
def _share(
    estimators: Estimators, estimator: int, codes: Bytes, label: int, classes: int, rows: float
) -> float:
    """The estimator's P(class, row), over exp(`scale`)."""
    counts, parent = estimators.families.counts, estimators.parent[estimator]
    present = rows - counts.item_rows[counts.book.item[parent, 0]]
    prior = (_parent_rows(estimators, estimator, codes, label) + 1) / (
        present + classes * counts.values[parent]
    )
    return prior * estimators.product[label, estimator]  # type: ignore[no-any-return]


@inner
def _all_rows(estimators: Estimators) -> float:
    rows = 0.0
    for class_rows in estimators.families.counts.classes:
        rows += class_rows
    return rows


@inner
def score_average(estimators: Estimators, codes: Bytes, classes: int, scores: Floats) -> None:
    """With no estimator, this is naive Bayes."""
    known = _prepare(estimators, codes)
    if estimators.count == 0:
        score(estimators.families.counts, estimators.ones, codes, classes, scores)
        return
    rows = _all_rows(estimators)
    for label in range(classes):
        _multiply(estimators, codes, known, label)
        total = 0.0
        for estimator in range(estimators.count):
            total += _share(estimators, estimator, codes, label, classes, rows)
        scores[label] = estimators.scale[label] + math.log(total)


@inner
def given_parent(estimators: Estimators, estimator: int, codes: Bytes, column: int, label: int) -> float:
    """P(the column's value | class, the estimator's parent)."""
    counts, layer = estimators.families.counts, estimators.families.table[estimators.layer[estimator]]
    items = counts.book.item[column]
    present = _parent_rows(estimators, estimator, codes, label) - layer[items[0], label]
    return (layer[items[codes[column]], label] + 1) / (present + counts.values[column])  # type: ignore[no-any-return]


@kernel
def explain_average(
    estimators: Estimators,
    codes: Bytes,
    classes: int,
    keys: Longs,
    work: Work,
    step: int,
    best: int,
    second: int,
) -> None:
    """Enter the terms of the estimator that gave most to the best class, in the row just scored."""
    if estimators.count == 0:
        explain_score(estimators.families.counts, estimators.ones, codes, keys, work, step, best, second)
        return
    counts, rows, leader, most = estimators.families.counts, _all_rows(estimators), 0, 0.0
    for estimator in range(estimators.count):
        share = _share(estimators, estimator, codes, best, classes, rows)
        if share > most:
            leader, most = estimator, share
    parent = estimators.parent[leader]
    cite(work, step, math.log((counts.classes[best] + 1) / (counts.classes[second] + 1)), 0, 0, 0)
    for column in range(len(codes)):
        code = codes[column]
        if column == parent:
            odds = probability(counts, column, code, best) / probability(counts, column, code, second)
            cite(work, step, math.log(odds), keys[column], 0, 0)
        elif is_known(counts, column, code):
            odds = given_parent(estimators, leader, codes, column, best)
            odds /= given_parent(estimators, leader, codes, column, second)
            cite(work, step, math.log(odds), keys[column], keys[parent], 0)
