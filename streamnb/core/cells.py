"""Typing each cell, whatever format it came from.

A typed value is one double: a finite number is itself, text is a NaN that carries 51 bits of its hash, and a
missing cell is the plain NaN. Two cells are equal when their bits are.
"""

import math

import numpy as np

from streamnb.core.batch import NUMBER, Batch
from streamnb.core.hashing import hash_text
from streamnb.core.intrinsics import bits_to_double, double_to_bits, strtod
from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Bytes

MISSING_BITS = 0x7FF8 << 48
_HASH_MASK = (1 << 51) - 1
_DATE_LENGTH = len("2024-01-05")
_EXACT_INTEGERS = 1 << 53
_EXACT_POWERS = np.array([10.0**power for power in range(23)])

_SPACE, _PLUS, _MINUS, _POINT, _ZERO, _LOWER_E, _SLASH = b" +-.0e/"
_NO_BREAK_SPACE, _EN_QUAD, _ZERO_WIDTH_SPACE, _NARROW_SPACE, _WIDE_SPACE = (
    int.from_bytes(space.encode(), "big") for space in "\xa0\u2000\u200b\u202f\u3000"
)
_TRUE, _FALSE, _NAN, _INF, _INFINITY = (
    int.from_bytes(word, "big") for word in (b"true", b"false", b"nan", b"inf", b"infinity")
)


@inner
def is_missing(value: float) -> bool:
    return double_to_bits(value) == MISSING_BITS


@inner
def is_number(value: float) -> bool:
    return value == value


@inner
def _text_value(digest: int) -> float:
    return bits_to_double(MISSING_BITS | (digest & _HASH_MASK) | 1)


@inner
def _date(text: Bytes, start: int) -> int:
    """20240105 for `2024-01-05` or `2024/01/05`, else 0. As categories, days would each teach only noise."""
    mark, number = text[start + 4], 0
    if (mark != _MINUS and mark != _SLASH) or text[start + 7] != mark:
        return 0
    for place in range(_DATE_LENGTH):
        if place != 4 and place != 7:
            if not _ZERO <= text[start + place] <= _ZERO + 9:
                return 0
            number = number * 10 + text[start + place] - _ZERO
    return number if 1 <= number // 100 % 100 <= 12 and 1 <= number % 100 <= 31 else 0


@inner
def _word_value(text: Bytes, start: int, end: int) -> float:
    """Text that is no number. Booleans and non-finite numbers are spelled in any letter case."""
    date = _date(text, start) if end - start == _DATE_LENGTH else 0
    if date:
        return float(date)
    first = start + (text[start] == _MINUS or text[start] == _PLUS)
    if 3 <= end - first <= 8:
        word = 0
        for position in range(first, end):
            word = (word << 8) | text[position] | 0x20
        if word in (_NAN, _INF, _INFINITY):
            return bits_to_double(MISSING_BITS)
        if first == start and word in (_TRUE, _FALSE):
            return _text_value(word << 1)
    return _text_value(hash_text(text, start, end))


@inner
def _parse(text: Bytes, start: int, end: int, digits_buffer: Bytes) -> float:
    negative = text[start] == _MINUS
    position = start + (negative or text[start] == _PLUS)
    mantissa, digits, point = 0, 0, -1
    while position < end:
        digit = text[position] - _ZERO
        if 0 <= digit <= 9:
            mantissa = mantissa * 10 + digit
            digits += 1
        elif digit == _POINT - _ZERO and point < 0:
            point = digits
        else:
            break
        position += 1
    whole = point < 0 and position == end
    exponent = 0
    if digits and position + 1 < end and text[position] | 0x20 == _LOWER_E:
        sign = -1 if text[position + 1] == _MINUS else 1
        first = position + 1 + (sign < 0 or text[position + 1] == _PLUS)
        scan = first
        while scan < end and _ZERO <= text[scan] <= _ZERO + 9:
            exponent = min(exponent * 10 + text[scan] - _ZERO, 99_999)
            scan += 1
        exponent *= sign
        position = scan if scan > first else position
    exact = digits <= 18 and mantissa <= _EXACT_INTEGERS
    # A whole number too long for a double is an id: rounding would merge it with its neighbours.
    if digits == 0 or position < end or (whole and not exact) or end - start >= len(digits_buffer):
        return _word_value(text, start, end)
    exponent -= digits - point if point >= 0 else 0
    if exact and -22 <= exponent <= 22:
        number = mantissa / _EXACT_POWERS[-exponent] if exponent <= 0 else mantissa * _EXACT_POWERS[exponent]
        return -number if negative else number  # type: ignore[no-any-return]
    for position in range(start, end):
        digits_buffer[position - start] = text[position]
    digits_buffer[end - start] = 0
    number = strtod(digits_buffer.ctypes.data)
    return number if math.isfinite(number) else bits_to_double(MISSING_BITS)


@inner
def _space_length(text: Bytes, position: int, end: int) -> int:
    """The bytes in the space that starts at `position`, or 0 for any other character."""
    if text[position] <= _SPACE:
        return 1
    spelling = 0
    for index in range(position, min(position + 3, end)):
        spelling = spelling << 8 | text[index]
        if spelling == _NO_BREAK_SPACE:
            return 2
    odd_width = (spelling == _NARROW_SPACE) | (spelling == _WIDE_SPACE)
    return 3 if odd_width or _EN_QUAD <= spelling <= _ZERO_WIDTH_SPACE else 0


@inner
def _trim(text: Bytes, start: int, end: int) -> tuple[int, int]:
    while start < end and not _SPACE < text[start] < 0x80:
        length = _space_length(text, start, end)
        if not length:
            break
        start += length
    while start < end and not _SPACE < text[end - 1] < 0x80:
        last = end - 1
        while last > start and text[last] & 0xC0 == 0x80:
            last -= 1
        if not _space_length(text, last, end):
            break
        end = last
    return start, end


@inner
def type_cell(batch: Batch, cell: int) -> None:
    missing = bits_to_double(MISSING_BITS)
    if batch.kind[cell] == NUMBER:
        value = batch.value[cell] if abs(batch.value[cell]) < math.inf else missing
    else:
        start, end = _trim(batch.text, batch.start[cell], batch.end[cell])
        batch.start[cell], batch.end[cell] = start, end
        value = _parse(batch.text, start, end, batch.digits) if start < end else missing
    # Minus zero has bits of its own.
    batch.value[cell] = 0.0 if value == 0.0 else value


@kernel
def type_cells(batch: Batch) -> None:
    """Trim each cell and fill in `batch.value`. Doing it twice changes nothing."""
    for cell in range(0 if batch.typed else batch.offsets[batch.rows]):
        type_cell(batch, cell)
