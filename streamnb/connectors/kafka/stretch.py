"""Runs of committed messages, out of the record batches that a broker sends."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from aiokafka.errors import CorruptRecordException, UnsupportedCodecError
from aiokafka.record.control_record import ABORT_MARKER, ControlRecord
from aiokafka.record.memory_records import MemoryRecords

# A well-compressed fetch is unpacked a piece at a time.
STRETCH_BYTES = 4 << 20
STRETCH_MESSAGES = 16_384

UNREADABLE = (CorruptRecordException, UnsupportedCodecError)


@dataclass(frozen=True)
class Stretch:
    """What one partition holds before offset `stop`. Markers and aborts leave holes, so it may be empty."""

    partition: int
    stop: int
    # aiokafka's compiled records. Wrapping each in a Python object would cost more than classifying it.
    records: list[Any]
    offsets: list[int]
    values: list[bytes | None]

    def __len__(self) -> int:
        return len(self.offsets)

    def split(self, offset: int) -> tuple["Stretch", "Stretch"]:
        """What lies before `offset`, and the rest."""
        cut = bisect_left(self.offsets, offset)
        return self._part(slice(cut), offset), self._part(slice(cut, None), self.stop)

    def _part(self, part: slice, stop: int) -> "Stretch":
        return Stretch(self.partition, stop, self.records[part], self.offsets[part], self.values[part])

    def milliseconds(self) -> list[int]:
        return [record.timestamp or 0 for record in self.records]

    def keys(self, offsets: list[int]) -> list[bytes | None]:
        """The keys of the messages at `offsets`."""
        keys = [record.key for record in self.records]
        if offsets == self.offsets:
            return keys
        return list(map(dict(zip(self.offsets, keys, strict=True)).get, offsets))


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


def unpack(partition: int, batches: list[Any], start: int, stop: int) -> Iterator[Stretch]:
    """Bounded stretches that together cover the offsets from `start` to `stop`."""

    def stretch(end: int) -> Stretch:
        whole = Stretch(partition, end, records, [record.offset for record in records], values)
        if whole.offsets and whole.offsets[0] < start:
            whole = whole.split(start)[1]
        return whole.split(end)[0] if whole.offsets and whole.offsets[-1] >= end else whole

    records: list[Any] = []
    values: list[bytes | None] = []
    size = 0
    batches.reverse()
    while batches:
        batch = batches.pop()  # an unpacked batch holds its decompressed bytes
        fresh = list(batch)
        fresh_values = [record.value for record in fresh]
        records += fresh
        values += fresh_values
        size += sum(map(len, filter(None, fresh_values)))
        if batch.next_offset >= stop:
            break
        if size >= STRETCH_BYTES or len(records) >= STRETCH_MESSAGES:
            yield stretch(batch.next_offset)
            records, values, size = [], [], 0
    yield stretch(stop)
