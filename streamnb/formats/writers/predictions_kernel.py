"""Spelling out predictions, as JSON lines or CSV."""

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Bytes, Floats2, Ints, Ints2, Longs, State
from streamnb.formats.characters import (
    APOSTROPHE,
    BACKSLASH,
    COMMA,
    LF,
    LOWER_E,
    LOWER_U,
    MINUS,
    NINE,
    PLUS,
    POINT,
    QUOTE,
    SEMICOLON,
    SPACE,
    TAB,
    ZERO,
    byte_at,
)

# The pieces of fixed text: these, then one for each class's name, then one for each class's key.
JSON_PIECES = (
    b'{"id": "',
    b'", "prediction": null, "confidence": null, "probabilities": {',
    b'}, "evidence": [',
    b'{"term": "',
    b'", "weight": ',
)
_ID, _NO_CLASS, _EVIDENCE, _TERM, _WEIGHT, CLASS_PIECES = range(6)

# The most bytes for a number, and for one byte of a user's text.
NUMBER_BYTES = 20
ESCAPE_BYTES = 6

_EQUALS, _AT, _CLOSE_OBJECT, _CLOSE_ARRAY = b"=@}]"
_HEX = np.frombuffer(b"0123456789abcdef", np.uint8)


class Output(State):
    """A run of predictions, and room for their text."""

    probabilities: Floats2
    predicted: Ints
    id_text: Bytes
    id_start: Ints
    id_end: Ints
    id_number: Longs
    id_prefix: Bytes

    term_text: Bytes  # for JSON, with --explain
    term_start: Ints2
    term_end: Ints2
    term_weight: Floats2

    pieces: Bytes  # piece `p` is `pieces[bounds[p]:bounds[p + 1]]`
    bounds: Ints
    order: Ints  # the classes as they are listed

    text: Bytes
    ends: Longs  # out: just past each line


@inner
def _put(text: Bytes, used: int, source: Bytes, start: int, end: int) -> int:
    for place in range(start, end):
        text[used + place - start] = source[place]
    return used + end - start


@inner
def _put_piece(output: Output, used: int, piece: int | np.int64) -> int:
    return _put(output.text, used, output.pieces, output.bounds[piece], output.bounds[piece + 1])


@inner
def _put_digits(text: Bytes, used: int, number: int, count: int) -> int:
    rest = np.uint64(number)
    for place in range(count):
        text[used + count - 1 - place] = np.uint64(ZERO) + rest % np.uint64(10)
        rest //= np.uint64(10)
    return used + count


@inner
def _put_whole(text: Bytes, used: int, number: int) -> int:
    count, rest = 1, number
    while rest >= 10:
        count, rest = count + 1, rest // 10
    return _put_digits(text, used, number, count)


