"""Multinomial naive Bayes on a row's keys: its words, array elements and codes beyond a dictionary."""

import math

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.sections import Array, Section
from streamnb.core.simd import LANES
from streamnb.core.state import Floats, Floats2, Longs, State
from streamnb.models.axes import CLASS_ROOM, COLUMNS
from streamnb.models.base import Work
from streamnb.models.encoding.encoder import Encoder
from streamnb.models.encoding.tokens import Keys
from streamnb.models.evidence import TERMS, TOKEN
from streamnb.models.shared.bayes import cite
from streamnb.models.shared.key_table import KeyTable, find_key, use_key

# Each key counts as seen so many further times per class, shared among the classes as its column's keys are.
# Laplace's equal shares would make every rare key speak for the smallest class.
SMOOTHING = 0.5
_NEVER = 1 << 62


class KeyCounts(State):
    """Each column is a multinomial of its own. A key that the table does not hold is skipped."""

    keys: Keys  # of the row in hand
    table: KeyTable
    totals: Floats2  # [column, class]: how many keys were learned
    grow_at: int  # call `fit` once so many keys have entered the table
    place: Longs  # per key in hand
    scale: Floats  # per class, for the column in hand

    section = Section(
        "key_counts",
        1,
        table=KeyTable.fields(vectors=1),
        totals=Array(np.float64, COLUMNS, CLASS_ROOM),
        owners=Array(np.int64, COLUMNS),
        grow_at=int,
    )

    def __init__(self) -> None:
        self.keys, self.table = Keys(rich=False), KeyTable(1)
        self.place = np.zeros(len(self.keys.key), np.int64)
        self.owners = np.zeros(0, np.int64)

    def restored(self) -> None:
        self.scale = np.zeros(self.totals.shape[1])

    def fit(self, columns: Longs, class_room: int) -> None:
        """Make room for further keys, classes and columns. `columns` are their keys, by slot."""
        self.table.fit(class_room)
        half = len(self.table.key) // 2
        self.grow_at = half if half > self.table.entered else _NEVER
        if self.totals.shape != (len(columns), class_room) or (self.owners != columns).any():
            kept = np.flatnonzero(self.owners == columns[: len(self.owners)])
            totals = np.zeros((len(columns), class_room))
            totals[kept, : self.totals.shape[1]] = self.totals[kept]
            self.totals, self.owners, self.scale = totals, columns.copy(), np.zeros(class_room)

    def forget_class(self, label: int) -> None:
        self.table.forget_class(label)
        self.totals[:, label] = 0

    def halve(self) -> None:
        self.table.rows[:, LANES:] /= 2
        self.totals /= 2


@inner
def find_keys(counts: KeyCounts) -> None:
    for index in range(counts.keys.count):
        counts.place[index] = find_key(counts.table, counts.keys.key[index])


@inner
def take_column(counts: KeyCounts, column: int, classes: int) -> None:
    """Prepare `ratio` for the keys of a column."""
    totals, total = counts.totals[column], 0.0
    for label in range(classes):
        total += totals[label]
    for label in range(classes):
        counts.scale[label] = total / (SMOOTHING * classes * totals[label]) if totals[label] else 0.0


@inner
def ratio(counts: KeyCounts, index: int, label: int) -> float:
    """P(key | class), up to a constant that makes it 1 for a class that never had the key."""
    return 1 + counts.table.rows[counts.place[index], LANES + label] * counts.scale[label]  # type: ignore[no-any-return]


@inner
def learn_keys(counts: KeyCounts, label: int) -> None:
    keys, table = counts.keys, counts.table
    for index in range(keys.count):
        table.rows[use_key(table, keys.key[index], counts.place[index]), LANES + label] += 1
        counts.totals[keys.column[index], label] += 1


@inner
def cite_keys(
    counts: KeyCounts, encoder: Encoder, work: Work, step: int, classes: int, best: int, second: int
) -> None:
    """A key that the row repeats is one term, with the weight of all its occurrences."""
    keys = counts.keys
    for index in range(keys.count):
        column = keys.column[index]
        if index == 0 or column != keys.column[index - 1]:
            take_column(counts, column, classes)
        weight = math.log(ratio(counts, index, best) / ratio(counts, index, second))
        if weight <= 0:
            continue
        earlier = repeats = 0
        for other in range(keys.count):
            repeats += keys.key[other] == keys.key[index]
            earlier += (keys.key[other] == keys.key[index]) & (other < index)
        if earlier:
            continue
        term = cite(work, step, repeats * weight, encoder.columns.key[column], 0, 0)
        is_piece = encoder.text.is_text[column] or encoder.has_arrays[column]
        if term >= 0 and is_piece and keys.start[index] < keys.end[index]:
            evidence, place = work.evidence, term % TERMS
            evidence.kind[step, place] = TOKEN
            evidence.start[step, place], evidence.end[step, place] = keys.start[index], keys.end[index]
