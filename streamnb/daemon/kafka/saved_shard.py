"""Reading a state topic beside its workers."""

import contextlib

from streamnb.connectors.kafka.security import KafkaSecurity
from streamnb.connectors.kafka.state_log import read_state_log
from streamnb.connectors.kafka.topic import Topic
from streamnb.core.errors import UsageError
from streamnb.core.saved import Snapshot
from streamnb.storage.codec import decode_snapshot
from streamnb.telemetry.monitor import Monitor


async def read_topic_state(url: str, security: KafkaSecurity, shard: int) -> Snapshot:
    """A shard's last snapshot. It joins no group and fences nobody."""
    topic = Topic.at(url, security, Monitor())
    with contextlib.closing(topic.cluster):
        await topic.reach()
        await topic.require()
        if shard >= topic.partitions:
            raise UsageError(f"there is no shard {shard}: topic {topic.name} has 0 to {topic.partitions - 1}")
        state = await read_state_log(topic, shard)
    if not state.snapshot:
        raise UsageError(f"topic {topic.name} has no state for shard {shard} yet")
    return decode_snapshot(bytes(state.snapshot))
