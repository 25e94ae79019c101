"""Copies of the running sums from earlier on, through which the recent scores reach back for a rare class.

The scores since a mark are the sums now, less the mark's. Marks are spaced by the rows of the rare class,
so a few of them serve however rare it is.
"""

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.sections import Array, Axis, Section, UpTo
from streamnb.core.state import Floats2, Longs2, State

# Columns of the counts per class, and of `Marks.sums`.
ACTUAL, CLAIMED, CORRECT = range(3)
ROWS, MAJORITY_HITS, NO_CHANGE_HITS, LOSS, DELAYS = range(5)
COUNTS = CORRECT + 1

# The recent scores should rest on so many rows of the rare class.
RARE_ROWS = 100
_GAPS = 10
MARKS = _GAPS + 1
# In scored rows: how often a mark is considered, and how far apart two may be.
LEAST_GAP, _MOST_GAP = 100, 100_000


class Marks(State):
    """A ring. Those that have not been set yet stand at the start."""

    has_positive: bool
    positive_slot: int  # `NO_LABEL` until that label is read

    newest: int
    sums: Floats2
    per_class: Longs2  # each slot has a column per mark and count, so the rows can grow with the labels

    section = Section(
        "scores.marks",
        1,
        newest=UpTo(_GAPS),
        sums=Array(np.float64, MARKS, DELAYS + 1),
        per_class=Array(np.int64, Axis("marked slots"), MARKS * COUNTS),
    )

    def __init__(self, has_positive: bool) -> None:
        self.has_positive = has_positive
        self.sums = np.zeros((MARKS, DELAYS + 1))
        self.per_class = np.zeros((0, MARKS * COUNTS), np.int64)

    def make_room(self, slots: int) -> None:
        if slots > len(self.per_class):
            self.per_class = np.pad(self.per_class, ((0, slots - len(self.per_class)), (0, 0)))

    def counts_at(self, mark: int) -> Longs2:
        return self.per_class[:, mark * COUNTS : (mark + 1) * COUNTS]


@inner
def _rare_rows(marks: Marks, mark: int, per_class: Longs2) -> int:
    """Since a mark: the rows of the `--positive` class, or else all those outside the commonest class."""
    own = most = total = 0
    for slot in range(len(marks.per_class)):
        since = per_class[slot, ACTUAL] - marks.per_class[slot, mark * COUNTS + ACTUAL]
        own, most, total = since if slot == marks.positive_slot else own, max(most, since), total + since
    return own if marks.has_positive else total - most


@inner
def choose_mark(marks: Marks, per_class: Longs2) -> int:
    """The latest with enough rare rows since, or else the oldest."""
    for back in range(_GAPS):
        mark = (marks.newest + MARKS - back) % MARKS
        if _rare_rows(marks, mark, per_class) >= RARE_ROWS:
            return mark
    return (marks.newest + 1) % MARKS


@inner
def is_due(marks: Marks, per_class: Longs2, rows: int) -> bool:
    found = _rare_rows(marks, marks.newest, per_class)
    return found >= RARE_ROWS // _GAPS or bool(rows - marks.sums[marks.newest, ROWS] >= _MOST_GAP)


@inner
def add_mark(marks: Marks, per_class: Longs2) -> int:
    """In place of the oldest. Returns its number, for the caller to fill in its sums."""
    marks.newest = mark = (marks.newest + 1) % MARKS
    for slot in range(len(marks.per_class)):
        for count in range(COUNTS):
            marks.per_class[slot, mark * COUNTS + count] = per_class[slot, count]
    return mark
