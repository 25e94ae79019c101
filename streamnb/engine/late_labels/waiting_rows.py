"""The rows that wait for a label: their features, and what was predicted for them.

A row's features are packed as bytes. Each is a column number, a length with a kind, and then text or the
leading bytes of a double. A column beyond the table of numbers is spelled out.
"""

import numpy as np

from streamnb.core import limits
from streamnb.core.batch import ELEMENT, NUMBER, Batch
from streamnb.core.cells import is_number, type_cell
from streamnb.core.hashing import mix
from streamnb.core.intrinsics import bits_to_double, double_to_bits
from streamnb.core.kernel import inner, kernel
from streamnb.core.key_index import KeyIndex, UsedPart, add, find, unlink
from streamnb.core.state import Bytes, Floats, State
from streamnb.engine.roles.row_roles import RowRoles, is_feature

# Notes on a row. It keeps the chances of its few likeliest classes, each as a class and a float's bits.
LABEL, FEATURES, ROW, TICKET, START, SIZE, PREDICTED, BASELINES, LIKELIEST = range(9)
LIKELIEST_KEPT = 3
_NOTES = LIKELIEST + 2 * LIKELIEST_KEPT
GONE = -2  # in place of a label
# What a row is charged for its notes, key and links, and the most that a packed cell adds to its text.
ROW_BYTES = 4 * _NOTES + 16
CELL_BYTES = 24
_SLACK_ROWS = 1 << 14


