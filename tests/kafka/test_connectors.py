"""The promises that the design takes from Kafka, and our clients' side of them."""

import asyncio
import gc
import os
import struct

import numpy as np
import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c

from streamnb.connectors.kafka import fetcher
from streamnb.connectors.kafka import topic as topics
from streamnb.connectors.kafka.cluster import Cluster
from streamnb.connectors.kafka.fetcher import GapError
from streamnb.connectors.kafka.offset_range import committed_batches
from streamnb.connectors.kafka.producer import Destination, MessageSet, Producer, ProducerFailed
from streamnb.connectors.kafka.security import KafkaSecurity
from streamnb.connectors.kafka.state_log import (
    ensure_state_topic,
    entry_messages,
    read_state_log,
    snapshot_messages,
)
from streamnb.connectors.kafka.topic_reader import TURN_SECONDS, TopicReader
from streamnb.core.errors import StreamnbError, UsageError
from streamnb.telemetry.monitor import Monitor


def with_topic(place, action):
    async def run():
        cluster = Cluster((place.broker.address,), KafkaSecurity(), Monitor())
        try:
            topic = topics.Topic(cluster, place.name)
            await topic.find()
            return await action(topic)
        finally:
            cluster.close()

    return asyncio.run(run())


def offset_ranges(place, start=0, most=None, **options):
    async def read(topic):
        partitions = range(topic.partitions)
        ends = await topic.offsets(partitions, topics.LATEST)
        reader = TopicReader(topic, dict.fromkeys(partitions, start), ends, **options)
        found = []
        try:
            while not reader.finished:
                found.append(await reader.read(most))
        finally:
            reader.close()
        assert reader.positions == ends
        return found

    return with_topic(place, read)


def values(place, **options):
    return [value for offset_range in offset_ranges(place, **options) for value in offset_range.values]


def numbered(count):
    return [b"%d" % number for number in range(count)]


def test_reader_sees_what_a_read_committed_consumer_sees(events):
    events.create()
    for value, end in [(b"a", "commit"), (b"b", "abort"), (None, None), (b"c", "commit"), (b"d", "abort")]:
        events.publish([value] * 3, end=end)
    expected = [(message.offset, message.value) for message in events.messages()]
    assert [value for _, value in expected] == [b"a"] * 3 + [None] * 3 + [b"c"] * 3
    for start in (0, 1, 5, 9):
        found = [
            pair
            for part in offset_ranges(events, start, most=2)
            for pair in zip(part.offsets, part.values, strict=True)
        ]
        assert found == [pair for pair in expected if pair[0] >= start]


def test_reader_takes_every_codec(events):
    events.create()
    codecs = [None, "gzip", "snappy", "lz4", "zstd"]
    for codec in codecs:
        events.publish([str(codec).encode() * 50] * 20, compression_type=codec)
    assert values(events) == [str(codec).encode() * 50 for codec in codecs for _ in range(20)]


def test_a_well_compressed_backlog_is_unpacked_in_bounded_pieces(events):
    events.create().publish([b"x" * 100_000] * 200, compression_type="zstd")
    sizes = [sum(map(len, offset_range.values)) for offset_range in offset_ranges(events)]
    assert sum(sizes) == 20_000_000
    assert max(sizes) < 6 << 20


def test_partitions_merge_by_time_however_they_are_fetched(events, monkeypatch):
    events.create(3)
    for partition, step in enumerate((1, 40, 700)):
        times = [1_700_000_000_000 + number * step for number in range(3000)]
        events.publish([b"%d %d" % (at, partition) for at in times], partition=partition, times=times)
    merged = values(events)
    seconds = np.array([int(value.split()[0]) for value in merged]) / 1000
    assert len(set(merged)) == 9000
    assert (np.maximum.accumulate(seconds) - seconds).max() <= TURN_SECONDS + 1e-3
    monkeypatch.setattr(fetcher, "FETCH_BYTES", 20_000)
    monkeypatch.setattr(fetcher, "PARTITION_BYTES", (100, 100))
    assert values(events, most=333) == merged


