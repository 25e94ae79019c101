"""A shard's journal names the messages that the engine took, in order. The messages stay in their topics."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from typing import Any, NamedTuple

import xxhash

from streamnb.connectors.delivery import Deadlines
from streamnb.connectors.kafka.fetcher import GapError
from streamnb.connectors.kafka.offset_range import OffsetRange
from streamnb.connectors.kafka.topic import Topic
from streamnb.connectors.kafka.topic_reader import TopicReader


class JournalledRange(NamedTuple):
    """What finds an `OffsetRange` again, and shows that its messages are unchanged."""

    channel: str
    partition: int
    start: int
    stop: int
    messages: int
    checksum: int
    deadlines: int = Deadlines.PASS

    @classmethod
    def of(cls, channel: str, offset_range: OffsetRange, deadlines: Deadlines) -> "JournalledRange | None":
        """None for a step that changed nothing."""
        partition, messages = offset_range.partition, len(offset_range)
        if not messages:
            return cls(channel, partition, 0, 0, 0, 0, deadlines) if deadlines is Deadlines.CATCH_UP else None
        first, last = int(offset_range.offsets[0]), int(offset_range.offsets[-1])
        return cls(channel, partition, first, last + 1, messages, _checksum([offset_range]), deadlines)


def _checksum(offset_ranges: Sequence[OffsetRange]) -> int:
    checksum = xxhash.xxh32()
    for offset_range in offset_ranges:
        checksum.update(b"".join(filter(None, offset_range.values)))
    return checksum.intdigest()


def entry_for(ranges: Sequence[JournalledRange], positions: Mapping[str, Any]) -> dict[str, Any]:
    return {"ranges": ranges, "positions": positions}


def positions_after(entries: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    return dict(entries[-1]["positions"])


async def reread(
    entries: Sequence[Mapping[str, Any]], topics: Mapping[str, Topic]
) -> AsyncGenerator[tuple[str, OffsetRange, Deadlines], None]:
    """The journalled ranges again, each with its channel. Raises GapError unless they are the same."""
    ranges = [JournalledRange(*fields) for entry in entries for fields in entry["ranges"]]
    ends = {(wanted.channel, wanted.partition): wanted.stop for wanted in ranges if wanted.messages}
    readers: dict[tuple[str, int], TopicReader] = {}
    try:
        for wanted in ranges:
            channel, partition = place = wanted.channel, wanted.partition
            deadlines = Deadlines(wanted.deadlines)
            if not wanted.messages:
                yield channel, OffsetRange.of(partition, 0, [], []), deadlines
                continue
            if place not in readers:
                readers[place] = TopicReader(
                    topics[channel], {partition: wanted.start}, {partition: ends[place]}
                )
            for offset_range in await _read_range(readers[place], wanted):
                yield channel, offset_range, deadlines
    finally:
        for reader in readers.values():
            reader.close()


async def _read_range(reader: TopicReader, wanted: JournalledRange) -> list[OffsetRange]:
    offset_ranges, missing = [], wanted.messages
    while missing and not reader.finished:
        offset_ranges.append(await reader.read(missing))
        missing -= len(offset_ranges[-1])
    if missing or _checksum(offset_ranges) != wanted.checksum:
        raise GapError(
            f"offsets {wanted.start} to {wanted.stop - 1} of topic {reader.topic.name}, "
            f"partition {wanted.partition} have changed, as by compaction"
        )
    return offset_ranges
