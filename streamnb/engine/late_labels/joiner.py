"""Python's side of the join: room for the kernel, and what it cannot see to itself."""

import itertools
import math
from collections.abc import Iterable, Iterator

import numpy as np

from streamnb.core import limits
from streamnb.core.batch import Batch
from streamnb.core.errors import UsageError
from streamnb.core.hashing import column_key
from streamnb.core.saved import Saved
from streamnb.core.sections import At, Section
from streamnb.engine.config import EngineConfig, Wait
from streamnb.engine.counters import Counters
from streamnb.engine.late_labels import join_kernel
from streamnb.engine.late_labels.clock_state import EventClock
from streamnb.engine.late_labels.frozen_runs import FrozenRuns
from streamnb.engine.late_labels.join_state import NEVER, Join
from streamnb.engine.late_labels.known_ids import KnownIds
from streamnb.engine.late_labels.label_or_row import IdUse
from streamnb.engine.late_labels.receipts import Receipts
from streamnb.engine.late_labels.sampling import thin_sample
from streamnb.engine.late_labels.silence import Silence
from streamnb.engine.late_labels.store import WaitingStore
from streamnb.engine.roles.label_book import NO_LABEL
from streamnb.engine.roles.row_roles import RowRoles
from streamnb.engine.steps import Span, Steps
from streamnb.features.timestamps import read_times

_STEPS = 2_048
_CELLS = 1 << 15
_TEXT_PER_CELL = 32


