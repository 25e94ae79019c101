"""Reading JSON objects as cells of text, with keys unknown in advance, and each bad record kept apart."""

import numpy as np

from streamnb.core.batch import ELEMENT, TEXT, Batch
from streamnb.core.hashing import hash_text
from streamnb.core.kernel import inner, kernel
from streamnb.core.limits import COLUMNS, NAME_BYTES, NESTING
from streamnb.core.state import Bytes, Longs, State
from streamnb.formats.scan import (
    BACKSLASH,
    BAD_BYTES,
    COMMA,
    CR,
    FAULT,
    LF,
    LOWER_U,
    PAUSED,
    POINT,
    QUOTE,
    SPACE,
    TAB,
    Scan,
    add_row,
    byte_at,
    past_byte_order_mark,
)

SYNTAX, TOO_DEEP, TOO_WIDE, LONG_NAME, REPEATED_KEY, NO_ROOM, _READ = range(FAULT, FAULT + 7)
NAME_END = 0xFF  # no part of UTF-8

_SLOTS = 1 << 16
_KEY, _COLON, _VALUE, _COMMA = range(4)
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY, _COLON_MARK = b"{}[]:"

_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -1, np.int8)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]

_REFUSED, _START, _MINUS, _NULL, _ZERO, _WHOLE, _FRACTION, _POWER, _WORD = range(9)


def _bare_value_automaton() -> Bytes:
    """The next state, at `state << 8 | byte`. A value is whole in a state from _NULL to _WORD."""
    point, exponent, sign = range(_WORD + 1, _WORD + 4)
    moves = np.zeros((48, 256), np.uint8)
    for states, characters, target in (
        ([_START], b"-", _MINUS),
        ([_START, _MINUS], b"0", _ZERO),
        ([_START, _MINUS], b"123456789", _WHOLE),
        ([_WHOLE], b"0123456789", _WHOLE),
        ([_ZERO, _WHOLE], b".", point),
        ([point, _FRACTION], b"0123456789", _FRACTION),
        ([_ZERO, _WHOLE, _FRACTION], b"eE", exponent),
        ([exponent], b"+-", sign),
        ([exponent, sign, _POWER], b"0123456789", _POWER),
    ):
        moves[np.ix_(states, list(characters))] = target
    fresh = sign + 1
    # Python writes NaN and Infinity, although they are not JSON.
    for word in (b"null", b"true", b"false", b"NaN", b"Infinity"):
        state = _START
        for byte in word[:-1]:
            moves[state, byte], state, fresh = fresh, fresh, fresh + 1
        moves[state, word[-1]] = _NULL if word == b"null" else _WORD
    moves[_MINUS, ord("I")] = moves[_START, ord("I")]
    return moves.ravel()


_MOVES = _bare_value_automaton()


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

    def __init__(self, spread: bool) -> None:
        self.spread = spread
        self.closers, self.lengths = np.zeros(NESTING + 1, np.uint8), np.zeros(NESTING + 1, np.int64)
        self.path, self.folded = np.zeros(NAME_BYTES, np.uint8), np.zeros(NAME_BYTES, np.uint8)
        # A batch ends once it has COLUMNS names, and its last record may bring as many again.
        self.spellings = np.empty((2 * COLUMNS + 1) * (NAME_BYTES + 1), np.uint8)
        self.slots = np.zeros(2 * COLUMNS + 1, np.int64)
        self.hashes, self.indices, self.visits = (np.zeros(_SLOTS, np.int64) for _ in range(3))

    def forget(self, count: int, spelled: int) -> None:
        """Keep only the first `count` names."""
        self.hashes[self.slots[count : self.count]] = 0
        self.count = self.kept_count = count
        self.spelled = self.kept_spelled = spelled


@inner
def _hex_escape(raw: Bytes, at: int) -> int:
    """The number in a `\\uXXXX` at `at`, or -1."""
    if raw[at] != BACKSLASH or raw[at + 1] != LOWER_U:
        return -1
    code = 0
    for place in range(at + 2, at + 6):
        digit = np.int64(_HEX[raw[place]])
        if digit < 0:
            return -1
        code = code * 16 + digit  # type: ignore[assignment]
    return code


