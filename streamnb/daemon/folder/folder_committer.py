"""Committing to sinks and a state folder. Without a folder, only the sinks are left.

A step is journalled as it is staged, and then written. A snapshot records how far the sinks had got.
"""

import functools
import time
from collections.abc import Callable
from typing import NamedTuple

from streamnb.connectors.base import Lines
from streamnb.connectors.call_thread import CallThread
from streamnb.connectors.delivery import Deadlines, Delivery
from streamnb.core.errors import StreamnbError
from streamnb.daemon.loop.committer import LoadedEngine, Unsaved, WriteSnapshot
from streamnb.daemon.processor import Processed
from streamnb.daemon.progress import to_entry
from streamnb.daemon.rejects import rejects_as_lines
from streamnb.daemon.reporter import Reporter
from streamnb.daemon.saved_engine import with_segments_path
from streamnb.daemon.wiring import Connections
from streamnb.engine.late_labels.spilled_rows import segment_names
from streamnb.storage.codec import encode_in_pieces
from streamnb.storage.folder import StateFolder
from streamnb.storage.spill_places import SavedSegments
from streamnb.telemetry.monitor import Monitor

# With the step in hand and the time that a save takes, a kill costs under three seconds of repeated work.
SAVE_SECONDS = 2.0
# A journal already holds a light stream's records, so its predictions are seldom held up for a snapshot.
JOURNALLED_SAVE_SECONDS = 30.0
# The engine waits once so many steps do.
_UNCOMMITTED_STEPS = 2
# The lines of so few rows are not worth a trip to another thread.
_FEW_ROWS = 1_024


class StagedLines(NamedTuple):
    delivery: Delivery
    processed: Processed
    # None for a large step, which is spelled while the engine gets on with the next.
    predictions: bytes | None
    rejects: Lines | None


class FolderCommitter:
    """Once the output's reader has gone, it calls `on_reader_gone` and drops all further predictions."""

    commits_while_saving = True

    def __init__(
        self,
        connections: Connections,
        folder: StateFolder | None,
        segments: SavedSegments | None,
        loaded: LoadedEngine,
        monitor: Monitor,
        on_reader_gone: Callable[[], object],
    ) -> None:
        self.keeps_state = folder is not None
        self._connections = connections
        self._folder, self._segments = folder, segments
        self._journal = folder if connections.needs_journal else None
        self._engine, self._thread, self._progress = loaded
        self._monitor = monitor
        self._reporter = Reporter(monitor)
        self._on_reader_gone = on_reader_gone
        self._speller, self._saver = CallThread("spell"), CallThread("save")
        self._small_step_writer, self._large_step_writer = connections.new_writer(), connections.new_writer()
        self._stepped = self._reader_gone = False

    def stage(self, channel: str, delivery: Delivery, processed: Processed) -> StagedLines:
        self._stepped = True
        rejects = rejects_as_lines(delivery, processed.rejects) if self._connections.rejects else None
        predictions = (
            self._small_step_writer.write(processed.step.runs) if delivery.rows <= _FEW_ROWS else None
        )
        # 1. What could not be read again goes into the journal, before anyone sees its predictions.
        if delivery.rows or processed.rejects or rejects:
            self._progress.blank = False
        elif delivery.deadlines is not Deadlines.CATCH_UP or self._progress.blank:
            return StagedLines(delivery, processed, predictions, rejects)
        if self._journal is not None:
            self._journal.journal(to_entry(delivery, channel, rejects.data if rejects else b""))
        return StagedLines(delivery, processed, predictions, rejects)

    async def commit(self, steps: list[StagedLines]) -> None:
        # 2. The rejects, then the predictions.
        for step in steps:
            with self._monitor.busy("writing predictions"):
                await self._write_rejects(step)
                await self._write_predictions(step)
            self._reporter.published(step.delivery, step.processed)

    async def take_snapshot(self, steps: list[StagedLines], last: bool) -> WriteSnapshot | None:
        # 3. All that the engine has answered is written, so that the snapshot and the sinks agree.
        await self.commit(steps)
        # If predictions were dropped, the last save stands, so that a rerun makes them again.
        if (folder := self._folder) is None or (self._reader_gone and self._journal is None):
            return None
        # 4. The snapshot is encoded, with where each sink stands. A new journal follows it.
        for channel, sink in self._connections.sinks.items():
            self._progress.move(channel, sink.position())
        with self._monitor.busy("saving"):
            number, encoded = await self._thread.run(self._encode, folder)
        return functools.partial(self._write_snapshot, folder, number, encoded, last)

    async def _write_snapshot(
        self, folder: StateFolder, number: int, encoded: list[bytes], last: bool
    ) -> None:
        with self._monitor.busy("saving"):
            # 5. The output must reach the disk before the snapshot that counts on it.
            await self._connections.flush()
            await self._saver.run(self._write, folder, number, encoded)
            # 6. No rerun would make up for damage to a job's last save, so it is kept twice.
            if last:
                await self._saver.run(self._write, folder, folder.next_number(), encoded)

    def is_full(self, uncommitted: list[StagedLines]) -> bool:
        return len(uncommitted) >= _UNCOMMITTED_STEPS

    def snapshot_due(self, uncommitted: list[StagedLines], unsaved: Unsaved) -> bool:
        waited = time.monotonic() - unsaved.snapshot_at
        if self._journal is None:
            return waited >= SAVE_SECONDS
        # Redoing a journal may take as long again as its steps did, since it has to be parsed.
        light = unsaved.engine_seconds < SAVE_SECONDS / 2
        return waited >= (JOURNALLED_SAVE_SECONDS if light else SAVE_SECONDS) or self._journal.journal_is_long

    def last_snapshot_due(self, unsaved: Unsaved) -> bool:
        """Even if nothing is unsaved, since the last is kept twice."""
        return self._stepped

    async def close(self) -> None:
        self._reporter.close()
        self._speller.close()
        # After a failure a call may still be under way, and the folder stays locked until it ends.
        await self._thread.wait()
        await self._saver.wait()
        self._saver.close()

    def _encode(self, folder: StateFolder) -> tuple[int, list[bytes]]:
        assert self._segments is not None
        snapshot = with_segments_path(self._progress.added_to(self._engine.snapshot()), self._segments)
        self._segments.begin_save(segment_names(snapshot))
        return folder.next_number(), encode_in_pieces(snapshot)

    def _write(self, folder: StateFolder, number: int, encoded: list[bytes]) -> None:
        assert self._segments is not None
        self._segments.sync()
        folder.write(number, *encoded)
        self._segments.end_save()

    async def _write_rejects(self, step: StagedLines) -> None:
        if step.rejects is not None and self._connections.rejects is not None:
            try:
                await self._connections.rejects.write(step.rejects)
            except BrokenPipeError:
                raise StreamnbError("nothing is reading --rejects any more") from None

    async def _write_predictions(self, step: StagedLines) -> None:
        if len(positions := step.processed.positions) and not self._reader_gone:
            runs = step.processed.step.runs
            data = step.predictions or await self._speller.run(self._large_step_writer.write, runs)
            try:
                await self._connections.output.write(Lines(data, positions, step.delivery.origin))
            except BrokenPipeError:
                self._reader_gone = True
                self._on_reader_gone()
