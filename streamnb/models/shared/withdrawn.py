"""Classes that corrections have left without a row. Smoothing alone would let them be predicted."""

import numpy as np

from streamnb.core import limits
from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Bools, State
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.shared.window import Window, place_of

_IMPOSSIBLE = -1e300


class Withdrawn(State):
    classes: Bools
    count: int

    def __init__(self) -> None:
        self.classes = np.zeros(limits.CLASSES, np.bool_)


@inner
def reinstate(withdrawn: Withdrawn, label: int) -> None:
    withdrawn.count -= withdrawn.classes[label]
    withdrawn.classes[label] = False


@kernel
def follow_correction(withdrawn: Withdrawn, window: Window, former: int, label: int) -> None:
    """A row of the window has gone from one class to another."""
    reinstate(withdrawn, label)
    for age in range(window.size):
        if window.label[place_of(window, age)] == former:
            return
    withdrawn.count += not withdrawn.classes[former]
    withdrawn.classes[former] = True


@inner
def rule_out(withdrawn: Withdrawn, rows: EncodedRows, row: int) -> None:
    """Take the withdrawn classes out of a row's scores. Its label, if any, brings its class back."""
    for label in range(rows.classes):
        if withdrawn.classes[label]:
            rows.scores[row, label] = 0.0 if rows.linear[row] else _IMPOSSIBLE
    if rows.label[row] >= 0:
        reinstate(withdrawn, rows.label[row])
