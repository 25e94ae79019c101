"""The loop: read, step, publish, save. Each stage has its own thread, so on a backlog they overlap."""

import asyncio
import logging
import time
from collections.abc import Coroutine
from typing import Any

from streamnb.connectors.delivery import Delivery
from streamnb.connectors.worker import Worker, set_within
from streamnb.daemon.merge import Merge
from streamnb.daemon.processor import Processor
from streamnb.daemon.progress import INPUT, LABELS, Progress, to_entry
from streamnb.daemon.publisher import Publication, Publisher
from streamnb.daemon.wiring import Connections
from streamnb.formats.writers.records import reject_lines
from streamnb.storage.codec import encode_snapshot
from streamnb.storage.folder import StateFolder
from streamnb.telemetry.monitor import Monitor

# With the step in hand and the time that a save takes, a kill costs under three seconds of repeated work.
SAVE_SECONDS = 2.0
# A journal already holds a light stream's records, so its predictions are seldom held up for a snapshot.
JOURNALLED_SAVE_SECONDS = 30.0
# The lines of so few rows are not worth a trip to another thread.
_FEW_ROWS = 1_024

log = logging.getLogger("streamnb")


class Pipeline:
    """`worker` is the only thread that touches the engine."""

    def __init__(
        self,
        connections: Connections,
        processor: Processor,
        worker: Worker,
        folder: StateFolder | None,
        progress: Progress,
        monitor: Monitor,
    ) -> None:
        self._connections = connections
        self._processor = processor
        self._worker = worker
        self._saver = Worker("save")
        self._folder = folder
        self._progress = progress
        self._monitor = monitor
        self._journal = folder if connections.needs_journal else None
        self._merge = Merge(connections.input, connections.labels, progress.filled_block)
        self._publisher = Publisher(connections, monitor, self.stop)
        # Held from a step until its processed is queued, so that a save sees engine and output agree.
        self._turn = asyncio.Lock()
        self._unsaved: dict[str, Delivery] = {}
        self._stepped = False
        self._ended = asyncio.Event()

    @property
    def stopped(self) -> bool:
        return self._merge.stopped

    def stop(self) -> None:
        self._merge.stop()
        for sink in self._connections.sinks.values():
            sink.stop()

    async def run(self) -> None:
        """Runs until the input ends or `stop` is called."""
        try:
            # It records where the output starts, which is what a rerun after an early kill goes back to.
            await self._save()
            self._monitor.ready()
            await _run_together(self._work(), self._publisher.run(), until=asyncio.FIRST_COMPLETED)
        finally:
            self._merge.close()
            # After a failure a call may still be under way, and the folder stays locked until it ends.
            await self._worker.wait()
            await self._saver.wait()
            self._saver.close()

    async def _work(self) -> None:
        await _run_together(self._classify(), self._save_periodically())
        failure = self._merge.failure
        await self._publisher.queue.join()
        if not (self.stopped or failure):
            for warning in await self._worker.run(self._processor.engine.finish):
                log.warning("%s", warning)
        if self._folder is None and not failure:
            await self._flush()
        elif self._stepped:
            await self._save(last=True)
        if failure:
            raise failure

    async def _classify(self) -> None:
        shard = self._monitor.shard()
        try:
            async for delivery, labels in self._merge.until_failure(self._processor):
                role = LABELS if labels else INPUT
                async with self._turn:
                    with self._monitor.busy("classifying"):
                        publication = await self._worker.run(self._step, delivery, role)
                    self._unsaved[role], self._stepped = delivery, True
                    await self._publisher.queue.put(publication)
                if self._folder is not None:
                    shard.changed()
                if delivery.fraction_done is not None and not labels:
                    self._monitor.fraction_done = delivery.fraction_done
        finally:
            self._ended.set()

    def _step(self, delivery: Delivery, role: str) -> Publication:
        processed = self._processor.process(delivery.parsed, role == LABELS, spell=delivery.rows <= _FEW_ROWS)
        rejects = delivery.parsed.further_parts + processed.rejects if self._connections.rejects else []
        lines = reject_lines(rejects, delivery.source, delivery.unit)
        if delivery.rows or processed.rejects or rejects:
            self._progress.blank = False
            if self._journal is not None:
                self._journal.journal(to_entry(delivery, role, lines))
        return Publication(delivery, processed, lines)

    async def _save_periodically(self) -> None:
        saved_at, work_saved = time.monotonic(), 0.0
        while self._folder is not None and not await set_within(self._ended, SAVE_SECONDS / 10):
            waited, work = time.monotonic() - saved_at, self._processor.busy_seconds
            # Redoing a journal may take as long again as its steps did, since it has to be parsed.
            light = work - work_saved < SAVE_SECONDS / 2
            interval = JOURNALLED_SAVE_SECONDS if self._journal and light else SAVE_SECONDS
            if self._unsaved and (waited >= interval or self._folder.journal_is_long):
                saved_at, work_saved = time.monotonic(), work
                await self._save()

    async def _save(self, last: bool = False) -> None:
        if (folder := self._folder) is None:
            return
        with self._monitor.busy("saving"):
            # 1. Pause the engine until all that it has answered is written, and encode its state.
            async with self._turn:
                await self._publisher.queue.join()
                if self._publisher.reader_gone and self._journal is None:
                    # Predictions were dropped. The last save stands, so that a rerun makes them again.
                    return
                for role, delivery in self._unsaved.items():
                    self._progress.move(role, delivery.resume(None))
                for role, sink in self._connections.sinks.items():
                    self._progress.move(role, sink.position())
                self._progress.filled_block = self._merge.filled_block
                self._unsaved.clear()
                number, encoded = await self._worker.run(self._encode, folder)
            # 2. The engine runs on. The output must reach the disk before the snapshot that counts on it.
            await self._flush()
            await self._saver.run(folder.write, number, encoded)
            # 3. No rerun would make up for damage to a job's last save, so it is kept twice.
            if last:
                await self._saver.run(folder.write, folder.next_number(), encoded)
        self._monitor.shard().saved()
        if self._unsaved:
            self._monitor.shard().changed()

    async def _flush(self) -> None:
        for sink in self._connections.sinks.values():
            await sink.flush()

    def _encode(self, folder: StateFolder) -> tuple[int, bytes]:
        return folder.next_number(), encode_snapshot(
            self._progress.added_to(self._processor.engine.snapshot())
        )


async def _run_together(*coroutines: Coroutine[Any, Any, None], until: str = asyncio.FIRST_EXCEPTION) -> None:
    """Raises the failure of one that has ended by then. The rest are cancelled."""
    tasks = [asyncio.create_task(coroutine) for coroutine in coroutines]
    try:
        done, _ = await asyncio.wait(tasks, return_when=until)
        for task in done:
            task.result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
