"""`run` from topic to topic: a member of the group, serving whichever shards it is dealt."""

import asyncio
import contextlib
import gc
import logging

from streamnb.connectors.call_thread import CallThread
from streamnb.connectors.kafka.cluster import Unavailable
from streamnb.connectors.kafka.membership import Membership
from streamnb.connectors.kafka.producer import Destination, ProducerFailed, WriteRefused
from streamnb.connectors.kafka.sink import GRACE_SECONDS
from streamnb.connectors.kafka.source import WATCH_SECONDS
from streamnb.daemon.job import Job
from streamnb.daemon.kafka.job_topics import JobTopics
from streamnb.daemon.kafka.recovery import preview
from streamnb.daemon.kafka.shard import OwnedShard
from streamnb.daemon.processor import Processor
from streamnb.daemon.signals import run_until_stopped
from streamnb.daemon.tasks import cancel, start_watched
from streamnb.daemon.wiring import hints_for
from streamnb.formats.framing.messages import MessageReader
from streamnb.formats.writers.predictions import JsonWriter
from streamnb.telemetry.monitor import Monitor

log = logging.getLogger("streamnb")

REJOIN_SECONDS = 0.5
# A write that is refused so many times in a row will not pass by itself.
REFUSALS = 5


async def serve_in_group(job: Job, monitor: Monitor) -> None:
    with contextlib.closing(JobTopics.of(job, monitor)) as topics:
        member = _Member(job, topics, monitor)
        await run_until_stopped(member.run(), member.stop)


class _Member:
    def __init__(self, job: Job, topics: JobTopics, monitor: Monitor) -> None:
        self._job, self._topics, self._monitor = job, topics, monitor
        self._shards: dict[OwnedShard, asyncio.Task[None]] = {}
        self._changed = asyncio.Event()
        self._attending = self._stopping = False
        self._refusals = 0

    def stop(self) -> bool:
        """False if there is nothing to finish, so that `run` can just be cancelled."""
        self._stopping = True
        self._changed.set()
        return self._attending

    async def run(self) -> None:
        topics = self._topics
        await topics.check()
        await self._warm_up()
        destinations = await topics.create()
        log.info("joining group %s, whose state is in topic %s", topics.group, topics.state.name)
        # It outlives each attendance, so that one outage is one stall however often we try to rejoin.
        watch = start_watched(self._watch_cluster(), self._changed)
        try:
            await self._keep_attending(destinations, watch)
        finally:
            await cancel(watch)

    async def _keep_attending(self, destinations: dict[str, Destination], watch: asyncio.Task[None]) -> None:
        while True:
            try:
                await self._attend(destinations, watch)
                return
            except (ProducerFailed, Unavailable) as failure:
                self._refusals += isinstance(failure, WriteRefused)
                if self._refusals >= REFUSALS:
                    raise
                if self._stopping:
                    return
                # Only a new assignment says what is ours. Taking a shard back unasked could fence its owner.
                log.warning("%s; rejoining the group", failure)
            await asyncio.sleep(REJOIN_SECONDS)
            destinations = await self._topics.create()

    async def _warm_up(self) -> None:
        """Before joining, so that a standby has nothing left to load or compile."""
        with contextlib.closing(CallThread("engine")) as thread:
            engine = await preview(self._job, self._topics, thread)
            await thread.run(Processor(engine, JsonWriter()).warm_up)
            await thread.run(MessageReader(hints_for(engine.config)).warm_up)
        # Each fetch makes enough objects to set off the collector, which would walk all of numba every time.
        gc.collect()
        gc.freeze()

    async def _attend(self, destinations: dict[str, Destination], watch: asyncio.Task[None]) -> None:
        """Returns once stopped."""
        membership = Membership(self._topics.state, self._topics.group, self._changed.set)
        attendance = start_watched(membership.attend(), self._changed)
        self._attending, standing_by = True, False
        try:
            while not self._stopping:
                self._changed.clear()
                for duty in (attendance, watch):
                    if duty.done():
                        duty.result()
                await self._drop_lost(membership)
                if membership.settled:
                    self._take_new(membership, destinations)
                    if not self._shards and not standing_by:
                        log.info("standing by: other workers have every shard")
                    standing_by = not self._shards
                    if all(shard.serving for shard in self._shards):
                        self._monitor.ready()
                await self._changed.wait()
            await self._finish()
        finally:
            # Shards end first: leaving the group lets the next owner in.
            await asyncio.gather(*map(self._drop, list(self._shards)))
            await cancel(attendance)
            self._attending = False

    async def _watch_cluster(self) -> None:
        """A standby sends nothing else that would tell it of an absent broker."""
        while True:
            await asyncio.sleep(WATCH_SECONDS)
            await self._topics.state.find()

    def _take_new(self, membership: Membership, destinations: dict[str, Destination]) -> None:
        for number in sorted(membership.shards - {shard.number for shard in self._shards}):
            shard = OwnedShard(self._job, self._topics, destinations, number, self._monitor)
            self._shards[shard] = start_watched(shard.run(self._changed.set), self._changed)

    async def _drop_lost(self, membership: Membership) -> None:
        for shard, task in list(self._shards.items()):
            if shard.number not in membership.shards:
                log.info("shard %d has gone to another worker", shard.number)
                await self._drop(shard)
            elif task.done():
                # During a rebalance, the next owner may fence us before we hear that the shard has moved.
                if membership.settled or not isinstance(task.exception(), ProducerFailed):
                    task.result()
                await self._drop(shard)

    async def _drop(self, shard: OwnedShard) -> None:
        await cancel(self._shards.pop(shard))
        if shard.published:
            self._refusals = 0
        if not (self._stopping and shard.serving):  # the closing summary reads it
            self._monitor.release(shard.number)

    async def _finish(self) -> None:
        for shard in self._shards:
            shard.stop()
        if finishing := [task for shard, task in self._shards.items() if shard.serving]:
            done, late = await asyncio.wait(finishing, timeout=GRACE_SECONDS)
            if late:
                log.warning("stopping without a last snapshot: the next worker goes on from the last commit")
            for task in done:
                task.result()
