"""Engines into and out of a state folder."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from streamnb.core.errors import UsageError
from streamnb.core.saved import Snapshot
from streamnb.daemon.job import Job
from streamnb.daemon.processor import Processed, Processor
from streamnb.daemon.progress import LABELS, SPILL_FOLDER, from_entry
from streamnb.daemon.provisional import journalled_steps, saved_progress, settle
from streamnb.engine.engine import Engine
from streamnb.engine.late_labels.segments import LostSegmentError
from streamnb.engine.late_labels.spilled_rows import segment_names, without_segments
from streamnb.formats.parsed import Hints
from streamnb.formats.writers.predictions import Writer
from streamnb.storage.codec import encode_snapshot
from streamnb.storage.folder import Save, StateFolder, last_save
from streamnb.storage.segment_folder import SegmentFolder
from streamnb.storage.spill_places import SavedSegments, ScratchSegments, saved_segments_path

log = logging.getLogger("streamnb")


class FolderState(NamedTuple):
    snapshot: Snapshot
    segments: SegmentFolder  # where to read those that it names


def open_state(folder: Path, spill: Path | None = None) -> FolderState:
    """The newest state, with the journal applied. It changes nothing, and works beside a running job."""
    if not folder.is_dir():
        raise UsageError(f"there is no state in {folder}: no such folder")
    with last_save(folder) as save:
        if save is None:
            raise UsageError(f"there is no state in {folder}")
        recovery = Recovery(save, ScratchSegments(spill, beside=segments_path(folder, save.snapshot)))
        try:
            recovery.settle()
            for _ in recovery.redo():
                pass
        except LostSegmentError:
            # A job that has saved again deletes segments, and its new save is ahead of the old journal.
            with last_save(folder) as newer:
                if newer is None or newer.number == save.number:
                    raise
                return FolderState(newer.snapshot, SegmentFolder(segments_path(folder, newer.snapshot)))
        return FolderState(recovery.snapshot(), recovery.segments)


def read_state(folder: Path) -> Snapshot:
    return open_state(folder).snapshot


def write_state(folder: Path, snapshot: Snapshot, source: SegmentFolder | None = None) -> None:
    """Make `snapshot` the folder's newest state. Refused while a job is using the folder.

    Its segments come from `source`, unless the folder has them.
    """
    with StateFolder(folder) as state:
        were = segments_path(folder, snapshot)
        segments = SavedSegments(folder, None, were)
        if segments.path != were:
            segments = SavedSegments(folder, folder, were)
        try:
            segments.resume(segment_names(snapshot), source)
        except LostSegmentError as error:
            log.warning("%s; the state is saved without the waiting rows that were on disk", error)
            snapshot = without_segments(snapshot)
        segments.begin_save(segment_names(snapshot))
        segments.sync()
        state.write(state.next_number(), encode_snapshot(with_segments_path(snapshot, segments)))


def segments_path(folder: Path, snapshot: Snapshot) -> Path:
    recorded = snapshot.read(SPILL_FOLDER)["path"] if SPILL_FOLDER.name in snapshot.sections else None
    return saved_segments_path(folder, recorded)


def with_segments_path(snapshot: Snapshot, segments: SavedSegments) -> Snapshot:
    if segments.recorded is not None:
        return snapshot.adding(SPILL_FOLDER, {"path": segments.recorded})
    return Snapshot({name: saved for name, saved in snapshot.sections.items() if name != SPILL_FOLDER.name})


class Recovery:
    """Brings a save up to date with its journal."""

    def __init__(self, save: Save, segments: SegmentFolder) -> None:
        self.segments = segments
        self.progress, self.journalled = saved_progress(save)
        self._save, self._snapshot = save, save.snapshot
        self._engine: Engine | None = None

    def settle(self, job: Job | None = None) -> None:
        """Call first: applies the provisional records that stand. See `provisional.settle`."""
        for record in settle(self.progress, job):
            engine = Engine.restore(record.config(self.progress), self._snapshot, self.segments)
            record.apply(engine, self.progress)
            self._snapshot = engine.snapshot()

    def redo(self, writer: Writer | None = None) -> Iterator[tuple[Processed, bytes]]:
        """Do each journalled step again, and yield its outcome and its lines of rejects."""
        if not self.journalled:
            return
        self._engine = Engine.restore(self.progress.engine_config, self._snapshot, self.segments)
        processor, hints = Processor(self._engine, writer), Hints(**self.progress.hints)
        for entry in journalled_steps(self._save):
            step = from_entry(entry, hints)
            self.progress.move(step.channel, step.position)
            self.progress.blank = False
            self._engine.count_refused(step.unreadable)
            yield processor.process(step.parsed, step.channel == LABELS, step.deadlines), step.reject_lines

    def snapshot(self) -> Snapshot:
        return self.progress.added_to(self._engine.snapshot() if self._engine else self._snapshot)
