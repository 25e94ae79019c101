"""The keys of the latest rows that can be corrected. The window does not hold them."""

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.key_index import UsedPart
from streamnb.core.sections import Array, At, Axis, Length, Section
from streamnb.core.simd import LANES
from streamnb.core.state import Ints, Longs, Shorts, State
from streamnb.models.shared.key_table import find_key
from streamnb.models.shared.multinomial import KeyCounts
from streamnb.models.shared.window import Window

_KEYS = 1 << 18
_LOGGED = Axis("logged keys")


class KeyLog(State):
    """A ring, in order of the rows."""

    key: Longs
    column: Shorts
    row: Ints  # the low half of its number in the window
    logged: int
    used: int

    used_key, used_column, used_row = (UsedPart(name, "used") for name in ("key", "column", "row"))

    section = Section(
        "key_log",
        1,
        logged=int,
        used=Length(_LOGGED),
        key=At("used_key", Array(np.int64, _LOGGED)),
        column=At("used_column", Array(np.int16, _LOGGED)),
        row=At("used_row", Array(np.int32, _LOGGED)),
    )

    def __init__(self) -> None:
        self.key, self.column = np.zeros(_KEYS, np.int64), np.zeros(_KEYS, np.int16)
        self.row = np.zeros(_KEYS, np.int32)


@inner
def log_keys(log: KeyLog, counts: KeyCounts, window: Window) -> None:
    """Those in hand, as of the window's newest row."""
    keys, logged, row = counts.keys, log.logged, window.pushed
    for index in range(keys.count):
        at = logged + index & _KEYS - 1
        log.key[at], log.column[at], log.row[at] = keys.key[index], keys.column[index], row
    log.logged += keys.count
    log.used = min(log.logged, _KEYS)


@inner
def _age(log: KeyLog, window: Window, number: int) -> int:
    return int(window.pushed - log.row[number & _KEYS - 1] & 0xFFFF_FFFF)


@kernel
def relabel_keys(log: KeyLog, counts: KeyCounts, window: Window, place: int, label: int) -> None:
    age, former = (window.head - 1 - place) % len(window.label), window.label[place]
    first, end = log.logged - log.used, log.logged
    while first < end:
        middle = (first + end) // 2
        first, end = (middle + 1, end) if _age(log, window, middle) > age else (first, middle)
    while first < log.logged and _age(log, window, first) == age:
        at, first = first & _KEYS - 1, first + 1
        cell, totals = counts.table.rows[find_key(counts.table, log.key[at])], counts.totals[log.column[at]]
        # The counts may have been halved since, or the key may have lost its place.
        for_key, in_total = min(cell[LANES + former], 1), min(totals[former], 1)
        cell[LANES + former] -= for_key
        cell[LANES + label] += for_key
        totals[former] -= in_total
        totals[label] += in_total
