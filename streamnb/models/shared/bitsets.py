"""An index of the window with one bit per row, for each item and class: a support is an AND and a count."""

import numpy as np

from streamnb.core.intrinsics import popcount
from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Axis, Fields
from streamnb.core.state import Bytes, Longs, State, Words, Words2
from streamnb.models.axes import CLASS_ROOM, ITEM_ROOM, WINDOW_ROWS
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.shared.counts import Counts
from streamnb.models.shared.window import Window, is_full, place_of

_WINDOW_WORDS = WINDOW_ROWS.in_groups_of(64)


class Bitsets(State):
    counts: Counts
    items: Words2
    classes: Words2

    def __init__(self, counts: Counts) -> None:
        self.counts = counts

    @staticmethod
    def fields(items: Axis = ITEM_ROOM, classes: Axis = CLASS_ROOM, words: Axis = _WINDOW_WORDS) -> Fields:
        return {"items": Array(np.uint64, items, words), "classes": Array(np.uint64, classes, words)}

    @property
    def words(self) -> int:
        return int(self.classes.shape[1])

    def recount(self, window: Window) -> None:
        """`counts` must be up to date."""
        words = -(-window.capacity // 64)
        self.items, self.classes = (np.zeros((size, words), np.uint64) for size in self.counts.single.shape)
        _index_window(self, window)

    def mask(self, places: Longs) -> Words:
        chosen = np.zeros(self.words * 64, np.bool_)
        chosen[places] = True
        return np.packbits(chosen, bitorder="little").view(np.uint64)


@inner
def item_of(bitsets: Bitsets, column: int, code: int) -> int:
    return bitsets.counts.book.item[column, code]  # type: ignore[no-any-return]


@inner
def overlap(first: Words, second: Words) -> int:
    total = 0
    for word in range(len(first)):
        total += popcount(first[word] & second[word])
    return total


@inner
def intersect(result: Words, first: Words, second: Words) -> None:
    for word in range(len(result)):
        result[word] = first[word] & second[word]


@inner
def narrow(result: Words, other: Words) -> None:
    for word in range(len(result)):
        result[word] &= other[word]


@inner
def remove(result: Words, other: Words) -> None:
    for word in range(len(result)):
        result[word] &= ~other[word]


@inner
def toggle(bitsets: Bitsets, codes: Bytes, label: int, place: int) -> None:
    """Enter a row, or take it out again."""
    word, bit = place >> 6, np.uint64(1) << np.uint64(place & 63)
    bitsets.classes[label, word] ^= bit
    for column in range(len(codes)):
        bitsets.items[item_of(bitsets, column, codes[column])][word] ^= bit


@inner
def slide_bitsets(bitsets: Bitsets, window: Window, rows: EncodedRows, row: int) -> None:
    """Call just before the row is pushed."""
    if is_full(window):
        toggle(bitsets, window.codes[window.head], window.label[window.head], window.head)
    toggle(bitsets, rows.codes[row], rows.label[row], window.head)


@kernel
def _index_window(bitsets: Bitsets, window: Window) -> None:
    for age in range(window.size):
        place = place_of(window, age)
        toggle(bitsets, window.codes[place], window.label[place], place)


@kernel
def relabel_bitsets(bitsets: Bitsets, window: Window, place: int, label: int) -> None:
    toggle(bitsets, window.codes[place], window.label[place], place)
    toggle(bitsets, window.codes[place], label, place)