class Pending(State):
    """Rows are appended; `compact` reclaims the room of those that have gone."""

    index: KeyIndex
    times: Floats  # per entry, if waits are durations
    timed_entries: int
    data: Bytes
    data_used: int
    columns: KeyIndex

    rows: int
    bytes: int
    tickets: int
    oldest: int  # every entry before it has gone
    matured: int  # every entry before it has sat out `--delay`
    compact_at: int

    used_times = UsedPart("times", "timed_entries")
    used_data = UsedPart("data", "data_used")
    unsaved = ("times", "data", "matured", "compact_at")

    def __init__(self, most_rows: int, most_bytes: int) -> None:
        capacity = min(most_rows, most_bytes // ROW_BYTES) * 9 // 8 + 2
        self.index = KeyIndex(capacity, _NOTES)
        self.times = np.zeros(capacity)
        self.data = np.zeros(most_bytes * 9 // 8, np.uint8)
        self.columns = KeyIndex(limits.COLUMNS, 0)
        self.compact_at = min(capacity, _SLACK_ROWS)

    def attributes(self) -> list[str]:
        return [*super().attributes(), "used_times", "used_data"]

    def compact(self, room: int = 0) -> None:
        """Entries change their numbers. Afterwards there is room for one more row of so many bytes."""
        if self.rows < self.index.used:
            entries = np.flatnonzero(self.index.used_notes[:, LABEL] != GONE)
            self.oldest, self.matured = 0, int(np.searchsorted(entries, self.matured))
            if self.timed_entries:
                self.used_times, self.timed_entries = self.times[entries], len(entries)
            self.index.keep(entries)
            _close_gaps(self)
        # Memory is touched only as far as the rows reach, so the gaps stay in proportion to them.
        self.compact_at = min(len(self.times), self.rows * 9 // 8 + _SLACK_ROWS)
        if self.data_used + room > len(self.data):
            data, self.data = self.used_data, np.zeros(len(self.data) + room, np.uint8)
            self.used_data = data


@kernel
def _close_gaps(pending: Pending) -> None:
    notes, data, end = pending.index.notes, pending.data, 0
    for entry in range(pending.index.used):
        start, notes[entry, START] = notes[entry, START], end
        for position in range(start, start + notes[entry, SIZE]):
            data[end] = data[position]
            end += 1
    pending.data_used = end


@inner
def _put_count(data: Bytes, at: int, count: int) -> int:
    while count >= 0x80:
        data[at] = count | 0x80
        at, count = at + 1, count >> 7
    data[at] = count
    return at + 1


@inner
def _get_count(data: Bytes, at: int) -> tuple[int, int]:
    count = shift = 0
    while data[at] >= 0x80:
        count |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return count | (data[at] << shift), at + 1


@inner
def _put_word(data: Bytes, at: int, word: int, length: int) -> int:
    for place in range(length):
        data[at + place] = word >> (56 - 8 * place)
    return at + length


@inner
def _get_word(data: Bytes, at: int, length: int) -> int:
    word = 0
    for place in range(length):
        word |= np.int64(data[at + place]) << (56 - 8 * place)  # type: ignore[assignment]
    return word


@inner
def fingerprint(rows: RowRoles, row: int) -> int:
    """A hash of a row's features, in any order, that fits a note. Zero if it has none."""
    batch, total = rows.batch, 0
    for cell in range(batch.offsets[row], batch.offsets[row + 1]):
        if is_feature(rows.columns, batch, cell):
            total += mix(batch.column[cell], double_to_bits(batch.value[cell]))
    return total >> 32


@inner
def hold(pending: Pending, rows: RowRoles, row: int, key: int) -> int:
    """Pack a row's features under a new entry. There must be room."""
    batch, data, at = rows.batch, pending.data, pending.data_used
    for cell in range(batch.offsets[row], batch.offsets[row + 1]):
        if not is_feature(rows.columns, batch, cell):
            continue
        column, kind = batch.column[cell], batch.kind[cell]
        number = find(pending.columns, column)
        if number < 0 and pending.columns.used < limits.COLUMNS:
            number = add(pending.columns, column)
        at = _put_count(data, at, number + 1)
        if number < 0:
            at = _put_word(data, at, column, 8)
        if kind != ELEMENT and is_number(batch.value[cell]):
            word, length = double_to_bits(batch.value[cell]), 8
            while length > 0 and (word >> (64 - 8 * length)) & 0xFF == 0:
                length -= 1
            at = _put_word(data, _put_count(data, at, 4 * length + NUMBER), word, length)
        else:
            at = _put_count(data, at, 4 * (batch.end[cell] - batch.start[cell]) + kind)
            for position in range(batch.start[cell], batch.end[cell]):
                data[at] = batch.text[position]
                at += 1
    entry = add(pending.index, key)
    notes = pending.index.notes
    notes[entry, START], notes[entry, SIZE] = pending.data_used, at - pending.data_used
    pending.rows += 1
    pending.bytes += ROW_BYTES + at - pending.data_used
    pending.data_used = at
    return entry


@inner
def unpack(pending: Pending, entry: int, batch: Batch, text_end: int) -> int:
    """Append an entry to `batch` as a typed row. Returns the new end of the text."""
    data, cell = pending.data, batch.offsets[batch.rows]
    at = pending.index.notes[entry, START]
    stop = at + pending.index.notes[entry, SIZE]
    while at < stop:
        number, at = _get_count(data, at)
        if number:
            batch.column[cell] = pending.columns.keys[number - 1]
        else:
            batch.column[cell] = _get_word(data, at, 8)
            at += 8
        header, at = _get_count(data, at)
        batch.kind[cell], batch.start[cell] = header & 3, text_end
        if header & 3 == NUMBER:
            batch.value[cell] = bits_to_double(_get_word(data, at, header >> 2))
        else:
            for position in range(at, at + (header >> 2)):
                batch.text[text_end] = data[position]
                text_end += 1
        batch.end[cell] = text_end
        type_cell(batch, cell)
        at, cell = at + (header >> 2), cell + 1
    batch.offsets[batch.rows + 1] = cell
    return text_end


@inner
def discard(pending: Pending, entry: int) -> None:
    """Its notes can still be read until the next `compact`."""
    unlink(pending.index, entry)
    pending.index.notes[entry, LABEL] = GONE
    pending.rows -= 1
    pending.bytes -= ROW_BYTES + pending.index.notes[entry, SIZE]
