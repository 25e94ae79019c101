"""What stays in memory of the rows on disk: each one's id and label."""

import numpy as np
from numpy.typing import NDArray

from streamnb.core.kernel import inner, kernel
from streamnb.core.key_index import NO_KEY
from streamnb.core.state import Ints, Longs, Shorts, State
from streamnb.engine.roles.label_book import VOID

GONE = -2  # in place of a label
# A mark is a row's label, counted from the lowest, and this bit once the row has given up its id.
NAMELESS = 1 << 14
GONE_MARK = GONE - VOID
# Few chains are longer.
_SHARED_STEPS = 4


class SpilledIndex(State):
    """Rows have positions in order of arrival. It is leaner than a `KeyIndex`, as it never unlinks a row."""

    used: int
    keys: Longs
    marks: Shorts
    # Chains per bucket, newest first. A link is a position plus one, so that zero ends a chain.
    newest: Ints
    older: Ints

    rows: int  # those that have not gone
    oldest: int  # every row before it has gone

    def extend(self, keys: Longs, marks: Shorts) -> None:
        start, stop = self.used, self.used + len(keys)
        self.reserve(stop)
        self.keys[start:stop], self.marks[start:stop], self.used = keys, marks, stop
        self.rows += int(np.count_nonzero(marks != GONE_MARK))
        _link(self, start)

    def reserve(self, rows: int) -> None:
        if rows > len(self.keys):
            # One at a time, and only the part in use is touched, so that growing costs little memory.
            for name in ("keys", "marks", "older"):
                kept = getattr(self, name)[: self.used]
                setattr(self, name, np.zeros(2 * rows, kept.dtype))
                getattr(self, name)[: self.used] = kept
        if (buckets := 1 << (rows // 2).bit_length()) > len(self.newest):
            self.newest = np.zeros(buckets, np.int32)
            _link(self, 0)

    def drop_first(self, rows: int) -> None:
        """They must have gone. The others move up."""
        _shift(self, rows)

    def drop_gone(self, start: int, stop: int) -> None:
        """Close the gaps between these positions."""
        _close_gaps(self, start, stop)
        self.newest[:] = 0
        _link(self, 0)

    def waiting_between(self, start: int, stop: int) -> NDArray[np.bool_]:
        return self.marks[start : min(stop, self.used)] != GONE_MARK  # type: ignore[no-any-return]

    def next_waiting(self, start: int, count: int) -> Longs:
        """The positions of so many rows from there on, or of all that there are."""
        positions = np.empty(count, np.int64)
        return positions[: _collect(self, start, False, positions)]

    def next_labelled(self, start: int, count: int) -> Longs:
        positions = np.empty(count, np.int64)
        return positions[: _collect(self, start, True, positions)]

    def replace_label(self, old: int, new: int) -> None:
        marks = self.marks[: self.used]
        marks[(marks & (NAMELESS - 1)) == old - VOID] += new - old

    def positions_of(self, keys: Longs) -> Longs:
        """Of the rows that wait under any of these ids."""
        positions = np.empty_like(keys)
        _find_all(self, keys, positions)
        return positions[positions >= 0]


def marks_of(labels: Ints) -> Shorts:
    return (labels - VOID).astype(np.int16)


@inner
def label_at(index: SpilledIndex, position: int) -> int:
    return int(index.marks[position] & (NAMELESS - 1)) + VOID


@inner
def set_label_at(index: SpilledIndex, position: int, label: int) -> None:
    nameless = 0 if label == GONE else index.marks[position] & NAMELESS
    index.marks[position] = (label - VOID) | nameless
    index.rows -= label == GONE


@inner
def key_at(index: SpilledIndex, position: int) -> int:
    return NO_KEY if index.marks[position] & NAMELESS else int(index.keys[position])


@inner
def find_position(index: SpilledIndex, key: int) -> int:
    """Of the row that waits under an id, or -1. Only the newest that came under it can."""
    position = index.newest[key & (len(index.newest) - 1)] - 1
    while position >= 0 and index.keys[position] != key:
        position = index.older[position] - 1
    if position < 0 or index.marks[position] == GONE_MARK or index.marks[position] & NAMELESS:
        return -1
    return int(position)


@kernel
def _find_all(index: SpilledIndex, keys: Longs, positions: Longs) -> None:
    """It takes a step along every chain in turn, so that the waits for memory overlap."""
    for place in range(len(keys)):
        positions[place] = index.newest[keys[place] & (len(index.newest) - 1)] - 1
    for _ in range(_SHARED_STEPS):
        for place in range(len(keys)):
            position = max(positions[place], 0)
            following = index.older[position] - 1
            stays = (positions[place] < 0) | (index.keys[position] == keys[place])
            positions[place] = positions[place] if stays else following
    for place in range(len(keys)):
        if positions[place] >= 0:
            positions[place] = find_position(index, keys[place])


@kernel
def _collect(index: SpilledIndex, start: int, labelled: bool, positions: Longs) -> int:
    found = 0
    while start < index.used and found < len(positions):
        label = label_at(index, start)
        if label >= 0 or (label != GONE and not labelled):
            positions[found] = start
            found += 1
        start += 1
    return found


@kernel
def _link(index: SpilledIndex, start: int) -> None:
    for position in range(start, index.used):
        if index.keys[position] != NO_KEY:
            bucket = index.keys[position] & (len(index.newest) - 1)
            index.older[position], index.newest[bucket] = index.newest[bucket], position + 1


@kernel
def _shift(index: SpilledIndex, rows: int) -> None:
    index.used, index.oldest = index.used - rows, max(index.oldest - rows, 0)
    for position in range(index.used):
        index.keys[position], index.marks[position] = (
            index.keys[position + rows],
            index.marks[position + rows],
        )
        index.older[position] = max(index.older[position + rows] - rows, 0)
    for bucket in range(len(index.newest)):
        index.newest[bucket] = max(index.newest[bucket] - rows, 0)


@kernel
def _close_gaps(index: SpilledIndex, start: int, stop: int) -> None:
    end = start
    for position in range(start, index.used):
        if position >= stop or index.marks[position] != GONE_MARK:
            index.keys[end], index.marks[end] = index.keys[position], index.marks[position]
            end += 1
    index.used, index.oldest = end, min(index.oldest, start)
