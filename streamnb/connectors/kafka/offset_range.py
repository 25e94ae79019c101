"""Ranges of committed messages, out of the record batches that a broker sends."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from aiokafka.errors import CorruptRecordException, UnsupportedCodecError
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords
from numpy.typing import ArrayLike

from streamnb.core.state import Floats, Longs

UNREADABLE = (CorruptRecordException, UnsupportedCodecError)
# What a message costs in memory beside its value.
_MESSAGE_BYTES = 256


@dataclass(frozen=True)
class OffsetRange:
    """What one partition holds before offset `stop`. Markers and aborts leave holes, so it may be empty."""

    partition: int
    stop: int
    # aiokafka's compiled records. Wrapping each in a Python object would cost more than classifying it.
    records: list[Any]
    values: list[bytes | None]
    offsets: Longs
    seconds: Floats
    # It stands for messages that were removed unread.
    gap: bool = False

    @classmethod
    def of(cls, partition: int, stop: int, records: list[Any], values: list[bytes | None]) -> "OffsetRange":
        offsets = np.fromiter([record.offset for record in records], np.int64, len(records))
        milliseconds = np.fromiter([record.timestamp or 0 for record in records], np.int64, len(records))
        return cls(partition, stop, records, values, offsets, milliseconds / 1000)

    def __len__(self) -> int:
        return len(self.records)

    def _count_before(self, offset: int) -> int:
        return int(self.offsets.searchsorted(offset))

    def part(self, first: int, last: int) -> "OffsetRange":
        if first == 0 and last >= len(self):
            return self
        stop = int(self.offsets[last]) if last < len(self) else self.stop
        cut = slice(first, last)
        return OffsetRange(
            self.partition, stop, self.records[cut], self.values[cut], self.offsets[cut], self.seconds[cut]
        )

    def between(self, start: int, stop: int) -> "OffsetRange":
        return replace(self.part(self._count_before(start), self._count_before(stop)), stop=stop)

    def keys(self, offsets: ArrayLike) -> list[bytes | None]:
        """The keys of the messages at `offsets`."""
        indices = self.offsets.searchsorted(offsets)
        if np.array_equal(indices, np.arange(len(self))):
            return [record.key for record in self.records]
        return [self.records[index].key for index in indices.tolist()]


def committed_batches(data: bytes, aborted: Iterable[tuple[int, int]]) -> tuple[list[Any], int]:
    """The batches that a `read_committed` reader sees, still packed, and the offset after the last of all.

    `aborted` lists the producer and first offset of each aborted transaction that reaches into `data`.
    """
    upcoming = sorted(aborted, key=lambda transaction: -transaction[1])
    aborting = set()
    batches, stop = [], 0
    records = MemoryRecords(data)
    while records.has_next():
        batch = records.next_batch()
        if not batch.validate_crc():
            raise CorruptRecordException("a checksum is wrong")
        stop = batch.next_offset
        while upcoming and upcoming[-1][1] < stop:
            aborting.add(upcoming.pop()[0])
        if batch.is_control_batch:
            # Compaction may have left the batch without its marker.
            if any(ControlRecord.parse(marker.key) == ABORT_MARKER for marker in batch):
                aborting.discard(batch.producer_id)
        elif not (batch.is_transactional and batch.producer_id in aborting):
            batches.append(batch)
    return batches, stop


def unpack(partition: int, batches: list[Any], start: int, stop: int, budget: int) -> Iterator[OffsetRange]:
    """The offsets from `start` to `stop`, in ranges of about `budget` bytes however well they compress."""

    def gathered(end: int) -> OffsetRange:
        return OffsetRange.of(partition, end, records, values).between(start, end)

    records: list[Any] = []
    values: list[bytes | None] = []
    size = 0
    batches.reverse()
    while batches:
        batch = batches.pop()  # an unpacked batch holds on to its decompressed bytes
        fresh = list(batch)
        fresh_values = [record.value for record in fresh]
        records += fresh
        values += fresh_values
        size += sum(map(len, filter(None, fresh_values))) + _MESSAGE_BYTES * len(fresh)
        if batch.next_offset >= stop:
            break
        if size >= budget:
            yield gathered(batch.next_offset)
            records, values, size = [], [], 0
    yield gathered(stop)
