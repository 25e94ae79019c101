"""Writing messages in whole batches, with or without transactions."""

import asyncio
import contextlib
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from aiokafka import AIOKafkaProducer, TopicPartition, errors
from aiokafka.producer import sender
from aiokafka.producer.message_accumulator import BatchBuilder

from streamnb.connectors.kafka.cluster import Cluster, Unavailable, is_denial
from streamnb.connectors.kafka.topic import Topic
from streamnb.core.errors import StreamnbError

# A broker needs a millisecond or two to close a transaction, and turns the next one away meanwhile.
# aiokafka's fixed pause of 20 ms before it asks again would be most of our latency.
sender.BACKOFF_OVERRIDE = 0.002

BATCH_BYTES = 512 << 10
TRANSACTION_SECONDS = 60
STOP_SECONDS = 2.0
# aiokafka's sequence numbers go wrong after 2**31 messages to one partition.
LIFETIME_MESSAGES = 1 << 30
# A batch's header, and one record's.
_FRAMING_BYTES = 128


class ProducerFailed(StreamnbError):
    """What was being sent may or may not have arrived. The producer is of no more use."""


class WriteRefused(ProducerFailed):
    """The broker answered with an error, which a new producer may well meet again."""


@dataclass(frozen=True)
class Destination:
    """A topic that exists, as a producer needs to know it."""

    topic: str
    partitions: int
    # The most bytes that a key and a value may have together.
    room: int

    @classmethod
    async def of(cls, topic: Topic) -> "Destination":
        return cls(topic.name, topic.partitions, await topic.message_limit() - _FRAMING_BYTES)


@dataclass(frozen=True)
class MessageSet:
    """Messages for one partition, each of which fits the destination's `room`."""

    destination: Destination
    # Taken modulo the destination's number of partitions.
    partition: int
    keys: Sequence[bytes | None]
    values: Sequence[bytes]


class Producer:
    """Starting one fences all earlier ones with its transactional id, and ends their transactions."""

    def __init__(self, cluster: Cluster, transactional_id: str | None = None) -> None:
        self._cluster = cluster
        self._transactional_id = transactional_id
        self._client: Any = None
        self._sent = 0

    @property
    def worn_out(self) -> bool:
        return self._sent >= LIFETIME_MESSAGES

    async def start(self) -> None:
        await self._cluster.patiently(self._connect)

    async def _connect(self) -> None:
        await self.stop()
        self._sent = 0
        self._client = AIOKafkaProducer(
            **self._cluster.client_options,
            enable_idempotence=True,
            transactional_id=self._transactional_id,
            transaction_timeout_ms=TRANSACTION_SECONDS * 1000,
            retry_backoff_ms=20,
        )
        try:
            with _explained():
                await self._client.start()
        except ProducerFailed as failure:
            raise Unavailable(str(failure)) from None

    async def send(self, message_sets: Sequence[MessageSet]) -> dict[tuple[str, int], int]:
        """Returns once every replica has it all, with the first offset written to each partition."""
        queues: dict[tuple[str, int], list[MessageSet]] = {}
        for message_set in message_sets:
            if message_set.values:
                to = message_set.destination
                queues.setdefault((to.topic, message_set.partition % to.partitions), []).append(message_set)
                self._sent += len(message_set.values)
        sends = [asyncio.create_task(self._send_to(*place, queue)) for place, queue in queues.items()]
        try:
            with self._cluster.waiting(), _explained():
                return dict(zip(queues, await asyncio.gather(*sends), strict=True))
        finally:
            for send in sends:
                send.cancel()

    async def _send_to(self, topic: str, partition: int, message_sets: list[MessageSet]) -> int:
        receipts = []
        for batch in self._batches(message_sets):
            receipts.append(await (await self._client.send_batch(batch, topic, partition=partition)))
        return int(receipts[0].offset)

    def _batches(self, message_sets: list[MessageSet]) -> Iterator[BatchBuilder]:
        size = min(BATCH_BYTES, message_sets[0].destination.room)
        now = int(time.time() * 1000)

        def fresh() -> BatchBuilder:
            return BatchBuilder(size, 0, is_transactional=self._transactional_id is not None)

        batch = fresh()
        for message_set in message_sets:
            for key, value in zip(message_set.keys, message_set.values, strict=True):
                if batch.append(timestamp=now, key=key, value=value) is None:
                    yield batch
                    batch = fresh()
                    batch.append(timestamp=now, key=key, value=value)
        yield batch

    async def commit(
        self, message_sets: Sequence[MessageSet], group: str, offsets: Mapping[tuple[str, int], int]
    ) -> dict[tuple[str, int], int]:
        """As `send`, in one transaction that also sets the group's offsets."""
        with self._cluster.waiting(), _explained():
            async with asyncio.timeout(TRANSACTION_SECONDS):
                await self._client.begin_transaction()
                # aiokafka would commit after a failed send, so every receipt is awaited first.
                first_offsets = await self.send(message_sets)
                if offsets:
                    by_partition = {TopicPartition(*place): offset for place, offset in offsets.items()}
                    await self._client.send_offsets_to_transaction(by_partition, group)
                await self._client.commit_transaction()
        return first_offsets

    async def stop(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            await stop_client(client, client.client)


async def stop_client(client: Any, connections: Any) -> None:
    """Stop an aiokafka producer or consumer, which on its own would wait for an absent broker for ever."""
    try:
        with contextlib.suppress(TimeoutError, errors.KafkaError):
            async with asyncio.timeout(STOP_SECONDS):
                await client.stop()
    finally:
        await connections.close()


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except errors.ProducerFenced:
        raise ProducerFailed("another worker has taken over, or the transaction took too long") from None
    except TimeoutError:
        raise ProducerFailed("the broker did not answer in time") from None
    # After a fatal error, aiokafka's transaction manager answers with assertions.
    except (errors.KafkaError, errors.IllegalOperation, AssertionError) as error:
        cause = error.__cause__ or error
        if is_denial(error):
            raise StreamnbError(f"Kafka refused to let us write: {cause}") from None
        if getattr(cause, "retriable", False) or isinstance(cause, errors.KafkaTimeoutError):
            raise ProducerFailed(f"Kafka did not take our messages: {cause}") from None
        if isinstance(cause, errors.UnknownError):
            raise WriteRefused(
                "Kafka called a message invalid, as a compacted topic does one with no key"
            ) from None
        raise WriteRefused(f"writing to Kafka failed: {cause}") from None
