"""Python's side of the join: room for the kernel, and what it cannot see to itself."""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from streamnb.core import limits
from streamnb.core.batch import Batch
from streamnb.core.errors import UsageError
from streamnb.core.hashing import column_key
from streamnb.core.saved import Saved
from streamnb.engine.config import EngineConfig
from streamnb.engine.counters import EARLY_SLOT, Ledger
from streamnb.engine.late_labels import join_kernel
from streamnb.engine.late_labels.deadlines import NEVER, Join, thin_sample
from streamnb.engine.late_labels.waiting_rows import LABEL, Pending
from streamnb.engine.roles.label_book import NO_LABEL
from streamnb.engine.roles.row_roles import RowRoles
from streamnb.engine.steps import Steps
from streamnb.features.timestamps import read_times

_STEPS = 2_048
_CELLS = 1 << 15
_TEXT_PER_CELL = 32


class Joiner(Saved):
    unsaved = ("timed",)

    def __init__(self, config: EngineConfig, rows: RowRoles, ledger: Ledger) -> None:
        self._config, wait = config, config.wait
        self.timed = wait is not None and wait.unit == "seconds"
        self._names: dict[int, str] = {}
        self._warnings: dict[str, str] = {}
        self._cells = _CELLS
        # A released row was read from an earlier batch, whose names are gone.
        self.column_names: list[str] = []
        self.join = state = Join()
        state.rows, state.ledger, state.default, state.delay = rows, ledger, NO_LABEL, config.delay
        state.wait_rows = int(min(wait.amount, NEVER)) if wait and not self.timed else NEVER
        state.wait_seconds = wait.amount if wait and self.timed else math.inf
        state.most_rows, state.most_bytes = config.pending_rows, config.pending_bytes
        state.ready, state.share, state.clock, state.doubted_time = -1, 1.0, math.nan, math.nan
        state.pending = Pending(config.pending_rows, config.pending_bytes)
        state.steps = Steps(Batch(0, 0), 0, config.explain)

    @property
    def active(self) -> bool:
        """Whether even rows that bring their own labels must go through the join."""
        state = self.join
        return (
            self.timed
            or state.default != NO_LABEL
            or bool(state.pending.rows or state.delay or state.ledger.early_waiting or state.ledger.resent)
        )

    def resume(self) -> None:
        """Call after loading."""
        state, pending = self.join, self.join.pending
        for index in (pending.index, pending.columns, state.ledger.early, state.ledger.finished):
            index.relink()
        pending.compact()
        self._names = {column_key(name): name for name in self.column_names}
        if not self._config.learn and not self._config.delay:
            # Labels that earlier runs hold back for a deadline are left for a run that can learn them.
            state.held_before = state.ledger.predictions
        if self._config.wait is None:
            state.share = 1.0
        if not self.timed or pending.timed_entries < pending.index.used:
            # Rows that have no time begin their wait with the next record that has one.
            state.clock, pending.timed_entries = math.nan, pending.index.used if self.timed else 0

    def prepare_to_save(self) -> None:
        self.join.pending.compact()
        self.column_names = list(self._names.values())

    def void(self, slot: int) -> None:
        """The slot has passed to another label, so what is held under it has lost its meaning."""
        state = self.join
        held = state.pending.index.used_notes[:, LABEL], state.ledger.early.used_notes[:, EARLY_SLOT]
        for labels in held:
            labels[labels == slot] = NO_LABEL

    def begin(self, batch: Batch) -> None:
        if self.timed:
            self.join.timed_row = -1
            self.join.times = np.zeros(1) if self.join.rows.labels_only else self._event_times(batch)

    def steps(self, start: int, stop: int) -> Iterator[Steps]:
        """The steps for a stretch of the batch in hand, in portions. Carry out each before the next."""
        state = self.join
        state.row, state.stop = start, stop
        self._learn_names(state.rows.batch.names)
        status = -1
        while status != join_kernel.DONE:
            batch = self._empty_batch()
            status = join_kernel.join_rows(state)
            if batch.rows:
                yield state.steps
            if status == join_kernel.STEPS_FULL and not batch.rows:
                self._cells *= 2
            elif status == join_kernel.NO_ROOM:
                state.pending.compact(state.room_needed)
            elif status == join_kernel.CROWDED:
                self._thin()
            elif status == join_kernel.EARLY_FULL:
                state.ledger.tidy_early()
            elif status == join_kernel.SWEEP:
                state.ledger.sweep_early()

    def take_warnings(self) -> list[str]:
        """Each kind is given once."""
        warnings = [message for message in self._warnings.values() if message]
        if warnings:
            self._warnings = dict.fromkeys(self._warnings, "")
        return warnings

    def _empty_batch(self) -> Batch:
        state = self.join
        if len(state.steps.work.batch.column) < self._cells:
            state.steps = Steps(Batch(_STEPS, self._cells), _STEPS, self._config.explain)
            state.steps.work.batch.text = np.empty(self._cells * _TEXT_PER_CELL, np.uint8)
        batch = state.steps.work.batch
        batch.rows, batch.names, state.text_end = 0, self._names, 0
        return batch

    def _learn_names(self, names: dict[int, str]) -> None:
        self._names.update(names)
        if len(self._names) > 2 * limits.COLUMNS + len(names):
            # The first names are the pending store's own columns; keys that come and go follow them.
            self._names = dict(itertools.islice(self._names.items(), limits.COLUMNS)) | names

    def _event_times(self, batch: Batch) -> np.typing.NDArray[np.float64]:
        column = self._config.time
        if column is None and not len(batch.time):
            raise UsageError(f"--label-wait {self._config.label_wait} needs --time, the column of event time")
        if column is None:
            return batch.time
        times = np.full(batch.rows, np.nan)
        read_times(batch, column_key(column), times)
        # A late label need not have a time, so only cells that are there and cannot be read are a fault.
        cells = slice(batch.offsets[batch.rows])
        spelled = (batch.column[cells] == column_key(column)) & (batch.end[cells] > batch.start[cells])
        unread = np.isnan(times)
        if spelled.sum() > batch.rows - unread.sum() or (unread.all() and math.isnan(self.join.clock)):
            self._warnings.setdefault(
                "time",
                f"some records have no readable time in {column!r}, and take the time of the one before:"
                " --time reads numbers and timestamps such as 2026-03-01T12:00:00Z",
            )
        return times

    def _thin(self) -> None:
        """Make room in a store that a wait has outgrown."""
        state, pending = self.join, self.join.pending
        size = f"{state.most_rows:,} rows or {state.most_bytes >> 20} MiB"
        if pending.oldest >= pending.matured:
            raise UsageError(f"--delay {state.delay} holds more than the pending store does ({size})")
        thin_sample(state)
        self._warnings.setdefault(
            "sample",
            f"--label-wait {self._config.label_wait} holds more than the pending store does ({size}):"
            " every row is still predicted, but only a hash sample of the ids waits and is learned",
        )
