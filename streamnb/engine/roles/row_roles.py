"""Finding each row's label and id among its cells."""

import numpy as np

from streamnb.core.batch import ELEMENT, NUMBER, Batch
from streamnb.core.cells import is_missing
from streamnb.core.hashing import hash_text, mix
from streamnb.core.intrinsics import double_to_bits
from streamnb.core.kernel import inner, kernel
from streamnb.core.key_index import NO_KEY, add, find
from streamnb.core.state import Bools, Bytes, Ints, Longs, State
from streamnb.engine.roles.column_roles import ColumnRoles
from streamnb.engine.roles.label_book import NO_LABEL, LabelBook, note_read

# Why `read_rows` stopped short.
NEW_SPELLING, LABEL_CANDIDATE, SEVERAL_LABELS = range(3)
UNKNOWN = -2
_POINT, _ZERO = b".0"


class RowRoles(State):
    """What the engine has read of the batch in hand. The arrays serve one batch after another."""

    batch: Batch
    columns: ColumnRoles
    book: LabelBook
    supervised: bool
    labels_only: bool  # the batch is from the source of late labels
    labels_given: bool  # they came apart from the cells

    label: Ints  # a slot
    label_only: Bools  # is from the source of labels, or has an id column and a label but no feature
    id_key: Longs
    # The id as `Predictions` gives it. An `id_end` below zero marks a number that Python must spell.
    id_start: Ints
    id_end: Ints
    id_number: Longs

    # Whether a row just read is a late label or waits for one, and whether an id is still to be spelled.
    needs_join: bool
    needs_spelling: bool
    # Where reading stopped, and the slot that Python then found for that cell.
    reason: int
    cell: int
    answer: int

    def __init__(self, columns: ColumnRoles, book: LabelBook, supervised: bool) -> None:
        self.columns, self.book, self.supervised = columns, book, supervised
        self.answer = UNKNOWN

    def begin(self, batch: Batch, labels_only: bool, labels_given: bool = False) -> None:
        self.batch, self.labels_only, self.labels_given = batch, labels_only, labels_given
        self.needs_spelling = False
        if (rows := batch.rows) > len(self.label):
            self.label, self.id_start, self.id_end = np.empty((3, rows), np.int32)
            self.id_key, self.id_number = np.empty((2, rows), np.int64)
            self.label_only = np.empty(rows, np.bool_)

    def ids(self, rows: Longs) -> tuple[Bytes, Ints, Ints, Longs]:
        """The ids of some rows, as `Predictions` gives them."""
        text, start, end = self.batch.text, self.id_start.take(rows), self.id_end.take(rows)
        if self.needs_spelling and len(odd := np.flatnonzero(end < 0)):
            spelled = [self.batch.cell_text(cell).encode() for cell in start[odd].tolist()]
            lengths = np.array([len(piece) for piece in spelled])
            end[odd] = len(text) + np.cumsum(lengths)
            start[odd] = end[odd] - lengths
            text = np.concatenate((text, np.frombuffer(b"".join(spelled), np.uint8)))
        return text, start, end, self.id_number.take(rows)


@inner
def _among(keys: Longs, key: int) -> bool:
    found = False
    for place in range(len(keys)):
        found |= keys[place] == key
    return found


@inner
def is_feature(columns: ColumnRoles, batch: Batch, cell: int) -> bool:
    key = batch.column[cell]
    special = (key == columns.label) | (key == columns.id) | (key == columns.time)
    return not (special or is_missing(batch.value[cell]) or _among(columns.ignored, key))


@inner
def fingerprint(rows: RowRoles, row: int) -> int:
    """A hash of a row's features, in any order, that fits 32 bits. Zero if it has none."""
    batch, total = rows.batch, 0
    for cell in range(batch.offsets[row], batch.offsets[row + 1]):
        if is_feature(rows.columns, batch, cell):
            total += mix(batch.column[cell], double_to_bits(batch.value[cell]))
    return total >> 32


@inner
def _is_blank(batch: Batch, cell: int) -> bool:
    if batch.kind[cell] == NUMBER:
        return is_missing(batch.value[cell])
    return batch.start[cell] == batch.end[cell]  # type: ignore[no-any-return]


