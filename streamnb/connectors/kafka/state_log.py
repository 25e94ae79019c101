"""A shard's partition of the state topic: a snapshot in chunks, then a journal entry per transaction."""

import json
from dataclasses import dataclass, field
from typing import Any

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


@dataclass
class StateLog:
    """`snapshot` is empty for a shard that has never run."""

    snapshot: bytearray = field(default_factory=bytearray)
    entries: list[Any] = field(default_factory=list)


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
    size = min(BATCH_BYTES, state.room - len(_NEXT_CHUNK))
    chunks = [snapshot[start : start + size] for start in range(0, len(snapshot), size)]
    return MessageSet(state, shard, [_FIRST_CHUNK] + [_NEXT_CHUNK] * (len(chunks) - 1), chunks)


async def read_state_log(topic: Topic, shard: int) -> StateLog:
    """The last snapshot, and what was journalled after it."""
    while True:
        starts = await topic.offsets([shard], EARLIEST)
        reader = TopicReader(topic, starts, await topic.offsets([shard], LATEST))
        try:
            state = await _read_to_end(reader)
        except GapError:
            continue  # a running worker wrote a newer snapshot, and deleted the one that we were reading
        finally:
            reader.close()
        if not state.snapshot and (state.entries or starts[shard]):
            raise StreamnbError(
                f"the snapshot of shard {shard} has been removed from topic {topic.name}: "
                "to start afresh, delete that topic or choose a new --group"
            )
        return state


async def _read_to_end(reader: TopicReader) -> StateLog:
    state = StateLog()
    while not reader.finished:
        for record in (await reader.read()).records:
            if record.key == _FIRST_CHUNK:
                state = StateLog(bytearray(record.value))
            elif record.key == _NEXT_CHUNK:
                state.snapshot += record.value
            elif record.key == _ENTRY:
                state.entries.append(json.loads(record.value))
            else:
                raise UsageError(f"topic {reader.topic.name} holds something other than streamnb's state")
    return state
