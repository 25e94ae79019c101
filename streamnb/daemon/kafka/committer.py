"""A shard's transactions: whatever was classified during one commit goes into the next."""

import logging
from dataclasses import dataclass

import numpy as np

from streamnb.connectors.base import Lines
from streamnb.connectors.delivery import Delivery
from streamnb.connectors.kafka.line_messages import lines_as_messages
from streamnb.connectors.kafka.offset_range import OffsetRange
from streamnb.connectors.kafka.producer import Destination, MessageSet, Producer
from streamnb.connectors.kafka.state_log import entry_messages, snapshot_messages
from streamnb.core.errors import StreamnbError
from streamnb.daemon.kafka.job_topics import STATE, JobTopics
from streamnb.daemon.kafka.range_journal import JournalledRange, entry_for
from streamnb.daemon.processor import Processed
from streamnb.daemon.progress import OUTPUT, REJECTS, Progress
from streamnb.daemon.reporter import Reporter
from streamnb.formats.writers.records import reject_lines
from streamnb.telemetry.monitor import Monitor

log = logging.getLogger("streamnb")


@dataclass(frozen=True)
class Work:
    """One step of the engine, ready to be committed."""

    role: str
    delivery: Delivery
    processed: Processed
    range: JournalledRange | None
    message_sets: list[MessageSet]
    reject_lines: bytes

    @classmethod
    def of(
        cls,
        role: str,
        delivery: Delivery,
        offset_range: OffsetRange,
        processed: Processed,
        destinations: dict[str, Destination],
    ) -> "Work":
        """`offset_range` holds the delivery's messages, and no others."""
        message_sets = [
            lines_as_messages(Lines(processed.lines, processed.positions, offset_range), destinations[OUTPUT])
        ]
        rejects = reject_lines(processed.rejects, delivery.source, delivery.unit)
        if rejects and REJECTS in destinations:
            positions = np.array([reject.position for reject in processed.rejects])
            message_sets.append(
                lines_as_messages(Lines(rejects, positions, offset_range), destinations[REJECTS])
            )
        return cls(
            role,
            delivery,
            processed,
            JournalledRange.of(role, offset_range) if len(offset_range) else None,
            message_sets,
            rejects,
        )

    @property
    def size(self) -> int:
        return len(self.processed.lines) + len(self.reject_lines) + len(self.delivery.parsed.batch.text)


class Committer:
    def __init__(
        self, topics: JobTopics, destinations: dict[str, Destination], shard: int, monitor: Monitor
    ) -> None:
        self.producer = Producer(topics.state.cluster, f"{topics.group}.{shard}")
        self.published = False
        self._topics = topics
        self._state = destinations[STATE]
        self._shard = shard
        self._reporter = Reporter(monitor)

    async def commit(self, works: list[Work], progress: Progress, snapshot: bytes | None = None) -> None:
        """`progress` and `snapshot` must be as of the end of `works`."""
        # 1. The model's progress: the model itself, or the way to make it again from the last snapshot.
        if snapshot is None:
            ranges = [work.range for work in works if work.range]
            state = entry_messages(self._state, self._shard, entry_for(ranges, progress.positions))
        else:
            state = snapshot_messages(self._state, self._shard, snapshot)
        # 2. A file is outside the transaction, so it goes first: a crash repeats rejects, and loses none.
        if rejects := b"".join(work.reject_lines for work in works):
            await self._topics.append_rejects(rejects)
        # 3. Predictions, rejects, progress and the group's offsets, all or nothing.
        message_sets = [state, *(message_set for work in works for message_set in work.message_sets)]
        written = await self.producer.commit(message_sets, self._topics.group, self._group_offsets(progress))
        self.published |= bool(works)
        for work in works:
            delivery = work.delivery
            self._reporter.published(
                work.processed, delivery.arrived, delivery.source, delivery.unit, self._shard
            )
        # 4. A committed snapshot replaces all before it.
        if snapshot is not None:
            await self._delete_before(written[self._state.topic, self._shard])

    async def close(self) -> None:
        self._reporter.close()
        await self.producer.stop()

    def _group_offsets(self, progress: Progress) -> dict[tuple[str, int], int]:
        """For tools that show a group's lag. We never read them back."""
        topics = self._topics
        return {
            (topic.name, int(partition)): offset
            for role, topic in topics.sources.items()
            if topic.cluster_id == topics.state.cluster_id
            for partition, offset in progress.position(role)[topics.identity[role]].items()
        }

    async def _delete_before(self, offset: int) -> None:
        try:
            await self._topics.state.delete_before(self._shard, offset)
        except StreamnbError as error:
            log.warning("topic %s grows until old state can be deleted: %s", self._state.topic, error)
