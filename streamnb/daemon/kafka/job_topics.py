"""The topics and the group of a job that runs from topic to topic."""

import asyncio
import hashlib
from dataclasses import dataclass

from streamnb.connectors.kafka.address import TOPIC_NAME_LENGTH, is_kafka, is_topic_name, parse_address
from streamnb.connectors.kafka.cluster import Cluster
from streamnb.connectors.kafka.producer import Destination
from streamnb.connectors.kafka.source import position_key
from streamnb.connectors.kafka.state_log import ensure_state_topic
from streamnb.connectors.kafka.topic import Topic
from streamnb.core.errors import StreamnbError, UsageError
from streamnb.daemon.job import Job
from streamnb.daemon.progress import INPUT, LABELS, OUTPUT, REJECTS
from streamnb.telemetry.monitor import Monitor

STATE = "state"
_GROUP_LENGTH = TOPIC_NAME_LENGTH - len(".rejects")


@dataclass(frozen=True)
class JobTopics:
    """Topics by channel. Those that are written share the output's cluster, and so one transaction."""

    group: str
    shards: int
    sources: dict[str, Topic]
    sinks: dict[str, Topic]
    # Unless rejects go to a topic.
    reject_file: str | None

    @classmethod
    def of(cls, job: Job, monitor: Monitor) -> "JobTopics":
        clusters: dict[tuple[str, ...], Cluster] = {}

        def topic(url: str) -> Topic:
            address = parse_address(url)
            if address.brokers not in clusters:
                clusters[address.brokers] = Cluster(address.brokers, job.kafka, monitor)
            return Topic(clusters[address.brokers], address.topic)

        sources, output = {INPUT: topic(job.sources[0])}, topic(job.output)
        if job.labels is not None:
            if not is_kafka(job.labels):
                raise UsageError(
                    "from topic to topic, --labels must be a topic too, so that any worker can read it: "
                    "`streamnb replay FILE --feed kafka://…` publishes a file"
                )
            sources[LABELS] = topic(job.labels)
        group = job.group or _shortened(f"streamnb.{sources[INPUT].name}.{output.name}")
        if not is_topic_name(group) or len(group) > _GROUP_LENGTH:
            raise UsageError(
                f"--group names a topic too, so use up to {_GROUP_LENGTH} letters, digits, '.', '_' or '-'"
            )
        sinks = {OUTPUT: output, STATE: Topic(output.cluster, f"{group}.state")}
        if job.rejects is None:
            sinks[REJECTS] = Topic(output.cluster, f"{group}.rejects")
        elif is_kafka(job.rejects):
            sinks[REJECTS] = topic(job.rejects)
        return cls(group, job.shards, sources, sinks, None if REJECTS in sinks else job.rejects)

    @property
    def state(self) -> Topic:
        return self.sinks[STATE]

    @property
    def all(self) -> list[Topic]:
        return [*self.sources.values(), *self.sinks.values()]

    @property
    def identity(self) -> dict[str, str]:
        """What a shard's state belongs to."""
        named = {**self.sources, OUTPUT: self.sinks[OUTPUT]}
        return {channel: position_key(topic) for channel, topic in named.items()}

    async def check(self) -> None:
        """Refuse topics that cannot work together. It creates none."""
        for topic in self.sources.values():
            await topic.require()
        for index, topic in enumerate(self.all):
            await topic.find()
            await topic.require_apart_from(self.all[:index])
        if len({topic.cluster_id for topic in self.sinks.values()}) > 1:
            raise UsageError("--rejects must be on the cluster of --output, to commit with the predictions")
        rows, labels = self.sources[INPUT], self.sources.get(LABELS)
        if self.shards > rows.partitions:
            raise UsageError(
                f"--shards {self.shards} needs as many partitions, and {rows.name} has {rows.partitions}"
            )
        if self.shards > 1 and labels is not None and labels.partitions != rows.partitions:
            raise UsageError(
                f"with --shards, a label must reach its row's shard: give {labels.name} the same keys as "
                f"{rows.name}, and {rows.partitions} partitions instead of {labels.partitions}"
            )

    async def create(self) -> dict[str, Destination]:
        """Create those that are written and missing."""
        await self.append_rejects(b"")
        await ensure_state_topic(self.state, self.shards)
        await self.sinks[OUTPUT].ensure(self.sources[INPUT].partitions)
        if REJECTS in self.sinks:
            await self.sinks[REJECTS].ensure(1)
        return {channel: await Destination.of(topic) for channel, topic in self.sinks.items()}

    async def append_rejects(self, lines: bytes) -> None:
        """To the file, if there is one."""
        if self.reject_file is not None:
            await asyncio.to_thread(_append, self.reject_file, lines)

    def close(self) -> None:
        for topic in self.all:
            topic.cluster.close()


def _append(place: str, lines: bytes) -> None:
    try:
        with open("/dev/stdout" if place == "-" else place, "ab") as file:
            file.write(lines)
    except OSError as error:
        raise StreamnbError(f"cannot write --rejects {place}: {error.strerror}") from None


def _shortened(group: str) -> str:
    if len(group) <= _GROUP_LENGTH:
        return group
    digest = hashlib.sha256(group.encode()).hexdigest()[:16]
    return group[: _GROUP_LENGTH - len(digest)] + digest