def test_a_control_batch_emptied_by_compaction_is_passed_over():
    batch = DefaultRecordBatchBuilder(2, 0, 1, 7, 0, 0, 1000).build()
    batch[22] |= 0x20
    batch[17:21] = struct.pack(">I", calc_crc32c(bytes(batch[21:])))
    batches, stop = committed_batches(bytes(batch), [])
    assert (batches, stop) == ([], 1)


def test_removed_offsets_are_a_gap(events):
    events.create().publish(numbered(10)).delete_before(4)
    with pytest.raises(GapError, match=f"offsets 1 to 3 of topic {events.name}, partition 0.*--skip-gap"):
        values(events, start=1)
    assert values(events, start=1, skip_gap=True) == numbered(10)[4:]


def test_a_new_producer_fences_the_old_one(events):
    async def duel(topic):
        destination = await Destination.of(topic)
        old, new = Producer(topic.cluster, topic.name), Producer(topic.cluster, topic.name)
        await old.start()
        await old.commit([MessageSet(destination, 0, [None], [b"before"])], "group", {})
        await new.start()
        with pytest.raises(ProducerFailed, match="another worker"):
            await old.commit([MessageSet(destination, 0, [None], [b"fenced"])], "group", {})
        await new.commit([MessageSet(destination, 0, [None], [b"after"])], "group", {})
        await asyncio.gather(old.stop(), new.stop())

    with_topic(events.create(), duel)
    gc.collect()  # or asyncio reports the fenced client's dropped futures after the whole run
    assert [message.value for message in events.messages(2)] == [b"before", b"after"]


def test_one_failed_send_keeps_the_whole_transaction_back(events):
    async def overfill(topic):
        destination = Destination(topic.name, 2, room=1 << 20)
        message_sets = [
            MessageSet(destination, 0, [None], [b"fits"]),
            MessageSet(destination, 1, [None], [b"x" * 5000]),
        ]
        producer = Producer(topic.cluster, topic.name)
        await producer.start()
        with pytest.raises(ProducerFailed, match="TooLarge"):
            await producer.commit(message_sets, "group", {})
        await producer.start()
        await producer.stop()

    with_topic(events.create(2, {"max.message.bytes": "2000"}), overfill)
    assert events.messages() == []


def test_batches_respect_the_topics_message_limit(events):
    async def fill(topic):
        destination = await Destination.of(topic)
        sent = [*numbered(2000), b"x" * (destination.room - 3), b"last"]
        producer = Producer(topic.cluster)
        await producer.start()
        await producer.send([MessageSet(destination, 0, [b"key"] * len(sent), sent)])
        await producer.stop()
        return sent

    assert with_topic(events.create(1, {"max.message.bytes": "2000"}), fill) == values(events)


def test_state_log_gives_the_last_snapshot_and_what_followed(events):
    large = os.urandom(20 << 20)

    async def write_and_read(topic):
        await ensure_state_topic(topic, 2)
        state, producer = await Destination.of(topic), Producer(topic.cluster, topic.name)
        await producer.start()
        await producer.commit(
            [snapshot_messages(state, 1, b"old"), entry_messages(state, 1, [1])], "group", {}
        )
        written = await producer.commit([snapshot_messages(state, 1, large)], "group", {})
        await producer.commit([entry_messages(state, 1, [2])], "group", {})
        await producer.start()
        await producer.stop()
        first = written[topic.name, 1]
        for start in (0, first):
            await topic.delete_before(1, start)
            assert await topic.offsets([1], topics.EARLIEST) == {1: start}
            found = await read_state_log(topic, 1)
            assert (found.snapshot == large, found.entries) == (True, [[2]])
        assert not (await read_state_log(topic, 0)).snapshot
        await topic.delete_before(1, (await topic.offsets([1], topics.LATEST))[1])
        with pytest.raises(StreamnbError, match="has been removed"):
            await read_state_log(topic, 1)

    with_topic(events, write_and_read)


def test_a_state_topic_that_expires_or_holds_other_data_is_refused(events):
    events.create().publish([b"precious"])
    with pytest.raises(UsageError, match=r"set retention\.ms=-1"):
        with_topic(events, lambda topic: ensure_state_topic(topic, 1))
    with pytest.raises(UsageError, match="something other than"):
        with_topic(events, lambda topic: read_state_log(topic, 0))
