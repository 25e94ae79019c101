"""A deterministic state machine: batches in, predictions out."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.cells import type_cells
from streamnb.core.errors import StreamnbError, UsageError
from streamnb.core.saved import Saved, Snapshot, load, save
from streamnb.engine.advice import Advice
from streamnb.engine.config import DEFAULT_MODEL, EngineConfig
from streamnb.engine.describe import description
from streamnb.engine.late_labels.deadlines import thin_sample
from streamnb.engine.late_labels.joiner import Joiner
from streamnb.engine.learner import Learner, Served
from streamnb.engine.results import BAD_LABEL, Predictions, Refusal, Step
from streamnb.engine.roles.column_roles import ColumnRoles
from streamnb.engine.roles.label_book import NO_LABEL, LabelError
from streamnb.engine.roles.row_roles import LABEL_CANDIDATE, SEVERAL_LABELS, RowRoles, read_rows
from streamnb.engine.saved_settings import resume_warnings, resumed_config, saved_settings
from streamnb.engine.scores.quality import ScoreSheet
from streamnb.engine.stats import Counts, EngineStats
from streamnb.engine.steps import Steps, plan_inline
from streamnb.engine.warm_up import sample_batch

_SETTINGS = "settings"


class Engine(Saved):
    """Not thread-safe: call it from one thread at a time. Wrong settings raise `UsageError`."""

    unsaved = ("config",)

    def __init__(self, config: EngineConfig) -> None:
        self._build(config, config)
        self._take_default_label()

    def _build(self, config: EngineConfig, asked: EngineConfig) -> None:
        self.config = config
        self._resumed: dict[str, Any] = {}
        self._warnings: list[str] = []
        self.learner = Learner(config)
        self.columns = ColumnRoles(config, asked, self.learner.model.supervised)
        self._rows = RowRoles(self.columns, self.learner.book, self.learner.model.supervised)
        self.joiner = Joiner(config, self._rows, self.learner.ledger)
        self._advice = Advice(config, self.learner)
        self._inline = Steps(Batch(0, 0), 0, config.explain)
        self.learner.model.exclude(self.columns.excluded)

    @classmethod
    def restore(cls, config: EngineConfig, snapshot: Snapshot) -> "Engine":
        """Carry on from a snapshot. Keys that the engine did not write are ignored."""
        engine = cls.__new__(cls)
        try:
            engine._build(resumed_config(config, snapshot[_SETTINGS]), config)
            load(engine, snapshot)
        except KeyError as error:
            raise StreamnbError(f"the saved state does not fit this version: it lacks {error}") from None
        engine._resumed = snapshot[_SETTINGS]
        engine._warnings = resume_warnings(engine.config, engine._resumed)
        engine.learner.book.reindex()
        engine.learner.refresh()
        engine.learner.model.exclude(engine.columns.excluded)
        engine.joiner.resume()
        engine._take_default_label()
        return engine

    @property
    def classes(self) -> tuple[str, ...]:
        return self.learner.classes

    @property
    def label_room(self) -> int:
        """How many more labels `step_labels` can take without giving up an early one."""
        return max(self.learner.ledger.most_early - self.learner.ledger.early_waiting, 0)

    def warm_up(self) -> None:
        """Compile or load the kernels that this model and these options need."""
        config = self.config
        late = self.joiner.active or config.label_source or config.label_wait is not None
        trial = dataclasses.replace(
            config,
            label="label",
            id=None,
            time="time",
            ignore=(),
            categorical=(),
            text=(),
            learn=True,
            delay=int(late),
            default_label=None,
            label_wait="1s" if self.joiner.timed else None,
            pending_rows=100,
            pending_bytes=1 << 16,
        )
        engine = Engine(trial)
        engine.step(sample_batch())
        engine.settle()
        if config.label_wait is not None:
            thin_sample(engine.joiner.join)
        if late:
            engine.joiner.prepare_to_save()

    def expect_columns(self, names: Sequence[str], label: str | None = None) -> None:
        """Check the header of an input that has one, before its rows. `label` is the file's own choice."""
        self.columns.check_header(names, label, fresh=not self.learner.ledger.predictions)
        self.learner.model.exclude(self.columns.excluded)

    def step(self, batch: Batch, *, serve: bool = True, learn: bool = True) -> Step:
        """Predict each row, then learn from it. Cross-validation turns off one half or the other."""
        step = self._consume(batch, serve, learn and self.config.learn, labels_only=False)
        self.columns.watch(batch)
        step.warnings = self.take_warnings()
        return step

    def step_labels(self, batch: Batch) -> Step:
        """Take late labels from a second source. Only ids and labels are read."""
        step = self._consume(batch, False, self.config.learn, labels_only=True)
        if batch.rows:
            self.columns.watch_labels(batch.names)
        step.warnings = self.take_warnings()
        return step

    def count_refused(self, records: int) -> None:
        """Records that were refused before they reached the engine count as consumed too."""
        self.learner.ledger.refused += records

    def settle(self) -> None:
        """Finish the model's planning now, on the rows that it has learned."""
        self.learner.model.settle()

    def finish(self) -> list[str]:
        """The last warnings, once the input has ended. Raises if no label column ever appeared."""
        self.columns.check_end()
        return self.take_warnings() + self._advice.take_warnings(at_end=True)

    def snapshot(self) -> Snapshot:
        """The whole state. It shares arrays with the engine, so encode it before the next step."""
        self.joiner.prepare_to_save()
        return {**save(self), _SETTINGS: self._settings()}

    def stats(self) -> EngineStats:
        learner, ledger = self.learner, self.learner.ledger
        elsewhere = {"scored": learner.tally.scored, "pending": self.joiner.join.pending.rows}
        counts = [elsewhere[name] if name in elsewhere else getattr(ledger, name) for name in Counts._fields]
        return EngineStats(
            self.config.model or DEFAULT_MODEL,
            learner.classes,
            Counts(*counts),
            learner.model.stats(),
            ScoreSheet(learner.tally, learner.book.names, learner.positive_slot).scores,
        )

    def describe(self) -> dict[str, Any]:
        """What the model knows, as JSON values."""
        return description(self._settings(), self.stats(), self.learner.model.report())

    def slot(self, label: str) -> int:
        """The slot of a label, for callers that bring labels apart from the cells. Raises `LabelError`."""
        book = self.learner.book
        known = len(book.names)
        slot = book.slot(label)
        reused = book.take_reused()
        for former in reused:
            self.learner.tally.forget(former)
            self.joiner.void(former)
        if reused or len(book.names) > known:
            self.learner.refresh()
        return slot

    def _settings(self) -> dict[str, Any]:
        return saved_settings(self.config, self.columns.label_name, self._resumed)

    def _take_default_label(self) -> None:
        if self.config.default_label is None or not self.learner.model.supervised:
            return
        try:
            slot = self.slot(self.config.default_label)
        except LabelError as error:
            raise UsageError(f"--default-label: {error}") from None
        if slot == NO_LABEL:
            raise UsageError("--default-label must name a class")
        self.learner.book.pin(slot)
        self.joiner.join.default = slot

    def _consume(self, batch: Batch, serve: bool, learn: bool, labels_only: bool) -> Step:
        step, rows, ledger = Step(), self._rows, self.learner.ledger
        if not batch.rows:
            return step
        late_labels = ledger.late_labels
        type_cells(batch)
        self.columns.hide_ignored_objects(batch)
        rows.begin(batch, labels_only)
        self.joiner.begin(batch)
        start = 0
        while start < batch.rows:
            stop = read_rows(rows, start)
            if start < stop:
                self._advance(step, start, stop, serve, learn)
            start = stop
            if stop < batch.rows:
                try:
                    self._assist(batch, stop)
                except LabelError as error:
                    step.refused.append(Refusal(stop, error.reason, str(error)))
                    ledger.refused += 1
                    start += 1
        step.late_labels = ledger.late_labels - late_labels
        return step

    def _assist(self, batch: Batch, row: int) -> None:
        """See to whatever made `read_rows` stop at a row."""
        rows = self._rows
        if rows.reason == SEVERAL_LABELS:
            raise LabelError(BAD_LABEL, "the label is an array, and a row can have only one")
        if rows.reason == LABEL_CANDIDATE:
            keys = dict.fromkeys(batch.column[batch.offsets[row] : batch.offsets[row + 1]].tolist())
            self.columns.guess_label([batch.names[key] for key in keys if key in batch.names])
            self.learner.model.exclude(self.columns.excluded)
        else:
            rows.answer = self.slot(batch.cell_text(rows.cell))

    def _advance(self, step: Step, start: int, stop: int, serve: bool, learn: bool) -> None:
        rows, learner = self._rows, self.learner
        notes = self.joiner.join.pending.index.notes
        joins = rows.labels_only or (serve and (rows.needs_join or self.joiner.active))
        if joins and rows.supervised:
            for steps in self.joiner.steps(start, stop):
                step.runs += map(
                    self._predictions, learner.run(steps, notes, 0, steps.work.batch.rows, learn)
                )
            return
        if len(self._inline.slot) < rows.batch.rows:
            self._inline = Steps(rows.batch, rows.batch.rows, self.config.explain)
        steps = self._inline
        steps.work.batch = rows.batch
        plan_inline(steps, rows, learner.ledger, start, stop, serve)
        step.runs += map(self._predictions, learner.run(steps, notes, start, stop, learn))

    def _predictions(self, served: Served) -> Predictions:
        classes, probabilities, predicted, positive, answered, explanations = served
        rows, places = self._rows, answered.astype(np.intp)
        return Predictions(
            classes,
            probabilities,
            predicted,
            positive,
            answered,
            *rows.ids(places),
            rows.batch.id_prefix,
            rows.label.take(places),
            self.learner.label_names,
            explanations,
        )

    def take_warnings(self) -> list[str]:
        own, self._warnings = self._warnings, []
        return [
            *own,
            *self.columns.take_warnings(),
            *self.learner.book.take_warnings(),
            *self.joiner.take_warnings(),
            *self.learner.model.take_warnings(),
            *self._advice.take_warnings(),
        ]
