"""Kafka to Kafka on a local broker: speed, memory, latency and failover; and what shards cost in accuracy."""

import asyncio
import contextlib
import itertools
import json
import math
import os
import random
import tempfile
import time
import uuid
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.partitioner import murmur2

from benchmarks.harness import Bench, Unavailable
from benchmarks.peers import RIVER_LEARNERS
from benchmarks.process import STREAMNB
from benchmarks.scoring import evaluate
from benchmarks.streams import Stream, all_streams, main_stream
from tools.broker import KAFKA_VERSION, Broker, missing_tool

# Each model's peer in river, and how many times as fast it should be.
_MODELS = {"nb": ("naive Bayes", 10), "blend": ("ARFClassifier", 4)}
_BACKLOG = 5_000_000
_LIGHT_LOAD = 100  # messages a second
_SHARDS = (1, 2, 4, 8)


def run(bench: Bench) -> None:
    _sharding(bench)
    with local_rig(bench) as rig:
        asyncio.run(_on_broker(bench, rig))


@contextlib.contextmanager
def local_rig(bench: Bench) -> Iterator["Rig"]:
    if tool := missing_tool():
        raise Unavailable(f"a local broker needs {tool}")
    if not Path("/proc/self/stat").exists():
        raise Unavailable("a running worker's CPU time is read from Linux's /proc")
    with tempfile.TemporaryDirectory(dir=bench.work) as folder, Broker(Path(folder)) as broker:
        yield Rig(broker, main_stream(bench))


def _sharding(bench: Bench) -> None:
    rows = []
    for stream in all_streams(bench):
        keys = np.array([murmur2(b"%d" % number) & 0x7FFFFFFF for number in range(stream.rows)])
        parts = {
            count: [
                Stream.of(f"{stream.name}-{shard}-of-{count}", stream.frame.filter(keys % count == shard))
                for shard in range(count)
            ]
            for count in _SHARDS
        }
        accuracies = []
        for shards in parts.values():
            results = evaluate(bench, shards, "--model", "blend")
            accuracies.append(
                100 * np.average([r["accuracy"] for r in results], weights=[r["rows"] for r in results])
            )
        rows.append((stream.name, *accuracies))
    bench.table(
        "What shards cost in accuracy",
        "Percent right with `blend`, test-then-train. Rows are dealt out by Kafka's hash of their id, and"
        " each shard is a model that sees only its own.",
        {"Stream": ""} | {f"`--shards {count}`": ".1f" for count in _SHARDS},
        [*rows, ("**mean**", *np.mean([row[1:] for row in rows], axis=0))],
    )


async def _on_broker(bench: Bench, rig: "Rig") -> None:
    count, busy, light = bench.rows(_BACKLOG), [], []
    backlog = await rig.fill(count)
    for model, (peer, goal) in _MODELS.items():
        median, slow = await rig.latency(model, bench.seconds(10))
        light.append((model, median, slow))
        ours = await rig.drain(backlog, count, model, bench.seconds(8))
        plain = await rig.plain_loop(backlog, RIVER_LEARNERS[peer](), count, bench.seconds(4))
        busy.append((model, *ours, peer, plain))
        bench.target(
            f"{model} against a plain loop round river's {peer}", ours.rate / plain, "at least", goal
        )
        bench.target(f"{model}: peak memory on a backlog, MB", ours.megabytes, "under", 500, ",.0f")
        bench.target(f"{model}: from a kill to the next commit, s", ours.restart, "under", 15)
        bench.target(f"{model}: 99th percentile to a committed prediction, ms", slow, "under", 50)
    bench.table(
        "Kafka to Kafka, on a backlog",
        f"Apache Kafka {KAFKA_VERSION} on the same machine, and {count:,} keyed JSON messages of"
        f" {rig.stream.name} in one partition. A worker runs for some seconds, with transactions and"
        " snapshots. Then it is killed, and started again to run twice as long or to the end. Rates are"
        " messages per worker CPU-second past start-up. The plain loop consumes, parses, predicts, learns and"
        " sends one message at a time with aiokafka, with no guarantee.",
        {
            "Model": "",
            "Rate": ",.0f",
            "Messages done": ",",
            "Peak MB": ",.0f",
            "Kill to next commit, s": ".1f",
        }
        | {"Peer": "", "Plain loop's rate": ",.0f"},
        busy,
    )
    bench.table(
        "Kafka to Kafka, at a light load",
        "Milliseconds from sending a message until a `read_committed` consumer has its prediction, at"
        f" {_LIGHT_LOAD} messages a second, with random pauses.",
        {"Model": "", "Median": ".1f", "99th percentile": ".1f"},
        light,
    )


class _Drained(NamedTuple):
    rate: float
    messages: int
    megabytes: float
    restart: float | None  # unless the backlog was done before the kill


