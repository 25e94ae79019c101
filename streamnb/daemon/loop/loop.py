"""Read, step, commit, save. The stages run side by side, so on a backlog they overlap."""

import asyncio
import logging
import time
from collections.abc import Mapping
from typing import Generic

from streamnb.connectors.base import Source
from streamnb.connectors.delivery import Delivery
from streamnb.core.heap import trim_heap
from streamnb.daemon.loop.committer import Committer, LoadedEngine, Staged, Unsaved, WriteSnapshot
from streamnb.daemon.loop.last_records import LastRecords
from streamnb.daemon.loop.merge import Merge
from streamnb.daemon.processor import Processor
from streamnb.daemon.progress import INPUT, LABELS
from streamnb.daemon.tasks import cancel, start_watched
from streamnb.telemetry.monitor import Monitor

# How often an idle loop asks whether a snapshot is due.
_TICK_SECONDS = 0.2

log = logging.getLogger("streamnb")


class Loop(Generic[Staged]):
    """It reads ahead from its open sources until `close`. If `run` fails, the engine is of no more use."""

    def __init__(
        self,
        sources: Mapping[str, Source],
        loaded: LoadedEngine,
        committer: Committer[Staged],
        monitor: Monitor,
        shard: int = 0,
        last_records: LastRecords | None = None,
    ) -> None:
        self._engine, self._thread, self._progress = loaded
        self._processor = Processor(self._engine)
        self._committer = committer
        self._last_records = last_records
        self._monitor = monitor
        self._shown = monitor.shard(shard)
        self._shown.stats = self._engine.stats()
        self._shown.describe = lambda: self._thread.run(self._engine.describe)
        self._merge = Merge(sources, self._progress)
        # Held from a step until it is among the uncommitted, so that a snapshot sees the two agree.
        self._engine_lock = asyncio.Lock()
        self._uncommitted: list[Staged] = []
        self._last_uncommitted: dict[str, Delivery] = {}
        self._unsaved = Unsaved()
        self._wake, self._taken = asyncio.Event(), asyncio.Event()
        self._stepping: asyncio.Task[None] | None = None
        self._saving: asyncio.Task[None] | None = None

    @property
    def stopped(self) -> bool:
        return self._merge.stopped

    @property
    def half_written(self) -> int:
        """How many of the refused records their files may yet complete."""
        return self._last_records.refused if self._last_records else 0

    def stop(self) -> None:
        """Make `run` finish what cannot be read again, save, and return."""
        self._merge.stop()

    def close(self) -> None:
        self._merge.close()

    def count_redone(self, seconds: float) -> None:
        """The engine starts ahead of its last snapshot, by a journal that took so long to redo."""
        self._unsaved.step_seconds += seconds
        self._note_change()

    async def save(self, last: bool = False) -> None:
        """Take a snapshot, and wait until it is written."""
        if write := await self._take_snapshot(last):
            await self._write_snapshot(write)

    async def run(self) -> None:
        """Runs until the input ends or `stop` is called."""
        self._stepping = stepping = start_watched(self._step_all(), self._wake)
        ticking = asyncio.create_task(self._tick())
        try:
            while self._uncommitted or not stepping.done():
                await self._wake.wait()
                self._wake.clear()
                await self._commit_next()
            stepping.result()
            await self._end()
        finally:
            await cancel(stepping, ticking, self._saving)

    async def _step_all(self) -> None:
        async for channel, read in self._merge.until_failure(self._processor):
            async with self._engine_lock:
                delivery = self._last_records.hold_back(channel, read) if self._last_records else read
                started = time.perf_counter()
                # One record can make millions of rows due.
                with self._monitor.busy("classifying", lambda: self._engine.counters.learned):
                    staged, engine_seconds = await self._thread.run(self._step, channel, delivery)
                self._uncommitted.append(staged)
                self._last_uncommitted[channel] = delivery
                self._unsaved.rows += delivery.rows
                self._unsaved.engine_seconds += engine_seconds
                self._unsaved.step_seconds += time.perf_counter() - started
                self._note_change()
            self._wake.set()
            if delivery.fraction_done is not None and channel == INPUT:
                self._monitor.fraction_done = delivery.fraction_done
            if self._committer.is_full(self._uncommitted):
                self._taken.clear()
                await self._taken.wait()

    def _step(self, channel: str, delivery: Delivery) -> tuple[Staged, float]:
        processed = self._processor.process(delivery.parsed, channel == LABELS, delivery.deadlines)
        return self._committer.stage(channel, delivery, processed), processed.seconds

    def _note_change(self) -> None:
        if self._unsaved.changed_at is None and self._committer.keeps_state:
            self._unsaved.changed_at = time.monotonic()
            self._shown.changed()

    async def _commit_next(self) -> None:
        if self._saving is not None and self._saving.done():
            self._saving.result()
            self._saving = None
        if not self._snapshot_due():
            if self._uncommitted:
                await self._committer.commit(self._take_uncommitted())
        elif not self._committer.commits_while_saving:
            await self.save()
        elif write := await self._take_snapshot(last=False):
            self._saving = start_watched(self._write_snapshot(write), self._wake)

    def _snapshot_due(self) -> bool:
        if self._saving is not None or self._unsaved.changed_at is None:
            return False
        return self._committer.snapshot_due(self._uncommitted, self._unsaved)

    def _take_uncommitted(self) -> list[Staged]:
        steps, self._uncommitted = self._uncommitted, []
        for channel, delivery in self._last_uncommitted.items():
            self._progress.move(channel, delivery.resume(None))
        self._last_uncommitted.clear()
        self._taken.set()
        return steps

    async def _take_snapshot(self, last: bool) -> WriteSnapshot | None:
        # A snapshot is when memory peaks.
        if self._committer.keeps_state:
            await asyncio.to_thread(trim_heap)
        async with self._engine_lock:
            if self._stepping is not None and self._stepping.done():
                self._stepping.result()  # a step that failed may have left the engine half changed
            self._unsaved = Unsaved()
            write = await self._committer.take_snapshot(self._take_uncommitted(), last)
        if write is not None:
            paused = time.monotonic() - self._unsaved.snapshot_at
            log.debug("paused %.3f s for a save", paused, extra={"fields": {"paused_seconds": paused}})
        return write

    async def _write_snapshot(self, write: WriteSnapshot) -> None:
        await write()
        self._shown.saved()
        if self._unsaved.changed_at is not None:
            self._shown.changed()

    async def _end(self) -> None:
        if self._saving is not None:
            await self._saving
        failure = self._merge.failure
        if self._last_records and self._last_records.held and not (self.stopped or failure):
            await self.save(last=True)
            await self._last_records.publish(self._publish)
            await self._finish()
        else:
            await self._finish()
            if self._committer.last_snapshot_due(self._unsaved):
                await self.save(last=True)
        # Only now, so that what came before a source's failure is saved.
        if failure:
            raise failure

    async def _finish(self) -> None:
        if not (self.stopped or self._merge.failure):
            for warning in await self._thread.run(self._engine.finish):
                log.warning("%s", warning)

    async def _publish(self, channel: str, delivery: Delivery) -> bool:
        staged, _ = await self._thread.run(self._step, channel, delivery)
        await self._committer.commit([staged])
        return not self.stopped

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(_TICK_SECONDS)
            self._wake.set()
