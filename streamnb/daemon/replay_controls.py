"""Sources wrapped for a replay: `--from`, `--to` and `--speed`."""

import asyncio
import logging
import math
import sys
import time
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamnb.connectors.base import Source
from streamnb.connectors.call_thread import set_within
from streamnb.connectors.delivery import Delivery, Position
from streamnb.core.errors import UsageError
from streamnb.core.state import Floats
from streamnb.features.timestamps import event_times, parse_time

# No archive has so many records, and every Unix time since 2001 is as large.
_SMALLEST_TIME = 1_000_000_000

log = logging.getLogger("streamnb")


class ReplayBound(NamedTuple):
    value: float
    is_time: bool


def parse_bound(option: str, text: str | None, time_column: str | None) -> ReplayBound | None:
    if text is None:
        return None
    if text.isdecimal() and (time_column is None or int(text) < _SMALLEST_TIME):
        return ReplayBound(int(text), is_time=False)
    if math.isnan(seconds := parse_time(text)):
        raise UsageError(f"{option} {text!r} is neither a record number nor a time such as 2024-05-01T12:00")
    if time_column is None:
        raise UsageError(f"{option} {text!r} is a time, so it needs --time, the column to compare it with")
    return ReplayBound(seconds, is_time=True)


def check_order(start: tuple[float, bool] | None, stop: tuple[float, bool] | None) -> None:
    """Each is a value, and whether it is a time. A time and a number cannot be compared."""
    if start and stop and start[1] == stop[1] and start[0] >= stop[0]:
        raise UsageError("--from must come before --to")


class _WrappedSource:
    def __init__(self, source: Source, time_column: str | None) -> None:
        self.live, self.rereadable = source.live, source.rereadable
        self._source = source
        self._time_column = time_column
        self._stopped = asyncio.Event()
        self._warned = False

    @property
    def unread_since(self) -> float:
        return self._source.unread_since

    async def open(self, saved: Position) -> bool:
        return await self._source.open(saved)

    def position(self) -> Position:
        return self._source.position()

    def stop(self) -> None:
        self._stopped.set()
        self._source.stop()

    async def close(self) -> None:
        await self._source.close()

    async def _times(self, delivery: Delivery) -> Floats:
        times = await asyncio.to_thread(event_times, delivery.parsed.batch, self._time_column)
        if len(times) > 1 and np.isnan(times).all() and not self._warned:
            self._warned = True
            log.warning("rows of %s have no time that can be read, as a number or ISO 8601", delivery.source)
        return times


class BoundedSource(_WrappedSource):
    """From the first record that reaches `start`, up to the first that reaches `stop`.

    Times need not be in order: two replays that meet at a point still share no record, and miss none.
    """

    def __init__(
        self, source: Source, start: ReplayBound | None, stop: ReplayBound | None, time_column: str | None
    ) -> None:
        super().__init__(source, time_column)
        check_order(start, stop)
        self._start, self._stop = start, stop
        self._started = start is None
        self._ended = False

    async def open(self, saved: Position) -> bool:
        carries_on = await super().open(saved)
        if carries_on and self._start and saved.get("passed") == list(self._start):
            self._started = True
        return carries_on

    def position(self) -> Position:
        return {**super().position(), "passed": self._start if self._started else None}

    async def read(self) -> Delivery | None:
        while not self._ended and (delivery := await self._source.read()):
            if self._stop and (end := await self._reaches(delivery, self._stop)) is not None:
                delivery, self._ended = delivery.split(end)[0], True
            if self._start and not self._started:
                start = await self._reaches(delivery, self._start)
                self._started = start is not None
                # The engine gets even a delivery that is all left out, for its header and its position.
                delivery = delivery.without_those_before(sys.maxsize if start is None else start)
            return delivery.noting({"passed": self.position()["passed"]})
        if not self._started and not self._stopped.is_set():
            log.warning("no unread record reaches --from, so none was replayed")
        return None

    async def _reaches(self, delivery: Delivery, bound: ReplayBound) -> int | None:
        """The position of the delivery's first record at or past the bound."""
        if not bound.is_time:
            return int(bound.value) if bound.value < delivery.end else None
        rows = np.flatnonzero(await self._times(delivery) >= bound.value)
        return int(delivery.parsed.batch.position[rows[0]]) if len(rows) else None


class PacedSource(_WrappedSource):
    """Holds each row back until its time has come. A row with no time, or an earlier one, does not wait."""

    def __init__(self, source: Source, speed: float, time_column: str | None) -> None:
        super().__init__(source, time_column)
        self._speed = speed
        self._held: Delivery | None = None
        self._due = np.zeros(0)  # for each row held, on the monotonic clock
        self._origin: tuple[float, float] | None = None  # the first event time, and when it was read

    @property
    def unread_since(self) -> float:
        return time.monotonic()

    async def read(self) -> Delivery | None:
        if self._held is None:
            if (delivery := await self._source.read()) is None:
                return None
            self._held, self._due = delivery, self._schedule(await self._times(delivery))
        if len(self._due) and (wait := self._due[0] - time.monotonic()) > 0:
            await set_within(self._stopped, wait)
        ready = max(1, int(self._due.searchsorted(time.monotonic(), "right")))
        if ready >= len(self._due) or self._stopped.is_set():
            delivery, self._held = self._held, None
        else:
            delivery, self._held = self._held.split(int(self._held.parsed.batch.position[ready]))
            self._due = self._due[ready:]
        return replace(delivery, arrived=time.perf_counter(), written=(time.monotonic(),) * 2)

    def _schedule(self, times: Floats) -> Floats:
        known = np.isfinite(times)
        if self._origin is None and known.any():
            self._origin = times[known][0], time.monotonic()
        first_time, began = self._origin or (0.0, 0.0)
        return np.maximum.accumulate(np.where(known, began + (times - first_time) / self._speed, -math.inf))
