"""The count table that the models share."""

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Axis, Fields
from streamnb.core.state import Bytes, Floats, Floats2, Ints, State
from streamnb.models.axes import CLASS_ROOM, COLUMNS, ITEM_ROOM
from streamnb.models.encoding.codebook import Codebook
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.shared.window import Window, is_full, place_of, push


class Counts(State):
    """Weighted rows per class and per item. A missing cell counts under its column's item for code 0."""

    book: Codebook
    classes: Floats
    single: Floats2  # [item, class]
    item_rows: Ints  # unweighted, over all classes
    values: Ints  # per column: how many of its codes occur, the missing one aside

    def __init__(self, book: Codebook) -> None:
        self.book = book

    @staticmethod
    def fields(class_room: Axis = CLASS_ROOM) -> Fields:
        return {
            "classes": Array(np.float64, class_room),
            "single": Array(np.float64, ITEM_ROOM, class_room),
            "item_rows": Array(np.int32, ITEM_ROOM),
            "values": Array(np.int32, COLUMNS),
        }

    def clear(self, class_room: int) -> None:
        self.classes = np.zeros(class_room)
        self.single = np.zeros((self.book.room, class_room))
        self.item_rows = np.zeros(self.book.room, np.int32)
        self.values = np.zeros(self.book.width, np.int32)

    def recount(self, window: Window, class_room: int) -> None:
        self.clear(class_room)
        _count_window(self, window)


@inner
def add(counts: Counts, codes: Bytes, label: int, weight: float) -> None:
    """Count a row, or with the opposite weight take it out again."""
    item, single, item_rows = counts.book.item, counts.single, counts.item_rows
    change = 1 if weight > 0 else -1
    counts.classes[label] += weight
    for column in range(len(codes)):
        index = item[column, codes[column]]
        single[index, label] += weight
        before = item_rows[index]
        item_rows[index] = before + change
        if (before == 0 or before + change == 0) and codes[column]:
            counts.values[column] += change


@inner
def slide(counts: Counts, window: Window, rows: EncodedRows, row: int) -> None:
    """Learn a row: it enters window and counts, and the oldest row leaves both."""
    if is_full(window):
        add(counts, window.codes[window.head], window.label[window.head], -1.0)
    add(counts, rows.codes[row], rows.label[row], 1.0)
    push(window, rows, row)


@kernel
def _count_window(counts: Counts, window: Window) -> None:
    for age in range(window.size):
        place = place_of(window, age)
        add(counts, window.codes[place], window.label[place], 1.0)


@kernel
def relabel_counts(counts: Counts, window: Window, place: int, label: int) -> None:
    add(counts, window.codes[place], window.label[place], -1.0)
    add(counts, window.codes[place], label, 1.0)
