"""Reading JSON objects as cells of text, with keys unknown in advance, and each bad record kept apart."""

import numpy as np

from streamnb.core.batch import ELEMENT, TEXT, Batch
from streamnb.core.hashing import hash_text
from streamnb.core.kernel import inner, kernel
from streamnb.core.limits import COLUMNS, NAME_BYTES, NESTING
from streamnb.core.state import Bytes, Longs, Longs2, State
from streamnb.formats.characters import COMMA, CR, LF, POINT, QUOTE, SPACE, TAB, byte_at
from streamnb.formats.decoders.json_values import read_bare, read_string
from streamnb.formats.decoders.scan import BAD_BYTES, FAULT, PAUSED, Scan, add_row, past_byte_order_mark
from streamnb.formats.mending.number_marks import may_be_marked
from streamnb.formats.swar import same_bytes

SYNTAX, TOO_DEEP, TOO_WIDE, LONG_NAME, REPEATED_KEY, NO_ROOM, _READ = range(FAULT, FAULT + 7)
NAME_END = 0xFF  # no part of UTF-8

_SLOTS = 1 << 16
_KEY, _COLON, _VALUE, _COMMA = range(4)
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY, _COLON_MARK = b"{}[]:"


class Walk(State):
    """The way into nested values, and the column names met in this batch.

    The kernel leaves a name's index in `batch.column`, for Python to replace with its key.
    """

    spread: bool  # objects may span or share lines, as when pretty-printed or in one array

    closers: Bytes  # per depth: the bracket that ends it, and how much of `path` leads to it
    lengths: Longs
    path: Bytes
    folded: Bytes  # the path in lower case
    path_length: int  # out: of a repeated key

    count: int
    spellings: Bytes  # the names, each followed by NAME_END
    spelled: int
    slots: Longs  # per name: its place in the hash table
    hashes: Longs  # per place: a hash or zero, the name's index, and the last visit that met it
    indices: Longs
    visits: Longs
    visit: int
    # `count` and `spelled` after the last whole record.
    kept_count: int
    kept_spelled: int

    # Most records differ from the one before in their values alone. Per value of that record: where the
    # text before it starts and ends, its name's index and its kind. One more holds the text after the last.
    layout: Longs2
    layout_values: int  # zero if there is no such record in the window

    def __init__(self, spread: bool) -> None:
        self.spread = spread
        self.closers, self.lengths = np.zeros(NESTING + 1, np.uint8), np.zeros(NESTING + 1, np.int64)
        self.path, self.folded = np.zeros(NAME_BYTES, np.uint8), np.zeros(NAME_BYTES, np.uint8)
        # A batch ends once it has COLUMNS names, and its last record may bring as many again.
        self.spellings = np.empty((2 * COLUMNS + 1) * (NAME_BYTES + 1), np.uint8)
        self.slots = np.zeros(2 * COLUMNS + 1, np.int64)
        self.hashes, self.indices, self.visits = (np.zeros(_SLOTS, np.int64) for _ in range(3))
        self.layout = np.empty((COLUMNS + 1, 4), np.int64)

    def forget(self, count: int, spelled: int) -> None:
        """Keep only the first `count` names."""
        self.hashes[self.slots[count : self.count]] = 0
        self.count = self.kept_count = count
        self.spelled = self.kept_spelled = spelled


@inner
def _name_slot(walk: Walk, length: int) -> int:
    """The place of the current path in the hash table. A new name is entered."""
    digest = hash_text(walk.folded, 0, length) | 1
    slot = digest >> 1 & (_SLOTS - 1)
    while walk.hashes[slot] != digest:
        if not walk.hashes[slot]:
            walk.hashes[slot], walk.indices[slot], walk.slots[walk.count] = digest, walk.count, slot
            walk.count += 1
            for place in range(length):
                walk.spellings[walk.spelled + place] = walk.path[place]
            walk.spellings[walk.spelled + length] = NAME_END
            walk.spelled += length + 1
            break
        slot = (slot + 1) & (_SLOTS - 1)
    return slot


@inner
def _read_value(scan: Scan, text: Bytes, at: int, start: int) -> tuple[int, int]:
    if byte_at(scan.raw, at) != QUOTE:
        return read_bare(scan.raw, at, text, start)
    at, used = read_string(scan.raw, at + 1, text, start)
    if used > start and may_be_marked(text, start, used, False):
        scan.marked_numbers = True
    return at, used


@inner
def _add_cell(batch: Batch, cell: int, name: int, kind: int, start: int, end: int) -> int:
    """Returns the next free cell: a blank element takes none."""
    batch.column[cell], batch.kind[cell], batch.start[cell], batch.end[cell] = name, kind, start, end
    return cell + (end > start or kind == TEXT)


@inner
def _read_like_last(scan: Scan, walk: Walk, batch: Batch, at: int) -> bool:
    """Read the object as `_read_object` would, if all but its values are spelled as in the last."""
    layout, values = walk.layout, walk.layout_values
    cell, used = np.int64(batch.offsets[batch.rows]), scan.used
    if not values or cell + values > len(batch.column):
        return False
    for value in range(values + 1):
        first, last, name, kind = layout[value, 0], layout[value, 1], layout[value, 2], layout[value, 3]
        if at + last - first > scan.size or not same_bytes(scan.raw, first, at, last - first):
            return False
        at += last - first
        if value < values:
            start = used
            at, used = _read_value(scan, batch.text, at, start)
            if at < 0:
                return False
            cell = _add_cell(batch, cell, name, kind, start, used)  # type: ignore[arg-type, assignment]
    scan.stop, scan.used, batch.offsets[batch.rows + 1] = at, used, cell
    return True


