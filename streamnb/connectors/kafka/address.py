"""`kafka://HOST:PORT[,HOST:PORT]/TOPIC` addresses."""

import re
from dataclasses import dataclass

from streamnb.core.errors import UsageError

SCHEME = "kafka://"
DEFAULT_PORT = 9092
TOPIC_NAME_LENGTH = 249

_BROKER = re.compile(r"(?P<host>[\w.-]+|\[[0-9A-Fa-f:.]+\])(?::(?P<port>\d{1,5}))?", re.ASCII)
_NAME = re.compile(rf"(?!\.\.?$)[\w.-]{{1,{TOPIC_NAME_LENGTH}}}", re.ASCII)
_FORM = "kafka://HOST:PORT[,HOST:PORT]/TOPIC"


@dataclass(frozen=True)
class KafkaAddress:
    """A topic, and the brokers to ask for it."""

    brokers: tuple[str, ...]
    topic: str


def is_kafka(location: str | None) -> bool:
    return location is not None and location.lower().startswith(SCHEME)


def is_topic_name(name: str) -> bool:
    return _NAME.fullmatch(name) is not None


def parse_address(url: str) -> KafkaAddress:
    """Raises UsageError, whose message never repeats anything that could be a password."""
    if "@" in url or "?" in url:
        raise UsageError(
            f"a Kafka address is {_FORM}; credentials and other settings go in the [kafka] section "
            "of the configuration file, or in STREAMNB_KAFKA_* variables"
        )
    brokers, _, topic = url[len(SCHEME) :].partition("/")
    if not is_kafka(url) or not topic:
        raise UsageError(f"{url!r} names no Kafka topic: write {_FORM}")
    if not is_topic_name(topic):
        raise UsageError(
            f"{topic!r} is not a topic name: use up to {TOPIC_NAME_LENGTH} letters, digits, '.', '_' or '-'"
        )
    return KafkaAddress(tuple(map(_parse_broker, brokers.split(","))), topic)


def _parse_broker(text: str) -> str:
    match = _BROKER.fullmatch(text.strip())
    port = int(match["port"] or DEFAULT_PORT) if match else 0
    if match is None or not 0 < port < 65536:
        raise UsageError(f"{text!r} is not a broker's HOST:PORT: write {_FORM}")
    return f"{match['host']}:{port}"
