"""A topic as a sink, outside any transaction: after a crash or an outage, lines may come again."""

import asyncio
import logging
from collections.abc import Sequence

from streamnb.connectors.base import Lines
from streamnb.connectors.delivery import Position
from streamnb.connectors.kafka.cluster import Unavailable
from streamnb.connectors.kafka.line_messages import lines_as_messages
from streamnb.connectors.kafka.producer import Destination, MessageSet, Producer, ProducerFailed, WriteRefused
from streamnb.connectors.kafka.topic import Topic

log = logging.getLogger("streamnb")

# How long a job that is ending still waits for the broker.
GRACE_SECONDS = 5.0


class KafkaSink:
    """A missing topic is created, with the partitions of the topic `like` or else with `partitions`."""

    destination: Destination

    def __init__(
        self,
        topic: Topic,
        *,
        apart_from: Sequence[Topic],
        patient: bool,
        like: Topic | None = None,
        partitions: int = 1,
    ) -> None:
        self._topic = topic
        self._apart_from = apart_from
        self._patient = patient
        self._like = like
        self._partitions = partitions
        self._producer = Producer(topic.cluster)
        self._give_up_at: float | None = None
        self._deadline: asyncio.Timeout | None = None

    async def open(self, saved: Position, rewind: bool) -> bool:
        topic = self._topic
        if not self._patient:
            await topic.reach()
        await topic.require_apart_from(self._apart_from)
        if self._like is not None:
            await self._like.require()
        await topic.ensure(self._partitions if self._like is None else self._like.partitions)
        self.destination = await Destination.of(topic)
        await self._producer.start()
        # Nothing can be taken back, but there is no telling which lines arrived, so we want them all again.
        return rewind

    async def write(self, lines: Lines) -> None:
        await self.send([lines_as_messages(lines, self.destination)])

    async def send(self, message_sets: Sequence[MessageSet]) -> None:
        try:
            async with asyncio.timeout_at(self._give_up_at) as self._deadline:
                await self._topic.cluster.patiently(lambda: self._attempt(message_sets))
        except TimeoutError:
            log.warning("stopping, though Kafka has not confirmed the last messages to %s", self._topic.name)
            raise BrokenPipeError from None
        finally:
            self._deadline = None

    async def _attempt(self, message_sets: Sequence[MessageSet]) -> None:
        if self._producer.worn_out:
            await self._producer.start()
        try:
            await self._producer.send(message_sets)
        except WriteRefused:
            raise
        except ProducerFailed as failure:
            await self._producer.start()
            raise Unavailable(str(failure)) from None

    def position(self) -> Position:
        return {}

    async def flush(self) -> None:
        """Each write has waited for every replica."""

    def stop(self) -> None:
        if self._give_up_at is None:
            self._give_up_at = asyncio.get_running_loop().time() + GRACE_SECONDS
            if self._deadline is not None:
                self._deadline.reschedule(self._give_up_at)

    async def close(self) -> None:
        await self._producer.stop()
        for topic in (self._topic, *self._apart_from):
            topic.cluster.close()
