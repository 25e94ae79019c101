"""A job's topics, frozen with their offsets, and scripts of what then befalls the job."""

import asyncio
import base64
import itertools
import json
from operator import attrgetter

from aiokafka import AIOKafkaProducer

from tests.frozen.folders import described
from tests.kafka.support import Topic, eventually

# A state names the cluster that its offsets belong to.
CLUSTER_ID = "c3RyZWFtbmItZnJvemVuIQ"
_KEEP = {"retention.ms": "-1"}
# So that even a small snapshot is cut into chunks.
_SETTINGS = {"state": _KEEP | {"max.message.bytes": "4000"}}
_SOURCES = ("events", "labels")
_SINKS = ("predictions", "rejects")


class Job:
    """`plan` names its group, and gives the options and each topic's number of partitions."""

    def __init__(self, broker, plan, start_worker):
        self.topics = {
            role: Topic(broker, f"{plan['group']}.{role}").create(partitions, _SETTINGS.get(role, _KEEP))
            for role, partitions in plan["partitions"].items()
        }
        self._broker, self._plan, self._start_worker = broker, plan, start_worker
        self._worker = None
        # The offset that the group must reach, in each partition that a script has added to.
        self._ends = {}

    def play(self, script):
        """Each step waits until the worker has committed all input, so that the order is the script's."""
        for step in script:
            if step == "start":
                self._start()
            elif step in ("stop", "kill"):
                getattr(self._worker, step)()
                self._worker = None
            else:
                self._publish(**step)
            if self._worker:
                eventually(self._caught_up, "the worker's commit")

    def carry_on(self):
        """What users see before and after the plan's script."""
        before = self._described()
        self.play(self._plan["script"])
        published = {
            role: [[m.partition, m.key.decode(), json.loads(m.value)] for m in self._messages(role)]
            for role in _SINKS
        }
        return {"before": before, "after": self._described(), **published}

    def freeze(self):
        """Every message. Only a source's times matter, and the script has set those."""
        return [
            {
                "role": role,
                "partition": message.partition,
                "offset": message.offset,
                "time": message.timestamp if role in _SOURCES else None,
                "key": message.key.decode(),
                "value": base64.b64encode(message.value).decode(),
            }
            for role in self.topics
            for message in self._messages(role)
        ]

    def thaw(self, frozen):
        """Put each message back at its offset."""
        for (role, partition), group in itertools.groupby(frozen, lambda m: (m["role"], m["partition"])):
            topic, messages = self.topics[role], list(group)
            if deleted := messages[0]["offset"]:
                topic.publish([b""] * deleted, partition=partition).delete_before(deleted, partition)
            asyncio.run(self._send(topic, messages, in_transactions=role not in _SOURCES))
        eventually(lambda: self.freeze() == frozen, "the messages to be back at their offsets", 20)

    async def _send(self, topic, messages, in_transactions):
        async with AIOKafkaProducer(
            bootstrap_servers=self._broker.address,
            transactional_id=topic.name if in_transactions else None,
            retry_backoff_ms=20,
            max_batch_size=2000,
        ) as producer:
            # The mark that ends a transaction takes an offset, so each gap is where one ended.
            for _, run in itertools.groupby(enumerate(messages), lambda pair: pair[1]["offset"] - pair[0]):
                if in_transactions:
                    await producer.begin_transaction()
                for _, m in run:
                    value = base64.b64decode(m["value"])
                    await producer.send(topic.name, value, m["key"].encode(), m["partition"], m["time"])
                await (producer.commit_transaction() if in_transactions else producer.flush())

    def _start(self):
        urls = {role: topic.url for role, topic in self.topics.items()}
        options = [
            "--output",
            urls["predictions"],
            "--group",
            self._plan["group"],
            *self._plan["options"].split(),
        ]
        labels = ["--labels", urls["labels"]] if "labels" in urls else []
        self._worker = self._start_worker(urls["events"], *options, *labels, model=self._plan["model"])
        self._worker.says("serving shard", times=self._plan["partitions"]["state"])

    def _publish(self, role, partition, time, records):
        """A record that is text is no JSON object, and is refused."""
        messages = [record.encode() if isinstance(record, str) else record for record in records]
        times = [time + 1000 * row for row in range(len(records))]
        self.topics[role].publish(messages, partition=partition, times=times)
        self._ends[role, partition] = sum(m.partition == partition for m in self._messages(role))

    def _caught_up(self):
        assert self._worker.process.poll() is None, self._worker.log
        return all(
            self.topics[role].group_offsets(self._plan["group"]).get(partition) == end
            for (role, partition), end in self._ends.items()
        )

    def _messages(self, role):
        return sorted(self.topics[role].messages(), key=attrgetter("partition", "offset"))

    def _described(self):
        shards = range(self._plan["partitions"]["state"])
        return [
            {"description": described(self.topics["state"].inspected("--shard", shard))} for shard in shards
        ]