class Joiner(Saved):
    # A released row was read from an earlier batch, whose names are gone.
    section = Section("waiting_columns", 2, names=At("_saved_names", list))

    def __init__(
        self,
        config: EngineConfig,
        roles: RowRoles,
        store: WaitingStore,
        counters: Counters,
        receipts: Receipts,
    ) -> None:
        self._config, self._timed, wait = config, config.timed, config.wait
        self._names: dict[int, str] = {}
        self._saved_names: list[str] = []
        self._warnings: dict[str, str] = {}
        self._cells = _CELLS
        self._in_place = Steps(Batch(0, 0), 0, config.explain)
        self.store = store
        self.join = join = Join()
        join.roles, join.waiting, join.counters = roles, store.table, counters
        join.ids = KnownIds(counters, receipts)
        join.id_use = IdUse(roles, store.table, join.ids)
        join.frozen = FrozenRuns()
        join.frozen.begin(not config.learn, 0)
        join.default, join.delay = NO_LABEL, config.delay
        join.wait_rows = int(min(wait.amount, NEVER)) if wait and not self._timed else NEVER
        join.clock = EventClock(wait.amount if wait and self._timed else math.inf)
        join.most_rows, join.most_bytes = config.pending_rows, config.pending_bytes
        join.keeps_rows, join.has_disk = wait is not None, store.limit > 0
        join.silence = Silence(config)
        join.ready, join.share = -1, 1.0
        join.oldest_number, join.oldest_start = -1, math.nan
        join.steps = Steps(Batch(0, 0), 0, config.explain)

    @property
    def active(self) -> bool:
        """Whether even rows that bring their own labels must go through the join."""
        join, counters = self.join, self.join.counters
        return (
            self._timed
            or join.default != NO_LABEL
            or bool(join.waiting.rows or join.delay or counters.early_waiting or counters.resent)
            or join.frozen.settled.used > 0
            or join.frozen.next_receipt >= 0
        )

    @property
    def label_room(self) -> int:
        return self.join.ids.early_room(self.join.silence.elapsed)

    def warm_up(self, samples: bool) -> None:
        """Run the kernels that a short stream does not reach. It spoils the state."""
        if samples:
            thin_sample(self.join, self.store)
        self.prepare_to_save()

    def prepare_to_save(self) -> None:
        self.store.prepare_to_save()
        self._saved_names = list(self._names.values())

    def restored(self, saved_wait: str | None) -> None:
        join = self.join
        join.ids.restored()
        join.id_use.restored()
        self._names = {column_key(name): name for name in self._saved_names}
        join.frozen.begin(not self._config.learn, join.counters.predictions)
        if self._config.learn and join.frozen.runs:
            join.frozen.next_receipt = 0
        if self._config.learn and self._config.default_label is None:
            join.waiting.unswept = 0
        join.keeps_rows |= saved_wait is not None
        if self._config.wait is None and saved_wait and (wait := Wait.parse(saved_wait)).unit == "seconds":
            # A frozen run keeps the time for the deadlines of the next learning one.
            self._timed, join.clock.wait = True, wait.amount
        if self._config.wait is None or self.store.limit_was_raised:
            join.share = 1.0
        if not self.store.restored(self._timed):
            # Rows that have no time begin their wait with the next record that has one.
            join.clock = EventClock(join.clock.wait)

    def forget_label(self, slot: int) -> None:
        """The slot has passed to another label, so what is held under it has lost its meaning."""
        self.store.forget_label(slot)
        self.join.ids.forget_label(slot)

    def begin(self, batch: Batch, labels_only: bool) -> None:
        self.join.timed_row = -1
        if self._timed:
            self.join.times = np.zeros(1) if labels_only else self._event_times(batch)
            if not labels_only:
                self.join.clock.listen_to(batch.id_prefix)
                self.join.clock.make_room(self.join.waiting.rows + batch.rows)

    def steps(self, batch: Batch, start: int, stop: int, serve: bool) -> Iterable[Span]:
        """The steps for some rows whose roles are read, in portions. Carry out each before the next."""
        roles = self.join.roles
        may_wait = serve and not roles.labels_given and (roles.needs_join or self.active)
        if roles.supervised and (may_wait or roles.labels_only):
            return self._joined(batch, start, stop)
        if len(self._in_place.slot) < batch.rows:
            self._in_place = Steps(batch, batch.rows, self._config.explain)
        self._in_place.work.batch = batch
        end = join_kernel.pass_through(self.join, self._in_place, start, stop, serve)
        passed = (Span(self._in_place, start, end),)
        return passed if end == stop else itertools.chain(passed, self._joined(batch, end, stop))

    def overdue_steps(self) -> Iterator[Span]:
        """The steps that are due without a further record."""
        self.begin(nothing := Batch(0, 0), labels_only=True)
        return self._joined(nothing, 0, 0)

    def _joined(self, batch: Batch, start: int, stop: int) -> Iterator[Span]:
        join = self.join
        join.batch, join.row, join.stop = batch, start, stop
        self._learn_names(batch.names)
        self.store.disk.open()
        self.store.look_ahead(join.roles.id_key[start:stop])
        status = -1
        while status != join_kernel.DONE:
            planned = self._empty_batch()
            status = join_kernel.join_rows(join)
            if planned.rows:
                yield Span(join.steps, 0, planned.rows)
            if status == join_kernel.STEPS_FULL and not planned.rows:
                self._cells *= 2
            elif status == join_kernel.NO_ROOM:
                self.store.memory.make_room(join.room_needed)
            elif status == join_kernel.CROWDED:
                self._relieve()
            elif status == join_kernel.NEARLY_CROWDED and not self.store.spill():
                join.waiting.next_spill = join.counters.predictions + join.most_rows
            elif status == join_kernel.ON_DISK:
                self.store.load(join.roles.id_key[join.row : stop])
            elif status == join_kernel.EARLY_FULL:
                join.ids.tidy_early()
            elif status == join_kernel.SWEEP:
                join.ids.sweep_early(self._waits())

    def take_warnings(self) -> list[str]:
        """Each kind is given once."""
        if self.join.frozen.left_out:
            self._warnings.setdefault(
                "frozen",
                "there is no room for more waiting rows, and --no-learn pushes out none of a learning run's:"
                " every row is still predicted, but not all are kept for their labels",
            )
        warnings = [message for message in self._warnings.values() if message]
        if warnings:
            self._warnings = dict.fromkeys(self._warnings, "")
        return warnings

    def _waits(self) -> float:
        """The time, in waits."""
        wait, join = self._config.wait, self.join
        if wait is None or not wait.amount:
            return math.nan
        return (join.clock.latest if self._timed else join.counters.predictions) / wait.amount

    def _empty_batch(self) -> Batch:
        join = self.join
        if len(join.steps.work.batch.column) < self._cells:
            join.steps = Steps(Batch(_STEPS, self._cells), _STEPS, self._config.explain)
            join.steps.work.batch.text = np.empty(self._cells * _TEXT_PER_CELL, np.uint8)
        batch = join.steps.work.batch
        batch.rows, batch.names, join.text_end = 0, self._names, 0
        return batch

    def _learn_names(self, names: dict[int, str]) -> None:
        self._names.update(names)
        if len(self._names) > 2 * limits.COLUMNS + len(names):
            # The first names are the store's own columns; keys that come and go follow them.
            self._names = dict(itertools.islice(self._names.items(), limits.COLUMNS)) | names

    def _event_times(self, batch: Batch) -> np.typing.NDArray[np.float64]:
        column = self._config.time
        if column is None and not len(batch.time):
            if not self._config.timed:
                return np.full(batch.rows, np.nan)
            raise UsageError(f"--label-wait {self._config.label_wait} needs --time, the column of event time")
        if column is None:
            return batch.time
        times = np.full(batch.rows, np.nan)
        read_times(batch, column_key(column), times)
        # A late label need not have a time, so only cells that are there and cannot be read are a fault.
        cells = slice(batch.offsets[batch.rows])
        spelled = (batch.column[cells] == column_key(column)) & (batch.end[cells] > batch.start[cells])
        unread = np.isnan(times)
        if spelled.sum() > batch.rows - unread.sum() or (unread.all() and math.isnan(self.join.clock.now)):
            self._warnings.setdefault(
                "time",
                f"some records have no readable time in {column!r}, and take the time of the one before:"
                " --time reads numbers and timestamps such as 2026-03-01T12:00:00Z",
            )
        return times

    def _relieve(self) -> None:
        """Make room in memory: on disk if that takes more rows, and else by giving some up."""
        join, waiting, store = self.join, self.join.waiting, self.store
        if store.spill():
            return
        size = f"{join.most_rows:,} rows or {join.most_bytes >> 20} MiB"
        if not waiting.matured:
            raise UsageError(f"--delay {join.delay} holds more than the pending store does ({size})")
        cause = store.failure or f"--spill-limit ({store.limit:,} bytes) is reached"
        if self._config.wait is not None and self._config.learn:
            thin_sample(join, store)
            outcome = "only a hash sample of the ids waits and is learned"
        else:
            outcome = "the oldest rows stop waiting"
            if waiting.spilled.rows:
                store.push_out_oldest_segment()
            else:
                waiting.next_spill = join.counters.predictions + join.most_rows
        self._warnings.setdefault(
            "sample",
            f"more rows wait for a label than memory holds ({size}), and {cause}:"
            f" every row is still predicted, but {outcome}",
        )
