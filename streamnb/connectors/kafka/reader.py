"""Reading committed messages from offsets that the caller keeps.

This sends fetch requests itself. aiokafka's consumer spends more on each message than the classifier does,
hides an absent broker, and fails for good on a control batch that compaction has emptied.
"""

import asyncio
import logging
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from aiokafka.errors import OffsetOutOfRangeError
from aiokafka.protocol.fetch import FetchRequest

from streamnb.connectors.kafka.cluster import Node, Unavailable, check
from streamnb.connectors.kafka.stretch import UNREADABLE, Stretch, committed_batches, unpack
from streamnb.connectors.kafka.topic import EARLIEST, READ_COMMITTED, Topic
from streamnb.core.errors import StreamnbError

log = logging.getLogger("streamnb")

POLL_MILLISECONDS = 500
PARTITION_BYTES = 1 << 20
FETCH_BYTES = 4 << 20


class GapError(StreamnbError):
    """Messages that we still need have left the topic."""

    def __init__(self, gap: str) -> None:
        super().__init__(f"{gap}; --skip-gap goes on without them")
        self.gap = gap


class TopicReader:
    """Stays one fetch ahead of its caller, and no more. With `ends`, it reads up to those offsets only."""

    def __init__(
        self,
        topic: Topic,
        starts: Mapping[int, int],
        ends: Mapping[int, int] | None = None,
        *,
        skip_gap: bool = False,
    ) -> None:
        self.topic = topic
        # For each partition, the offset after what `take` has given out.
        self.positions = dict(starts)
        self._ends = ends
        self._skip_gap = skip_gap
        self._fetched = dict(starts)
        self._latest: dict[int, int] = {}
        self._fetches: dict[Node | None, tuple[asyncio.Task[list[Any]], list[int]]] = {}
        self._packed: deque[tuple[int, Iterator[Stretch]]] = deque()
        self._unpacked: Stretch | None = None

    def add(self, starts: Mapping[int, int]) -> None:
        self.positions |= starts
        self._fetched |= starts

    @property
    def lag(self) -> int:
        """The offsets not yet taken, as of the last fetch."""
        ends = self._latest if self._ends is None else self._ends
        return sum(max(0, end - self.positions[partition]) for partition, end in ends.items())

    @property
    def finished(self) -> bool:
        return self._ends is not None and not self.lag

    def take(self, most: int | None = None, before: int | None = None) -> Stretch | None:
        """The next stretch that has arrived, if any: at `most` so many messages, or those `before` an offset."""
        stretch = self._next_stretch()
        if stretch is None:
            return None
        if most is not None and most < len(stretch):
            before = stretch.offsets[most]
        if before is not None and before < stretch.stop:
            stretch, self._unpacked = stretch.split(before)
        self.positions[stretch.partition] = stretch.stop
        return stretch

    async def read(self, most: int | None = None, before: int | None = None) -> Stretch:
        """As `take`, but waits."""
        while (stretch := self.take(most, before)) is None:
            await asyncio.wait(self.fetches(), return_when=asyncio.FIRST_COMPLETED)
        return stretch

    def fetches(self) -> list[asyncio.Task[Any]]:
        """After `take` gave nothing, it is worth trying again once one of these is done."""
        return [task for task, _ in self._fetches.values()]

    def close(self) -> None:
        for task in self.fetches():
            if not task.cancel() and not task.cancelled():
                task.exception()  # nobody needs it any more
        self.topic.cluster.close_lane(self)

    def _next_stretch(self) -> Stretch | None:
        if self._unpacked is not None:
            stretch, self._unpacked = self._unpacked, None
            return stretch
        return self._unpack(refill=True)

    def _unpack(self, refill: bool) -> Stretch | None:
        while self._packed:
            partition, stretches = self._packed[0]
            try:
                return next(stretches)
            except StopIteration:
                self._packed.popleft()
            except UNREADABLE as error:
                raise self._unreadable(partition, error) from None
        if not refill:
            return None
        for node in [node for node, (task, _) in self._fetches.items() if task.done()]:
            self._packed += self._fetches.pop(node)[0].result()
        self._start_fetches()
        return self._unpack(refill=False)

    def _start_fetches(self) -> None:
        asked = {partition for _, partitions in self._fetches.values() for partition in partitions}
        wanted = [
            partition
            for partition, offset in self._fetched.items()
            if partition not in asked and (self._ends is None or offset < self._ends[partition])
        ]
        for node, partitions in self.topic.by_leader(wanted).items():
            if node not in self._fetches:
                self._fetches[node] = asyncio.create_task(self._fetch(node, partitions)), partitions

    async def _fetch(self, node: Node | None, partitions: list[int]) -> list[tuple[int, Iterator[Stretch]]]:
        wanted = [(partition, self._fetched[partition], PARTITION_BYTES) for partition in partitions]
        request = FetchRequest(POLL_MILLISECONDS, 1, FETCH_BYTES, READ_COMMITTED, [(self.topic.name, wanted)])
        failed = False

        async def attempt() -> list[Any]:
            nonlocal failed
            if failed:
                if not await self.topic.refresh():
                    raise Unavailable(f"topic {self.topic.name} has gone")
                if list(self.topic.by_leader(partitions)) != [node]:
                    return []  # `_start_fetches` deals the partitions out anew
            failed = True
            reply = await self.topic.ask_leader(node, request, lane=self)
            answers = [answer for _, answers in reply.topics for answer in answers]
            for _, code, *_ in answers:
                if code != OffsetOutOfRangeError.errno:
                    check(code, f"read topic {self.topic.name}")
            return answers

        packed = []
        for partition, code, _, latest, _, aborted, *_, data in await self.topic.cluster.patiently(attempt):
            if code:
                packed.append((partition, await self._cross_gap(partition)))
                continue
            self._latest[partition] = latest
            try:
                batches, stop = committed_batches(data or b"", aborted or ())
            except UNREADABLE as error:
                raise self._unreadable(partition, error) from None
            start = self._fetched[partition]
            if self._ends is not None:
                stop = min(stop, self._ends[partition])
            if stop > start:
                # Brokers fill a reply in the order asked, so a partition that was served goes to the back.
                del self._fetched[partition]
                self._fetched[partition] = stop
                packed.append((partition, unpack(partition, batches, start, stop)))
        return packed

    async def _cross_gap(self, partition: int) -> Iterator[Stretch]:
        wanted = self._fetched[partition]
        earliest = (await self.topic.offsets([partition], EARLIEST))[partition]
        where = f"topic {self.topic.name}, partition {partition}"
        if wanted < earliest:
            gap = f"offsets {wanted} to {earliest - 1} of {where} were removed before they were read"
        else:
            gap = f"{where} ends before the saved offset {wanted}: it was made anew, or has lost messages"
        if not self._skip_gap:
            raise GapError(gap)
        log.warning("%s; going on from offset %d", gap, earliest)
        self._fetched[partition] = earliest
        return iter([Stretch(partition, earliest, [], [], [])])

    def _unreadable(self, partition: int, error: Exception) -> StreamnbError:
        return StreamnbError(f"cannot read topic {self.topic.name}, partition {partition}: {error}")
