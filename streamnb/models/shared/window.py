"""The ring of the latest labelled rows, raw and encoded."""

import numpy as np

from streamnb.core.cells import is_missing, is_number
from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Section, UpTo
from streamnb.core.state import Bytes2, Floats2, Ints, Ints2, Longs, State
from streamnb.models.axes import COLUMNS, WINDOW_ROWS
from streamnb.models.encoding.codebook import CODES, Codebook, bin_code, entry_code, nearest_code
from streamnb.models.encoding.encoded_rows import EncodedRows

# Wide rows shorten the window, so that it stays within so many cells.
DEFAULT_CELLS = 3 << 20
CHOSEN_CELLS = 32 << 20


class Window(State):
    """The `size` rows before `head` are live. Row number `n` of the stream lies at place `n % capacity`."""

    values: Floats2  # [place, column]
    codes: Bytes2
    label: Ints
    size: int
    head: int  # where the next row goes
    pushed: int
    # [column, code]: a code that the rows with this code had before the last `recode`.
    former_code: Bytes2

    section = Section(
        "window",
        1,
        length=int,
        values=Array(np.float64, WINDOW_ROWS, COLUMNS),
        codes=Array(np.uint8, WINDOW_ROWS, COLUMNS),
        label=Array(np.int32, WINDOW_ROWS),
        size=UpTo(WINDOW_ROWS),
        head=UpTo(WINDOW_ROWS),
        pushed=int,
    )

    def __init__(self, length: int, most_cells: int) -> None:
        self.length, self.most_cells = length, most_cells

    @property
    def capacity(self) -> int:
        return len(self.label)

    def places(self, newest: int | None = None) -> Longs:
        """Where the live rows lie, or the newest so many of them, oldest first."""
        count = self.size if newest is None else min(newest, self.size)
        places = np.arange(self.head - count, self.head)
        places[: max(count - self.head, 0)] += self.capacity
        return places

    def values_at(self, places: Longs, columns: Longs) -> Floats2:
        """[column, place]"""
        values: Floats2 = self.values.take(columns[:, None] + places * self.values.shape[1])
        return values

    def widen(self, width: int) -> None:
        capacity = self.length
        while capacity * width > self.most_cells and capacity > 1:
            capacity //= 2
        if self.values.shape == (capacity, width):
            return
        self.size = min(self.size, capacity)
        live = self.places()
        values, codes, label = self.values[live], self.codes[live], self.label[live]
        self.values, self.codes = np.zeros((capacity, width)), np.zeros((capacity, width), np.uint8)
        self.label = np.zeros(capacity, np.int32)
        self.head = self.pushed % capacity
        live, known = self.places(), values.shape[1]
        self.values[live, :known], self.values[live, known:] = values, np.nan
        self.codes[live, :known], self.label[live] = codes, label

    def recode(self, book: Codebook, columns: Longs, counts: Ints2) -> None:
        """Code these columns afresh, after their bins or dictionaries have changed, and update `counts`."""
        self.former_code = np.tile(np.arange(CODES, dtype=np.uint8), (book.width, 1))
        counts[columns] = 0
        _recode(self, book, columns, counts)

    def code_counts(self) -> Ints2:
        """[column, code]: how many live rows have it."""
        counts = np.zeros((self.codes.shape[1], CODES), np.int32)
        _count_codes(self, counts)
        return counts


@inner
def place_of(window: Window, age: int) -> int:
    """Where the row lies that came `age` rows before the newest."""
    place = window.head - 1 - age
    return place + len(window.label) if place < 0 else place


@inner
def is_full(window: Window) -> bool:
    """If so, the next push overwrites the oldest row, at `head`."""
    return window.size == len(window.label)


@inner
def push(window: Window, rows: EncodedRows, row: int) -> None:
    values, codes = window.values[window.head], window.codes[window.head]
    new_values, new_codes = rows.values[row], rows.codes[row]
    for column in range(len(values)):
        values[column], codes[column] = new_values[column], new_codes[column]
    advance(window, rows.label[row])


@inner
def advance(window: Window, label: int) -> None:
    """Take in the row whose values and codes are at `head`."""
    window.label[window.head] = label
    window.size += not is_full(window)
    window.pushed += 1
    window.head = window.head + 1 if window.head + 1 < len(window.label) else 0


@inner
def code_of(book: Codebook, column: int, value: float) -> int:
    if is_number(value) and book.bins[column]:
        return bin_code(book, column, value)
    return 0 if is_missing(value) else entry_code(book, column, value) or nearest_code(book, column, value)


@kernel
def _recode(window: Window, book: Codebook, columns: Longs, counts: Ints2) -> None:
    for age in range(window.size):
        place = place_of(window, age)
        values, codes = window.values[place], window.codes[place]
        for index in range(len(columns)):
            column = columns[index]
            code = code_of(book, column, values[column])
            if code:
                window.former_code[column, code] = codes[column]
            codes[column] = code
            counts[column, code] += 1


@kernel
def _count_codes(window: Window, counts: Ints2) -> None:
    for age in range(window.size):
        codes = window.codes[place_of(window, age)]
        for column in range(len(codes)):
            counts[column, codes[column]] += 1
