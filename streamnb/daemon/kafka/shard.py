"""One model, from taking it over to handing it on."""

import asyncio
import contextlib
import logging
import time
from collections.abc import Callable

from streamnb.connectors.delivery import Delivery
from streamnb.connectors.kafka.producer import Destination, ProducerFailed
from streamnb.connectors.kafka.source import KafkaSource
from streamnb.connectors.worker import Worker, set_within
from streamnb.daemon.job import Job
from streamnb.daemon.kafka.committer import Committer, Work
from streamnb.daemon.kafka.job_topics import JobTopics
from streamnb.daemon.kafka.recovery import recover, shard_snapshot
from streamnb.daemon.merge import Merge
from streamnb.daemon.processor import Processor
from streamnb.daemon.progress import INPUT, LABELS, Progress
from streamnb.formats.parsed import Hints
from streamnb.formats.writers.predictions import JsonWriter
from streamnb.storage.codec import Frozen, freeze, pack
from streamnb.telemetry.monitor import Monitor

log = logging.getLogger("streamnb")

# The engine waits once so much is uncommitted.
BACKLOG_BYTES = 8 << 20
BACKLOG_STEPS = 128
# A snapshot is due once whoever takes over would need about so long to redo the journal.
REDO_SECONDS = 4.0
# What a message adds to that, beside its step, to be fetched and parsed again.
REREAD_SECONDS = 1e-6
# Or else after a while, so that recovery needs no input that retention has removed. A large one waits longer.
SNAPSHOT_SECONDS = (30.0, 300.0)
SNAPSHOT_BYTES_PER_SECOND = 100_000
_CHECK_SECONDS = 0.5


