"""One model, from taking it over to handing it on."""

import contextlib
import logging
from collections.abc import Callable

from streamnb.connectors.call_thread import CallThread
from streamnb.connectors.kafka.producer import Destination, Producer
from streamnb.connectors.kafka.source import KafkaSource
from streamnb.daemon.job import Job
from streamnb.daemon.kafka.job_topics import JobTopics
from streamnb.daemon.kafka.recovery import recover
from streamnb.daemon.kafka.topic_wiring import event_order
from streamnb.daemon.kafka.transaction_committer import StagedMessages, TransactionCommitter
from streamnb.daemon.loop.committer import LoadedEngine
from streamnb.daemon.loop.loop import Loop
from streamnb.daemon.progress import Progress
from streamnb.daemon.wiring import open_sources
from streamnb.engine.config import EngineConfig
from streamnb.formats.parsed import Hints
from streamnb.storage.spill_places import ScratchSegments
from streamnb.telemetry.monitor import Monitor

log = logging.getLogger("streamnb")


class OwnedShard:
    """If `run` fails, what it holds in memory is ahead of the topics, and worthless."""

    def __init__(
        self, job: Job, topics: JobTopics, destinations: dict[str, Destination], number: int, monitor: Monitor
    ) -> None:
        self.number = number
        self._job, self._topics, self._destinations, self._monitor = job, topics, destinations, monitor
        self._committer: TransactionCommitter | None = None
        self._loop: Loop[StagedMessages] | None = None

    @property
    def serving(self) -> bool:
        return self._loop is not None

    @property
    def published(self) -> bool:
        return self._committer is not None and self._committer.published

    def stop(self) -> None:
        """Make a shard that is serving commit what it has, with a snapshot, and end."""
        if self._loop is not None:
            self._loop.stop()

    async def run(self, on_serving: Callable[[], None]) -> None:
        async with contextlib.AsyncExitStack() as stack:
            segments = ScratchSegments(self._job.spill)
            stack.callback(segments.close)
            with self._monitor.busy("taking over a shard", lambda: segments.transfers):
                self._loop = await self._take_over(stack, segments)
            rows = self._monitor.shard(self.number).stats.counts.rows
            log.info("serving shard %d, after %s records", self.number, f"{rows:,}")
            on_serving()
            await self._loop.run()

    async def _take_over(
        self, stack: contextlib.AsyncExitStack, segments: ScratchSegments
    ) -> Loop[StagedMessages]:
        topics, monitor, number = self._topics, self._monitor, self.number
        thread = stack.enter_context(contextlib.closing(CallThread("engine")))
        producer = Producer(topics.state.cluster, f"{topics.group}.{number}")
        stack.push_async_callback(producer.stop)
        await producer.start()  # which fences the last owner
        recovered = await recover(self._job, topics, number, thread, segments)
        await thread.run(recovered.engine.open_segments)
        sources = await self._open_sources(recovered.progress, recovered.engine.config, stack)

        loaded = LoadedEngine(recovered.engine, thread, recovered.progress)
        self._committer = TransactionCommitter(
            producer, topics, self._destinations, loaded, monitor, number, segments, recovered.layout
        )
        stack.callback(self._committer.close)
        loop = Loop(sources, loaded, self._committer, monitor, number)
        stack.callback(loop.close)
        if not recovered.saved:
            await loop.save()
        elif recovered.redo_seconds:
            loop.count_redone(recovered.redo_seconds)
        return loop

    async def _open_sources(
        self, progress: Progress, config: EngineConfig, stack: contextlib.AsyncExitStack
    ) -> dict[str, KafkaSource]:
        job, hints, sources = self._job, Hints(**progress.hints), {}
        for channel, topic in self._topics.sources.items():
            sources[channel] = KafkaSource(
                topic,
                hints,
                self._monitor,
                skip_gap=job.skip_gap,
                shard=self.number,
                shards=job.shards,
                event_order=event_order(channel, config, hints),
            )
            stack.push_async_callback(sources[channel].close)
        await open_sources(sources, progress)
        return sources
