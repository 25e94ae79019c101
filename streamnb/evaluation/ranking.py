"""How often each class was given each probability: all that AUC and average precision need."""

import numpy as np

from streamnb.core.state import Ints, Ints2, Longs
from streamnb.engine.scores.measures import CERTAIN

# Probabilities are scored as they are published: as whole parts of `CERTAIN`.
_LEVEL_BITS = 20
_LEVELS = (1 << _LEVEL_BITS) - 1
_MOST_KEYS = 1 << 20


class LevelCounts:
    """Exact up to a million distinct entries; past that, neighbouring probabilities merge into ties.

    A key is a class, its probability, and whether the row was of that class. Zeros are left out.
    """

    def __init__(self) -> None:
        self._keys: Ints = np.zeros(0, np.int32)
        self._counts: Longs = np.zeros(0, np.int64)
        self._unsorted: list[Ints] = []
        self._unsorted_keys = 0
        self._precision = _LEVEL_BITS

    def add(self, classes: Ints, levels: Ints2, truth: Ints) -> None:
        """`levels` has a row for each of `truth`, and a column for each of `classes`."""
        keys = (((classes << _LEVEL_BITS) | levels) << 1 | (truth[:, None] == classes))[levels > 0]
        self._unsorted.append(keys)
        self._unsorted_keys += len(keys) + 1
        if self._unsorted_keys > _MOST_KEYS:
            self._sort()

    def merge(self, other: "LevelCounts") -> None:
        other._sort()
        self._precision = min(self._precision, other._precision)
        self._take(other._keys, other._counts)

    def histogram(self, label: int, own_rows: int, other_rows: int) -> tuple[Longs, Longs]:
        """The rows of a class, and the other rows, at each probability of that class, highest first."""
        self._sort()
        start, stop = np.searchsorted(self._keys >> (_LEVEL_BITS + 1), [label, label + 1])
        keys, counts = self._keys[start:stop], self._counts[start:stop]
        levels, places = np.unique(keys >> 1, return_inverse=True)
        table = np.zeros((2, len(levels) + 1), np.int64)
        table[keys & 1, places + 1] = counts
        table[:, 0] = (other_rows, own_rows) - table.sum(axis=1)
        return table[1, ::-1], table[0, ::-1]

    def _sort(self) -> None:
        if self._unsorted:
            self._take(*np.unique(np.concatenate(self._unsorted), return_counts=True))
            self._unsorted, self._unsorted_keys = [], 0

    def _take(self, keys: Ints, counts: Longs) -> None:
        keys, counts = np.concatenate([self._keys, keys]), np.concatenate([self._counts, counts])
        while len(keys):
            keys = self._rounded(keys)
            order = np.argsort(keys, kind="stable")
            starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
            keys, counts = keys[order[starts]], np.add.reduceat(counts[order], starts)
            if len(keys) <= _MOST_KEYS:
                break
            self._precision = min(self._precision - 1, 14)
        self._keys, self._counts = keys, counts

    def _rounded(self, keys: Ints) -> Ints:
        """Keep the leading bits of the distance from 0 or from 1, where the order matters most."""
        if self._precision == _LEVEL_BITS:
            return keys
        levels = (keys >> 1) & _LEVELS
        distance = np.minimum(levels, CERTAIN - levels)
        dropped = distance & ((1 << np.maximum(np.frexp(distance)[1] - self._precision, 0)) - 1)
        rounded: Ints = keys + 2 * np.where(2 * levels > CERTAIN, dropped, -dropped)
        return rounded
