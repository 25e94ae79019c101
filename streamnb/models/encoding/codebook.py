"""The code of each value in each column.

Code 0 is a missing cell, codes 1 to `bins` are a number's bins in order, and later codes are the entries of
the column's dictionary. An item is one code of one column, numbered across all columns.
"""

import numpy as np

from streamnb.core import limits
from streamnb.core.batch import Batch, number_text
from streamnb.core.cells import is_number
from streamnb.core.hashing import mix
from streamnb.core.intrinsics import COMPARED, count_below, double_to_bits
from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Section, UpTo
from streamnb.core.state import Bools, Bytes2, Floats, Floats2, Ints, Ints2, Longs, State
from streamnb.models.axes import COLUMNS, ITEM_ROOM

CODES = limits.VALUES_PER_COLUMN + 1
MOST_BINS = 64
# A column's first numbers each get a dictionary entry; one more, and the column is cut into bins.
FEW_NUMBERS = 8
NAME_BYTES = 60


class Codebook(State):
    # Per column.
    categorical: Bools  # its numbers are codes, and never binned
    bins: Ints
    edges: Floats2  # padded with infinity; a number equal to an edge lies below it
    numbers: Ints  # dictionary entries that are numbers
    codes: Ints  # how many are in use, the missing one included
    item: Ints2  # [column, code]

    # Per item. Arrays have room for more than `items`.
    items: int
    item_column: Ints
    item_code: Ints
    item_value: Floats
    item_name: Bytes2

    table: Ints  # a hash table of the items that are dictionary entries; zero marks an empty place

    section = Section(
        "codebook",
        1,
        categorical=Array(np.bool_, COLUMNS),
        bins=Array(np.int32, COLUMNS),
        edges=Array(np.float64, COLUMNS, MOST_BINS),
        numbers=Array(np.int32, COLUMNS),
        codes=Array(np.int32, COLUMNS),
        items=UpTo(ITEM_ROOM),
        item_column=Array(np.int32, ITEM_ROOM),
        item_code=Array(np.int32, ITEM_ROOM),
        item_value=Array(np.float64, ITEM_ROOM),
        item_name=Array(np.uint8, ITEM_ROOM, NAME_BYTES),
    )

    @property
    def width(self) -> int:
        return len(self.bins)

    @property
    def room(self) -> int:
        """Tables indexed by item need so many rows."""
        return len(self.item_column)

    def entries(self) -> Bools:
        """Which items are dictionary entries."""
        return self.item_code[: self.items] > self.bins[self.item_column[: self.items]]

    def open_columns(self, slots: Longs, categorical: Bools) -> None:
        """Start these columns afresh, adding them if need be."""
        keep = self.entries() & ~np.isin(self.item_column[: self.items], slots)
        further = max(0, int(slots.max(initial=-1)) + 1 - self.width)
        self.categorical = np.concatenate([self.categorical, np.zeros(further, np.bool_)])
        self.bins = np.concatenate([self.bins, np.zeros(further, np.int32)])
        self.edges = np.concatenate([self.edges.reshape(-1, MOST_BINS), np.empty((further, MOST_BINS))])
        self.categorical[slots], self.bins[slots], self.edges[slots] = categorical, 0, np.inf
        self.renumber(keep)

    def renumber(self, keep: Bools) -> None:
        """Number the items anew, column by column, with only these dictionary entries, and make room."""
        kept = np.flatnonzero(keep)
        kept = kept[np.argsort(self.item_column[kept], kind="stable")]
        column = self.item_column[kept]
        code = 1 + self.bins[column] + np.arange(len(kept)) - np.searchsorted(column, column)
        kept, column, code = kept[code < CODES], column[code < CODES], code[code < CODES]
        values, names = self.item_value[kept], self.item_name.reshape(-1, NAME_BYTES)[kept]

        self.numbers = np.bincount(column[~np.isnan(values)], minlength=self.width).astype(np.int32)
        self.codes = (1 + self.bins + np.bincount(column, minlength=self.width)).astype(np.int32)
        first = np.cumsum(self.codes) - self.codes
        self.items = int(self.codes.sum())
        # One row can add an entry to every column.
        room = self.items + self.width + self.items // 4 + 8
        self.item_column, self.item_code = np.zeros(room, np.int32), np.zeros(room, np.int32)
        self.item_column[: self.items] = np.repeat(np.arange(self.width), self.codes)
        self.item_code[: self.items] = np.arange(self.items) - np.repeat(first, self.codes)
        self.item_value, self.item_name = np.zeros(room), np.zeros((room, NAME_BYTES), np.uint8)
        self.item_value[first[column] + code], self.item_name[first[column] + code] = values, names
        self.index_items()

    def index_items(self) -> None:
        """Make the items findable by their code and by their value."""
        self.item = np.zeros((self.width, CODES), np.int32)
        self.item[self.item_column[: self.items], self.item_code[: self.items]] = np.arange(self.items)
        self.table = np.zeros(2 << self.room.bit_length(), np.int32)
        _index(self)

    def condition(self, name: str, column: int, codes: list[int]) -> str:
        """Words for "the column has one of these codes", such as `0.1 < price <= 0.4` or `day = Tue`."""
        bins = int(self.bins[column])
        parts = []
        chosen = np.isin(np.arange(bins + 2), [code for code in codes if 1 <= code <= bins])
        for low, high in np.flatnonzero(np.diff(chosen)).reshape(-1, 2):
            above, up_to = f"{self.edges[column, low - 1]:.8g}", f"{self.edges[column, high - 1]:.8g}"
            if high == bins:
                parts.append(f"{name} > {above}" if low else f"{name} is a number")
            else:
                parts.append(f"{above} < {name} <= {up_to}" if low else f"{name} <= {up_to}")
        entries = [self._entry_name(self.item[column, code]) for code in codes if code > bins]
        if entries:
            parts.append(
                f"{name} = {entries[0]}" if len(entries) == 1 else f"{name} in {{{', '.join(entries)}}}"
            )
        return " or ".join(parts + [f"{name} is missing"] * (0 in codes))

    def _entry_name(self, item: int) -> str:
        if np.isnan(self.item_value[item]):
            return str(self.item_name[item].tobytes().rstrip(b"\0").decode(errors="ignore"))
        return number_text(float(self.item_value[item]))


