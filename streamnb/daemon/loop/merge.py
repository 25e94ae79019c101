"""The order in which the engine gets the input and `--labels`."""

import asyncio
import sys
import time
from collections import deque
from collections.abc import AsyncIterator, Mapping

from streamnb.connectors.base import Source
from streamnb.connectors.call_thread import set_within
from streamnb.connectors.delivery import Delivery
from streamnb.core.errors import StreamnbError
from streamnb.daemon.processor import Processor
from streamnb.daemon.progress import INPUT, LABELS
from streamnb.daemon.tasks import start_watched

# Finished labels are read ahead before each block of so many input records.
BLOCK = 8_192
# Live labels stop waiting once the input has left the engine idle for so long, and has claimed none of them.
QUIET_SECONDS = 10.0
_READ_AHEAD = 2
# Most labels cost far less than a row, so they may come in larger steps.
_LABEL_ROWS = 4_096


class ReadAhead:
    """A source that is read ahead, into a bounded queue."""

    def __init__(self, source: Source, arrival: asyncio.Event) -> None:
        self.source = source
        self.waiting: deque[Delivery] = deque()
        self._arrival = arrival
        self._room = asyncio.Event()
        self._pump = start_watched(self._fill(), arrival)

    @property
    def ended(self) -> bool:
        """Raises the source's failure, once everything before it has been taken."""
        if self.waiting or not self._pump.done():
            return False
        if not self._pump.cancelled():
            self._pump.result()
        return True

    def take(self, rows: int, before: int = sys.maxsize) -> Delivery:
        """At most so many rows, and only those before a position."""
        delivery = self.waiting.popleft()
        if rows <= delivery.rows:
            before = min(before, int(delivery.parsed.batch.position[rows - 1]) + 1)
        head, tail = delivery.split(before)
        if tail is not None:
            self.waiting.appendleft(tail)
        self._room.set()
        return head

    def stop(self) -> None:
        self.source.stop()
        if self.source.rereadable:
            self.abandon()

    def abandon(self) -> None:
        if not self._pump.cancel() and not self._pump.cancelled():
            self._pump.exception()  # a failure further on no longer matters
        self.waiting.clear()

    async def _fill(self) -> None:
        while delivery := await self.source.read():
            self.waiting.append(delivery)
            self._arrival.set()
            while len(self.waiting) >= _READ_AHEAD:
                self._room.clear()
                await self._room.wait()


class Merge:
    """Labels run ahead of the input for as long as the engine has room to keep them, and then wait.

    `filled_block` is saved with the state, so that a resumed job merges as an unbroken one does.
    """

    def __init__(self, sources: Mapping[str, Source], filled_block: int | None) -> None:
        self.filled_block = filled_block
        self.stopped = False
        self.failure: StreamnbError | None = None
        self._arrival = asyncio.Event()
        self._sources = {channel: ReadAhead(source, self._arrival) for channel, source in sources.items()}
        self._quiet_seconds = 0.0

    def stop(self) -> None:
        self.stopped = True
        for source in self._sources.values():
            source.stop()

    def close(self) -> None:
        for source in self._sources.values():
            source.abandon()

    async def until_failure(self, processor: Processor) -> AsyncIterator[tuple[str, Delivery]]:
        """A source's failure is left in `failure`: what came before it is sound, and is still to be saved."""
        try:
            async for item in self._deliveries(processor):
                yield item
        except StreamnbError as failure:
            self.failure = failure

    async def _deliveries(self, processor: Processor) -> AsyncIterator[tuple[str, Delivery]]:
        """Each with its source's channel. The engine must have taken one before the next is asked for."""
        rows, labels = self._sources[INPUT], self._sources.get(LABELS)
        while labels is not None and not (labels.ended or rows.ended):
            if labels.source.live:
                if (room := processor.engine.label_room) or len(rows.waiting) >= _READ_AHEAD:
                    self._quiet_seconds = 0.0
                elif self._quiet_seconds >= QUIET_SECONDS:
                    room = BLOCK
                if labels.waiting and room:
                    yield LABELS, labels.take(min(room, _LABEL_ROWS))
                if rows.waiting:
                    yield INPUT, rows.take(processor.step_rows)
                elif not ((labels.waiting and room) or rows.ended or labels.ended):
                    await (self._wait_quietly() if labels.waiting and rows.source.live else self._wait())
                continue
            if not rows.waiting:
                await self._wait()
            elif (block := _block_of(rows.waiting[0])) in (None, self.filled_block):
                yield INPUT, rows.take(processor.step_rows, ((block or 0) + 1) * BLOCK)
            elif not (room := processor.engine.label_room):
                self.filled_block = block
            elif labels.waiting:
                yield LABELS, labels.take(min(room, _LABEL_ROWS))
            else:
                await self._wait()

        # One of the two has ended, so the other has nothing more to wait for.
        for channel, source in self._sources.items():
            while not source.ended:
                if source.waiting:
                    yield channel, source.take(_LABEL_ROWS if channel == LABELS else processor.step_rows)
                else:
                    await self._wait()

    async def _wait(self) -> None:
        self._arrival.clear()
        await self._arrival.wait()

    async def _wait_quietly(self) -> None:
        started = time.monotonic()
        self._arrival.clear()
        await set_within(self._arrival, QUIET_SECONDS - self._quiet_seconds)
        self._quiet_seconds += time.monotonic() - started


def _block_of(delivery: Delivery) -> int | None:
    return None if delivery.start is None else delivery.start // BLOCK
