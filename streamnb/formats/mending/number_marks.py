"""Respelling numbers that were saved as a spreadsheet shows them: `12,5`, `1.234,5`, `($1,200)`, `7%`."""

from collections.abc import Callable

import numpy as np

from streamnb.core.batch import TEXT, Batch
from streamnb.core.hashing import column_key
from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Bytes, Longs, State
from streamnb.formats.characters import (
    APOSTROPHE,
    COMMA,
    LOWER_E,
    MINUS,
    NINE,
    PLUS,
    POINT,
    SEMICOLON,
    SPACE,
    ZERO,
    byte_at,
)
from streamnb.formats.parsed import Hints

_OPEN, _CLOSE = b"()"
_CURE = "to be sure, save numbers with a decimal point, no mark between thousands, and commas between cells"

# The fields of `Marks` that a bookmark holds, under these names.
_BOOKMARKED = ("by_row", "delimiter", "guess", "seen_comma", "seen_point", "warned")

_WIDE_SPACES = "\u00a0\u202f"
_NO_BREAK, _NARROW, _TRUE_MINUS = (int.from_bytes(mark.encode(), "big") for mark in _WIDE_SPACES + "\u2212")
# Besides signs, what may stand before or after the digits.
_ORNAMENT_MARKS = "$€£¥%)+ " + _WIDE_SPACES
_ORNAMENTS = np.array([int.from_bytes(mark.encode(), "big") for mark in _ORNAMENT_MARKS])
_ORNAMENT_BYTES = 10
# Full-width forms, as East Asian keyboards type them, lie so far above their ASCII twins.
_FULL_WIDTH_LEAD, _FULL_WIDTH = 0xEF, int.from_bytes("\uff10".encode(), "big") - ZERO
# The bytes that can open a marked number, or follow its first digits.
_TELLING = np.zeros(256, np.bool_)
_TELLING[[mark.encode()[0] for mark in _ORNAMENT_MARKS + "(,'\u2212\uff10"]] = True

# What the digits of a cell can be.
_OTHER = 0
_WHOLE = 1  # 12
_PLAIN = 2  # 12.5
_GROUPS = 3  # 1'234.5
_POINT_GROUPS = 4  # 1.234.567, which may be no number at all
_EITHER_POINT = 5  # 1.234
_EITHER_COMMA = 6  # 1,234
_WITH_POINT = 7  # 1,234.5 or 1,234,567
_WITH_COMMA = 8  # 12,5 or 1.234,5


class Marks(State):
    """`1,234` and `1.234` have two readings. The numbers up to and in their row decide."""

    delimiter: int
    by_row: bool  # no other row has a say
    id_column: int  # never respelled
    labels: Longs  # respelled only if bare, since a class such as `10%` must keep its name
    seen_point: bool
    seen_comma: bool
    guess: int  # the decimal mark assumed when there was nothing to go by, or 0
    warned: bool
    # Out: the row of the first guess worth telling, and the one at which a guess proved wrong; else -1.
    guessed_row: int
    refuted_row: int

    def __init__(self, hints: Hints, delimiter: int | None = None) -> None:
        """Without a table's delimiter, each record stands alone, and is read as between commas."""
        self.delimiter, self.by_row = delimiter or COMMA, delimiter is None
        self.id_column = column_key(hints.id_column)
        self.labels = np.array([column_key(label) for label in hints.labels], np.int64)

    @property
    def points_matter(self) -> bool:
        """Whether even a number such as `1.5` or `1.234` may tell something, or need respelling."""
        return self.delimiter != COMMA and not self.seen_point

    def saved(self) -> dict[str, int]:
        return {name: getattr(self, name) for name in _BOOKMARKED}

    def restore(self, saved: dict[str, int]) -> None:
        for name in _BOOKMARKED:
            setattr(self, name, saved[name])

    def respell(self, batch: Batch, place: Callable[[int], str]) -> list[str]:
        """Rewrite the batch's numbers in place. Returns warnings, in which `place` names a row."""
        self.guessed_row = self.refuted_row = -1
        _respell(self, batch)
        warnings = []
        if self.guessed_row >= 0:
            like, reading = (
                ("1,234 or 1.234", "a fraction") if self.delimiter == SEMICOLON else ("1,234", "1234")
            )
            warnings.append(
                f"{place(self.guessed_row)}: a number like {like} has two readings, "
                f"and is read as {reading}; {_CURE}"
            )
        if self.refuted_row >= 0:
            warnings.append(
                f"{place(self.refuted_row)} has another decimal mark than was assumed, "
                f"so numbers like 1.234 or 1,234 above it were misread; {_CURE}"
            )
        return warnings


