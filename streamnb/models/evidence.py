"""The terms that weighed most in each prediction, for `--explain`."""

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.state import Floats2, Ints2, Longs2, State

TERMS = 3
COLUMNS_PER_TERM = 6

# Kinds of term.
VALUES = 0  # the row's values in the term's columns, taken together
TOKEN = 1  # `batch.text[start:end]`, a piece of the term's one column
PRIOR = 2  # how common the classes are
NEIGHBOURS = 3  # the labels of similar rows
RECENT = 4  # the latest labels
TREND = 5  # the row's values in the term's columns, through a smooth function
KIND_NAMES = ("values", "token", "class frequency", "similar rows", "recent labels", "trend")


class Evidence(State):
    """Per step, up to `TERMS` terms in no order. A weight of zero marks an unused place.

    The weight is what the term added to the log-odds of the likeliest class over the runner-up.
    """

    weight: Floats2
    kind: Ints2
    start: Ints2
    end: Ints2
    # Row `step * TERMS + place` holds a term's column keys, padded with zeros.
    columns: Longs2

    def __init__(self, steps: int) -> None:
        if steps:
            self.weight = np.zeros((steps, TERMS))
            self.kind, self.start, self.end = (np.zeros((steps, TERMS), np.int32) for _ in range(3))
            self.columns = np.zeros((steps * TERMS, COLUMNS_PER_TERM), np.int64)


@inner
def claim(evidence: Evidence, step: int, weight: float, kind: int) -> int:
    """Enter a term in place of the step's weakest. Returns its cleared row in `columns`; -1 if too weak."""
    weakest = 0
    for place in range(1, TERMS):
        if evidence.weight[step, place] < evidence.weight[step, weakest]:
            weakest = place
    if not weight > evidence.weight[step, weakest]:
        return -1
    evidence.weight[step, weakest] = weight
    evidence.kind[step, weakest] = kind
    for place in range(COLUMNS_PER_TERM):
        evidence.columns[step * TERMS + weakest, place] = 0
    return step * TERMS + weakest
