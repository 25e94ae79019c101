"""A topic's partitions, settings and offsets; creating it, and deleting its old records."""

import asyncio
import functools
from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

from aiokafka import errors
from aiokafka.protocol.admin import CreateTopicsRequest, DeleteRecordsRequest, DescribeConfigsRequest
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.protocol.offset import OffsetRequest

from streamnb.connectors.kafka.address import parse_address
from streamnb.connectors.kafka.cluster import REQUEST_SECONDS, Cluster, Node, Unavailable, check
from streamnb.connectors.kafka.security import KafkaSecurity
from streamnb.core.errors import StreamnbError, UsageError
from streamnb.telemetry.monitor import Monitor

READ_COMMITTED = 1
EARLIEST = -2
LATEST = -1

REPLICAS = 3
_TOPIC_RESOURCE = 2
_CONSUMER = -1
_DEFAULT_MESSAGE_BYTES = 1_000_000


class Topic:
    """Call `find`, `require` or `ensure` first."""

    def __init__(self, cluster: Cluster, name: str) -> None:
        self.cluster = cluster
        self.name = name
        self.partitions = 0
        # Tells whether two addresses lead to the same cluster.
        self.cluster_id = ""
        self._leaders: dict[int, Node] = {}
        self._controller: Node | None = None
        self._brokers = 0

    @classmethod
    def at(cls, url: str, security: KafkaSecurity, monitor: Monitor) -> "Topic":
        """With a `cluster` of its own, which the caller closes."""
        address = parse_address(url)
        return cls(Cluster(address.brokers, security, monitor), address.topic)

    async def refresh(self) -> bool:
        """Whether the topic exists. Looking never creates it. May raise Unavailable."""
        reply = await self.cluster.ask_any(MetadataRequest([self.name], allow_auto_topic_creation=False))
        nodes = {number: f"{host}:{port}" for number, host, port, _ in reply.brokers}
        if not nodes:
            raise Unavailable("it is starting")
        self.cluster.learn_nodes(list(nodes.values()))
        self.cluster_id = reply.cluster_id
        self._controller = nodes.get(reply.controller_id)
        self._brokers = len(nodes)
        code, _, _, partitions = reply.topics[0]
        if code == errors.UnknownTopicOrPartitionError.errno:
            return False
        check(code, f"describe topic {self.name}")
        self.partitions = len(partitions)
        self._leaders = {number: nodes[leader] for _, number, leader, *_ in partitions if leader in nodes}
        return True

    async def find(self) -> bool:
        return await self.cluster.patiently(self.refresh)

    async def reach(self) -> None:
        """Fail at once if the cluster is away, for a command that is not meant to wait for it."""
        try:
            await self.refresh()
        except Unavailable as trouble:
            raise StreamnbError(f"cannot reach Kafka at {self.cluster}: {trouble}") from None

    async def require(self) -> None:
        if not await self.find():
            raise UsageError(
                f"Kafka at {self.cluster} has no topic {self.name!r}: "
                "check the name, or create the topic or publish to it first"
            )

    async def require_apart_from(self, others: Iterable["Topic"]) -> None:
        for other in others:
            if other.name == self.name:
                await asyncio.gather(self.find(), other.find())
                if other.cluster_id == self.cluster_id:
                    raise UsageError(f"topic {self.name} is given for two purposes: each needs its own")

    async def ensure(self, partitions: int, settings: Mapping[str, str] | None = None) -> None:
        """Create the topic unless it exists, with enough replicas to survive the loss of a broker."""

        async def create() -> None:
            if self._controller is None:
                await self.refresh()
                raise Unavailable("it has no controller")
            replicas = min(REPLICAS, self._brokers)
            safe = {"min.insync.replicas": str(max(1, replicas - 1)), **(settings or {})}
            topic: Any = (self.name, partitions, replicas, [], list(safe.items()))
            request = CreateTopicsRequest([topic], REQUEST_SECONDS * 1000, validate_only=False)
            code = (await self.cluster.ask(self._controller, request)).topic_errors[0][1]
            if code != errors.TopicAlreadyExistsError.errno:
                check(code, f"create topic {self.name}")

        async def find_or_create() -> None:
            if not await self.refresh():
                await create()
                await asyncio.sleep(0.05)  # brokers hear of a new topic a moment later
                if not await self.refresh():
                    raise Unavailable(f"topic {self.name} is being created")

        await self.cluster.patiently(find_or_create)

    async def settings(self) -> dict[str, str]:
        """Empty if we may not see them."""

        async def describe() -> dict[str, str]:
            reply = await self.cluster.ask_any(DescribeConfigsRequest([(_TOPIC_RESOURCE, self.name, None)]))
            code, *_, entries = reply.resources[0]
            if code != errors.TopicAuthorizationFailedError.errno:
                check(code, f"describe topic {self.name}")
            return {name: value for name, value, *_ in entries}

        return await self.cluster.patiently(describe)

    async def message_limit(self) -> int:
        return int((await self.settings()).get("max.message.bytes", _DEFAULT_MESSAGE_BYTES))

    def by_leader(self, partitions: Iterable[int]) -> dict[Node | None, list[int]]:
        groups = defaultdict(list)
        for partition in partitions:
            groups[self._leaders.get(partition)].append(partition)
        return groups

    async def ask_leader(self, node: Node | None, request: Any, owner: object = None) -> Any:
        if node is None:
            raise Unavailable(f"a partition of {self.name} has no leader")
        return await self.cluster.ask(node, request, owner)

    async def offsets(self, partitions: Iterable[int], when: int) -> dict[int, int]:
        """At EARLIEST, at LATEST (the end of what is committed), or the first at a time in milliseconds."""
        found = await self.cluster.patiently(functools.partial(self._list_offsets, list(partitions), when))
        if beyond := [partition for partition, offset in found.items() if offset < 0]:
            found |= await self.offsets(beyond, LATEST)
        return found

    async def _list_offsets(self, partitions: list[int], when: int) -> dict[int, int]:
        await self.refresh()
        found = {}
        for node, group in self.by_leader(partitions).items():
            wanted = [(self.name, [(partition, when) for partition in group])]
            reply = await self.ask_leader(node, OffsetRequest(_CONSUMER, READ_COMMITTED, wanted))
            for partition, code, _, offset, *_ in reply.topics[0][1]:
                check(code, f"list the offsets of {self.name}")
                found[partition] = offset
        return found

    async def delete_before(self, partition: int, offset: int) -> None:
        """It does not wait for the other replicas to follow, since one of them may be down."""
        request = DeleteRecordsRequest([(self.name, [(partition, offset)])], 0)
        await self.refresh()
        reply = await self.ask_leader(self._leaders.get(partition), request)
        if (code := reply.topics[0][1][0][2]) != errors.RequestTimedOutError.errno:
            check(code, f"delete old records of {self.name}")
