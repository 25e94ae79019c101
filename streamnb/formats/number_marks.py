"""Respelling numbers that have a decimal comma or marks between thousands."""

from streamnb.core.batch import Batch
from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Bytes, State
from streamnb.formats.scan import COMMA, SPACE, Scan, byte_at

_POINT, _SEMICOLON, _APOSTROPHE, _PLUS, _MINUS, _ZERO, _NINE, _LOWER_E = b".;'+-09e"
_CURE = "to be sure, save numbers with a decimal point and no mark between thousands"

# What a cell can be. Those from _EITHER_COMMA on have a comma.
_OTHER = 0
_PLAIN = 1  # 12.5
_GROUPS = 2  # 1'234.5
_POINT_GROUPS = 3  # 1.234.567, which may be no number at all
_EITHER_POINT = 4  # 1.234
_EITHER_COMMA = 5  # 1,234
_WITH_POINT = 6  # 1,234.5 or 1,234,567
_WITH_COMMA = 7  # 12,5 or 1.234,5


class Marks(State):
    """`1,234` and `1.234` have two readings. The numbers up to and in their row decide."""

    delimiter: int
    verbatim: int  # the key of a column to leave alone
    seen_point: bool
    seen_comma: bool
    guess: int  # the decimal mark assumed when there was nothing to go by, or 0
    warned: bool
    # Out: the row at which `1,234` was first a guess, and the one at which a guess proved wrong; else -1.
    guessed_row: int
    refuted_row: int
    unsaved = ("verbatim", "guessed_row", "refuted_row")

    def __init__(self, delimiter: int, verbatim: int) -> None:
        self.delimiter, self.verbatim = delimiter, verbatim

    def respell(self, scan: Scan, batch: Batch) -> list[str]:
        """Rewrite the batch's numbers in place. Returns warnings."""
        self.guessed_row = self.refuted_row = -1
        _respell(self, batch)
        warnings = []
        if self.guessed_row >= 0:
            reading = "1.234" if self.delimiter == _SEMICOLON else "1234"
            warnings.append(
                f"line {scan.places[self.guessed_row, 0]}: a number like 1,234 has two readings, "
                f"and is read as {reading}; {_CURE}"
            )
        if self.refuted_row >= 0:
            warnings.append(
                f"line {scan.places[self.refuted_row, 0]} has another decimal mark than was assumed, "
                f"so numbers like 1.234 or 1,234 above it were misread; {_CURE}"
            )
        return warnings


@inner
def _classify(text: Bytes, at: int, end: int) -> int:
    at += text[at] == _MINUS or text[at] == _PLUS
    grouped = at < end and text[at] != _ZERO
    first, last, marks, digits = 0, 0, 0, 0
    while at < end:
        byte = byte_at(text, at)
        at += 1
        if _ZERO <= byte <= _NINE:
            digits += 1
            continue
        if not digits:
            return _OTHER
        if byte | 0x20 == _LOWER_E and marks == 1 and at + 1 < end <= at + 4:
            grouped = False
            at += text[at] == _MINUS or text[at] == _PLUS
            while at < end and _ZERO <= text[at] <= _NINE:
                at += 1
            if at < end:
                return _OTHER
            break
        if byte == 0xC2 and text[at] == 0xA0:  # no-break space
            at += 1
        elif byte == 0xE2 and text[at] == 0x80 and text[at + 1] == 0xAF:  # narrow no-break space
            at += 2
        elif byte != COMMA and byte != _POINT and byte != _APOSTROPHE and byte != SPACE:
            return _OTHER
        grouped &= digits == 3 and last == first if marks else digits <= 3
        first = first or byte
        last, marks, digits = byte, marks + 1, 0
    if not marks or not digits or (marks > 1 and not grouped):
        return _OTHER
    if last == first and grouped and digits == 3:
        if last == _POINT:
            return _EITHER_POINT if marks == 1 else _POINT_GROUPS
        if last == COMMA:
            return _EITHER_COMMA if marks == 1 else _WITH_POINT
        return _OTHER if last == SPACE else _GROUPS
    if marks > 1 and last == first:
        return _OTHER
    if last == _POINT:
        return _WITH_POINT if first == COMMA else _PLAIN if marks == 1 else _GROUPS
    return _WITH_COMMA if last == COMMA else _OTHER


@kernel
def _respell(marks: Marks, batch: Batch) -> None:
    text = batch.text
    # Where commas divide the cells, a point is always a decimal point, and only cells with a comma count.
    points_vary = marks.delimiter != COMMA
    for row in range(batch.rows):
        for rewriting in range(2):
            pending = False
            for cell in range(batch.offsets[row], batch.offsets[row + 1]):
                start, end = int(batch.start[cell]), int(batch.end[cell])
                if start == end or batch.column[cell] == marks.verbatim:
                    continue
                kind = _classify(text, start, end)
                marks.seen_point |= kind == _WITH_POINT or (kind == _PLAIN and points_vary)
                marks.seen_comma |= kind == _WITH_COMMA
                if kind <= _PLAIN or (kind < _EITHER_COMMA and not points_vary):
                    continue
                pending = True
                if not rewriting:
                    continue
                comma = kind == _WITH_COMMA
                if kind == _EITHER_POINT or kind == _POINT_GROUPS:
                    comma = marks.seen_comma and not marks.seen_point
                elif kind == _EITHER_COMMA:
                    comma = marks.seen_comma or (marks.delimiter == _SEMICOLON and not marks.seen_point)
                if _EITHER_POINT <= kind <= _EITHER_COMMA and not (marks.seen_comma or marks.seen_point):
                    if kind == _EITHER_COMMA and not marks.warned:
                        marks.guessed_row, marks.warned = row, True
                    marks.guess = marks.guess or (COMMA if comma else _POINT)
                decimal, used = COMMA if comma else _POINT, start
                for at in range(start, end):
                    byte = byte_at(text, at)
                    if byte == decimal or byte == _PLUS or byte == _MINUS or _ZERO <= byte < 0x80:
                        text[used] = _POINT if byte == decimal else byte
                        used += 1
                batch.end[cell] = used
            if not pending:
                break
        if marks.guess and (marks.seen_comma or marks.seen_point):
            if marks.seen_comma != (marks.guess == COMMA):
                marks.refuted_row = row
            marks.guess = 0
