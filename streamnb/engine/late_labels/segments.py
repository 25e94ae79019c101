"""Segments: runs of waiting rows that are written once, and never change.

One holds the rows' ids, then a record of fixed size for each, then their packed features.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from streamnb.core.errors import StreamnbError
from streamnb.core.state import Bytes, Ints2, Longs
from streamnb.engine.late_labels.waiting_rows import NOTES, SIZE, START

# A record is a row's notes, and then its time.
RECORD_INTS = NOTES + 2
RECORD_BYTES = 4 * RECORD_INTS
KEY_BYTES = 8
# What a row takes beside its features.
ROW_BYTES_ON_DISK = KEY_BYTES + RECORD_BYTES


class NoRoomError(Exception):
    """A segment could not be written, and the job is to go on without it."""


class LostSegmentError(StreamnbError):
    """A segment is missing or damaged."""


class SegmentFiles(ABC):
    """The storage that an engine is handed. Reading raises `LostSegmentError`."""

    @abstractmethod
    def write(self, parts: Sequence[memoryview]) -> int:
        """Returns the new segment's name, which follows from its bytes. Raises `NoRoomError`."""

    @abstractmethod
    def read(self, name: int) -> bytes:
        """The whole segment, checked against its name."""

    @abstractmethod
    def read_ranges(self, name: int, starts: Longs, sizes: Longs, into: Bytes) -> None:
        """One range after another."""

    @abstractmethod
    def keep(self, names: Sequence[int]) -> None:
        """The engine needs these, and no others."""


class Segment(NamedTuple):
    name: int
    rows: int
    size: int


class SegmentRows(NamedTuple):
    keys: Longs
    records: Ints2
    data: Bytes

    @classmethod
    def decode(cls, data: bytes, rows: int) -> Self:
        records = np.frombuffer(data, np.int32, rows * RECORD_INTS, rows * KEY_BYTES)
        features = np.frombuffer(data, np.uint8, offset=rows * ROW_BYTES_ON_DISK)
        return cls(np.frombuffer(data, np.int64, rows), records.reshape(rows, RECORD_INTS), features)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*(np.concatenate(arrays) for arrays in zip(*parts, strict=True)))

    def only(self, kept: NDArray[np.bool_]) -> Self:
        return type(self)(self.keys[kept], self.records[kept], self.data[kept.repeat(self.records[:, SIZE])])

    def write(self, files: SegmentFiles) -> Segment:
        sizes = self.records[:, SIZE]
        self.records[:, START] = sizes.cumsum() - sizes
        name = files.write([array.ravel().view(np.uint8).data for array in self])
        return Segment(name, len(self.keys), sum(array.nbytes for array in self))
