"""Event time, in seconds since 1970, from numbers and ISO 8601 timestamps."""

import math

import numpy as np

from streamnb.core.batch import NUMBER, TEXT, Batch
from streamnb.core.cells import is_missing, is_number, type_cells
from streamnb.core.hashing import column_key
from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Bytes, Floats

_ZERO, _PLUS, _MINUS, _SLASH, _POINT, _COMMA, _COLON, _SPACE, _LOWER_T, _LOWER_Z = b"0+-/.,: tz"
_UTC = int.from_bytes(b"UTC", "big")


def event_times(batch: Batch, column: str | None) -> Floats:
    """The time of each row, from a column or else from the source's stamps. NaN where none can be read."""
    times = np.full(batch.rows, np.nan)
    if column is not None:
        type_cells(batch)
        read_times(batch, column_key(column), times)
    elif len(batch.time):
        times[:] = batch.time[: batch.rows]
    return times


def parse_time(text: str) -> float:
    """One time, spelled as in a `--time` column. NaN if it cannot be read."""
    batch = Batch(1, 1)
    batch.text = np.frombuffer(bytearray(text, "utf-8", "replace"), np.uint8)
    batch.rows, batch.offsets[1], batch.column[0] = 1, 1, column_key("time")
    batch.kind[0], batch.end[0] = TEXT, len(batch.text)
    return float(event_times(batch, "time")[0])


@inner
def _in_seconds(number: float) -> float:
    """A count too large for seconds (past the year 5000) is in milli-, micro- or nanoseconds."""
    for _ in range(3):
        if abs(number) >= 1e11:
            number /= 1000
    return number


@inner
def _digits(text: Bytes, start: int, end: int) -> tuple[float, int]:
    number = 0.0
    while start < end and _ZERO <= text[start] <= _ZERO + 9:
        number = number * 10 + (text[start] - _ZERO)
        start += 1
    return number, start


@inner
def _zone(text: Bytes, at: int, end: int) -> float:
    """Seconds ahead of UTC, which is also what no zone means."""
    at += at < end and text[at] == _SPACE
    if at == end or (at + 1 == end and text[at] | 0x20 == _LOWER_Z):
        return 0.0
    if at + 3 == end and (text[at] << 16) | (text[at + 1] << 8) | text[at + 2] == _UTC:
        return 0.0
    hours, after = _digits(text, at + 1, min(end, at + 3))
    minutes, last = _digits(text, after + (after < end and text[after] == _COLON), end)
    if after != at + 3 or last != end or (text[at] != _PLUS and text[at] != _MINUS):
        return math.nan
    return (hours * 60 + minutes) * (60 if text[at] == _PLUS else -60)


@inner
def _timestamp(text: Bytes, start: int, end: int) -> float:
    year, at = _digits(text, start, end)
    if at == end:
        return _in_seconds(year)
    if at != start + 4 or (text[at] != _MINUS and text[at] != _SLASH):
        return math.nan
    month, at = _digits(text, at + 1, end)
    day, at = _digits(text, min(at + 1, end), end)
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return math.nan
    # Counting from March puts the leap day at the end of the year.
    years, months = int(year) - (month < 3), (int(month) + 9) % 12
    days = 365 * years + years // 4 - years // 100 + years // 400 + (153 * months + 2) // 5 + day - 719_469
    seconds, unit = days * 86_400, 3_600
    more = at < end and (text[at] == _SPACE or text[at] | 0x20 == _LOWER_T)
    while more and unit:
        part, at = _digits(text, at + 1, end)
        seconds, unit = seconds + part * unit, unit // 60
        more = at < end and text[at] == _COLON
    if at < end and (text[at] == _POINT or text[at] == _COMMA):
        fraction, after = _digits(text, at + 1, end)
        seconds, at = seconds + fraction / math.pow(10.0, after - at - 1.0), after
    return seconds - _zone(text, at, end)


@kernel
def read_times(batch: Batch, column: int, times: Floats) -> None:
    """For a typed batch. A row without the column keeps its place in `times` as it is."""
    for row in range(batch.rows):
        for cell in range(batch.offsets[row], batch.offsets[row + 1]):
            value = batch.value[cell]
            if batch.column[cell] == column and not is_missing(value):
                # A date's value is a number too, so the text comes first.
                spelled = batch.kind[cell] != NUMBER
                time = _timestamp(batch.text, batch.start[cell], batch.end[cell]) if spelled else math.nan
                times[row] = _in_seconds(value) if math.isnan(time) and is_number(value) else time
