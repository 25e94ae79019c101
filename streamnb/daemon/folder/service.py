"""Restores a job from its state folder, connects it, and keeps it going to its end."""

import contextlib
import logging
from pathlib import Path

from streamnb.connectors.base import Lines
from streamnb.connectors.call_thread import CallThread
from streamnb.core.errors import UsageError
from streamnb.core.saved import Snapshot
from streamnb.daemon.folder.folder_committer import FolderCommitter, StagedLines
from streamnb.daemon.job import Job
from streamnb.daemon.loop.committer import LoadedEngine
from streamnb.daemon.loop.last_records import LastRecords
from streamnb.daemon.loop.loop import Loop
from streamnb.daemon.processor import Processor
from streamnb.daemon.progress import OUTPUT, REJECTS, Progress
from streamnb.daemon.reporter import check_refused_share
from streamnb.daemon.saved_engine import Recovery, segments_path
from streamnb.daemon.signals import run_until_stopped
from streamnb.daemon.wiring import Connections, connect, hints_for, open_sources, writer_for
from streamnb.engine.engine import Engine
from streamnb.engine.late_labels.spilled_rows import segment_names
from streamnb.storage.folder import Save, StateFolder, last_save
from streamnb.storage.segment_folder import SegmentFolder
from streamnb.storage.spill_places import SavedSegments, ScratchSegments
from streamnb.telemetry.monitor import Monitor

log = logging.getLogger("streamnb")


async def serve_with_folder(job: Job, monitor: Monitor) -> None:
    service = _Service(job, monitor)
    await run_until_stopped(service.run(), service.stop)


class _Service:
    def __init__(self, job: Job, monitor: Monitor) -> None:
        self._job = job
        self._monitor = monitor
        writer_for(job)  # refuses a wrong --output before the state folder is made
        self._stack = contextlib.AsyncExitStack()
        self._thread = self._stack.enter_context(contextlib.closing(CallThread("engine")))
        self._starting = True
        self._running: tuple[Loop[StagedLines], Connections] | None = None

    def stop(self) -> bool:
        """False during the start, when there is nothing to finish or save."""
        if self._running is not None:
            loop, connections = self._running
            loop.stop()
            for sink in connections.sinks.values():
                sink.stop()
        return not self._starting

    async def run(self) -> None:
        async with self._stack:
            try:
                loop, connections = self._running = await self._start()
            finally:
                self._starting = False
            # It records where the output starts, which is what a rerun after an early kill goes back to.
            await loop.save()
            self._monitor.ready()
            await loop.run()
            if self._job.state is None:
                await connections.flush()
            if not loop.stopped:
                check_refused_share(self._monitor, loop.half_written)

    async def _start(self) -> tuple[Loop[StagedLines], Connections]:
        job, thread = self._job, self._thread
        folder = None if job.state is None else self._stack.enter_context(StateFolder(job.state))
        with contextlib.nullcontext() if folder is None else last_save(folder.path) as save:
            if folder is not None:
                if save is None and not job.engine.learn:
                    raise UsageError(
                        f"--no-learn needs a trained model, and there is no state in {folder.path}"
                    )
                folder.last_good = 0 if save is None else save.number
            saved = None if folder is None else await thread.run(self._saved_segments, folder.path, save)
            segments = saved or self._scratch_segments()
            recovery = None if save is None else Recovery(save, segments)
            if recovery is not None:
                await thread.run(recovery.settle, job)
            engine = await thread.run(self._restore, recovery, segments)
            progress = Progress(blank=True) if recovery is None else recovery.progress
            connections = connect(job, engine.config, progress, self._monitor)
            for source in connections.sources.values():
                self._stack.push_async_callback(source.close)
            for sink in connections.sinks.values():
                self._stack.push_async_callback(sink.close)

            if recovery is not None and recovery.journalled:
                await self._redo(recovery, await _open_sinks(connections, progress, rewind=True), connections)
                engine = await thread.run(self._restore, recovery, segments)
                await open_sources(connections.sources, progress)
            else:
                carries_on = await open_sources(connections.sources, progress)
                await _open_sinks(connections, progress, rewind=carries_on)
        del save, recovery  # and with them the index of the engine that redid the journal
        await thread.run(engine.open_segments)
        progress.redo_with(job.engine, hints_for(engine.config))
        await thread.run(Processor(engine, connections.new_writer()).warm_up)

        loaded = LoadedEngine(engine, thread, progress)
        committer = FolderCommitter(connections, folder, saved, loaded, self._monitor, self.stop)
        self._stack.push_async_callback(committer.close)
        # Beside a live source a job need never end, so a file's last record cannot wait for that.
        last = LastRecords(connections, folder, loaded) if folder and not connections.needs_journal else None
        loop = Loop(connections.sources, loaded, committer, self._monitor, last_records=last)
        self._stack.callback(loop.close)
        if folder is not None:
            path, rows = folder.path, self._monitor.shard().stats.counts.rows
            log.info("%s", f"resumed {path} after {rows:,} records" if rows else f"new state in {path}")
        return loop, connections

    def _saved_segments(self, folder: Path, save: Save | None) -> SavedSegments:
        snapshot = Snapshot() if save is None else save.snapshot
        segments = SavedSegments(folder, self._job.spill, segments_path(folder, snapshot))
        segments.resume([] if save is None else segment_names(snapshot))
        return segments

    def _scratch_segments(self) -> ScratchSegments:
        segments = ScratchSegments(self._job.spill)
        self._stack.callback(segments.close)
        return segments

    def _restore(self, recovery: Recovery | None, segments: SegmentFolder) -> Engine:
        if recovery is None or (recovery.progress.blank and not recovery.journalled):
            return Engine(self._job.engine, segments)
        return Engine.restore(self._job.engine, recovery.snapshot(), segments)

    async def _redo(self, recovery: Recovery, rewound: set[str], connections: Connections) -> None:
        """A file gets the journal's lines again. A pipe has had them, or had all but the last few."""
        steps = recovery.redo(connections.new_writer() if OUTPUT in rewound else None)
        while step := await self._thread.run(next, steps, None):
            processed, reject_lines = step
            for channel, data in ((OUTPUT, processed.lines), (REJECTS, reject_lines)):
                if channel in rewound:
                    await connections.sinks[channel].write(Lines(data, processed.positions[:0]))


async def _open_sinks(connections: Connections, progress: Progress, rewind: bool) -> set[str]:
    """Returns those that have taken back what they were given since the save."""
    return {
        channel
        for channel, sink in connections.sinks.items()
        if await sink.open(progress.position(channel), rewind)
    }
