"""Exactly once, whatever is killed. Each test has a short form, and a long one for `make soak`."""

import asyncio
import contextlib
import json
import random
import re
import signal
import subprocess
import threading
import time
import uuid

import pytest
from aiokafka import AIOKafkaProducer

from tests.kafka.support import PATIENCE, Topic, Worker, eventually, piped, rows
from tests.support import json_lines, run_command
from tools.broker import Broker

BACKLOG = 200_000
WAITING = "waiting for the Kafka broker"


def rounds(short, long):
    return pytest.mark.parametrize("rounds", [short, pytest.param(long, marks=pytest.mark.soak)])


class Traffic(threading.Thread):
    """Publishes without a pause, so that faults fall in the midst of transactions."""

    def __init__(self, topic):
        super().__init__(daemon=True)
        self.topic, self.records, self.ending = topic, [], False

    def run(self):
        asyncio.run(self._publish())

    async def _publish(self):
        servers = self.topic.broker.address
        async with AIOKafkaProducer(bootstrap_servers=servers, enable_idempotence=True) as producer:
            while not self.ending:
                fresh = rows(10, len(self.records))
                messages = [(json.dumps(record).encode(), record["id"].encode()) for record in fresh]
                await asyncio.gather(
                    *[await producer.send(self.topic.name, *message) for message in messages]
                )
                self.records += fresh
                await asyncio.sleep(0.01)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.ending = True
        self.join(60)


def published(worker):
    found = re.search(
        r'^streamnb_records_total{outcome="predicted"} (\S+)', worker.get("/metrics")[1], re.MULTILINE
    )
    return float(found[1]) if found else 0


def publishes(worker):
    """Wait for the worker to commit further predictions."""
    before = published(worker)
    eventually(lambda: published(worker) > before, "predictions")


def shards_of(worker):
    return set(re.findall(r'^streamnb_\w+\{[^}]*shard="(\d)"', worker.get("/metrics")[1], re.MULTILINE))


@rounds(1, 12)
def test_kill_and_restart(events, predictions, start_worker, rounds):
    draw, arguments = random.Random(1), [events.create().url, "--output", predictions.url]
    with Traffic(events) as traffic:
        worker = start_worker(*arguments)
        publishes(worker)
        for _ in range(rounds):
            time.sleep(draw.uniform(0, rounds / 2))
            worker.kill()
            worker = start_worker(*arguments)
            publishes(worker)
    assert predictions.values(len(traffic.records)) == piped(traffic.records)


@rounds(1, 6)
def test_a_frozen_worker_wakes_after_its_standby_took_over(events, predictions, start_worker, rounds):
    arguments = [events.create().url, "--output", predictions.url]
    with Traffic(events) as traffic:
        active = start_worker(*arguments)
        publishes(active)
        standby = start_worker(*arguments)
        standby.says("standing by")
        assert standby.get("/readyz")[0] == 200
        for _ in range(rounds):
            waits = active.log.count("standing by")
            active.process.send_signal(signal.SIGSTOP)
            publishes(standby)
            active.process.send_signal(signal.SIGCONT)
            active.says("standing by", waits + 1)
            publishes(standby)
            active, standby = standby, active
    assert predictions.values(len(traffic.records)) == piped(traffic.records)


@rounds(1, 8)
def test_workers_join_and_leave_with_four_shards(events, predictions, start_worker, rounds):
    arguments = [events.create(8).url, "--output", predictions.url, "--shards", 4, "--group", events.name]

    def dealt_out():
        hands = [shards_of(worker) for worker in workers]
        return all(hands) and sorted(shard for hand in hands for shard in hand) == list("0123")

    with Traffic(events) as traffic:
        workers = [start_worker(*arguments)]
        for number in range(rounds):
            workers += [start_worker(*arguments) for _ in range(3 - len(workers))]
            eventually(dealt_out, "the shards to be dealt out")
            publishes(workers[-1])
            leaving = workers.pop(0)
            leaving.kill() if number % 2 else leaving.stop()
            eventually(dealt_out, "the shards to be dealt out again")
    sent = sorted(record["id"] for record in traffic.records)
    assert sorted(line["id"] for line in predictions.values(len(sent))) == sent
    for worker in workers:
        worker.stop()
    state = events.sibling(f"{events.name}.state")
    assert sum(state.inspected("--shard", shard)["rows"] for shard in range(4)) == len(sent)


@pytest.mark.soak
def test_the_default_model_is_killed_on_a_backlog(events, predictions, start_worker, tmp_path):
    draw, archive = random.Random(3), tmp_path / "rows.jsonl"
    with archive.open("w") as file:
        for row in rows(BACKLOG):
            file.write(json_lines([row | {f"c{n}": round(draw.random(), 3) for n in range(30)}]))
    assert run_command("replay", archive, "--feed", events.url, timeout=PATIENCE).returncode == 0
    group = f"streamnb.{events.name}.{predictions.name}"
    for number, end in enumerate((Worker.kill, Worker.stop, Worker.kill, Worker.kill), 1):
        worker = start_worker(events.url, "--output", predictions.url, model="blend")
        worker.says("serving shard")
        goal = BACKLOG * number // 4
        eventually(lambda goal=goal: events.group_offsets(group).get(0, 0) >= goal, "progress")
        end(worker)
    expected = run_command("replay", archive, stdin=b"", timeout=PATIENCE).stdout.splitlines()
    assert [message.value for message in predictions.messages(BACKLOG)] == expected


@pytest.fixture(scope="module")
def spare_broker(broker_tools, tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("spare")) as broker:
        yield broker


