"""A bounded hash table from keys (words, codes, combinations of values) to rows of numbers."""

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Axis, Fields, Length, UpTo
from streamnb.core.simd import LANES, load, padded, splat, store
from streamnb.core.state import Bools, Longs, Singles2, State
from streamnb.models.axes import STRIDE

_WAYS = 4
_FIRST_PLACES = 1 << 10
_MOST_BYTES = 48 << 20
# The first number of a row is the table's own: how much its key has been used lately.
_USE = 0


class KeyTable(State):
    """A row is `LANES` single numbers, then `vectors` vectors of `stride` numbers, one per class.

    A key lives in one of the `_WAYS` places of its bucket. When they are taken, the least used gives way.
    Place 0 stays blank, and stands for every key that the table does not hold.
    """

    key: Longs
    rows: Singles2
    stride: int
    entered: int  # keys that found a free place

    def __init__(self, vectors: int) -> None:
        self.vectors = vectors
        self.stride = LANES
        self.key = np.zeros(_WAYS, np.int64)
        self.rows = np.zeros((_WAYS, LANES + vectors * LANES), np.float32)

    @staticmethod
    def fields(vectors: int) -> Fields:
        places = Axis("places")
        return {
            "key": Array(np.int64, places),
            "rows": Array(np.float32, places, STRIDE * vectors + LANES),
            "stride": Length(STRIDE),
            "entered": UpTo(places),
        }

    def wants_to_grow(self, further: int) -> bool:
        places = len(self.key)
        return (self.entered + further) * 2 >= places - _WAYS and places < self._most_places(self.stride)

    def fit(self, class_room: int, further: int = 0) -> None:
        """Make room for so many classes and, within the budget, for further keys."""
        stride = padded(class_room)
        if stride != self.stride or self.wants_to_grow(further):
            places = max(_FIRST_PLACES, (self.entered + further) * 5 // _WAYS * _WAYS)
            most = self._most_places(stride)
            # Both tables are in memory during a move, so the last step is a long one.
            places = most if places > most // 2 else places
            old_key, old_rows, old_stride = self.key, self.rows, self.stride
            self.key = np.zeros(places, np.int64)
            self.rows = np.zeros((places, LANES + self.vectors * stride), np.float32)
            self.stride, self.entered = stride, 0
            _move_in(self, old_key, old_rows, old_stride)

    def remove(self, places: Bools) -> None:
        """Free these places, which all hold a key."""
        self.key[places], self.rows[places] = 0, 0
        self.entered -= int(np.count_nonzero(places))

    def _most_places(self, stride: int) -> int:
        return _MOST_BYTES // (4 * (LANES + self.vectors * stride) + 8) // _WAYS * _WAYS

    def forget_class(self, label: int) -> None:
        self.rows[:, LANES + label :: self.stride] = 0


@inner
def _bucket(table: KeyTable, key: int) -> int:
    buckets = len(table.key) // _WAYS - 1
    return (((key >> 32 & 0xFFFFFFFF) * buckets >> 32) + 1) * _WAYS


@inner
def find_key(table: KeyTable, key: int) -> int:
    """The key's place, or 0. Keys are well-spread hashes."""
    first, found = _bucket(table, key), 0
    for way in range(_WAYS):
        found = first + way if table.key[np.uint64(first + way)] == key else found
    return found


@inner
def _victim(table: KeyTable, key: int) -> int:
    first = _bucket(table, key)
    victim = first
    for place in range(first, first + _WAYS):
        if table.key[place] == 0:
            return place
        if table.rows[place, _USE] < table.rows[victim, _USE]:
            victim = place
    return victim


@inner
def use_key(table: KeyTable, key: int, place: int) -> int:
    """The place to learn into, for a key that `find_key` put at `place`. A new key gets a blank row."""
    if table.key[np.uint64(place)] != key:
        place = find_key(table, key) or _enter(table, key)
    table.rows[np.uint64(place), _USE] += 1
    return place


@inner
def _enter(table: KeyTable, key: int) -> int:
    place = _victim(table, key)
    if table.key[place]:
        # Keys that were popular once must not hold their places for ever.
        for rival in range(place // _WAYS * _WAYS, (place // _WAYS + 1) * _WAYS):
            table.rows[rival, _USE] *= 0.9
        for index in range(0, table.rows.shape[1], LANES):
            store(table.rows[place], index, splat(0))
    else:
        table.entered += 1
    table.key[place] = key
    return place


@kernel
def _move_in(table: KeyTable, old_key: Longs, old_rows: Singles2, old_stride: int) -> None:
    for old in range(len(old_key)):
        if old_key[old] == 0:
            continue
        place, source = _victim(table, old_key[old]), old_rows[old]
        if table.key[place] == 0 or table.rows[place, _USE] < source[_USE]:
            table.entered += table.key[place] == 0
            table.key[place], target = old_key[old], table.rows[place]
            store(target, 0, load(source, 0))
            for index in range(0, len(source) - LANES, LANES):
                shifted = index // old_stride * table.stride + index % old_stride
                store(target, LANES + shifted, load(source, LANES + index))