@inner
def _note_layout(walk: Walk, value: int, first: int, last: int, name: int, kind: int) -> None:
    if value < len(walk.layout):
        layout = walk.layout
        layout[value, 0], layout[value, 1], layout[value, 2], layout[value, 3] = first, last, name, kind


@inner
def _read_object(scan: Scan, walk: Walk, batch: Batch, at: int) -> int:
    """Read the object that opens at `at` into the next row. Leaves `scan.stop` past it, or at the fault."""
    raw, text = scan.raw, batch.text
    cell, used = np.int64(batch.offsets[batch.rows]), scan.used
    expected, empty, depth, arrays, length, columns = _VALUE, False, 0, 0, 0, 0
    values, after_value = 0, at
    walk.visit, walk.layout_values = walk.visit + 1, 0
    while True:
        scan.stop = at
        if at >= scan.size:
            return PAUSED
        byte, start = byte_at(raw, at), used
        at += 1
        if byte <= SPACE:
            if byte != SPACE and byte != TAB and byte != CR and byte != LF:
                break
            if byte == scan.newline and not walk.spread:
                break
            continue
        if byte == walk.closers[depth] and (empty or expected == _COMMA):
            depth -= 1
            arrays -= byte == _CLOSE_ARRAY
            if not depth:
                scan.stop, scan.used, batch.offsets[batch.rows + 1] = at, used, cell
                _note_layout(walk, values, after_value, at, 0, 0)
                walk.layout_values = values if values < len(walk.layout) else 0
                return _READ
            expected, empty, length = _COMMA, False, walk.lengths[depth]
            continue
        empty = False
        if expected == _COLON or expected == _COMMA:
            if byte != (_COLON_MARK if expected == _COLON else COMMA):
                break
            expected = _KEY if expected == _COMMA and walk.closers[depth] == _CLOSE_OBJECT else _VALUE
            continue
        if expected == _KEY:
            if byte != QUOTE:
                break
            at, used = read_string(raw, at, text, used)
        elif byte == _OPEN_OBJECT or byte == _OPEN_ARRAY:
            if depth == NESTING:
                return TOO_DEEP
            depth += 1
            walk.closers[depth], walk.lengths[depth] = byte + 2, length
            arrays += byte == _OPEN_ARRAY
            expected, empty = _KEY if byte == _OPEN_OBJECT else _VALUE, True
            continue
        else:
            at, used = _read_value(scan, text, at - 1, used)
        if at < 0:
            break

        if expected == _KEY:
            length = walk.lengths[depth]
            if length + (depth > 1) + used - start > NAME_BYTES:
                return LONG_NAME
            for place in range(start - (depth > 1), used):
                byte = POINT if place < start else byte_at(text, place)
                walk.path[length] = byte
                walk.folded[length] = byte | 0x20 if 0x41 <= byte <= 0x5A else byte
                length += 1
            expected, used = _COLON, start
            continue
        slot = _name_slot(walk, length)
        if walk.visits[slot] != walk.visit:
            walk.visits[slot] = walk.visit
            columns += 1
            if columns > COLUMNS:
                return TOO_WIDE
        elif not arrays:
            walk.path_length = length
            return REPEATED_KEY
        if cell == len(batch.column):
            return NO_ROOM
        name, kind = walk.indices[slot], ELEMENT if arrays else TEXT
        cell = _add_cell(batch, cell, name, kind, start, used)  # type: ignore[arg-type, assignment]
        _note_layout(walk, values, after_value, scan.stop, name, kind)
        expected, values, after_value = _COMMA, values + 1, at
    return SYNTAX


@kernel
def scan_json(scan: Scan, walk: Walk, batch: Batch) -> int:
    raw, walk.layout_values = scan.raw, 0
    while scan.at < scan.size and batch.rows < len(scan.places) and walk.count < COLUMNS:
        at = past_byte_order_mark(raw, scan.at)
        while raw[at] != scan.newline and (raw[at] == SPACE or TAB <= raw[at] <= CR):
            at += 1
        if at >= scan.size:
            break
        byte = raw[at]
        if byte == scan.newline or (
            walk.spread and (byte == COMMA or byte == _OPEN_ARRAY or byte == _CLOSE_ARRAY)
        ):
            scan.at = at + 1
            scan.line += byte == scan.newline
            continue
        if not _read_like_last(scan, walk, batch, at):
            status = _read_object(scan, walk, batch, at) if byte == _OPEN_OBJECT else SYNTAX
            if status != _READ:
                return status
        end, lines = scan.stop, 0
        if walk.spread:
            for place in range(at, end):
                lines += raw[place] == scan.newline
        else:
            end += raw[end] == COMMA
            while raw[end] != scan.newline and (raw[end] == SPACE or TAB <= raw[end] <= CR):
                end += 1
            if raw[end] != scan.newline or end >= scan.size:
                return SYNTAX
            end, lines = end + 1, 1
        if end > scan.valid:
            return BAD_BYTES
        add_row(scan, batch, batch.offsets[batch.rows + 1], end)
        walk.kept_count, walk.kept_spelled = walk.count, walk.spelled
        scan.at = end
        scan.line += lines
    return PAUSED
