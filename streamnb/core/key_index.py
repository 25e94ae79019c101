"""A table of entries in order of arrival, found by a 64-bit key."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamnb.core.intrinsics import prefetch
from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, At, Axis, Fields, Length, UpTo
from streamnb.core.state import Ints, Ints2, Longs, State

NO_KEY = 0
# How many keys ahead each further link of a chain is fetched.
_LEAD = 3


class UsedPart:
    """Stands in for an array in a snapshot, so that the room at its end is not saved."""

    def __init__(self, array: str, length: str) -> None:
        self.array, self.length = array, length

    def __get__(self, owner: State, _: type) -> Any:
        return getattr(owner, self.array)[: getattr(owner, self.length)]

    def __set__(self, owner: State, used: NDArray[Any]) -> None:
        getattr(owner, self.array)[: len(used)] = used


class KeyIndex(State):
    """Once it is full, each new entry takes the place of the oldest. Memory is touched only as it fills."""

    used: int
    following: int  # where the next entry goes
    keys: Longs
    notes: Ints2  # the owner's numbers for each entry
    # Chains per bucket, newest first. A link is an entry plus one, so that zero ends a chain.
    newest: Ints
    older: Ints

    used_keys = UsedPart("keys", "used")
    used_notes = UsedPart("notes", "used")

    def __init__(self, capacity: int, notes: int) -> None:
        self.keys = np.zeros(capacity, np.int64)
        self.notes = np.zeros((capacity, notes), np.int32)
        self.newest = np.zeros(1 << capacity.bit_length(), np.int32)
        self.older = np.zeros(capacity, np.int32)

    @staticmethod
    def fields(notes: int, entries: Axis | None = None) -> Fields:
        """Call `relink` once they are loaded."""
        entries = entries or Axis("entries")
        return {
            "used": Length(entries),
            "following": UpTo(entries),
            "keys": At("used_keys", Array(np.int64, entries)),
            "notes": At("used_notes", Array(np.int32, entries, notes)),
        }

    def relink(self) -> None:
        """Make the entries findable after they were loaded or moved."""
        if self.used:
            _relink(self)

    def keep(self, entries: NDArray[np.intp]) -> None:
        """Drop all other entries, and close the gaps. The index must not have wrapped round."""
        self.newest[self.used_keys & (len(self.newest) - 1)] = 0
        self.used_keys = self.keys[entries]
        # In pieces, since a copy of all the notes would be a large part of the process's memory.
        for start in range(0, len(entries), 1 << 14):
            piece = entries[start : start + (1 << 14)]
            self.notes[start : start + len(piece)] = self.notes.take(piece, axis=0)
        self.used = self.following = len(entries)
        self.relink()


@inner
def _bucket(index: KeyIndex, key: int) -> int:
    return key & (len(index.newest) - 1)


@inner
def find(index: KeyIndex, key: int) -> int:
    """The entry with this key, or -1."""
    entry = index.newest[_bucket(index, key)] - 1
    limit = index.following
    while entry >= 0:
        # A link to an entry that was overwritten leads forward in time.
        order = entry if entry < index.following else entry - len(index.keys)
        if order >= limit:
            break
        if index.keys[entry] == key:
            return entry  # type: ignore[no-any-return]
        limit = order
        entry = index.older[entry] - 1
    return -1


@inner
def expect_keys(index: KeyIndex, keys: Longs, place: int) -> None:
    """Call at each of the keys in turn. Random keys would otherwise spend most of their time on memory."""
    if place + 3 * _LEAD < len(keys):
        prefetch(index.newest, _bucket(index, keys[place + 3 * _LEAD]))
        first = index.newest[_bucket(index, keys[place + 2 * _LEAD])] - 1
        second = index.older[max(index.newest[_bucket(index, keys[place + _LEAD])] - 1, 0)] - 1
        for entry in (first, second):
            prefetch(index.keys, entry)
            prefetch(index.older, entry)


@inner
def _link(index: KeyIndex, entry: int) -> None:
    key = index.keys[entry]
    if key != NO_KEY:
        bucket = _bucket(index, key)
        first = index.newest[bucket]
        stale = first > 0 and _bucket(index, index.keys[first - 1]) != bucket
        index.older[entry] = 0 if stale else first
        index.newest[bucket] = entry + 1


@inner
def add(index: KeyIndex, key: int) -> int:
    """A new entry for a key that is not there yet. One with `NO_KEY` cannot be found."""
    entry = index.following if index.following < len(index.keys) else 0
    index.following = entry + 1
    index.used = max(index.used, entry + 1)
    index.keys[entry] = key
    _link(index, entry)
    return entry


@inner
def unlink(index: KeyIndex, entry: int) -> None:
    """Give up an entry's key. The index must not have wrapped round."""
    key = index.keys[entry]
    if key != NO_KEY:
        link = index.newest[_bucket(index, key)]
        if link == entry + 1:
            index.newest[_bucket(index, key)] = index.older[entry]
        else:
            while index.older[link - 1] != entry + 1:
                link = index.older[link - 1]
            index.older[link - 1] = index.older[entry]
        index.keys[entry] = NO_KEY


@kernel
def _relink(index: KeyIndex) -> None:
    for count in range(index.used):
        _link(index, (index.following + count) % index.used)
