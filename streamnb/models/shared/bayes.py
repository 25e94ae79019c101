"""Naive Bayes scoring on a count table, with a weight per attribute."""

import math

from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Bytes, Floats, Longs
from streamnb.models.base import Work
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.evidence import PRIOR, VALUES, claim
from streamnb.models.shared.counts import Counts

# Factors are multiplied, to spare logarithms, until they near the limits of a double.
FOLD_AT = 1e200


@inner
def is_known(counts: Counts, column: int, code: int) -> bool:
    """A missing value, or one that no counted row has, is skipped."""
    return code != 0 and counts.item_rows[counts.book.item[column, code]] > 0


@inner
def likelihood(counts: Counts, column: int, code: int, label: int) -> tuple[float, float]:
    """P(value | class) with Laplace smoothing, as numerator and denominator."""
    items = counts.book.item[column]
    present = counts.classes[label] - counts.single[items[0], label]
    return counts.single[items[code], label] + 1, present + counts.values[column]


@inner
def log_joint(counts: Counts, weights: Floats, codes: Bytes, label: int) -> float:
    """Log prior plus each attribute's weighted log-likelihood, up to a constant that all classes share."""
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
    return total + math.log(above / below)


@inner
def score(counts: Counts, weights: Floats, codes: Bytes, classes: int, scores: Floats) -> None:
    for label in range(classes):
        scores[label] = log_joint(counts, weights, codes, label)


@inner
def probability(counts: Counts, column: int, code: int, label: int) -> float:
    numerator, denominator = likelihood(counts, column, code, label)
    return numerator / denominator


@inner
def likeliest(scores: Floats, classes: int) -> int:
    best = 0
    for label in range(1, classes):
        best = label if scores[label] > scores[best] else best
    return best


@inner
def two_likeliest(scores: Floats, classes: int) -> tuple[int, int]:
    best = likeliest(scores, classes)
    second = 0 if best else 1
    for label in range(second + 1, classes):
        second = label if label != best and scores[label] > scores[second] else second
    return best, second


@inner
def wants_evidence(work: Work, rows: EncodedRows, row: int) -> bool:
    return len(work.evidence.weight) > 0 and rows.classes > 1 and rows.serve[row]


@inner
def cite(work: Work, step: int, weight: float, first: int, second: int, third: int) -> int:
    """Enter a term of the log-odds, with the keys of up to three columns. Returns what `claim` does."""
    term = claim(work.evidence, step, weight, VALUES if first else PRIOR)
    if term >= 0:
        columns = work.evidence.columns[term]
        columns[0], columns[1], columns[2] = first, second, third
    return term


@kernel
def explain_score(
    counts: Counts, weights: Floats, codes: Bytes, keys: Longs, work: Work, step: int, best: int, second: int
) -> None:
    """Enter the terms of `score` as evidence. `keys` are the columns' keys."""
    cite(work, step, math.log((counts.classes[best] + 1) / (counts.classes[second] + 1)), 0, 0, 0)
    for column in range(len(codes)):
        code = codes[column]
        if is_known(counts, column, code):
            odds = probability(counts, column, code, best) / probability(counts, column, code, second)
            cite(work, step, weights[column] * math.log(odds), keys[column], 0, 0)