@inner
def _put_decimal(text: Bytes, used: int, number: float) -> int:
    """Six decimals of a number that is not negative."""
    millionths = int(min(number, 1e9) * 1e6 + 0.5) if number > 0 else 0
    used = _put_whole(text, used, millionths // 1_000_000)
    text[used] = POINT
    return _put_digits(text, used + 1, millionths % 1_000_000, 6)


@inner
def _put_escaped(text: Bytes, used: int, source: Bytes, at: int, end: int, escape: int) -> int:
    """A user's text, with `escape` before each quote. What could drive a terminal becomes `\\uXXXX`."""
    while at < end:
        code = byte = byte_at(source, at)
        length = 1
        if byte == 0xC2:
            code, length = byte_at(source, at + 1), 2
        elif byte == 0xE2:
            code, length = 0x2000 | (byte_at(source, at + 1) & 0x3F) << 6 | byte_at(source, at + 2) & 0x3F, 3
        # Control characters, line separators, and the marks that reverse the direction of text.
        if (
            (code < SPACE and (escape == BACKSLASH or (code != LF and code != TAB)))
            or code == 0x7F
            or (length > 1 and (code < 0xA0 or 0x2028 <= code <= 0x202E or 0x2066 <= code <= 0x2069))
        ):
            text[used], text[used + 1] = BACKSLASH, LOWER_U
            for place in range(4):
                text[used + 2 + place] = _HEX[code >> 12 - 4 * place & 15]
            used, at = used + ESCAPE_BYTES, at + length
            continue
        if byte == QUOTE or byte == escape:
            text[used] = escape
            used += 1
        text[used] = byte
        used, at = used + 1, at + 1
    return used


@inner
def _put_position(output: Output, used: int, row: int) -> int:
    used = _put(output.text, used, output.id_prefix, 0, len(output.id_prefix))
    return _put_whole(output.text, used, output.id_number[row])


@kernel
def write_json(output: Output) -> None:
    text, classes, used = output.text, len(output.order), 0
    for row in range(len(output.predicted)):
        used = _put_piece(output, used, _ID)
        if output.id_start[row] < output.id_end[row]:
            used = _put_escaped(
                text, used, output.id_text, output.id_start[row], output.id_end[row], BACKSLASH
            )
        else:
            used = _put_position(output, used, row)
        predicted = np.int64(output.predicted[row])
        if predicted < 0:
            used = _put_piece(output, used, _NO_CLASS)
        else:
            # The confidence first, then each class.
            for place in range(-1, classes):
                used = _put_piece(output, used, CLASS_PIECES + (predicted if place < 0 else classes + place))
                label = predicted if place < 0 else output.order[place]
                used = _put_decimal(text, used, output.probabilities[row, label])
        text[used], text[used + 1], text[used + 2] = _CLOSE_OBJECT, _CLOSE_OBJECT, LF
        used += 3
        output.ends[row] = used


@kernel
def write_json_evidence(output: Output, plain: Bytes) -> None:
    """Copy the lines that `write_json` left in `plain`, adding each one's evidence."""
    text, used, start = output.text, 0, 0
    for row in range(len(output.predicted)):
        used = _put(text, used, plain, start, output.ends[row] - 3)
        used = first = _put_piece(output, used, _EVIDENCE)
        for term in range(output.term_weight.shape[1]):
            if not output.term_weight[row, term] > 0:
                continue
            if used > first:
                text[used], text[used + 1] = COMMA, SPACE
                used += 2
            used = _put_piece(output, used, _TERM)
            at, end = output.term_start[row, term], output.term_end[row, term]
            used = _put_escaped(text, used, output.term_text, at, end, BACKSLASH)
            used = _put_piece(output, used, _WEIGHT)
            used = _put_decimal(text, used, output.term_weight[row, term])
            text[used] = _CLOSE_OBJECT
            used += 1
        text[used], text[used + 1], text[used + 2] = _CLOSE_ARRAY, _CLOSE_OBJECT, LF
        used += 3
        start, output.ends[row] = output.ends[row], used


@inner
def _is_formula(source: Bytes, start: int, end: int) -> bool:
    """Whether a spreadsheet would work the cell out. It leaves a signed number, or a lone sign, as it is."""
    if source[start] != PLUS and source[start] != MINUS:
        return source[start] == _EQUALS or source[start] == _AT  # type: ignore[no-any-return]
    for at in range(start + 1, end):
        byte, before = source[at], source[at - 1]
        exponent = byte | 0x20 == LOWER_E and ZERO <= before <= NINE
        sign = (byte == PLUS or byte == MINUS) and before | 0x20 == LOWER_E
        if not (ZERO <= byte <= NINE or byte == POINT or exponent or sign):
            return True
    return False


@inner
def _put_cell(text: Bytes, used: int, source: Bytes, start: int, end: int) -> int:
    quoted = False
    for at in range(start, end):
        byte = source[at]
        # Some spreadsheets split at semicolons, and would find a formula after one.
        quoted |= byte == COMMA or byte == QUOTE or byte == SEMICOLON or byte < SPACE
    text[used] = QUOTE
    used += quoted
    text[used] = APOSTROPHE
    used += _is_formula(source, start, end)
    used = _put_escaped(text, used, source, start, end, QUOTE)
    text[used] = QUOTE
    return used + quoted


@kernel
def write_csv(output: Output, scored: bool, positive: int) -> None:
    """The pieces are the classes' names."""
    text, used = output.text, 0
    for row in range(len(output.predicted)):
        if output.id_start[row] < output.id_end[row]:
            used = _put_cell(text, used, output.id_text, output.id_start[row], output.id_end[row])
        else:
            used = _put_position(output, used, row)
        predicted = output.predicted[row]
        for column in range(2 + scored):
            text[used] = COMMA
            used += 1
            if predicted >= 0 and column == 0:
                used = _put_cell(
                    text, used, output.pieces, output.bounds[predicted], output.bounds[predicted + 1]
                )
            elif predicted >= 0:
                label = predicted if column == 1 else positive
                used = _put_decimal(text, used, output.probabilities[row, label] if label >= 0 else 0.0)
        text[used] = LF
        used += 1
        output.ends[row] = used
