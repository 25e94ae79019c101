"""Committing a shard in transactions: whatever was classified during one goes into the next."""

import asyncio
import functools
import logging
from typing import NamedTuple

from streamnb.connectors.base import Lines
from streamnb.connectors.delivery import Delivery
from streamnb.connectors.kafka.line_messages import lines_as_messages
from streamnb.connectors.kafka.offset_range import OffsetRange
from streamnb.connectors.kafka.producer import Destination, MessageSet, Producer, ProducerFailed
from streamnb.connectors.kafka.state_log import Layout, entry_messages, snapshot_messages
from streamnb.core.errors import StreamnbError
from streamnb.daemon.kafka.job_topics import STATE, JobTopics
from streamnb.daemon.kafka.range_journal import JournalledRange, entry_for
from streamnb.daemon.kafka.recovery import shard_snapshot
from streamnb.daemon.kafka.segment_shipper import SegmentShipper
from streamnb.daemon.loop.committer import LoadedEngine, Unsaved, WriteSnapshot
from streamnb.daemon.processor import Processed
from streamnb.daemon.progress import OUTPUT, REJECTS
from streamnb.daemon.rejects import rejects_as_lines
from streamnb.daemon.reporter import Reporter
from streamnb.engine.late_labels.spilled_rows import segment_names
from streamnb.formats.writers.predictions import JsonWriter
from streamnb.storage.codec import Frozen, freeze, pack
from streamnb.storage.segment_folder import SegmentFolder
from streamnb.telemetry.monitor import Monitor

log = logging.getLogger("streamnb")

# The engine waits once so much is uncommitted.
UNCOMMITTED_BYTES = 8 << 20
UNCOMMITTED_STEPS = 128
# A snapshot is due once whoever takes over would need about so long to redo the journal.
REDO_SECONDS = 4.0
# What a message adds to that, beside its step, to be fetched and parsed again.
REREAD_SECONDS = 1e-6
# Or else after a while, so that recovery needs no input that retention has removed. A large one waits longer.
SNAPSHOT_SECONDS = (30.0, 300.0)
SNAPSHOT_BYTES_PER_SECOND = 100_000


class StagedMessages(NamedTuple):
    delivery: Delivery
    processed: Processed
    journalled: JournalledRange | None
    message_sets: list[MessageSet]
    reject_lines: bytes
    size: int


