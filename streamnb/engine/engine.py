"""A deterministic state machine: batches in, predictions out."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.cells import type_cells
from streamnb.core.errors import UsageError
from streamnb.core.saved import Saved, SavedSection, Snapshot, load, save
from streamnb.core.state import Floats2, Ints
from streamnb.engine.advice import Advice
from streamnb.engine.config import DEFAULT_MODEL, EngineConfig
from streamnb.engine.counters import Counters
from streamnb.engine.describe import description
from streamnb.engine.evidence_text import explain
from streamnb.engine.late_labels.first_deadline import first_deadline, learns_at_deadlines
from streamnb.engine.late_labels.frozen_runs import set_aside
from streamnb.engine.late_labels.joiner import Joiner
from streamnb.engine.late_labels.receipts import Receipts
from streamnb.engine.late_labels.segments import SegmentFiles
from streamnb.engine.late_labels.silence_advice import SilenceAdvice
from streamnb.engine.late_labels.store import WaitingStore
from streamnb.engine.learner import Learner
from streamnb.engine.results import Predictions, Step
from streamnb.engine.roles.label_book import NO_LABEL, VOID, LabelBook, LabelError
from streamnb.engine.roles.role_reader import RoleReader
from streamnb.engine.saved_settings import (
    SETTINGS,
    fresh_config,
    resume_warnings,
    resumed_config,
    saved_settings,
)
from streamnb.engine.scores.corrections import keep_score
from streamnb.engine.scores.quality import ScoreSheet
from streamnb.engine.scores.running import RunningScores, decide_steps
from streamnb.engine.stats import Counts, EngineStats
from streamnb.engine.steps import Span
from streamnb.engine.warm_up import sample_batch, trial_config
from streamnb.features.stage import Features


class Engine(Saved):
    """Not thread-safe: call it from one thread at a time. Wrong settings raise `UsageError`.

    `files` takes the waiting rows that outgrow memory, and holds those that a snapshot names.
    """

    def __init__(self, config: EngineConfig, files: SegmentFiles | None = None) -> None:
        self._build(fresh_config(config), config, files)
        self._take_default_label()

    def _build(self, config: EngineConfig, asked: EngineConfig, files: SegmentFiles | None) -> None:
        self.config = config
        self._resumed: dict[str, Any] = {}
        self._set_aside: dict[str, SavedSection] = {}
        self._warnings: list[str] = []
        self.labels, self.counters, store = (
            LabelBook(config.void_label),
            Counters(),
            WaitingStore(config, files),
        )
        if self.labels.is_void(config.positive):
            raise UsageError("--positive must name a class, and another than --void-label")
        self.scores = RunningScores(config, self.labels, store.table)
        receipts = Receipts()
        self.learner = Learner(config, self.labels, self.counters, receipts, self.scores.follow_labels)
        self.supervised = self.learner.model.supervised
        self.roles = RoleReader(config, asked, self.labels, self.learner.model)
        self.features = Features()
        self.joiner = Joiner(config, self.roles.rows, store, self.counters, receipts)
        self._silence_advice = SilenceAdvice(self.joiner.join.silence, self.counters)
        self._advice = Advice(config, self.supervised, self.labels, self.joiner.join)

    @classmethod
    def restore(cls, config: EngineConfig, snapshot: Snapshot, files: SegmentFiles | None = None) -> "Engine":
        """Carry on from a snapshot. Raises StreamnbError if it does not fit."""
        engine, settings = cls.__new__(cls), snapshot.read(SETTINGS)
        engine._build(resumed_config(config, settings), config, files)
        snapshot, engine._set_aside = set_aside(snapshot, frozen=not config.learn)
        load(engine, snapshot, SETTINGS)
        engine._resumed, engine._warnings = settings, resume_warnings(config, settings)
        engine.labels.restored()
        engine.learner.model.restored()
        engine.learner.refresh()
        engine.roles.tell_model()
        engine.joiner.restored(settings["label_wait"])
        engine._silence_advice.restored()
        engine._take_default_label()
        return engine

    def _run(
        self, batch: Batch, roles: Iterable[tuple[int, int]], serve: bool, learn: bool
    ) -> Iterator[Span]:
        """A record's path. Yields the steps that are done, which must be read before it goes on."""
        for start, stop in roles:  # 1. roles
            rows = self.features.derive(batch, start, stop)  # 2. features
            for planned in self.joiner.steps(rows, start, stop, serve):  # 3. join
                for done in self.learner.run(planned, learn):  # 4. model
                    keep_score(self.scores, *done, len(self.classes))  # 5. scores
                    yield done

    # Records, which bring their labels among their cells.

    def expect_columns(self, names: Sequence[str], label: str | None = None) -> None:
        """Check the header of an input that has one, before its rows. `label` is the file's own choice."""
        self.roles.check_header(
            names, label, fresh=not self.counters.predictions, first_wait=self._in_first_wait
        )

    def step(self, batch: Batch, *, serve: bool = True, learn: bool = True) -> Step:
        """Predict each row, then learn from it. Cross-validation turns off one half or the other."""
        step = self._consume(batch, serve, learn, labels_only=False)
        self.roles.columns.watch(batch, self._in_first_wait)
        step.warnings = self.take_warnings()
        return step

    def step_labels(self, batch: Batch) -> Step:
        """Take late labels from a second source. Only ids and labels are read."""
        step = self._consume(batch, serve=False, learn=True, labels_only=True)
        if batch.rows:
            self.roles.columns.watch_labels(batch.names)
        step.warnings = self.take_warnings()
        return step

    def hold_deadlines(self, held: bool) -> None:
        """Whether the next steps must keep overdue rows waiting, since their labels may be unread."""
        self.joiner.join.labels_unread = held

    def end_overdue_waits(self) -> Step:
        """End the waits that were held, without a further record."""
        for planned in self.joiner.overdue_steps():
            for done in self.learner.run(planned, self.config.learn):
                keep_score(self.scores, *done, len(self.classes))
        return Step(warnings=self.take_warnings())

    def count_refused(self, records: int) -> None:
        """Records that were refused before they reached the engine count as consumed too."""
        self.counters.refused += records

    @property
    def label_room(self) -> int:
        """How many more labels `step_labels` can take without giving up one that may yet be claimed."""
        return self.joiner.label_room

    def finish(self) -> list[str]:
        """The last warnings, once the input has ended. Raises if no label column ever appeared."""
        self.roles.columns.check_end(self._in_first_wait)
        return self.take_warnings() + self._advice.take_warnings(at_end=True)

    def _consume(self, batch: Batch, serve: bool, learn: bool, labels_only: bool) -> Step:
        step, late_labels = Step(), self.counters.late_labels
        if batch.rows:
            type_cells(batch)
            self.joiner.begin(batch, labels_only)
            roles = self.roles.read(batch, labels_only, self.slot, step.refused)
            for done in self._run(batch, roles, serve, learn and self.config.learn):
                if len(served := done.served()):
                    step.runs.append(self._predictions(done, served))
        self.count_refused(len(step.refused))
        step.late_labels = self.counters.late_labels - late_labels
        return step

    def _predictions(self, done: Span, served: np.typing.NDArray[np.intp]) -> Predictions:
        steps, roles = done.steps, self.roles.rows
        rows = steps.row.take(served)
        places = rows.astype(np.intp)
        return Predictions(
            self.classes,
            steps.probabilities(served, len(self.classes)),
            steps.predicted.take(served),
            self.scores.positive,
            rows,
            *roles.ids(places),
            roles.batch.id_prefix,
            np.maximum(roles.label.take(places), NO_LABEL),
            self.learner.label_names,
            explain(steps.work, served, self.learner.model) if self.config.explain else None,
        )

    # Rows whose labels come apart, as slots. Their cells must be typed.

    def slot(self, label: str) -> int:
        """The slot of a label, new if need be. Raises `LabelError`."""
        known = len(self.labels.names)
        slot = self.labels.slot(label)
        reused = self.labels.take_reused()
        for former in reused:
            self.scores.forget(former)
            self.joiner.forget_label(former)
        if reused or len(self.labels.names) > known:
            self.learner.refresh()
        return slot

    def learn(self, batch: Batch, slots: Ints, *, serve: bool) -> list[Floats2]:
        """Learn each row. With `serve`, predict and score it first, and return the probabilities."""
        runs = []
        for done in self._run(batch, self.roles.given(batch, slots), serve, learn=True):
            if serve:
                runs.append(done.steps.probabilities(done.served(), len(self.classes)))
        self.name_clusters()
        return runs

    def predict(self, batch: Batch) -> tuple[Floats2, Ints]:
        """Each row's probabilities and class, or -1 if there are none. It changes nothing."""
        self.hide_ignored(batch)
        self.learner.predict(self.features.derive(batch, 0, batch.rows), batch.rows)
        probabilities = self.learner.questions.probabilities(np.arange(batch.rows), len(self.classes))
        return probabilities, self.decide(batch.rows).copy()

    def learn_row(self, row: Batch, slot: int) -> bool:
        """`learn` without `serve`, for one row, after `hide_ignored`. Returns whether a class is new."""
        if self.learner.learn_row(self.features.derive(row, 0, 1), slot):
            return not self.supervised and self.name_clusters()
        self.learn(row, np.array([slot], np.int32), serve=False)
        return True

    def predict_row(self, row: Batch) -> list[float]:
        """At least one probability per class, for such a row."""
        learner = self.learner
        learner.predict(self.features.derive(row, 0, 1), 1)
        return learner.questions.first_answer.tolist()  # type: ignore[return-value]

    def decide(self, rows: int) -> Ints:
        """The classes of the rows that were just predicted."""
        decide_steps(self.scores, self.learner.questions, rows, len(self.classes))
        return self.learner.questions.predicted[:rows]

    def hide_ignored(self, batch: Batch) -> None:
        self.roles.columns.hide_ignored_objects(batch)

    def name_clusters(self) -> bool:
        """Records name a cluster only once a prediction shows it. Returns whether any lacked a name."""
        return self.learner.name_clusters(self.learner.model.classes)

    # The engine as a whole.

    @property
    def classes(self) -> tuple[str, ...]:
        return self.learner.classes

    def warm_up(self) -> None:
        """Compile or load the kernels that this model and these options need."""
        trial = Engine(trial_config(self.config, self.joiner.active))
        trial.step(sample_batch())
        trial.settle()
        trial.stats()
        if trial.config.delay:
            trial.joiner.warm_up(samples=self.config.label_wait is not None)
            trial.learner.warm_up()

    def open_segments(self) -> None:
        """Check and index the waiting rows on disk now, rather than in the first step."""
        self.joiner.store.disk.open()

    def settle(self) -> None:
        """Finish the model's planning now, on the rows that it has learned."""
        self.learner.model.settle()

    def snapshot(self) -> Snapshot:
        """The whole state. It shares arrays with the engine, so encode it before the next step."""
        self.joiner.prepare_to_save()
        return Snapshot(save(self).sections | self._set_aside).adding(SETTINGS, self._settings())

    def stats(self) -> EngineStats:
        store = self.joiner.store
        elsewhere = {
            "scored": self.scores.labelled,
            "null_predictions": self.scores.nulls,
            "pending": store.table.rows,
            "spilled": store.table.spilled.rows,
            "spilled_bytes": store.disk.size,
            "reports_stopped": int(self.joiner.join.silence.stopped),
        }
        counts = [
            elsewhere[name] if name in elsewhere else getattr(self.counters, name) for name in Counts._fields
        ]
        return EngineStats(
            self.config.model or DEFAULT_MODEL,
            self.classes,
            Counts(*counts),
            self.learner.model.stats(),
            ScoreSheet(self.scores).scores,
            has_positive=self.config.positive is not None,
            in_first_wait=self._in_first_wait,
            learning_begins=first_deadline(self.joiner.join),
        )

    def describe(self) -> dict[str, Any]:
        """What the model knows, as JSON values."""
        return description(self._settings(), self.stats(), self.learner.model.report())

    def take_warnings(self) -> list[str]:
        own, self._warnings = self._warnings, []
        return [
            *own,
            *self.roles.columns.take_warnings(),
            *self.labels.take_warnings(),
            *self.joiner.take_warnings(),
            *self._silence_advice.take_warnings(),
            *self.learner.model.take_warnings(),
            *self._advice.take_warnings(),
        ]

    @property
    def _in_first_wait(self) -> bool:
        """Until a row has taken the default label, it is no fault that no label has come."""
        # A report whose label column has another name shows as a row that replaces its own.
        misnamed = self.counters.replaced_rows and not self.roles.columns.label_seen
        return learns_at_deadlines(self.joiner.join) and not self.counters.default_labels and not misnamed

    def _settings(self) -> dict[str, Any]:
        return saved_settings(self.config, self.roles.columns.label_name, self._resumed)

    def _take_default_label(self) -> None:
        if self.config.default_label is None or not self.supervised:
            return
        try:
            slot = self.slot(self.config.default_label)
        except LabelError as error:
            raise UsageError(f"--default-label: {error}") from None
        if slot in (NO_LABEL, VOID):
            raise UsageError("--default-label must name a class, and another than --void-label")
        self.labels.pin(slot)
        self.joiner.join.default = slot
