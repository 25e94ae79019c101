"""A shard's engine, as it was at its last committed transaction."""

import contextlib
import logging
import time
from dataclasses import dataclass

from streamnb.connectors.call_thread import CallThread
from streamnb.connectors.delivery import Deadlines
from streamnb.connectors.kafka.fetcher import GapError
from streamnb.connectors.kafka.offset_range import OffsetRange
from streamnb.connectors.kafka.source import parse_messages
from streamnb.connectors.kafka.state_log import Layout, StateLog, read_state_log
from streamnb.core.errors import StreamnbError, UsageError
from streamnb.core.saved import Snapshot
from streamnb.daemon.job import Job
from streamnb.daemon.kafka.job_topics import JobTopics
from streamnb.daemon.kafka.range_journal import positions_after, reread
from streamnb.daemon.processor import Processor
from streamnb.daemon.progress import INPUT, LABELS, SHARD_TOPICS, Progress
from streamnb.daemon.saved_engine import FolderState, open_state
from streamnb.daemon.wiring import hints_for
from streamnb.engine.engine import Engine
from streamnb.engine.late_labels.segments import NoRoomError
from streamnb.engine.late_labels.spilled_rows import segment_names
from streamnb.formats.framing.messages import MessageReader
from streamnb.formats.parsed import Hints
from streamnb.storage.codec import decode_snapshot
from streamnb.storage.failures import explained
from streamnb.storage.segment_folder import SegmentFolder
from streamnb.telemetry.version import VERSION

log = logging.getLogger("streamnb")


@dataclass
class TakenOver:
    engine: Engine
    progress: Progress
    layout: Layout
    # Whether the state topic, as it stands, would lead to this same engine and settings again.
    saved: bool = False
    redo_seconds: float = 0.0


def shard_snapshot(engine: Engine, progress: Progress, topics: JobTopics) -> Snapshot:
    return progress.added_to(engine.snapshot()).adding(SHARD_TOPICS, {"topics": topics.identity})


async def preview(job: Job, topics: JobTopics, thread: CallThread) -> Engine:
    """An engine like the shards', so that wrong settings are refused now and not at a failover."""
    state = await read_state_log(topics.state, 0) if topics.state.partitions else StateLog()
    snapshot = await thread.run(_last_snapshot, state, topics)
    if snapshot is None:
        return await thread.run(lambda: _restore(job, seed.snapshot if (seed := _seed(job)) else None, None))
    try:
        return await thread.run(_restore, job, snapshot, None)
    except UsageError as error:
        raise UsageError(f"{error} under a new --group") from None


async def recover(
    job: Job, topics: JobTopics, shard: int, thread: CallThread, segments: SegmentFolder
) -> TakenOver:
    """The last owner must have been fenced, or it could commit more after we have looked."""
    try:
        state = await read_state_log(topics.state, shard, lambda data: segments.write([memoryview(data)]))
    except NoRoomError as error:
        raise StreamnbError(f"shard {shard} has waiting rows on disk, and {error}: give --spill") from None
    snapshot = await thread.run(_last_snapshot, state, topics)
    if snapshot is None:
        return await thread.run(_begin, job, topics, shard, segments, state.layout)
    progress = Progress.of(snapshot)
    # Our entries must not follow another release's snapshot, which that release would take for its own.
    current = snapshot.release == VERSION and snapshot.read(SHARD_TOPICS)["topics"] == topics.identity
    settings = progress.engine_config
    engine = await thread.run(Engine.restore, settings, snapshot, segments)
    started = time.monotonic()
    whole = await _redo(job, topics, state, engine, Hints(**progress.hints), thread)
    redo_seconds = time.monotonic() - started if state.entries else 0.0
    if state.entries:
        progress.positions, progress.blank = positions_after(state.entries), False
    if settings != job.engine:
        engine = await thread.run(lambda: _restore(job, engine.snapshot(), segments))
        progress.redo_with(job.engine, hints_for(engine.config))
    return TakenOver(
        engine, progress, state.layout, whole and current and settings == job.engine, redo_seconds
    )


def _last_snapshot(state: StateLog, topics: JobTopics) -> Snapshot | None:
    """None unless the shard has consumed something, or was seeded."""
    if not state.snapshot:
        return None
    snapshot = decode_snapshot(bytes(state.snapshot))
    if Progress.of(snapshot).blank and not state.entries:
        return None
    for channel, saved in snapshot.read(SHARD_TOPICS)["topics"].items():
        if (given := topics.identity.get(channel)) != saved:
            raise UsageError(
                f"the state of group {topics.group} has {saved} as its {channel}, not {given or 'none'}: "
                "name that again, or start afresh under a new --group"
            )
    return snapshot


def _restore(job: Job, snapshot: Snapshot | None, segments: SegmentFolder | None) -> Engine:
    if snapshot is None:
        return Engine(job.engine, segments)
    return Engine.restore(job.engine, snapshot, segments)


def _seed(job: Job) -> FolderState | None:
    folder = job.state
    if folder is not None and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        return open_state(folder, job.spill)
    if not job.engine.learn:
        raise UsageError("--no-learn needs a trained model, and this group has none: give one with --state")
    return None


def _begin(job: Job, topics: JobTopics, shard: int, segments: SegmentFolder, layout: Layout) -> TakenOver:
    progress = Progress(blank=True)
    if (seed := _seed(job)) is not None:
        log.info("shard %d starts from the model in %s", shard, job.state)
        progress.blank = False
        with explained(f"cannot copy the waiting rows to {segments.path.parent}"):
            segments.take_in(seed.segments, segment_names(seed.snapshot))
        # A model that was trained on these very topics must not learn the same records twice.
        for channel in topics.sources:
            key = topics.identity[channel]
            offsets = Progress.of(seed.snapshot).position(channel).get(key, {})
            own = {name: offset for name, offset in offsets.items() if int(name) % topics.shards == shard}
            progress.move(channel, {key: own})
            if own and channel == INPUT:
                log.info("shard %d goes on after the messages that this model has read", shard)
    elif job.state is not None:
        log.warning("shard %d starts with an empty model: there is none in %s", shard, job.state)
    engine = _restore(job, seed.snapshot if seed else None, segments)
    progress.redo_with(job.engine, hints_for(engine.config))
    return TakenOver(engine, progress, layout)


async def _redo(
    job: Job, topics: JobTopics, state: StateLog, engine: Engine, hints: Hints, thread: CallThread
) -> bool:
    """Give the engine the journalled messages again, with no output. Returns whether all were still there."""
    processor, messages = Processor(engine), MessageReader(hints)

    def step(channel: str, offset_range: OffsetRange, deadlines: Deadlines) -> None:
        for parsed in parse_messages(messages, offset_range):
            processor.process(parsed, channel == LABELS, deadlines)

    try:
        async with contextlib.aclosing(reread(state.entries, topics.sources)) as offset_ranges:
            async for channel, offset_range, deadlines in offset_ranges:
                await thread.run(step, channel, offset_range, deadlines)
    except GapError as error:
        gap = f"{error.gap}, and the model has yet to learn them again after a crash"
        if not job.skip_gap:
            raise GapError(gap) from None
        log.warning("%s; it goes on without what it had learned from there on", gap)
        return False
    return True
