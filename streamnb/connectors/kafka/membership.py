"""Kafka deals out the shards: workers form a consumer group on the state topic, and never read through it."""

from collections.abc import Callable, Iterable
from typing import Any

from aiokafka import AIOKafkaConsumer, ConsumerRebalanceListener, errors
from aiokafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor

from streamnb.connectors.kafka.cluster import Unavailable, is_denial
from streamnb.connectors.kafka.producer import stop_client
from streamnb.connectors.kafka.topic import Topic
from streamnb.core.errors import StreamnbError

# The shortest that brokers allow by default. It is most of the time that a failover takes.
SESSION_SECONDS = 6
HEARTBEAT_SECONDS = 0.5


class Membership(ConsumerRebalanceListener):  # type: ignore[misc]
    """Calls `on_change` whenever `shards` or `settled` has changed."""

    def __init__(self, state: Topic, group: str, on_change: Callable[[], None]) -> None:
        # During a rebalance these stay as they were, so shards that do not move never pause.
        self.shards: set[int] = set()
        self.settled = False
        self._state = state
        self._group = group
        self._on_change = on_change
        self._consumer: Any = None

    async def attend(self) -> None:
        """Join, and stay a member until cancelled. Raises Unavailable if it has to be tried afresh."""
        self._consumer = consumer = AIOKafkaConsumer(
            **self._state.cluster.client_options,
            group_id=self._group,
            enable_auto_commit=False,
            partition_assignment_strategy=[StickyPartitionAssignor],
            session_timeout_ms=SESSION_SECONDS * 1000,
            heartbeat_interval_ms=int(HEARTBEAT_SECONDS * 1000),
        )
        try:
            await consumer.start()
            consumer.subscribe([self._state.name], listener=self)
            while True:
                await consumer.getmany(
                    timeout_ms=1000
                )  # shows that we are alive, and raises the group's errors
        except errors.InvalidSessionTimeoutError:
            raise StreamnbError(
                f"Kafka refused a session of {SESSION_SECONDS} s: lower its group.min.session.timeout.ms"
            ) from None
        except errors.InconsistentGroupProtocolError:
            raise StreamnbError(
                f"other consumers use the group {self._group}: choose another --group"
            ) from None
        except errors.KafkaError as error:
            if is_denial(error):
                raise StreamnbError(f"Kafka refused to let us join group {self._group}: {error}") from None
            raise Unavailable(f"lost touch with group {self._group}: {error}") from None
        finally:
            await stop_client(consumer, consumer._client)

    # aiokafka sends no heartbeats during these two, and swallows their exceptions, so they only signal.

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        self.settled = False
        self._on_change()

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        self._consumer.pause(*assigned)
        # aiokafka leaves this out, and then the stale claim of a worker that wakes is as good as the owner's.
        StickyPartitionAssignor.on_generation_assignment(self._consumer._coordinator.generation)
        self.shards = {place.partition for place in assigned}
        self.settled = True
        self._on_change()
