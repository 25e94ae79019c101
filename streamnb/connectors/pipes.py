"""Standard input and output, named pipes and devices: whatever cannot be gone back over."""

import asyncio
import contextlib
import fcntl
import io
import logging
import math
import os
import select
import time
from collections.abc import Iterator
from typing import Any

from streamnb.connectors.base import Lines
from streamnb.connectors.call_thread import CallThread
from streamnb.connectors.delivery import BACKLOG, Delivery, Position, Raw
from streamnb.core.errors import StreamnbError, UsageError
from streamnb.formats.decoders.scan import WINDOW_BYTES
from streamnb.formats.framing.compression import decompressed
from streamnb.formats.framing.stream import StreamReader
from streamnb.formats.parsed import Bookmark, Hints, Parsed
from streamnb.storage.failures import explained

# How long a stopping job waits for a reader that takes nothing.
STALL_SECONDS = 3.0
# With half a record carried over from the last read, this still makes one batch.
_READ_BYTES = WINDOW_BYTES * 15 // 16
_WRITE_BYTES = 1 << 16
# A pipe that starts with so many bytes holds a backlog, until its reader has waited for so long in all.
_BACKLOG_BYTES = 1 << 15
_BACKLOG_SECONDS = 1.0

log = logging.getLogger("streamnb")


def _enlarge(descriptor: int) -> None:
    """A larger pipe lets a backlog move in larger batches. Only Linux has the call, and may refuse it."""
    with contextlib.suppress(AttributeError, OSError):
        fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, 1 << 20)


class _StoppedError(Exception):
    pass