@inner
def _place(book: Codebook, column: int, value: float) -> int:
    bits = double_to_bits(value)
    mask = len(book.table) - 1
    place = mix(bits, column) & mask
    while True:
        item = book.table[place]
        if item == 0 or (double_to_bits(book.item_value[item]) == bits and book.item_column[item] == column):
            return place
        place = (place + 1) & mask


@kernel
def _index(book: Codebook) -> None:
    for item in range(book.items):
        if book.item_code[item] > book.bins[book.item_column[item]]:
            book.table[_place(book, book.item_column[item], book.item_value[item])] = item


@inner
def bin_code(book: Codebook, column: int, number: float) -> int:
    edges, first = book.edges[column], 0
    if book.bins[column] > COMPARED:
        for last in range(COMPARED - 1, MOST_BINS - 1, COMPARED):
            first += COMPARED * (edges[last] < number)
    return 1 + first + count_below(edges, first, number)


@inner
def entry_code(book: Codebook, column: int, value: float) -> int:
    """The code of the value's dictionary entry, or 0."""
    return book.item_code[book.table[_place(book, column, value)]]  # type: ignore[no-any-return]


@inner
def nearest_code(book: Codebook, column: int, value: float) -> int:
    """The code for a value with no entry: that of the nearest number if it is a number, else 0."""
    best, least = 0, np.inf
    if is_number(value) and not book.categorical[column]:
        for code in range(1, book.codes[column]):
            distance = abs(book.item_value[book.item[column, code]] - value)
            if distance < least:
                best, least = code, distance
    return best


@inner
def has_room(book: Codebook, column: int, value: float) -> bool:
    if is_number(value) and not book.categorical[column] and book.numbers[column] >= FEW_NUMBERS:
        return False
    return book.codes[column] < CODES  # type: ignore[no-any-return]


@inner
def add_entry(book: Codebook, column: int, batch: Batch, cell: int) -> int:
    item, code, value = book.items, book.codes[column], batch.value[cell]
    book.items += 1
    book.codes[column] += 1
    book.numbers[column] += is_number(value)
    book.table[_place(book, column, value)] = book.item[column, code] = item
    book.item_column[item], book.item_code[item], book.item_value[item] = column, code, value
    if not is_number(value):
        for index in range(min(batch.end[cell] - batch.start[cell], NAME_BYTES)):
            book.item_name[item, index] = batch.text[batch.start[cell] + index]
    return code  # type: ignore[no-any-return]