@inner
def _read_string(raw: Bytes, at: int, text: Bytes, used: int) -> tuple[int, int]:
    """Copy a string's content from `at`. Returns the index past it, or -1, and the text used."""
    while True:
        byte = byte_at(raw, at)
        if byte == QUOTE:
            return at + 1, used
        if byte < SPACE:
            return -1, used
        if byte == BACKSLASH:
            byte = byte_at(_UNESCAPED, byte_at(raw, at + 1))
            if not byte:
                code = _hex_escape(raw, at)
                if code < 0:
                    return -1, used
                at += 6
                if code >> 11 == 0x1B:
                    low = _hex_escape(raw, at)
                    paired = code < 0xDC00 and low >> 10 == 0x37
                    # Half a pair, as left by cutting text inside an emoji, becomes the replacement mark.
                    code = 0x10000 + ((code & 0x3FF) << 10 | low & 0x3FF) if paired else 0xFFFD
                    at += 6 * paired
                tail = 0 if code < 0x80 else 1 if code < 0x800 else 2 if code < 0x10000 else 3
                text[used] = (0xFF80 >> tail & 0xFF | code >> 6 * tail) if tail else code
                for place in range(1, tail + 1):
                    text[used + place] = 0x80 | code >> 6 * (tail - place) & 0x3F
                used += tail + 1
                continue
            at += 1
        text[np.uint64(used)] = byte
        used += 1
        at += 1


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
def _read_object(scan: Scan, walk: Walk, batch: Batch, at: int) -> int:
    """Read the object that opens at `at` into the next row. Leaves `scan.stop` past it, or at the fault."""
    raw, text = scan.raw, batch.text
    cell, used = np.int64(batch.offsets[batch.rows]), scan.used
    expected, empty, depth, arrays, length, columns = _VALUE, False, 0, 0, 0, 0
    walk.visit += 1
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
                return _READ
            expected, empty, length = _COMMA, False, walk.lengths[depth]
            continue
        empty = False
        if expected == _COLON or expected == _COMMA:
            if byte != (_COLON_MARK if expected == _COLON else COMMA):
                break
            expected = _KEY if expected == _COMMA and walk.closers[depth] == _CLOSE_OBJECT else _VALUE
            continue
        if byte == QUOTE:
            at, used = _read_string(raw, at, text, used)
            if at < 0:
                break
        elif expected == _KEY:
            break
        elif byte == _OPEN_OBJECT or byte == _OPEN_ARRAY:
            if depth == NESTING:
                return TOO_DEEP
            depth += 1
            walk.closers[depth], walk.lengths[depth] = byte + 2, length
            arrays += byte == _OPEN_ARRAY
            expected, empty = _KEY if byte == _OPEN_OBJECT else _VALUE, True
            continue
        else:
            state = _START
            at -= 1
            while byte_at(_MOVES, state << 8 | byte):
                state = byte_at(_MOVES, state << 8 | byte)
                text[np.uint64(used)] = byte
                used, at = used + 1, at + 1
                byte = byte_at(raw, at)
            if not _NULL <= state <= _WORD:
                break
            used = start if state == _NULL else used

        if expected == _KEY:
            length = walk.lengths[depth]
            if length + (depth > 1) + used - start > NAME_BYTES:
                return LONG_NAME
            for place in range(start - (depth > 1), used):
                byte = POINT if place < start else byte_at(text, place)
                walk.path[np.uint64(length)] = byte
                walk.folded[np.uint64(length)] = byte | 0x20 if 0x41 <= byte <= 0x5A else byte
                length += 1
            expected, used = _COLON, start
            continue
        slot = np.uint64(_name_slot(walk, length))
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
        index = np.uint64(cell)
        batch.column[index], batch.kind[index] = walk.indices[slot], ELEMENT if arrays else TEXT
        batch.start[index], batch.end[index] = start, used
        cell += used > start or not arrays
        expected = _COMMA
    return SYNTAX


@kernel
def scan_json(scan: Scan, walk: Walk, batch: Batch) -> int:
    raw = scan.raw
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
