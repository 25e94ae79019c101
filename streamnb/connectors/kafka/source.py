"""A topic as a source of records."""

import asyncio
import math
import time
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from streamnb.connectors.call_thread import CallThread
from streamnb.connectors.delivery import BACKLOG, Delivery, Position
from streamnb.connectors.kafka.event_order import EventOrder
from streamnb.connectors.kafka.offset_range import OffsetRange
from streamnb.connectors.kafka.topic import EARLIEST, LATEST, Topic
from streamnb.connectors.kafka.topic_reader import TopicReader
from streamnb.formats.framing.messages import MessageReader
from streamnb.formats.parsed import Hints, Parsed
from streamnb.telemetry.monitor import Monitor

# How often to look for new partitions, and to measure the lag.
WATCH_SECONDS = 2.0


class TopicBound(NamedTuple):
    """An offset, the same in each partition, or a message time in milliseconds."""

    value: int
    is_time: bool = False


class TopicSpan(NamedTuple):
    """The part of a topic that a replay reads. It never goes past the end that the topic has at the start."""

    start: TopicBound | None = None
    stop: TopicBound | None = None


def position_key(topic: Topic) -> str:
    """Offsets mean nothing on another cluster."""
    return f"topic {topic.name} of cluster {topic.cluster_id}"


def parse_messages(reader: MessageReader, offset_range: OffsetRange) -> list[Parsed]:
    """Never empty, so that even a range without messages moves the position."""
    id_prefix = f"{offset_range.partition}:"
    parts = reader.read(offset_range.values, offset_range.offsets, offset_range.seconds, id_prefix)
    return list(parts) or [Parsed.empty()]


class KafkaSource:
    """Reads the partitions that belong to `shard`, from the earliest offset unless a position is saved.

    Each delivery's `origin` is the `OffsetRange` that it is part of. `scored_into` is as for a `FileSource`.
    """

    rereadable = True

    def __init__(
        self,
        topic: Topic,
        hints: Hints,
        monitor: Monitor,
        *,
        span: TopicSpan | None = None,
        skip_gap: bool = False,
        shard: int = 0,
        shards: int = 1,
        scored_into: str = "",
        event_order: EventOrder | None = None,
    ) -> None:
        self.live = span is None
        self._topic = topic
        self._monitor = monitor
        self._span = span
        self._shard, self._shards = shard, shards
        self._scored_into = scored_into
        self._reader = TopicReader(topic, {}, skip_gap=skip_gap, event_order=event_order)
        self._messages = MessageReader(hints)
        self._thread = CallThread("parse")
        self._parsed: deque[Delivery] = deque()
        self._watching: list[asyncio.Task[None]] = []
        self._first_lag = self._reported_lag = 0
        self._stopped = False
        # When the range that has left the reader, and is not yet all delivered, was written at the earliest.
        self._in_hand_since = math.inf

    @property
    def unread_since(self) -> float:
        return min(self._in_hand_since, self._reader.unread_since) if self.live else BACKLOG

    async def open(self, saved: Position) -> bool:
        topic, span = self._topic, self._span
        if span is not None:
            await topic.reach()
        await topic.require()
        await self._thread.run(self._messages.warm_up)
        if self._reader.event_order is not None:
            await self._thread.run(self._reader.event_order.warm_up)
        # Predictions that went to no file were not kept, so asking for them again is no repetition.
        forget = span is not None and self._scored_into.startswith("-")
        known = {} if forget else {int(name): offset for name, offset in saved.get(self._key, {}).items()}
        starts = await topic.offsets(self._own_partitions(), EARLIEST) | known
        if span is None:
            self._reader.add(starts)
            self._reader.note_latest(await topic.offsets(starts, LATEST), backlog=True)
            self._watching.append(asyncio.create_task(self._watch()))
        else:
            ends = await topic.offsets(self._own_partitions(), LATEST)
            for partition, offset in (await self._offsets_at(span.stop)).items():
                ends[partition] = min(ends[partition], offset)
            for partition, offset in (await self._offsets_at(span.start)).items():
                starts[partition] = max(offset, known.get(partition, 0))
            self._reader.add({partition: starts[partition] for partition in ends}, ends)
            self._first_lag = self._reader.lag
        return bool(known)

    def position(self) -> Position:
        return {self._key: {str(partition): at for partition, at in self._reader.positions.items()}}

    async def read(self) -> Delivery | None:
        while not self._parsed:
            if self._stopped or (not self.live and self._reader.finished):
                return None
            if (offset_range := self._reader.take()) is not None:
                await self._parse(offset_range)
                continue
            waits = [*self._reader.requests, *self._watching]
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
            for watch in self._watching:
                if watch.done():
                    watch.result()
        if len(self._parsed) == 1:
            self._in_hand_since = math.inf
        return self._parsed.popleft()

    def stop(self) -> None:
        self._stopped = True

    async def close(self) -> None:
        for watch in self._watching:
            watch.cancel()
        self._reader.close()
        self._thread.close()

    @property
    def _key(self) -> str:
        return position_key(self._topic) + (self._scored_into and f", scored into {self._scored_into}")

    def _own_partitions(self) -> range:
        return range(self._shard, self._topic.partitions, self._shards)

    async def _offsets_at(self, bound: TopicBound | None) -> dict[int, int]:
        if bound is None:
            return {}
        if bound.is_time:
            return await self._topic.offsets(self._own_partitions(), bound.value)
        return dict.fromkeys(self._own_partitions(), bound.value)

    async def _parse(self, offset_range: OffsetRange) -> None:
        arrived = time.perf_counter()
        self._report_lag()
        name = f"topic {self._topic.name}, partition {offset_range.partition}"
        done = 1 - self._reader.lag / self._first_lag if self._first_lag else None
        position = self.position()
        written = self._reader.written(offset_range) if self.live else (BACKLOG, BACKLOG)
        self._in_hand_since = written[0]
        if self.live and self._reader.event_order and self._reader.unread_since != BACKLOG:
            self._reader.event_order = None  # live messages are not worth a second parse
        parts = await self._thread.run(parse_messages, self._messages, offset_range)
        for parsed in parts:
            stop = offset_range.stop if parsed is parts[-1] else parsed.bookmark["offset"]
            resume = self._resumer(position, offset_range.partition, stop)
            self._parsed.append(
                Delivery(parsed, name, resume, "offset", arrived, done, origin=offset_range, written=written)
            )

    def _resumer(self, position: Position, partition: int, stop: int) -> Callable[[int | None], Position]:
        def resume(first_unread: int | None) -> Position:
            offset = stop if first_unread is None else first_unread
            return {key: {**offsets, str(partition): offset} for key, offsets in position.items()}

        return resume

    async def _watch(self) -> None:
        reader = self._reader
        while True:
            latest = await self._topic.offsets(reader.positions, LATEST)
            reader.note_latest(latest)
            if added := [partition for partition in self._own_partitions() if partition not in latest]:
                reader.add(await self._topic.offsets(added, EARLIEST))
            self._report_lag()
            await asyncio.sleep(WATCH_SECONDS)

    def _report_lag(self) -> None:
        """The input and the labels each keep their share of one figure."""
        lag = self._reader.lag
        if shard := self._monitor.shards.get(self._shard):
            shard.lag += lag - self._reported_lag
            self._reported_lag = lag
