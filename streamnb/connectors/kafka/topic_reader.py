"""Several partitions as one stream, oldest messages first."""

import asyncio
import math
import time
from collections.abc import Mapping
from dataclasses import dataclass

from streamnb.connectors.kafka.event_order import EventOrder
from streamnb.connectors.kafka.fetcher import FetchBuffer, Fetcher
from streamnb.connectors.kafka.offset_range import OffsetRange
from streamnb.connectors.kafka.topic import Topic
from streamnb.core.state import Floats

# A partition keeps its turn for so many messages, unless they get so far ahead of another's in time.
# Exact order would cut a backlog into batches of a row or two.
TURN_MESSAGES = 2048
TURN_SECONDS = 1.0
# Event time ends no turn before so many.
SHORTEST_TURN = 32


@dataclass
class _Cursor:
    """A partition's next messages: those of `offset_range` from `index` on."""

    offset_range: OffsetRange
    index: int = 0
    events: Floats | None = None  # each message's event time, once a turn has needed it

    @property
    def seconds(self) -> float:
        return float(self.offset_range.seconds[self.index]) if len(self.offset_range) else -math.inf


@dataclass
class _Turn:
    partition: int
    messages: int
    until: float
    until_event: float = math.inf


class TopicReader:
    """With `ends`, it reads up to those offsets only, in an order that depends on the messages alone."""

    def __init__(
        self,
        topic: Topic,
        starts: Mapping[int, int],
        ends: Mapping[int, int] | None = None,
        *,
        skip_gap: bool = False,
        event_order: EventOrder | None = None,
    ) -> None:
        self.topic = topic
        # For each partition, the offset after what `take` has given out.
        self.positions: dict[int, int] = {}
        self._buffers: dict[int, FetchBuffer] = {}
        self._fetcher = Fetcher(topic, self._buffers, skip_gap)
        self._cursors: dict[int, _Cursor] = {}
        self._turn: _Turn | None = None
        # It settles the order that message times leave open.
        self.event_order = event_order
        self.add(starts, ends)

    def add(self, starts: Mapping[int, int], ends: Mapping[int, int] | None = None) -> None:
        """Read further partitions too."""
        for partition, start in starts.items():
            self.positions[partition] = start
            self._buffers[partition] = FetchBuffer(start, None if ends is None else ends[partition])

    @property
    def lag(self) -> int:
        """The offsets not yet taken."""
        return sum(
            max(0, ((buffer.latest or 0) if buffer.end is None else buffer.end) - self.positions[partition])
            for partition, buffer in self._buffers.items()
        )

    def note_latest(self, offsets: Mapping[int, int], backlog: bool = False) -> None:
        """Keeps `lag` true while nothing is being fetched."""
        for partition, offset in offsets.items():
            self._buffers[partition].note_latest(offset, backlog)

    @property
    def unread_since(self) -> float:
        """On the monotonic clock: every message from before this time has been taken."""
        starts = (self._buffers[number].arrivals.written(at)[0] for number, at in self.positions.items())
        return min(starts, default=math.inf)

    def written(self, offset_range: OffsetRange) -> tuple[float, float]:
        """Between which times the range that was just taken was written."""
        arrivals, last = self._buffers[offset_range.partition].arrivals, offset_range.stop - 1
        first = int(offset_range.offsets[0]) if len(offset_range) else last
        earliest, latest = arrivals.written(first)[0], min(arrivals.written(last)[1], time.monotonic())
        arrivals.forget_before(offset_range.stop)
        return earliest, latest

    @property
    def finished(self) -> bool:
        return not self.lag and all(buffer.complete for buffer in self._buffers.values())

    @property
    def requests(self) -> list[asyncio.Task[None]]:
        """After `take` gave nothing, it is worth trying again once one of these is done."""
        return self._fetcher.requests

    def take(self, most: int | None = None) -> OffsetRange | None:
        """The next range, of at `most` so many messages, unless it has yet to arrive."""
        for partition in self._buffers.keys() - self._cursors.keys():
            if (offset_range := self._fetcher.unpack_next(partition)) is not None:
                self._cursors[partition] = _Cursor(offset_range)
        self._fetcher.top_up()
        awaited = (buffer.behind for number, buffer in self._buffers.items() if number not in self._cursors)
        if not self._cursors or any(awaited):
            return None
        # Empty ranges go first and leave the turn alone: where they fall depends on the fetches.
        partition = min(self._cursors, key=lambda number: (self._cursors[number].seconds, number))
        count = len(self._cursors[partition].offset_range)
        if count and len(self._cursors) > 1:
            partition, count = self._take_turn(partition, most)
        return self._give(partition, count if most is None else min(count, most))

    async def read(self, most: int | None = None) -> OffsetRange:
        """As `take`, but waits."""
        while (offset_range := self.take(most)) is None:
            await asyncio.wait(self.requests, return_when=asyncio.FIRST_COMPLETED)
        return offset_range

    def close(self) -> None:
        self._fetcher.close()

    def _take_turn(self, oldest: int, most: int | None) -> tuple[int, int]:
        cursors, turn = self._cursors, self._turn
        if not (turn and turn.partition in cursors and (count := self._left_of(turn))):
            turn = self._turn = self._new_turn(oldest)
            count = self._left_of(turn)
        count = count if most is None else min(count, most)
        turn.messages -= count
        return turn.partition, count

    def _new_turn(self, oldest: int) -> _Turn:
        cursors, first, until_event = self._cursors, oldest, math.inf
        if self.event_order is not None:
            limit = cursors[oldest].seconds + TURN_SECONDS
            heads = sorted(
                (float(self._events(cursor)[0]), number)
                for number, cursor in cursors.items()
                if cursor.seconds <= limit
            )
            first = heads[0][1]
            until_event = heads[1][0] + self.event_order.lead if len(heads) > 1 else math.inf
        runner_up = min(cursor.seconds for number, cursor in cursors.items() if number != first)
        return _Turn(first, TURN_MESSAGES, runner_up + TURN_SECONDS, until_event)

    def _left_of(self, turn: _Turn) -> int:
        """How many of its partition's next messages the turn covers."""
        cursor = self._cursors[turn.partition]
        late = cursor.offset_range.seconds[cursor.index :][: turn.messages] > turn.until
        if self.event_order is not None:
            free = max(SHORTEST_TURN - (TURN_MESSAGES - turn.messages), 0)
            late[free:] |= self._events(cursor)[free : len(late)] > turn.until_event
        return int(late.argmax()) if late.any() else len(late)

    def _events(self, cursor: _Cursor) -> Floats:
        assert self.event_order is not None
        if cursor.events is None:
            cursor.events = self.event_order.times(cursor.offset_range)
        return cursor.events[cursor.index :]

    def _give(self, partition: int, count: int) -> OffsetRange:
        cursor = self._cursors[partition]
        offset_range = cursor.offset_range.part(cursor.index, cursor.index + count)
        cursor.index += count
        if cursor.index >= len(cursor.offset_range):
            del self._cursors[partition]
        self.positions[partition] = offset_range.stop
        return offset_range