@pytest.fixture
def shaky(spare_broker):
    """An input and an output on a broker that the test may harm."""
    if not spare_broker.running:
        spare_broker.start()
    name = uuid.uuid4().hex[:8]
    return Topic(spare_broker, f"events-{name}").create(), Topic(spare_broker, f"predictions-{name}")


@pytest.mark.parametrize("seconds", [1, pytest.param(45, marks=pytest.mark.soak)])
def test_input_pauses_while_the_output_broker_is_away(shaky, start_worker, seconds):
    _, predictions = shaky
    records, written = rows(60_000), []
    worker = start_worker("--output", predictions.url, "--ignore", "padding", stdin=subprocess.PIPE)

    def write():
        with worker.process.stdin as pipe:
            for record in records:
                written.append(pipe.write(json_lines([record | {"padding": "x" * 1000}]).encode()))

    eventually(lambda: worker.get("/readyz")[0] == 200, "readiness")
    with predictions.broker.frozen():
        threading.Thread(target=write, daemon=True).start()
        worker.says(WAITING)
        time.sleep(seconds)
        assert len(written) < len(records) / 2
    assert worker.process.wait(PATIENCE) == 0
    assert [line["id"] for line in predictions.values(len(records))] == [record["id"] for record in records]


@rounds(1, 5)
def test_the_broker_restarts(shaky, start_worker, rounds):
    events, predictions = shaky
    broker, worker = events.broker, start_worker(events.url, "--output", predictions.url)
    with Traffic(events) as traffic:
        for number in range(rounds):
            publishes(worker)
            warnings = worker.log.count(WAITING)
            broker.stop() if number % 2 else broker.kill()
            worker.says(WAITING, warnings + 1)
            broker.start()
        publishes(worker)
    assert predictions.values(len(traffic.records)) == piped(traffic.records)


@pytest.mark.soak
def test_a_long_outage_fails_the_health_check_and_loses_nothing(shaky, start_worker):
    events, predictions = shaky
    broker, copy = events.broker, events.sibling(f"{events.name}-copy")
    workers = [start_worker(events.url, "--output", predictions.url) for _ in range(2)]
    workers += [
        printer := start_worker(events.url),
        piper := start_worker("--output", copy.url, stdin=subprocess.PIPE),
    ]
    with Traffic(events) as traffic:
        predictions.messages(1000)
        eventually(lambda: all(w.get("/readyz")[0] == 200 for w in workers), "readiness")
        broker.kill()
        piper.process.stdin.write(json_lines(rows(100)).encode())
        piper.process.stdin.flush()
        eventually(lambda: all(w.get("/healthz")[0] == 503 for w in workers), "ill health", seconds=45)
        time.sleep(45)  # past the transaction's timeout
        assert [worker.get("/healthz")[0] for worker in workers] == [503] * 4
        broker.start()
        eventually(lambda: all(w.get("/healthz")[0] == 200 for w in workers), "good health")
    expected = piped(traffic.records)
    assert predictions.values(len(expected)) == printer.printed(len(expected)) == expected
    assert copy.values(100) == piped(rows(100))
    broker.kill()
    for worker in workers:
        worker.stop()


@pytest.mark.soak
def test_the_nodes_of_a_cluster_fail_in_turn(broker_tools, tmp_path, start_worker):
    replicated = {f"{log}.replication.factor": "3" for log in ("offsets.topic", "transaction.state.log")}
    spread = {f"{log}.num.partitions": "6" for log in ("offsets.topic", "transaction.state.log")}
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(Broker(tmp_path / "0", settings=replicated | spread))
        nodes = [stack.enter_context(Broker(tmp_path / name, joining=first)) for name in "12"]
        events, predictions = Topic(first, "events").create(6, replicas=3), Topic(first, "predictions")
        source = f"kafka://{nodes[0].address},{nodes[1].address}/events"
        arguments = [source, "--output", nodes[0].url("predictions"), "--shards", 3, "--group", "cluster"]
        workers = [start_worker(*arguments, "--log-format", "json") for _ in range(2)]
        with Traffic(events) as traffic:
            for node, end in zip(nodes, (Broker.kill, Broker.stop), strict=True):
                predictions.messages(len(traffic.records) + 100)
                end(node)
                predictions.messages(len(traffic.records) + 100)
                node.start()
                time.sleep(5)  # to catch up, and be in sync again
        sent = sorted(record["id"] for record in traffic.records)
        assert sorted(line["id"] for line in predictions.values(len(sent))) == sent
        for worker in workers:
            worker.stop()
        state = events.sibling("cluster.state")
        assert sum(state.inspected("--shard", shard)["rows"] for shard in range(3)) == len(sent)
        assert [message.key for message in state.messages()] == [b"snapshot"] * 3


@pytest.mark.parametrize("model", ["gnbc", pytest.param("blend", marks=pytest.mark.soak)])
def test_heavy_work_on_a_backlog_causes_no_rebalance(events, predictions, start_worker, model):
    draw = random.Random(2)
    records = [{**row, **{f"c{n}": draw.randrange(4) for n in range(100)}} for row in rows(8000)]
    worker = start_worker(events.create().publish(records).url, "--output", predictions.url, model=model)
    eventually(lambda: worker.get("/readyz")[0] == 200, "readiness")
    eventually(lambda: worker.get("/healthz")[0] != 200 or published(worker) == len(records), "the backlog")
    assert published(worker) == len(records)
    assert worker.log.count("serving shard") == 1
