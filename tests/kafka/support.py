"""Kafka as a user's programs see it, through aiokafka's ordinary clients, and workers as real processes."""

import asyncio
import json
import random
import subprocess
import time

from aiokafka import AIOKafkaConsumer, AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewPartitions, NewTopic, RecordsToDelete
from aiokafka.errors import NodeNotReadyError

from tests.deploy.support import http_get
from tests.support import json_lines, run_command, start_command
from tools.broker import HOST, free_port

# Long enough for a first run to compile its kernels on a busy machine.
PATIENCE = 300


def rows(count, first=0):
    """Labelled rows on which every one that is lost, repeated or moved changes later probabilities."""
    made = []
    for number in range(first, first + count):
        draw = random.Random(number)
        colour, size = draw.choice("rgbk"), draw.randrange(100)
        label = "yes" if (colour in "rg") == (draw.random() < 0.85) else "no"
        made.append({"id": f"r{number}", "colour": colour, "size": size, "y": label})
    return made


def piped(records, *options):
    """What the pipe predicts."""
    result = run_command("run", "--model", "nb", *options, stdin=json_lines(records))
    assert result.returncode == 0, result.stderr
    return parse_lines(result.stdout)


def parse_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def eventually(probe, what, seconds=PATIENCE):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return found


class Topic:
    def __init__(self, broker, name):
        self.broker, self.name, self.url = broker, name, broker.url(name)
        self._client = {"bootstrap_servers": broker.address}

    def sibling(self, name):
        return Topic(self.broker, name)

    def _administer(self, action):
        async def administer():
            admin = AIOKafkaAdminClient(**self._client)
            await admin.start()
            try:
                return await action(admin)
            finally:
                await admin.close()

        # The client picks any node, even one that a test has just killed. Nothing was sent to it.
        deadline = time.monotonic() + PATIENCE
        while True:
            try:
                return asyncio.run(administer())
            except NodeNotReadyError:
                if time.monotonic() > deadline:
                    raise

    def create(self, partitions=1, settings=None, replicas=1):
        wanted = NewTopic(self.name, partitions, replicas, topic_configs=settings)
        assert self._administer(lambda admin: admin.create_topics([wanted])).topic_errors[0][1] == 0
        eventually(self.exists, f"topic {self.name}")
        return self

    def exists(self):
        return self.name in self._administer(lambda admin: admin.list_topics())

    def grow(self, partitions):
        self._administer(lambda admin: admin.create_partitions({self.name: NewPartitions(partitions)}))

    def delete_before(self, offset, partition=0):
        doomed = {TopicPartition(self.name, partition): RecordsToDelete(offset)}
        self._administer(lambda admin: admin.delete_records(doomed))

    def group_offsets(self, group):
        found = self._administer(lambda admin: admin.list_consumer_group_offsets(group))
        return {place.partition: at.offset for place, at in found.items() if place.topic == self.name}

    def publish(self, messages, *, end=None, partition=None, times=None, **options):
        """A dict goes as JSON, keyed by its id; anything else as it is. `end` may be "commit" or "abort"."""

        async def publish():
            async with AIOKafkaProducer(
                **self._client,
                enable_idempotence=True,
                transactional_id=self.name if end else None,
                retry_backoff_ms=20,
                **options,
            ) as producer:
                if end:
                    await producer.begin_transaction()
                receipts = []
                for message, at in zip(messages, times or [None] * len(messages), strict=True):
                    key, value = b"raw", message
                    if isinstance(message, dict):
                        key, value = message.get("id", "").encode() or None, json.dumps(message).encode()
                    receipts.append(await producer.send(self.name, value, key, partition, at))
                await asyncio.gather(*receipts)
                if end:
                    await getattr(producer, f"{end}_transaction")()

        asyncio.run(publish())
        return self

    def messages(self, at_least=0):
        """All that a `read_committed` reader sees, once that is at least so many."""
        eventually(self.exists, f"topic {self.name}")

        async def read():
            found, deadline = [], time.monotonic() + PATIENCE
            async with AIOKafkaConsumer(
                self.name,
                **self._client,
                isolation_level="read_committed",
                auto_offset_reset="earliest",
                fetch_max_wait_ms=50,
            ) as consumer:
                while True:
                    for records in (await consumer.getmany(timeout_ms=50)).values():
                        found += records
                    if len(found) >= at_least and consumer.assignment():
                        ends = await consumer.end_offsets(list(consumer.assignment()))
                        if all([await consumer.position(place) >= end for place, end in ends.items()]):
                            return found
                    assert time.monotonic() < deadline, f"{self.name} has {len(found)} of {at_least} messages"

        return asyncio.run(read())

    def values(self, at_least=0):
        return [json.loads(message.value) for message in self.messages(at_least)]

    def inspected(self, *options):
        result = run_command("inspect", self.url, "--json", *options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)


class Worker:
    """A `streamnb run` process, with its stdout and stderr in files."""

    def __init__(self, folder, *arguments, model="nb", env=None, stdin=subprocess.DEVNULL):
        self.port = free_port()
        self._out, self._log = folder / f"{self.port}.out", folder / f"{self.port}.log"
        options = ["--model", model, "--listen", f"{HOST}:{self.port}"]
        with self._out.open("wb") as out, self._log.open("wb") as log:
            self.process = start_command(
                "run", *arguments, *options, env=env, stdin=stdin, stdout=out, stderr=log
            )

    @property
    def log(self):
        return self._log.read_text()

    def printed(self, at_least):
        eventually(lambda: self._out.read_text().count("\n") >= at_least, f"{at_least} lines")
        return parse_lines(self._out.read_text())

    def says(self, words, times=1):
        eventually(lambda: self.log.count(words) >= times or self.process.poll() is not None, repr(words))
        assert self.log.count(words) >= times, self.log

    def get(self, path):
        return http_get(self.port, path)

    def stop(self):
        self.process.terminate()
        assert self.process.wait(PATIENCE) == 0, self.log

    def kill(self):
        self.process.kill()
        self.process.wait()
