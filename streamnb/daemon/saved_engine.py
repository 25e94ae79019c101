"""Engines into and out of a state folder."""

from collections.abc import Iterator
from pathlib import Path

from streamnb.core.errors import UsageError
from streamnb.core.saved import Snapshot
from streamnb.daemon.job import Job
from streamnb.daemon.processor import Processed, Processor
from streamnb.daemon.progress import LABELS, from_entry
from streamnb.daemon.provisional import journalled_steps, saved_progress, settle
from streamnb.engine.engine import Engine
from streamnb.formats.parsed import Hints
from streamnb.formats.writers.predictions import Writer
from streamnb.storage.codec import encode_snapshot
from streamnb.storage.folder import Save, StateFolder, last_save


def read_state(folder: Path) -> Snapshot:
    """The newest state, with the journal applied. It changes nothing, and works beside a running job."""
    if not folder.is_dir():
        raise UsageError(f"there is no state in {folder}: no such folder")
    with last_save(folder) as save:
        if save is None:
            raise UsageError(f"there is no state in {folder}")
        recovery = Recovery(save)
        recovery.settle()
        for _ in recovery.redo():
            pass
        return recovery.snapshot()


def write_state(folder: Path, snapshot: Snapshot) -> None:
    """Make `snapshot` the folder's newest state. Refused while a job is using the folder."""
    with StateFolder(folder) as state:
        state.write(state.next_number(), encode_snapshot(snapshot))


class Recovery:
    """Brings a save up to date with its journal."""

    def __init__(self, save: Save) -> None:
        self.progress, self.journalled = saved_progress(save)
        self._save, self._snapshot = save, save.snapshot
        self._engine: Engine | None = None

    def settle(self, job: Job | None = None) -> None:
        """Call first: applies the provisional records that stand. See `provisional.settle`."""
        for record in settle(self.progress, job):
            engine = Engine.restore(record.config(self.progress), self._snapshot)
            record.apply(engine, self.progress)
            self._snapshot = engine.snapshot()

    def redo(self, writer: Writer | None = None) -> Iterator[tuple[Processed, bytes]]:
        """Do each journalled step again, and yield its outcome and its lines of rejects."""
        if not self.journalled:
            return
        self._engine = Engine.restore(self.progress.engine_config, self._snapshot)
        processor, hints = Processor(self._engine, writer), Hints(**self.progress.hints)
        for entry in journalled_steps(self._save):
            step = from_entry(entry, hints)
            self.progress.move(step.channel, step.position)
            self.progress.blank = False
            self._engine.count_refused(step.unreadable)
            yield processor.process(step.parsed, step.channel == LABELS, step.deadlines), step.reject_lines

    def snapshot(self) -> Snapshot:
        return self.progress.added_to(self._engine.snapshot() if self._engine else self._snapshot)
