"""Fetching committed messages from offsets that the caller keeps.

This sends the requests itself. aiokafka's consumer spends more on each message than the classifier does,
hides an absent broker, and fails for good on a control batch that compaction has emptied.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from aiokafka.errors import OffsetOutOfRangeError
from aiokafka.protocol.fetch import FetchRequest

from streamnb.connectors.kafka.arrivals import Arrivals
from streamnb.connectors.kafka.cluster import Node, Unavailable, check
from streamnb.connectors.kafka.offset_range import UNREADABLE, OffsetRange, committed_batches, unpack
from streamnb.connectors.kafka.topic import EARLIEST, READ_COMMITTED, Topic
from streamnb.core.errors import StreamnbError

log = logging.getLogger("streamnb")

POLL_MILLISECONDS = 500
# Shared among the partitions, within the bounds below.
FETCH_BYTES = 4 << 20
PARTITION_BYTES = (64 << 10, 1 << 20)
UNPACKED_PER_FETCHED_BYTE = 4
FETCHES_HELD = 2


class GapError(StreamnbError):
    """Messages that we still need have left the topic."""

    def __init__(self, gap: str) -> None:
        super().__init__(f"{gap}; --skip-gap goes on without them")
        self.gap = gap


@dataclass
class FetchBuffer:
    """What has been fetched from one partition, which is everything before `offset`."""

    offset: int
    # Where to stop, if anywhere.
    end: int | None = None
    # The end of the partition's committed messages, once a broker has told us.
    latest: int | None = None
    packed: deque[Iterator[OffsetRange]] = field(default_factory=deque)
    arrivals: Arrivals = field(default_factory=Arrivals)

    def note_latest(self, latest: int, backlog: bool = False) -> None:
        self.latest = latest
        self.arrivals.note_end(latest, backlog)

    @property
    def complete(self) -> bool:
        return self.end is not None and self.offset >= self.end

    @property
    def behind(self) -> bool:
        """Whether the broker has more already."""
        if self.end is not None:
            return not self.complete
        return self.latest is None or self.offset < self.latest


class Fetcher:
    """Keeps each buffer a little ahead of its reader, with one request at a time to each broker."""

    def __init__(self, topic: Topic, buffers: dict[int, FetchBuffer], skip_gap: bool) -> None:
        self._topic = topic
        self._buffers = buffers
        self._skip_gap = skip_gap
        self._running: dict[Node | None, tuple[asyncio.Task[None], list[int]]] = {}

    @property
    def requests(self) -> list[asyncio.Task[None]]:
        return [task for task, _ in self._running.values()]

    def top_up(self) -> None:
        """Raise what a finished request raised, and send those that are due."""
        for node in [node for node, (task, _) in self._running.items() if task.done()]:
            self._running.pop(node)[0].result()
        buffers = self._buffers
        asked = {partition for _, partitions in self._running.values() for partition in partitions}
        free = [number for number, buffer in buffers.items() if number not in asked and not buffer.complete]
        for node, partitions in self._topic.by_leader(free).items():
            hungry = [number for number in partitions if len(buffers[number].packed) < FETCHES_HELD]
            # A long poll on quiet partitions alone would hold up the next fetch for a busy one.
            due = hungry == partitions or any(buffers[number].behind for number in hungry)
            if due and node not in self._running:
                self._running[node] = asyncio.create_task(self._fetch(node, hungry)), hungry

    def close(self) -> None:
        for task in self.requests:
            if not task.cancel() and not task.cancelled():
                task.exception()  # nobody needs it any more
        self._topic.cluster.disconnect(self)

    def unpack_next(self, partition: int) -> OffsetRange | None:
        packed = self._buffers[partition].packed
        while packed:
            try:
                return next(packed[0])
            except StopIteration:
                packed.popleft()
            except UNREADABLE as error:
                raise self._unreadable(partition, error) from None
        return None

    async def _fetch(self, node: Node | None, partitions: list[int]) -> None:
        least, most = PARTITION_BYTES
        share = min(max(least, FETCH_BYTES // len(self._buffers)), most)
        for partition, code, _, latest, _, aborted, *_, data in await self._ask(node, partitions, share):
            if code:
                await self._cross_gap(partition)
                continue
            buffer = self._buffers[partition]
            buffer.note_latest(latest)
            try:
                batches, stop = committed_batches(data or b"", aborted or ())
            except UNREADABLE as error:
                raise self._unreadable(partition, error) from None
            if buffer.end is not None:
                stop = min(stop, buffer.end)
            if stop > buffer.offset:
                budget = share * UNPACKED_PER_FETCHED_BYTE
                buffer.packed.append(unpack(partition, batches, buffer.offset, stop, budget))
                buffer.offset = stop
                # Brokers fill a reply in the order asked, so a partition that got some goes to the back.
                self._buffers[partition] = self._buffers.pop(partition)

    async def _ask(self, node: Node | None, partitions: list[int], share: int) -> list[Any]:
        topic, buffers = self._topic, self._buffers
        wanted = [(partition, buffers[partition].offset, share) for partition in partitions]
        patience = 0 if any(buffers[partition].behind for partition in partitions) else POLL_MILLISECONDS
        request = FetchRequest(patience, 1, FETCH_BYTES, READ_COMMITTED, [(topic.name, wanted)])
        failed = False

        async def attempt() -> list[Any]:
            nonlocal failed
            if failed:
                if not await topic.refresh():
                    raise Unavailable(f"topic {topic.name} has gone")
                if list(topic.by_leader(partitions)) != [node]:
                    return []  # `top_up` deals the partitions out anew
            failed = True
            reply = await topic.ask_leader(node, request, owner=self)
            answers = [answer for _, answers in reply.topics for answer in answers]
            for _, code, *_ in answers:
                if code != OffsetOutOfRangeError.errno:
                    check(code, f"read topic {topic.name}")
            return answers

        return await topic.cluster.patiently(attempt)

    async def _cross_gap(self, partition: int) -> None:
        buffer = self._buffers[partition]
        earliest = (await self._topic.offsets([partition], EARLIEST))[partition]
        where = f"topic {self._topic.name}, partition {partition}"
        if buffer.offset < earliest:
            gap = f"offsets {buffer.offset} to {earliest - 1} of {where} have been removed"
        else:
            gap = f"{where} ends before offset {buffer.offset}: it was made anew, or has lost messages"
        if not self._skip_gap:
            raise GapError(gap)
        log.warning("%s; going on from offset %d", gap, earliest)
        buffer.offset = earliest
        buffer.packed.append(iter([replace(OffsetRange.of(partition, earliest, [], []), gap=True)]))

    def _unreadable(self, partition: int, error: Exception) -> StreamnbError:
        return StreamnbError(f"cannot read topic {self._topic.name}, partition {partition}: {error}")