@inner
def may_be_marked(text: Bytes, start: int, end: int, points_matter: bool) -> bool:
    """A quick test of a cell that is not blank. It passes every number that is not plainly spelled."""
    at = start + (byte_at(text, start) == MINUS or byte_at(text, start) == PLUS)
    while at < end:
        byte = byte_at(text, at)
        if byte == POINT:
            if points_matter:
                return True
        elif not ZERO <= byte <= NINE:
            return bool(_TELLING[byte]) or (byte == MINUS and at + 1 == end and at > start)
        at += 1
    return False


@inner
def _character(text: Bytes, at: int) -> tuple[int, int]:
    """The bytes of one character as one number, and the index past it."""
    code = lead = byte_at(text, at)
    end = at + 1 + (lead >= 0xC0) + (lead >= 0xE0) + (lead >= 0xF0)
    for place in range(at + 1, end):
        code = code << 8 | byte_at(text, place)
    return code, end


@inner
def _narrowed(text: Bytes, start: int, end: int) -> int:
    """Rewrite a cell that is all full-width digits, signs and points as ASCII. Returns its end."""
    at = start
    while at < end:
        code, at = _character(text, at)
        if not PLUS <= code - _FULL_WIDTH <= NINE:
            return end
    for place in range((end - start) // 3):
        text[start + place] = _character(text, start + 3 * place)[0] - _FULL_WIDTH
    return start + (end - start) // 3


@inner
def _sign(text: Bytes, at: int, first: int, last: int, end: int) -> int:
    """From what surrounds the digits `first` to `last`: 1 or -1, or 0 if that makes the cell text."""
    minuses, brackets = 0, 0
    while at < end:
        if at == first:
            at = last
            continue
        code, at = _character(text, at)
        known = code == MINUS or code == _TRUE_MINUS or (code == _OPEN and at <= first)
        minuses += known
        brackets += 1 if code == _OPEN else -1 if code == _CLOSE else 0
        for ornament in _ORNAMENTS:
            known |= code == ornament
        if not known or (code == PLUS and at > last) or (code == _CLOSE and at <= first):
            return 0
    return 0 if brackets or minuses > 1 else 1 - 2 * minuses


@inner
def _classify(text: Bytes, at: int, end: int) -> int:
    """The text starts and ends with a digit."""
    grouped = text[at] != ZERO
    first, last, marks, digits = 0, 0, 0, 0
    while at < end:
        code, at = _character(text, at)
        if ZERO <= code <= NINE:
            digits += 1
            continue
        if not digits:
            return _OTHER
        if code | 0x20 == LOWER_E and marks == 1:
            grouped = False
            at += text[at] == MINUS or text[at] == PLUS
            while at < end and ZERO <= text[at] <= NINE:
                at += 1
            if at < end:
                return _OTHER
            break
        divides = code == APOSTROPHE or code == SPACE or code == _NO_BREAK or code == _NARROW
        if not (divides or code == COMMA or code == POINT):
            return _OTHER
        grouped &= digits == 3 and last == first if marks else digits <= 3
        first = first or code
        last, marks, digits = code, marks + 1, 0
    if not marks:
        return _WHOLE
    if last == first and grouped and digits == 3:
        if last == POINT:
            return _EITHER_POINT if marks == 1 else _POINT_GROUPS
        if last == COMMA:
            return _EITHER_COMMA if marks == 1 else _WITH_POINT
        return _OTHER if last == SPACE else _GROUPS
    if marks > 1 and (last == first or not grouped):
        return _OTHER
    if last == POINT:
        return _WITH_POINT if first == COMMA else _PLAIN if marks == 1 else _GROUPS
    return _WITH_COMMA if last == COMMA else _OTHER


@inner
def _decimal_mark(marks: Marks, kind: int, row: int) -> int:
    comma = kind == _WITH_COMMA
    if kind == _EITHER_COMMA:
        comma = marks.seen_comma or (marks.delimiter == SEMICOLON and not marks.seen_point)
    elif marks.delimiter == COMMA:
        return COMMA if comma else POINT
    elif kind == _EITHER_POINT or kind == _POINT_GROUPS:
        comma = marks.seen_comma and not marks.seen_point
    decimal = COMMA if comma else POINT
    if _EITHER_POINT <= kind <= _EITHER_COMMA and not (marks.seen_comma or marks.seen_point):
        # Semicolons come from countries where a point divides thousands.
        if (kind == _EITHER_COMMA or marks.delimiter == SEMICOLON) and not marks.warned:
            marks.guessed_row, marks.warned = row, True
        marks.guess = marks.guess or decimal
    return decimal


@inner
def _is_label(marks: Marks, column: int) -> bool:
    found = False
    for label in marks.labels:
        found |= label == column
    return found


@inner
def _visit(marks: Marks, batch: Batch, row: int, cell: int, rewriting: bool) -> bool:
    """Note what a cell shows of the decimal mark. Returns whether it is a number in need of respelling."""
    text, start, end = batch.text, int(batch.start[cell]), int(batch.end[cell])
    if batch.kind[cell] != TEXT or start == end or batch.column[cell] == marks.id_column:
        return False
    if not may_be_marked(text, start, end, marks.delimiter != COMMA and not marks.seen_point):
        return False
    if text[start] == _FULL_WIDTH_LEAD and not _is_label(marks, batch.column[cell]):
        end = batch.end[cell] = _narrowed(text, start, end)
    first, last = start, end
    while first < min(end, start + _ORNAMENT_BYTES) and not ZERO <= text[first] <= NINE:
        first += 1
    while last > max(first, end - _ORNAMENT_BYTES) and not ZERO <= text[last - 1] <= NINE:
        last -= 1
    if first == last or not (ZERO <= text[first] <= NINE and ZERO <= text[last - 1] <= NINE):
        return False
    bare = last == end and first == start + (text[start] == MINUS or text[start] == PLUS)
    sign, kind = _sign(text, start, first, last, end), _classify(text, first, last)
    if not sign or kind == _OTHER or (not bare and _is_label(marks, batch.column[cell])):
        return False
    marks.seen_point |= kind == _WITH_POINT or kind == _PLAIN
    marks.seen_comma |= kind == _WITH_COMMA
    if bare and kind <= _PLAIN:
        return False
    if not rewriting:
        return True
    decimal, used = _decimal_mark(marks, kind, row), start
    for at in range(first, last):
        byte = byte_at(text, at)
        if byte == decimal or byte == PLUS or byte == MINUS or ZERO <= byte < 0x80:
            text[used] = POINT if byte == decimal else byte
            used += 1
    if sign < 0:
        for at in range(used, start, -1):
            text[at] = text[at - 1]
        text[start] = MINUS
    batch.end[cell] = used + (sign < 0)
    return True


@kernel
def _respell(marks: Marks, batch: Batch) -> None:
    for row in range(batch.rows):
        if marks.by_row:
            marks.seen_point, marks.seen_comma, marks.guess = False, False, 0
        # The whole row is seen before any of it is rewritten, so the order of columns makes no difference.
        for rewriting in range(2):
            wanted = False
            for cell in range(batch.offsets[row], batch.offsets[row + 1]):
                wanted |= _visit(marks, batch, row, cell, rewriting == 1)
            if not wanted:
                break
        if marks.guess and (marks.seen_comma or marks.seen_point):
            if marks.seen_comma != (marks.guess == COMMA):
                marks.refuted_row = row
            marks.guess = 0