@inner
def _plain_whole_number(text: Bytes, start: int, end: int) -> int:
    """The value of `17` or `17.0`; -1 for any other spelling, such as `017`."""
    if end - start > 2 and text[end - 2] == _POINT and text[end - 1] == _ZERO:
        end -= 2
    if end - start > 18 or (end - start > 1 and text[start] == _ZERO):
        return -1
    number = 0
    for position in range(start, end):
        digit = text[position] - _ZERO
        if not 0 <= digit <= 9:
            return -1
        number = number * 10 + digit
    return number


@inner
def _read_id(rows: RowRoles, row: int, cell: int) -> None:
    """Ids that differ only at the end get neighbouring keys, which spares the tables a cache miss a row."""
    batch = rows.batch
    start, end, value = batch.start[cell], batch.end[cell], batch.value[cell]
    if batch.kind[cell] != NUMBER:
        rows.id_start[row], rows.id_end[row] = start, end
        number = _plain_whole_number(batch.text, start, end)
        if number < 0:
            rows.id_key[row] = hash_text(batch.text, start, end - 1) + batch.text[end - 1]
            return
    elif 0 <= value < 1e18 and value == np.int64(value):
        rows.id_number[row] = number = np.int64(value)  # type: ignore[assignment]
    else:
        rows.id_start[row], rows.id_end[row] = cell, -1
        rows.needs_spelling = True
        number = double_to_bits(value)
    rows.id_key[row] = mix(number >> 6, 1) + (number & 63)


@inner
def _slot(rows: RowRoles, cell: int) -> int:
    batch, book = rows.batch, rows.book
    if batch.kind[cell] == NUMBER:
        spelling = mix(double_to_bits(batch.value[cell]), 1)
    else:
        spelling = hash_text(batch.text, batch.start[cell], batch.end[cell])
    entry = find(book.spellings, spelling)
    if entry < 0:
        if rows.answer == UNKNOWN:
            return UNKNOWN
        entry = add(book.spellings, spelling)
        book.spellings.notes[entry, 0] = rows.answer
    rows.answer = UNKNOWN
    slot = book.spellings.notes[entry, 0]
    note_read(book, slot)
    return slot  # type: ignore[no-any-return]


@kernel
def read_rows(rows: RowRoles, start: int) -> int:
    """Read on from `start`. Returns the first row that needs Python's help, or else the number of rows."""
    batch, columns = rows.batch, rows.columns
    label_column, id_column = columns.label, columns.id
    rows.needs_join = False
    for row in range(start, batch.rows):
        first, last = batch.offsets[row], batch.offsets[row + 1]
        label_cell = id_cell = -1
        for cell in range(first, last):
            key = batch.column[cell]
            if key == label_column:
                if label_cell >= 0 and batch.kind[cell] == ELEMENT and rows.supervised:
                    rows.reason = SEVERAL_LABELS
                    return row
                label_cell = cell
            elif key == id_column:
                id_cell = cell
            elif label_column == 0 and _among(columns.candidates, key):
                rows.reason = LABEL_CANDIDATE
                return row

        slot, labelled = NO_LABEL, label_cell >= 0 and not _is_blank(batch, label_cell)
        if labelled and rows.supervised:
            slot = _slot(rows, label_cell)
            if slot == UNKNOWN:
                rows.reason, rows.cell = NEW_SPELLING, label_cell
                return row
            labelled = slot != NO_LABEL
        rows.label[row] = slot
        if label_cell < 0:
            columns.gap += not rows.labels_only
        else:
            columns.longest_gap = max(columns.longest_gap, columns.gap)
            columns.gap, columns.label_seen = 0, True

        rows.id_key[row], rows.id_start[row], rows.id_end[row] = NO_KEY, 0, 0
        rows.id_number[row] = batch.position[row]
        label_only = labelled and id_cell >= 0
        if id_cell >= 0:
            if not _is_blank(batch, id_cell):
                _read_id(rows, row, id_cell)
            while label_only and first < last:
                label_only = not is_feature(columns, batch, first)
                first += 1
            rows.needs_join |= label_only or not labelled
        rows.label_only[row] = label_only or rows.labels_only
    return batch.rows


@kernel
def give_labels(rows: RowRoles, slots: Ints) -> None:
    for row in range(rows.batch.rows):
        rows.label[row], rows.label_only[row], rows.id_key[row] = slots[row], False, NO_KEY
        note_read(rows.book, slots[row])
