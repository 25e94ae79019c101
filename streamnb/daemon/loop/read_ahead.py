"""A source that is read ahead, into a bounded queue."""

import asyncio
import math
from collections import deque

from streamnb.connectors.base import Source
from streamnb.connectors.delivery import BACKLOG, Delivery
from streamnb.daemon.tasks import start_watched

_DELIVERIES = 2


class ReadAhead:
    def __init__(self, source: Source, arrival: asyncio.Event) -> None:
        self.source = source
        self.waiting: deque[Delivery] = deque()
        self._arrival = arrival
        self._room = asyncio.Event()
        self._cut_short = False
        self._pump = start_watched(self._fill(), arrival)

    @property
    def ended(self) -> bool:
        """Raises the source's failure, once everything before it has been taken."""
        if self.waiting or not self._pump.done():
            return False
        if not self._pump.cancelled():
            self._pump.result()
        return True

    @property
    def full(self) -> bool:
        return len(self.waiting) >= _DELIVERIES

    @property
    def unread_since(self) -> float:
        """As for a `Source`, counting what has not been taken."""
        if self._cut_short:
            return BACKLOG
        if self.waiting:
            return self.waiting[0].written[0]
        return math.inf if self.ended else self.source.unread_since

    def take(self, rows: int) -> Delivery:
        """At most so many rows."""
        delivery = self.waiting.popleft()
        if rows <= delivery.rows:
            delivery, tail = delivery.split(int(delivery.parsed.batch.position[rows - 1]) + 1)
            if tail is not None:
                self.waiting.appendleft(tail)
        self._room.set()
        return delivery

    def stop(self) -> None:
        self._cut_short |= bool(self.waiting) or not self._pump.done()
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
            while self.full:
                self._room.clear()
                await self._room.wait()
