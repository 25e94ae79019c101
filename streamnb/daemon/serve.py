"""Runs a job: restores its state, connects it, and keeps it going to its end."""

import asyncio
import atexit
import contextlib
import logging
import os
from dataclasses import asdict

from streamnb.connectors.base import Lines
from streamnb.connectors.kafka.address import is_kafka
from streamnb.connectors.worker import Worker
from streamnb.core.errors import UsageError
from streamnb.daemon.job import Job
from streamnb.daemon.pipeline import Pipeline
from streamnb.daemon.processor import Processor
from streamnb.daemon.progress import INPUT, OUTPUT, REJECTS, Progress
from streamnb.daemon.reporter import check_refused_share
from streamnb.daemon.saved_engine import Recovery
from streamnb.daemon.signals import on_stop_signal
from streamnb.daemon.wiring import Connections, check_places, connect, hints_for, writer_for
from streamnb.engine.engine import Engine
from streamnb.storage.folder import StateFolder, last_save
from streamnb.telemetry.monitor import Monitor

log = logging.getLogger("streamnb")


async def serve(job: Job, monitor: Monitor) -> int:
    """Returns the exit status once the input has ended or a signal has stopped it. Raises StreamnbError."""
    check_places(job)
    if job.feed is not None:
        from streamnb.daemon.kafka.feed import feed

        return await feed(job, job.feed, monitor)
    if not job.replay and is_kafka(job.sources[0]) and is_kafka(job.output):
        from streamnb.daemon.kafka.group_member import serve_kafka

        return await serve_kafka(job, monitor)
    async with contextlib.AsyncExitStack() as stack:
        await _Service(job, monitor, stack).run()
    return 0


class _Service:
    def __init__(self, job: Job, monitor: Monitor, stack: contextlib.AsyncExitStack) -> None:
        self._job = job
        self._monitor = monitor
        self._stack = stack
        self._writer = writer_for(job)
        self._worker = Worker("engine")
        stack.callback(self._worker.close)
        self._pipeline: Pipeline | None = None

    async def run(self) -> None:
        starting = asyncio.create_task(self._start())
        # Until the pipeline runs there is nothing to finish or save, so a signal just ends the start.
        stopping = on_stop_signal(lambda: self._pipeline.stop() if self._pipeline else starting.cancel())
        self._stack.enter_context(stopping)
        await asyncio.wait([starting])
        if starting.cancelled():
            # The engine's thread may be compiling, and would crash if the interpreter shut down round it.
            atexit.register(os._exit, 0)
            return
        starting.result()
        assert self._pipeline is not None
        await self._pipeline.run()
        if not self._pipeline.stopped:
            check_refused_share(self._monitor)

    async def _start(self) -> None:
        job, worker = self._job, self._worker
        folder = None if job.state is None else self._stack.enter_context(StateFolder(job.state))
        with contextlib.nullcontext() if folder is None else last_save(folder.path) as save:
            recovery = None if save is None else Recovery(save)
            if folder is not None:
                if save is None and not job.engine.learn:
                    raise UsageError(
                        f"--no-learn needs a trained model, and there is no state in {folder.path}"
                    )
                folder.last_good = 0 if save is None else save.number
            engine = await worker.run(self._restore, recovery)
            connections = connect(job, engine.config, self._monitor)
            for source in connections.sources.values():
                self._stack.push_async_callback(source.close)
            for sink in connections.sinks.values():
                self._stack.push_async_callback(sink.close)

            progress = Progress(blank=True) if recovery is None else recovery.progress
            if recovery is not None and recovery.journalled:
                await self._redo(recovery, await _open_sinks(connections, progress, rewind=True), connections)
                engine = await worker.run(self._restore, recovery)
                await _open_sources(connections, progress)
            else:
                await _open_sinks(connections, progress, rewind=await _open_sources(connections, progress))
        progress.config, progress.hints = asdict(job.engine), asdict(hints_for(engine.config))

        processor = Processor(engine, self._writer)
        await worker.run(processor.warm_up)
        shard = self._monitor.shard()
        shard.stats, shard.describe = engine.stats(), lambda: worker.run(engine.describe)
        if folder is not None:
            rows = shard.stats.counts.rows
            log.info(
                "%s",
                f"resumed {folder.path} after {rows:,} records" if rows else f"new state in {folder.path}",
            )
        self._pipeline = Pipeline(connections, processor, worker, folder, progress, self._monitor)

    def _restore(self, recovery: Recovery | None) -> Engine:
        if recovery is None or (recovery.progress.blank and not recovery.journalled):
            return Engine(self._job.engine)
        return Engine.restore(self._job.engine, recovery.snapshot())

    async def _redo(self, recovery: Recovery, rewound: set[str], connections: Connections) -> None:
        """A file gets the journal's lines again. A pipe has had them, or had all but the last few."""
        steps = recovery.redo(self._writer if OUTPUT in rewound else None)
        while step := await self._worker.run(next, steps, None):
            processed, reject_lines = step
            for role, data in ((OUTPUT, processed.lines), (REJECTS, reject_lines)):
                if role in rewound:
                    await connections.sinks[role].write(Lines(data, processed.positions[:0]))


async def _open_sources(connections: Connections, progress: Progress) -> bool:
    """Returns whether they carry on with input that was left half done."""
    carries_on = {}
    for role, source in connections.sources.items():
        carries_on[role] = await source.open(progress.position(role))
        progress.move(role, source.position())
    if not carries_on[INPUT]:
        progress.filled_block = None
    return any(carries_on.values())


async def _open_sinks(connections: Connections, progress: Progress, rewind: bool) -> set[str]:
    """Returns those that have taken back what they were given since the save."""
    return {
        role for role, sink in connections.sinks.items() if await sink.open(progress.position(role), rewind)
    }