class _Interruptible(io.RawIOBase):
    """Blocking reads that another thread can end."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._alarm, self._trigger = os.pipe()
        # When it last stopped being empty. Infinite while it is.
        self.filled_at = BACKLOG
        self._backlog_seconds: float | None = None

    @property
    def in_backlog(self) -> bool:
        return (self._backlog_seconds or 0.0) > 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        watched = [self._descriptor, self._alarm]
        if not (ready := select.select(watched, [], [], 0)[0]):
            self.filled_at, started = math.inf, time.monotonic()
            ready = select.select(watched, [], [])[0]
            self.filled_at = time.monotonic()
            if self._backlog_seconds:
                self._backlog_seconds -= self.filled_at - started
        if self._alarm in ready:
            raise _StoppedError
        count = os.readv(self._descriptor, [buffer])
        if self._backlog_seconds is None:
            self._backlog_seconds = _BACKLOG_SECONDS if count >= _BACKLOG_BYTES else 0.0
        return count

    def interrupt(self) -> None:
        if not self.closed:
            os.write(self._trigger, b"!")

    def close(self) -> None:
        if not self.closed:
            for descriptor in (self._descriptor, self._alarm, self._trigger):
                os.close(descriptor)
        super().close()


class PipeSource:
    """Text that can be read only once, plain or compressed."""

    live = True
    rereadable = False

    def __init__(self, place: str, hints: Hints) -> None:
        self._name = "stdin" if place == "-" else place
        self._hints = hints
        with explained(f"cannot read {self._name}", UsageError):
            # Without the flag, opening a named pipe would wait for its writer.
            descriptor = os.dup(0) if place == "-" else os.open(place, os.O_RDONLY | os.O_NONBLOCK)
        _enlarge(descriptor)
        self._pipe = _Interruptible(descriptor)
        self._buffered: io.BufferedReader = io.BufferedReader(self._pipe, _BACKLOG_BYTES)
        self._thread = CallThread("read")
        self._deliveries = self._deliver()
        # What the reader has been given and has not consumed, and its state before that.
        self._unconsumed: list[bytes] = []
        self._bookmark: Bookmark = {}

    @property
    def unread_since(self) -> float:
        return self._pipe.filled_at

    async def open(self, saved: Position) -> bool:
        return False

    def position(self) -> Position:
        return {}

    async def read(self) -> Delivery | None:
        return await self._thread.run(next, self._deliveries, None)

    def stop(self) -> None:
        self._pipe.interrupt()

    async def close(self) -> None:
        self.stop()
        await self._thread.run(self._buffered.close)
        self._thread.close()

    def _deliver(self) -> Iterator[Delivery]:
        reader = StreamReader(self._hints)
        try:
            with explained(f"cannot read {self._name}"):
                stream = decompressed(self._buffered)
                while data := stream.read1(_READ_BYTES):
                    self._unconsumed.append(data)
                    yield from self._package(reader.feed(data))
        except _StoppedError:
            lines, line_end, rest = b"".join(self._unconsumed).rpartition(b"\n")
            if rest.strip():
                log.warning("stopped in the middle of a record of %s, which was left out", self._name)
                # Half a record could pass for a whole one, so another reader takes the lines before it.
                self._unconsumed = [lines + line_end]
                reader = StreamReader(self._hints, self._bookmark)
                yield from self._package(reader.feed(self._unconsumed[0]))
        yield from self._package(reader.finish())

    def _package(self, batches: Iterator[Parsed]) -> Iterator[Delivery]:
        arrived, pipe = time.perf_counter(), self._pipe
        written = (BACKLOG, BACKLOG) if pipe.in_backlog else (pipe.filled_at, time.monotonic())
        for parsed in batches:
            # The bytes beyond the batch go along, as the reader may have looked ahead at them.
            raw = Raw(self._bookmark, b"".join(self._unconsumed))
            self._unconsumed = [raw.data[parsed.bookmark["offset"] - self._bookmark.get("offset", 0) :]]
            self._bookmark = parsed.bookmark
            yield Delivery(parsed, self._name, lambda _: {}, arrived=arrived, raw=raw, written=written)


class PipeSink:
    """Lines that cannot be taken back."""

    def __init__(self, place: str, header: bytes = b"") -> None:
        self._place = place
        self._name = "stdout" if place == "-" else place
        self._header = header
        self._thread = CallThread("write")
        self._descriptor = -1
        self._written = 0
        self._writing: asyncio.Future[None] | None = None
        self._watchdog: asyncio.Task[None] | None = None

    async def open(self, saved: Position, rewind: bool) -> bool:
        with explained(f"cannot write to {self._name}", UsageError):
            # Opening a named pipe waits for its reader.
            opening = (os.dup, 1) if self._place == "-" else (os.open, self._place, os.O_WRONLY)
            self._descriptor = await self._thread.run(*opening)
        _enlarge(self._descriptor)
        return False

    async def write(self, lines: Lines) -> None:
        data, self._header = self._header + lines.data, b""
        try:
            if len(data) <= select.PIPE_BUF and select.select([], [self._descriptor], [], 0)[1]:
                # This cannot block, and it spares a lone row the trip to another thread.
                self._write_all(data)
            else:
                self._writing = self._thread.run(self._write_all, data)
                await self._writing
        except (BrokenPipeError, ConnectionResetError) as error:
            raise BrokenPipeError from error
        except OSError as error:
            raise StreamnbError(f"cannot write to {self._name}: {error.strerror}") from error

    def position(self) -> Position:
        return {}

    async def flush(self) -> None:
        """The lines are the reader's as soon as they are written."""

    def stop(self) -> None:
        self._watchdog = self._watchdog or asyncio.create_task(self._give_up_when_stalled())

    async def close(self) -> None:
        if self._watchdog is not None:
            self._watchdog.cancel()
        if self._descriptor >= 0:
            self._thread.run(os.close, self._descriptor)
        self._thread.close()

    def _write_all(self, data: bytes) -> None:
        rest = memoryview(data)
        while rest:
            try:
                count = os.write(self._descriptor, rest[:_WRITE_BYTES])
            except BlockingIOError:  # whoever shares the pipe may have made it non-blocking
                select.select([], [self._descriptor], [])
                continue
            self._written += count
            rest = rest[count:]

    async def _give_up_when_stalled(self) -> None:
        while True:
            writing, written = self._writing, self._written
            await asyncio.sleep(STALL_SECONDS)
            if writing is not None and not writing.done() and written == self._written:
                log.warning("nothing is reading %s, so its last lines were not written", self._name)
                writing.set_exception(BrokenPipeError())