class OwnedShard:
    """If `run` fails, what it holds in memory is ahead of the topics, and worthless."""

    _processor: Processor
    _progress: Progress

    def __init__(
        self,
        job: Job,
        topics: JobTopics,
        destinations: dict[str, Destination],
        number: int,
        monitor: Monitor,
        on_serving: Callable[[], None],
    ) -> None:
        self.number = number
        self.committer = Committer(topics, destinations, number, monitor)
        self._on_serving = on_serving
        self._job, self._topics, self._destinations, self._monitor = job, topics, destinations, monitor
        self._worker = Worker("engine")
        self._merge: Merge | None = None
        self._stepped: dict[tuple[str, int], int] = {}
        self._backlog: list[Work] = []
        self._arrival, self._room = asyncio.Event(), asyncio.Event()
        # Held from a step until its work is in the backlog, so that a snapshot sees the two agree.
        self._turn = asyncio.Lock()
        self._snapshot_bytes = 0
        self._redo_seconds = 0.0

    @property
    def serving(self) -> bool:
        return self._merge is not None

    def stop(self) -> None:
        """Make a shard that is serving commit what it has, with a snapshot, and end."""
        if self._merge is not None:
            self._merge.stop()

    async def run(self) -> None:
        async with contextlib.AsyncExitStack() as stack:
            stack.callback(self._worker.close)
            stack.push_async_callback(self.committer.close)
            sources = await self._take_over(stack)
            self._merge = merge = Merge(sources[INPUT], sources.get(LABELS), None)
            stack.callback(merge.close)
            classifying = asyncio.create_task(self._classify(merge))
            classifying.add_done_callback(lambda _: self._arrival.set())
            stack.callback(classifying.cancel)
            self._on_serving()
            while not classifying.done():
                await self._commit_next()
            classifying.result()
            if self._backlog or self._monitor.shard(self.number).unsaved_since is not None:
                await self._commit_with_snapshot()
            # Only now, so that what came before a source's failure is committed.
            if merge.failure is not None:
                raise merge.failure

    async def _take_over(self, stack: contextlib.AsyncExitStack) -> dict[str, KafkaSource]:
        worker = self._worker
        with self._monitor.busy("taking over a shard"):
            await self.committer.producer.start()
            recovered = await recover(self._job, self._topics, self.number, worker)
            engine, self._progress = recovered.engine, recovered.progress
            self._processor = Processor(engine, JsonWriter())
            shown = self._monitor.shard(self.number)
            shown.stats, shown.describe = engine.stats(), lambda: worker.run(engine.describe)
            sources = {role: await self._open(role, stack) for role in self._topics.sources}
            if not recovered.saved:
                await self._commit_with_snapshot()
            elif recovered.redo_seconds:
                self._redo_seconds = recovered.redo_seconds
                shown.changed()
        log.info("serving shard %d, after %s records", self.number, f"{shown.stats.counts.rows:,}")
        return sources

    async def _open(self, role: str, stack: contextlib.AsyncExitStack) -> KafkaSource:
        job, topic, hints = self._job, self._topics.sources[role], Hints(**self._progress.hints)
        source = KafkaSource(
            topic, hints, self._monitor, skip_gap=job.skip_gap, shard=self.number, shards=job.shards
        )
        stack.push_async_callback(source.close)
        await source.open(self._progress.position(role))
        self._progress.move(role, source.position())
        return source

    async def _classify(self, merge: Merge) -> None:
        async for delivery, labels in merge.until_failure(self._processor):
            async with self._turn:
                started = time.perf_counter()
                with self._monitor.busy("classifying"):
                    work = await self._worker.run(self._step, delivery, LABELS if labels else INPUT)
                self._redo_seconds += time.perf_counter() - started + delivery.rows * REREAD_SECONDS
                self._backlog.append(work)
            self._arrival.set()
            if len(self._backlog) >= BACKLOG_STEPS or sum(w.size for w in self._backlog) >= BACKLOG_BYTES:
                self._room.clear()
                await self._room.wait()

    def _step(self, delivery: Delivery, role: str) -> Work:
        processed = self._processor.process(delivery.parsed, labels=role == LABELS)
        # The delivery may be any part of its origin: the one that follows the partition's last step.
        partition, offsets = delivery.origin.partition, delivery.resume(None)[self._topics.identity[role]]
        start = self._stepped.get((role, partition), 0)
        stop = self._stepped[role, partition] = offsets[str(partition)]
        return Work.of(role, delivery, delivery.origin.between(start, stop), processed, self._destinations)

    async def _commit_next(self) -> None:
        await set_within(self._arrival, _CHECK_SECONDS)
        self._arrival.clear()
        if self.committer.producer.worn_out:
            raise ProducerFailed("the producer has sent as many messages as it can number")
        if self._snapshot_due():
            await self._commit_with_snapshot()
        elif self._backlog:
            await self.committer.commit(self._take_backlog(), self._progress)
            self._monitor.shard(self.number).changed()

    def _snapshot_due(self) -> bool:
        # A journal cannot lead across a gap.
        if any(work.delivery.origin.gap for work in self._backlog):
            return True
        if (unsaved_since := self._monitor.shard(self.number).unsaved_since) is None:
            return False
        shortest, longest = SNAPSHOT_SECONDS
        patience = min(max(shortest, self._snapshot_bytes / SNAPSHOT_BYTES_PER_SECOND), longest)
        return self._redo_seconds >= REDO_SECONDS or time.time() - unsaved_since >= patience

    def _take_backlog(self) -> list[Work]:
        works, self._backlog = self._backlog, []
        self._room.set()
        for role, delivery in {work.role: work.delivery for work in works}.items():
            self._progress.move(role, delivery.resume(None))
            self._progress.blank = False
        return works

    async def _commit_with_snapshot(self) -> None:
        async with self._turn:
            works = self._take_backlog()
            frozen = await self._worker.run(self._freeze)
            self._redo_seconds = 0.0
        snapshot = await asyncio.to_thread(pack, frozen)
        self._snapshot_bytes = len(snapshot)
        await self.committer.commit(works, self._progress, snapshot)
        self._monitor.shard(self.number).saved()

    def _freeze(self) -> Frozen:
        return freeze(shard_snapshot(self._processor.engine, self._progress, self._topics))
