"""A shard's partition of the state topic: a snapshot in chunks, then a journal entry per transaction.

Before and among them lie the segments of waiting rows, also in chunks.
"""

import asyncio
import json
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import zstandard

from streamnb.connectors.kafka.fetcher import GapError
from streamnb.connectors.kafka.producer import BATCH_BYTES, Destination, MessageSet
from streamnb.connectors.kafka.topic import EARLIEST, LATEST, Topic
from streamnb.connectors.kafka.topic_reader import TopicReader
from streamnb.core.errors import StreamnbError, UsageError

# Only we remove anything from this topic.
_KEEP_EVERYTHING = {"cleanup.policy": "delete", "retention.ms": "-1", "retention.bytes": "-1"}
_SETTINGS = {
    **_KEEP_EVERYTHING,
    "unclean.leader.election.enable": "false",
    # Deleted records leave the disk a segment at a time.
    "segment.bytes": str(64 << 20),
}

_ENTRY = b"journal"
_FIRST_CHUNK = b"snapshot"
_NEXT_CHUNK = b"snapshot, continued"
_ROWS_CHUNK = b"waiting rows"
_LAST_ROWS_CHUNK = b"waiting rows, complete"
# The last snapshot is sought among so many of the last offsets, and then among that many times more.
_TAIL_OFFSETS, _TAIL_GROWTH = 256, 8

# Keeps a segment, and returns its name.
TakeSegment = Callable[[bytes], int]


class StoredSegment(NamedTuple):
    offset: int
    size: int
    written_before: int


@dataclass
class Layout:
    """Where the partition's segments lie, by name."""

    segments: dict[int, StoredSegment] = field(default_factory=dict)
    written: int = 0  # bytes, from any point before them


@dataclass
class StateLog:
    """`snapshot` is empty for a shard that has never run."""

    snapshot: bytearray = field(default_factory=bytearray)
    entries: list[Any] = field(default_factory=list)
    layout: Layout = field(default_factory=Layout)


async def ensure_state_topic(topic: Topic, shards: int) -> None:
    await topic.ensure(shards, _SETTINGS)
    if topic.partitions != shards:
        raise UsageError(
            f"the state in topic {topic.name} is for --shards {topic.partitions}, not {shards}: "
            "models cannot be split or merged, so start another number of them under a new --group"
        )
    settings = await topic.settings()
    if unsafe := [f"{k}={v}" for k, v in _KEEP_EVERYTHING.items() if settings.get(k, v) != v]:
        raise UsageError(f"Kafka would discard the state in topic {topic.name}: set {' and '.join(unsafe)}")


def entry_messages(state: Destination, shard: int, entry: Any) -> MessageSet:
    return MessageSet(state, shard, [_ENTRY], [json.dumps(entry, separators=(",", ":")).encode()])


def snapshot_messages(state: Destination, shard: int, snapshot: bytes) -> MessageSet:
    """Commit it in one transaction, so that readers see all of it or nothing."""
    chunks = _chunks(state, snapshot)
    return MessageSet(state, shard, [_FIRST_CHUNK] + [_NEXT_CHUNK] * (len(chunks) - 1), chunks)


def segment_messages(state: Destination, shard: int, segment: bytes) -> MessageSet:
    """These too belong in one transaction."""
    chunks = _chunks(state, zstandard.compress(segment, 1))
    return MessageSet(state, shard, [_ROWS_CHUNK] * (len(chunks) - 1) + [_LAST_ROWS_CHUNK], chunks)


def _chunks(state: Destination, data: bytes) -> list[bytes]:
    size = min(BATCH_BYTES, state.room - len(_LAST_ROWS_CHUNK))
    return [data[start : start + size] for start in range(0, len(data), size)]


async def read_state_log(topic: Topic, shard: int, take_segment: TakeSegment | None = None) -> StateLog:
    """The last snapshot, and what was journalled after it. Segments are read only for `take_segment`."""
    tail = _TAIL_OFFSETS
    while True:
        first, ends = (await topic.offsets([shard], EARLIEST))[shard], await topic.offsets([shard], LATEST)
        start = first if take_segment else max(first, ends[shard] - tail)
        reader = TopicReader(topic, {shard: start}, ends)
        try:
            state = await _read_to_end(reader, take_segment)
        except GapError:
            continue  # a running worker wrote a newer snapshot, and deleted the one that we were reading
        finally:
            reader.close()
        if state.snapshot or not (state.entries or start):
            return state
        if start == first:
            raise StreamnbError(
                f"the snapshot of shard {shard} has been removed from topic {topic.name}: "
                "to start afresh, delete that topic or choose a new --group"
            )
        tail *= _TAIL_GROWTH


async def _read_to_end(reader: TopicReader, take_segment: TakeSegment | None) -> StateLog:
    state, layout = StateLog(), Layout()
    segment, segment_offset = bytearray(), 0
    while not reader.finished:
        for record in (await reader.read()).records:
            if record.key == _FIRST_CHUNK:
                state = StateLog(bytearray(record.value))
            elif record.key == _NEXT_CHUNK:
                state.snapshot += record.value if state.snapshot else b""
            elif record.key == _ENTRY:
                state.entries.append(json.loads(record.value))
            elif record.key not in (_ROWS_CHUNK, _LAST_ROWS_CHUNK):
                raise UsageError(f"topic {reader.topic.name} holds something other than streamnb's state")
            elif take_segment is not None:
                segment_offset = segment_offset if segment else record.offset
                segment.extend(record.value)
            layout.written += len(record.value)
            if take_segment is not None and record.key == _LAST_ROWS_CHUNK:
                name = await asyncio.to_thread(lambda: take_segment(zstandard.decompress(segment)))
                size = len(segment)
                layout.segments[name] = StoredSegment(segment_offset, size, layout.written - size)
                segment.clear()
    state.layout = layout
    return state
