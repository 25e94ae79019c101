"""`replay --feed`: the rows themselves, published to a topic."""

import asyncio
import contextlib
import logging
from collections import defaultdict

import numpy as np
from aiokafka.partitioner import DefaultPartitioner

from streamnb.connectors.base import Sink, Source
from streamnb.connectors.delivery import Delivery
from streamnb.connectors.kafka.offset_range import OffsetRange
from streamnb.connectors.kafka.producer import Destination, MessageSet
from streamnb.connectors.kafka.sink import KafkaSink
from streamnb.core.batch import NUMBER, Batch
from streamnb.core.errors import UsageError
from streamnb.core.hashing import column_key
from streamnb.daemon.job import Job
from streamnb.daemon.kafka.topic_wiring import kafka_sink
from streamnb.daemon.rejects import rejects_as_lines
from streamnb.daemon.reporter import Reporter, check_refused_share
from streamnb.daemon.signals import run_until_stopped
from streamnb.daemon.wiring import input_source, rejects_sink
from streamnb.formats.parsed import Reject
from streamnb.formats.writers.records import row_objects
from streamnb.telemetry.monitor import Monitor

log = logging.getLogger("streamnb")


async def feed(job: Job, place: str, monitor: Monitor) -> None:
    if job.engine.delay:
        raise UsageError("--feed publishes each row whole, so it cannot hold labels back for --delay")
    if job.state is not None or job.labels is not None or job.output != "-":
        log.warning("--feed only publishes the rows: --output, --labels and --state are left alone")
    async with contextlib.AsyncExitStack() as stack:
        source = input_source(job, job.engine, monitor)
        stack.push_async_callback(source.close)
        sink, rejects = kafka_sink(job, place, monitor), rejects_sink(job, monitor)
        for target in filter(None, (sink, rejects)):
            stack.push_async_callback(target.close)
        await run_until_stopped(_feed(job, source, sink, rejects, monitor))


async def _feed(job: Job, source: Source, sink: KafkaSink, rejects: Sink | None, monitor: Monitor) -> None:
    await source.open({})
    for target in filter(None, (sink, rejects)):
        await target.open({}, False)
    monitor.ready()
    with contextlib.closing(Reporter(monitor)) as reporter:
        while delivery := await source.read():
            message_sets, refused = await asyncio.to_thread(
                _message_sets, delivery, job.engine.id, sink.destination
            )
            await sink.send(message_sets)
            published = sum(len(message_set.values) for message_set in message_sets)
            monitor.fraction_done = delivery.fraction_done or monitor.fraction_done
            reporter.fed(delivery, published, refused)
            if rejects is not None and (lines := rejects_as_lines(delivery, refused)):
                await rejects.write(lines)
    check_refused_share(monitor)


def _message_sets(
    delivery: Delivery, id_column: str | None, to: Destination
) -> tuple[list[MessageSet], list[Reject]]:
    """Keyed by id, and partitioned as Java's client does, so that a row and its label meet in one shard."""
    parsed, batch = delivery.parsed, delivery.parsed.batch
    if isinstance(delivery.origin, OffsetRange):
        keys = delivery.origin.keys(batch.position[: batch.rows])
        values = [parsed.locate(row)[1] for row in range(batch.rows)]
    else:
        keys, values = _ids(batch, id_column or "id"), row_objects(batch)
    partitions, choose = list(range(to.partitions)), DefaultPartitioner()
    messages: dict[int, tuple[list[bytes | None], list[bytes]]] = defaultdict(lambda: ([], []))
    rejects = list(parsed.rejects)
    for row, (key, value) in enumerate(zip(keys, values, strict=True)):
        if len(key or b"") + len(value) > to.room:
            rejects.append(
                parsed.reject(row, "limit", f"the row exceeds max.message.bytes of topic {to.topic}")
            )
            continue
        partition = choose(key, partitions, partitions) if to.partitions > 1 else 0
        messages[partition][0].append(key)
        messages[partition][1].append(value)
    message_sets = [MessageSet(to, partition, *lists) for partition, lists in messages.items()]
    return message_sets, sorted(rejects, key=lambda reject: reject.position)


def _ids(batch: Batch, column: str) -> list[bytes | None]:
    ids: list[bytes | None] = [None] * batch.rows
    cells = np.flatnonzero(batch.column[: batch.offsets[batch.rows]] == column_key(column))
    rows = batch.offsets[: batch.rows + 1].searchsorted(cells, "right") - 1
    text, parts = batch.text.tobytes(), (batch.kind[cells], batch.start[cells], batch.end[cells])
    for row, cell, kind, start, end in zip(*(part.tolist() for part in (rows, cells, *parts)), strict=True):
        ids[row] = (batch.cell_text(cell).encode() if kind == NUMBER else text[start:end]) or None
    return ids
