"""Topics as the sources and sinks of a job that uses no transactions."""

import logging
import math

from streamnb.connectors.kafka.address import is_kafka
from streamnb.connectors.kafka.event_order import EventOrder
from streamnb.connectors.kafka.sink import KafkaSink
from streamnb.connectors.kafka.source import KafkaSource, TopicBound, TopicSpan
from streamnb.connectors.kafka.topic import Topic
from streamnb.core.errors import UsageError
from streamnb.daemon.job import Job
from streamnb.daemon.progress import INPUT
from streamnb.daemon.replay_controls import check_order
from streamnb.daemon.wiring import hints_for
from streamnb.engine.config import EngineConfig
from streamnb.features.timestamps import parse_time
from streamnb.formats.parsed import Hints
from streamnb.telemetry.monitor import Monitor

log = logging.getLogger("streamnb")

_LAST_OFFSET = 2**63 - 1


def event_order(channel: str, config: EngineConfig, hints: Hints) -> EventOrder | None:
    """Only where deadlines go by a column does the order of partitions change what is learned."""
    if channel != INPUT or config.time is None or config.wait is None or not config.timed:
        return None
    return EventOrder(hints, config.time, config.wait.amount)


def kafka_source(job: Job, place: str, channel: str, config: EngineConfig, monitor: Monitor) -> KafkaSource:
    if job.shards > 1 and job.feed is None and channel == INPUT:
        log.warning("--shards applies to `run` from topic to topic: this job has one model")
    span = None
    if job.replay:
        span = _span(job) if channel == INPUT else TopicSpan()
    topic = Topic.at(place, job.kafka, monitor)
    scored_into = "" if job.engine.learn else job.output
    hints = hints_for(config)
    order = event_order(channel, config, hints)
    return KafkaSource(
        topic, hints, monitor, span=span, skip_gap=job.skip_gap, scored_into=scored_into, event_order=order
    )


def kafka_sink(job: Job, place: str, monitor: Monitor) -> KafkaSink:
    places = [job.sources[0], job.labels, job.feed or job.output, job.rejects]
    places.remove(place)
    others = [Topic.at(other, job.kafka, monitor) for other in places if other and is_kafka(other)]
    return KafkaSink(
        Topic.at(place, job.kafka, monitor),
        apart_from=others,
        patient=not job.replay,
        like=others[0] if is_kafka(job.sources[0]) and place != job.rejects else None,
        partitions=job.shards if place == job.feed else 1,
    )


def _span(job: Job) -> TopicSpan:
    start, stop = _bound("--from", job.start), _bound("--to", job.stop)
    check_order(start, stop)
    return TopicSpan(start, stop)


def _bound(option: str, text: str | None) -> TopicBound | None:
    if text is None:
        return None
    if text.isdecimal():
        return TopicBound(min(int(text), _LAST_OFFSET))
    seconds = parse_time(text)
    if not math.isfinite(seconds):
        raise UsageError(f"{option} {text!r} is neither an offset nor a time such as 2024-05-01T12:00")
    return TopicBound(max(0, round(seconds * 1000)), is_time=True)