class Rig:
    def __init__(self, broker: Broker, stream: Stream) -> None:
        self.stream = stream
        self._broker = broker
        self._client = {"bootstrap_servers": broker.address}
        self._members = [line[1:] for line in stream.frame.write_ndjson().encode().splitlines()]

    def _message(self, number: int) -> dict[str, bytes]:
        value = b'{"id":"%d",%b' % (number, self._members[number % len(self._members)])
        return {"key": b"%d" % number, "value": value}

    async def _new_topic(self) -> str:
        name = uuid.uuid4().hex
        async with self._admin() as admin:
            await admin.create_topics([NewTopic(name, 1, 1)])
        return name

    @contextlib.asynccontextmanager
    async def _admin(self) -> AsyncIterator[Any]:
        admin = AIOKafkaAdminClient(**self._client)
        await admin.start()
        try:
            yield admin
        finally:
            await admin.close()

    @contextlib.asynccontextmanager
    async def _worker(
        self, source: str, output: str, model: str, *more: str
    ) -> AsyncIterator[asyncio.subprocess.Process]:
        """Yields once it has started up. It is killed at the end."""
        topics = [self._broker.url(source), "--output", self._broker.url(output), "--group", output]
        options = ["--model", model, "--label", self.stream.label, "--listen", "off", *more]
        worker = await asyncio.create_subprocess_exec(
            *STREAMNB, "run", *topics, *options, stderr=asyncio.subprocess.PIPE
        )
        assert worker.stderr is not None
        try:
            said = b""
            while b"joining group" not in said:
                if not (line := await worker.stderr.readline()):
                    raise RuntimeError(f"the worker failed:\n{said.decode()}")
                said += line
            yield worker
        finally:
            with contextlib.suppress(ProcessLookupError):
                worker.kill()
            await worker.communicate()

    async def fill(self, count: int) -> str:
        topic = await self._new_topic()
        async with AIOKafkaProducer(
            **self._client, max_batch_size=1 << 16, enable_idempotence=True
        ) as producer:
            number = 0
            while number < count:
                batch = producer.create_batch()
                while number < count and batch.append(timestamp=None, **self._message(number)):
                    number += 1
                await producer.send_batch(batch, topic, partition=0)
        return topic

    async def drain(
        self, topic: str, count: int, model: str, seconds: float, *options: str, kill_at: int | None = None
    ) -> _Drained:
        """The first worker is killed half-way or at `kill_at`, unless its seconds run out before."""
        output = await self._new_topic()

        async def committed(enough: int, patience: float) -> int:
            deadline, done = time.monotonic() + patience, 0
            while not done or (done < enough and time.monotonic() < deadline):
                await asyncio.sleep(0.1)
                if worker.returncode is not None:
                    raise RuntimeError("the worker failed on the backlog")
                done = sum(at.offset for at in (await admin.list_consumer_group_offsets(output)).values())
            return done

        async with self._admin() as admin:
            async with self._worker(topic, output, model, *options) as worker:
                started = _cpu_seconds(worker.pid)
                rate = await committed(kill_at or count // 2, seconds) / (_cpu_seconds(worker.pid) - started)
                megabytes, killed = _peak_megabytes(worker.pid), time.monotonic()
            async with self._worker(topic, output, model, *options) as worker:
                restart = None
                if (before := await committed(1, math.inf)) < count:
                    await committed(before + 1, math.inf)
                    restart = time.monotonic() - killed
                messages = await committed(count, 2 * seconds)
                return _Drained(rate, messages, max(megabytes, _peak_megabytes(worker.pid)), restart)

    async def plain_loop(self, topic: str, model: Any, count: int, seconds: float) -> float:
        output, label = await self._new_topic(), self.stream.label
        async with (
            AIOKafkaConsumer(topic, **self._client, auto_offset_reset="earliest") as consumer,
            AIOKafkaProducer(**self._client) as producer,
        ):
            started, deadline, done = time.process_time(), time.monotonic() + seconds, 0
            async for message in consumer:
                row = json.loads(message.value)
                identifier, truth = row.pop("id"), row.pop(label)
                probabilities = model.predict_proba_one(row)
                model.learn_one(row, truth)
                best = max(probabilities, key=probabilities.get, default=None)
                answer = {"id": identifier, "prediction": best, "probabilities": probabilities}
                await producer.send(output, json.dumps(answer).encode(), message.key)
                done += 1
                if done == count or time.monotonic() > deadline:
                    break
            await producer.flush()
            return done / (time.process_time() - started)

    async def latency(self, model: str, seconds: float) -> tuple[float, float]:
        """The median and the 99th percentile, in milliseconds."""
        source, output = await self._new_topic(), await self._new_topic()
        reading = {"isolation_level": "read_committed", "auto_offset_reset": "earliest"}
        sent: dict[bytes, float] = {}
        async with (
            AIOKafkaProducer(**self._client) as producer,
            AIOKafkaConsumer(output, **self._client, **reading) as consumer,
            self._worker(source, output, model),
        ):

            async def publish() -> None:
                pauses = random.Random(0)
                for number in itertools.count(1):
                    message = self._message(number)
                    sent[message["key"]] = time.perf_counter()
                    await producer.send(source, **message)
                    await asyncio.sleep(pauses.expovariate(_LIGHT_LOAD))

            # The first answer shows that the worker has its shard.
            await producer.send(source, **self._message(0))
            await asyncio.wait_for(consumer.getone(), 60)
            publishing, delays = asyncio.create_task(publish()), []
            while len(delays) < seconds * _LIGHT_LOAD:
                answer = await asyncio.wait_for(consumer.getone(), 60)
                delays.append(1000 * (time.perf_counter() - sent[answer.key]))
            publishing.cancel()
        median, slow = np.percentile(delays, [50, 99])
        return median, slow


def _cpu_seconds(process: int) -> float:
    user, system = Path(f"/proc/{process}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _peak_megabytes(process: int) -> float:
    return int(Path(f"/proc/{process}/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
