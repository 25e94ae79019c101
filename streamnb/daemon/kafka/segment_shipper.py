"""Keeping a shard's segments of waiting rows in its partition of the state topic.

A topic can only be cut from its start, so the oldest segment holds on to every snapshot that followed it.
Once those outweigh the segments, the oldest are written again at the end.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence

from streamnb.connectors.kafka.producer import Destination, MessageSet
from streamnb.connectors.kafka.state_log import Layout, StoredSegment, segment_messages
from streamnb.storage.segment_folder import SegmentFolder

_SHIPPING, _SNAPSHOT = range(2)


class SegmentShipper:
    """`commit` writes messages in a transaction of their own, and returns the first one's offset."""

    def __init__(
        self,
        segments: SegmentFolder,
        layout: Layout,
        destination: Destination,
        shard: int,
        commit: Callable[[MessageSet], Awaitable[int]],
    ) -> None:
        self._segments, self._layout, self._commit = segments, layout, commit
        self._destination, self._shard = destination, shard
        self._in_snapshot: list[int] = []

    async def ship_new(self) -> None:
        """Each goes as soon as it is made, so that a snapshot has few to wait for."""
        await self._ship_missing(self._segments.hold(_SHIPPING))

    def begin_snapshot(self, names: Sequence[int]) -> None:
        """Call before the engine moves on."""
        self._in_snapshot = self._segments.hold(_SNAPSHOT, names)

    async def prepare_snapshot(self, size: int) -> None:
        """See that the topic has every segment that the snapshot names."""
        await self._ship_missing(self._in_snapshot)
        layout = self._layout
        stored = {name: layout.segments[name] for name in self._in_snapshot}
        live, allowance = sum(each.size for each in stored.values()), 2 * size
        for name in sorted(stored, key=lambda name: stored[name].offset):
            if allowance <= 0 or layout.written - stored[name].written_before <= 2 * live:
                break
            await self._ship(name)
            allowance -= stored[name].size

    def end_snapshot(self, offset: int) -> int:
        """The snapshot is committed at this offset. Returns the first offset that is still needed."""
        layout = self._layout
        layout.segments = {name: layout.segments[name] for name in self._in_snapshot}
        self._segments.hold(_SNAPSHOT, ())
        return min((each.offset for each in layout.segments.values()), default=offset)

    def count(self, messages: MessageSet) -> None:
        """Of all that is written to the partition."""
        self._layout.written += sum(map(len, messages.values))

    async def _ship_missing(self, names: Sequence[int]) -> None:
        for name in names:
            if name not in self._layout.segments:
                await self._ship(name)

    async def _ship(self, name: int) -> None:
        messages = await asyncio.to_thread(
            lambda: segment_messages(self._destination, self._shard, self._segments.read(name))
        )
        offset, before = await self._commit(messages), self._layout.written
        self.count(messages)
        self._layout.segments[name] = StoredSegment(offset, self._layout.written - before, before)
