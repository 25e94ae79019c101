"""JSON lines as messages that a topic will accept."""

import json
import logging

from streamnb.connectors.base import Lines
from streamnb.connectors.kafka.offset_range import OffsetRange
from streamnb.connectors.kafka.producer import Destination, MessageSet
from streamnb.formats.writers.records import json_text

log = logging.getLogger("streamnb")


def lines_as_messages(lines: Lines, destination: Destination) -> MessageSet:
    """Answers to messages keep their key and partition. Other lines go to partition 0, to stay in order."""
    values = lines.data.split(b"\n")[:-1]
    origin = lines.origin
    partition = 0
    keys: list[bytes | None] = [None] * len(values)
    if isinstance(origin, OffsetRange) and values:
        partition, keys = origin.partition, origin.keys(lines.positions)
    longest_key = max(map(len, filter(None, keys)), default=0)
    if longest_key + max(map(len, values), default=0) > destination.room:
        _shorten(keys, values, destination)
    return MessageSet(destination, partition, keys, values)


def _shorten(keys: list[bytes | None], values: list[bytes], destination: Destination) -> None:
    """A message that can never be written would block its partition for ever."""
    room, shortened = destination.room, 0
    for index, key in enumerate(keys):
        if len(key or b"") + len(values[index]) > room:
            if key and len(key) > room // 2:
                key = keys[index] = None
            values[index] = truncated(values[index], room - len(key or b""))
            shortened += 1
    if shortened:
        log.warning(
            "truncated %d messages to fit max.message.bytes of topic %s", shortened, destination.topic
        )


def truncated(message: bytes, room: int) -> bytes:
    """The object with its longest texts cut and its largest other members dropped, and marked as such."""
    members = json.loads(message) | {"truncated": True}
    while len(message := json_text(members)) > room and members:
        name = max(members, key=lambda name: len(json.dumps(members[name])))
        value = members[name]
        if isinstance(value, str) and value:
            members[name] = value[: len(value) // 8 * 4]  # base64 stays whole in fours
        else:
            del members[name]
    return message
