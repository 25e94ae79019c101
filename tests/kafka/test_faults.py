"""Exactly once, whatever is killed. Each test has a short form, and a long one for `make soak`."""

import asyncio
import json
import random
import re
import signal
import threading
import time

import pytest
from aiokafka import AIOKafkaProducer

from tests.kafka.support import Topic, eventually, piped, rows
from tools.broker import Broker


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


@rounds(2, 12)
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


@rounds(1, 5)
def test_the_broker_restarts(broker_tools, tmp_path, start_worker, rounds):
    with Broker(tmp_path / "broker") as broker:
        events, predictions = Topic(broker, "events").create(), Topic(broker, "predictions")
        worker = start_worker(events.url, "--output", predictions.url)
        with Traffic(events) as traffic:
            for number in range(rounds):
                publishes(worker)
                broker.stop() if number % 2 else broker.kill()
                worker.says("waiting for the Kafka broker", number + 1)
                broker.start()
            publishes(worker)
        assert predictions.values(len(traffic.records)) == piped(traffic.records)
        broker.kill()
        worker.says("waiting for the Kafka broker", rounds + 1)
        worker.stop()


@pytest.mark.soak
def test_a_long_outage_fails_the_health_check_and_loses_nothing(broker_tools, tmp_path, start_worker):
    with Broker(tmp_path / "broker") as broker:
        events, predictions = Topic(broker, "events").create(), Topic(broker, "predictions")
        workers = [start_worker(events.url, "--output", predictions.url) for _ in range(2)]
        with Traffic(events) as traffic:
            predictions.messages(1000)
            broker.kill()
            eventually(lambda: all(w.get("/healthz")[0] == 503 for w in workers), "ill health", seconds=45)
            time.sleep(45)  # past the transaction's timeout
            broker.start()
            eventually(lambda: all(w.get("/healthz")[0] == 200 for w in workers), "good health")
        assert predictions.values(len(traffic.records)) == piped(traffic.records)


@pytest.mark.parametrize("model", ["gnbc", pytest.param("blend", marks=pytest.mark.soak)])
def test_heavy_work_on_a_backlog_causes_no_rebalance(events, predictions, start_worker, model):
    draw = random.Random(2)
    records = [{**row, **{f"c{n}": draw.randrange(4) for n in range(100)}} for row in rows(8000)]
    worker = start_worker(events.create().publish(records).url, "--output", predictions.url, model=model)
    eventually(lambda: worker.get("/readyz")[0] == 200, "readiness")
    eventually(lambda: worker.get("/healthz")[0] != 200 or published(worker) == len(records), "the backlog")
    assert published(worker) == len(records)
    assert worker.log.count("serving shard") == 1