class TransactionCommitter:
    """`producer` has the shard's transactional id, and was started before the engine was recovered."""

    keeps_state = True
    commits_while_saving = False

    def __init__(
        self,
        producer: Producer,
        topics: JobTopics,
        destinations: dict[str, Destination],
        loaded: LoadedEngine,
        monitor: Monitor,
        shard: int,
        segments: SegmentFolder,
        layout: Layout,
    ) -> None:
        self.published = False
        self._producer = producer
        self._topics, self._destinations = topics, destinations
        self._engine, self._thread, self._progress = loaded
        self._shipper = SegmentShipper(segments, layout, destinations[STATE], shard, self._commit_alone)
        self._shard = shard
        self._reporter = Reporter(monitor, shard)
        self._writer = JsonWriter()
        self._stepped_to: dict[tuple[str, int], int] = {}
        self._snapshot_bytes = 0

    def stage(self, channel: str, delivery: Delivery, processed: Processed) -> StagedMessages:
        taken, to = self._messages_in(channel, delivery), self._destinations
        predictions = self._writer.write(processed.step.runs)
        message_sets = [lines_as_messages(Lines(predictions, processed.positions, taken), to[OUTPUT])]
        rejects = rejects_as_lines(delivery, processed.rejects)
        if rejects and REJECTS in to:
            message_sets.append(lines_as_messages(rejects, to[REJECTS]))
        journalled = JournalledRange.of(channel, taken, delivery.deadlines)
        reject_lines = rejects.data if rejects else b""
        size = len(predictions) + len(reject_lines) + len(delivery.parsed.batch.text)
        self._progress.blank = False
        return StagedMessages(delivery, processed, journalled, message_sets, reject_lines, size)

    async def commit(self, steps: list[StagedMessages]) -> None:
        await self._transact(steps, None)

    async def take_snapshot(self, steps: list[StagedMessages], last: bool) -> WriteSnapshot:
        return functools.partial(self._transact, steps, await self._thread.run(self._freeze))

    async def _transact(self, steps: list[StagedMessages], frozen: Frozen | None) -> None:
        if self._producer.worn_out:
            raise ProducerFailed("the producer has sent as many messages as it can number")
        state_topic = self._destinations[STATE]
        # 1. The model's progress: the model itself, or the way to make it again from the last snapshot.
        if frozen is None:
            await self._shipper.ship_new()
            ranges = [step.journalled for step in steps if step.journalled]
            state = entry_messages(state_topic, self._shard, entry_for(ranges, self._progress.positions))
        else:
            snapshot = await asyncio.to_thread(pack, frozen)
            self._snapshot_bytes = len(snapshot)
            await self._shipper.prepare_snapshot(len(snapshot))
            state = snapshot_messages(state_topic, self._shard, snapshot)
        # 2. A file is outside the transaction, so it goes first: a crash repeats rejects, and loses none.
        if rejects := b"".join(step.reject_lines for step in steps):
            await self._topics.append_rejects(rejects)
        # 3. Predictions, rejects, progress and the group's offsets, all or nothing.
        message_sets = [state, *(message_set for step in steps for message_set in step.message_sets)]
        written = await self._producer.commit(message_sets, self._topics.group, self._group_offsets())
        self._shipper.count(state)
        self.published |= bool(steps)
        for step in steps:
            self._reporter.published(step.delivery, step.processed)
        # 4. A committed snapshot replaces all before it but the segments that it names.
        if frozen is not None:
            await self._delete_before(self._shipper.end_snapshot(written[state_topic.topic, self._shard]))

    async def _commit_alone(self, messages: MessageSet) -> int:
        (offset,) = (await self._producer.commit([messages], self._topics.group, {})).values()
        return offset

    def is_full(self, uncommitted: list[StagedMessages]) -> bool:
        size = sum(step.size for step in uncommitted)
        return len(uncommitted) >= UNCOMMITTED_STEPS or size >= UNCOMMITTED_BYTES

    def snapshot_due(self, uncommitted: list[StagedMessages], unsaved: Unsaved) -> bool:
        # A journal cannot lead across a gap.
        if any(step.delivery.origin.gap for step in uncommitted):
            return True
        shortest, longest = SNAPSHOT_SECONDS
        patience = min(max(shortest, self._snapshot_bytes / SNAPSHOT_BYTES_PER_SECOND), longest)
        redo_seconds = unsaved.step_seconds + unsaved.rows * REREAD_SECONDS
        return redo_seconds >= REDO_SECONDS or unsaved.age >= patience

    def last_snapshot_due(self, unsaved: Unsaved) -> bool:
        return unsaved.changed_at is not None

    def close(self) -> None:
        self._reporter.close()

    def _messages_in(self, channel: str, delivery: Delivery) -> OffsetRange:
        """The delivery may be any part of its origin: the one that follows the partition's last step."""
        origin: OffsetRange = delivery.origin
        offsets = delivery.resume(None)[self._topics.identity[channel]]
        start = self._stepped_to.get((channel, origin.partition), 0)
        stop = self._stepped_to[channel, origin.partition] = offsets[str(origin.partition)]
        return origin.between(start, stop)

    def _freeze(self) -> Frozen:
        snapshot = shard_snapshot(self._engine, self._progress, self._topics)
        self._shipper.begin_snapshot(segment_names(snapshot))
        return freeze(snapshot)

    def _group_offsets(self) -> dict[tuple[str, int], int]:
        """For tools that show a group's lag. We never read them back."""
        topics = self._topics
        return {
            (topic.name, int(partition)): offset
            for channel, topic in topics.sources.items()
            if topic.cluster_id == topics.state.cluster_id
            for partition, offset in self._progress.position(channel)[topics.identity[channel]].items()
        }

    async def _delete_before(self, offset: int) -> None:
        try:
            await self._topics.state.delete_before(self._shard, offset)
        except StreamnbError as error:
            log.warning("topic %s grows until old state can be deleted: %s", self._topics.state.name, error)
