"""Naive Bayes scoring on a count table, with a weight per attribute."""

import math

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Bytes, Floats, Longs
from streamnb.models.base import Work
from streamnb.models.counts import Counts
from streamnb.models.evidence import PRIOR, VALUES, claim

# Factors are multiplied, to spare logarithms, until they near the limits of a double.
FOLD_AT = 1e200


@inner
def is_known(counts: Counts, column: int, code: int) -> bool:
    """A missing value, or one that no counted row has, is skipped."""
    return code != 0 and counts.item_rows[np.uint64(counts.book.item[np.uint64(column), code])] > 0


@inner
def likelihood(counts: Counts, column: int, code: int, label: int) -> tuple[float, float]:
    """P(value | class) with Laplace smoothing, as numerator and denominator."""
    items, target = counts.book.item[np.uint64(column)], np.uint64(label)
    present = counts.classes[target] - counts.single[np.uint64(items[0]), target]
    return counts.single[np.uint64(items[code]), target] + 1, present + counts.values[np.uint64(column)]


@inner
def score(counts: Counts, weights: Floats, codes: Bytes, classes: int, scores: Floats) -> None:
    """Log prior plus each attribute's weighted log-likelihood, for each class."""
    for label in range(classes):
        total, above, below = 0.0, counts.classes[label] + 1, 1.0
        for column in range(len(codes)):
            if weights[column] == 0 or not is_known(counts, column, codes[column]):
                continue
            numerator, denominator = likelihood(counts, column, codes[column], label)
            if weights[column] != 1:
                total += weights[column] * math.log(numerator / denominator)
                continue
            above *= numerator
            below *= denominator
            if below > FOLD_AT:
                total, above, below = total + math.log(above / below), 1.0, 1.0
        scores[label] = total + math.log(above / below)


@kernel
def explain_score(
    counts: Counts, weights: Floats, codes: Bytes, keys: Longs, work: Work, step: int, best: int, second: int
) -> None:
    """Enter the terms of `score` as evidence. `keys` are the columns' keys."""
    claim(work.evidence, step, math.log((counts.classes[best] + 1) / (counts.classes[second] + 1)), PRIOR)
    for column in range(len(codes)):
        if is_known(counts, column, codes[column]):
            for_best, of_best = likelihood(counts, column, codes[column], best)
            for_second, of_second = likelihood(counts, column, codes[column], second)
            weight = weights[column] * math.log(for_best / of_best * of_second / for_second)
            term = claim(work.evidence, step, weight, VALUES)
            if term >= 0:
                work.evidence.columns[term, 0] = keys[column]
