"""The engine for callers in Python, who bring the labels apart from the features."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamnb.classifier.one_row import OneRow, read_as_json
from streamnb.core.batch import Batch
from streamnb.core.state import Floats2, Ints
from streamnb.engine.engine import Engine
from streamnb.engine.learner import Served
from streamnb.engine.roles.label_book import NO_LABEL, note_all_read
from streamnb.engine.scores.running import decide_steps
from streamnb.engine.steps import Steps

# Rows that `learn_row` takes before it brings the engine's counters up to date.
_UNCOUNTED_ROWS = 256


class Direct:
    """Labels are slots, from `Engine.slot`. Call `count` before anything else uses the engine."""

    def __init__(self, engine: Engine) -> None:
        self._learner, self._model = engine.learner, engine.learner.model
        self._notes = engine.joiner.join.pending.index.notes
        self._hide = engine.columns.hide_ignored_objects
        self._row = OneRow(self._hide)
        self._uncounted: list[int] = []
        # The record that `_row` holds, and a copy to tell whether it was changed since.
        self._record: Mapping[Any, Any] | None = None
        self._copy: dict[Any, Any] = {}
        # Two prepared steps on the one row, so that a call has nothing to set up.
        self._asking, self._teaching = (Steps(self._row.batch, 1, False) for _ in range(2))
        self._many = Steps(self._row.batch, 0, False)
        self._asking.work.frozen = True
        self._teaching.work.serve[0] = not self._model.supervised
        self._label, self._class_of = self._teaching.work.label.data, self._learner.book.class_of.data
        self._follow_classes()

    def predict_row(self, record: Mapping[Any, Any]) -> list[float]:
        """At least one probability per class."""
        self._record = None
        if self._row.write(record):
            self._record, self._copy = record, dict(record)
        self._model.process(self._asking.work, 0, 1)
        return self._answer.tolist()  # type: ignore[no-any-return]

    def predicted_class(self) -> int:
        """For the last `predict_row`; -1 if there are no classes."""
        decide_steps(self._learner.tally, self._asking, 1, len(self._learner.classes))
        return int(self._asking.predicted[0])

    def learn_row(self, record: Mapping[Any, Any], slot: int) -> bool:
        """Returns whether it is time to `count`, and to look for new classes."""
        if record is not self._record or record != self._copy:
            self._record = None
            self._row.write(record)
        classes_changed = False
        if slot != NO_LABEL:
            if classes_changed := self._class_of[slot] < 0:
                self._learner.open_class(slot)
                self._follow_classes()
            self._label[0] = self._class_of[slot]
        self._model.process(self._teaching.work, 0, 1)
        if slot == NO_LABEL and (classes_changed := self._model.classes > len(self._learner.classes)):
            self._follow_classes()
        self._uncounted.append(slot)
        return classes_changed or len(self._uncounted) == _UNCOUNTED_ROWS

    def count(self) -> None:
        if self._uncounted:
            self._learner.ledger.unserved += len(self._uncounted)
            self._learner.ledger.learned += len(self._uncounted)
            note_all_read(self._learner.book, np.array(self._uncounted, np.int32))
            self._uncounted.clear()

    def predict(self, batch: Batch) -> tuple[Floats2, Ints]:
        """The probabilities and the predicted class of each row."""
        steps, classes = self._steps(batch), len(self._learner.classes)
        steps.work.frozen, steps.work.serve[:], steps.work.label[:] = True, True, -1
        self._model.process(steps.work, 0, batch.rows)
        decide_steps(self._learner.tally, steps, batch.rows, classes)
        return steps.work.probabilities[: batch.rows, :classes].copy(), steps.predicted[: batch.rows].copy()

    def learn(self, batch: Batch, slots: Ints, serve: bool) -> list[Served]:
        """Learn each row, after predicting it if `serve` says so."""
        steps, learner = self._steps(batch), self._learner
        steps.slot[: batch.rows], steps.work.serve[:] = slots, serve or not self._model.supervised
        note_all_read(learner.book, slots)
        if serve:
            learner.ledger.predictions += batch.rows
        else:
            learner.ledger.unserved += batch.rows
        served = list(learner.run(steps, self._notes, 0, batch.rows, learn=True))
        self._follow_classes()
        return served

    def _steps(self, batch: Batch) -> Steps:
        read_as_json(batch)
        self._hide(batch)
        if len(self._many.slot) < batch.rows:
            self._many = Steps(batch, batch.rows, False)
        steps = self._many
        steps.work.batch = batch
        steps.make_room(self._learner.width)
        return steps

    def _follow_classes(self) -> None:
        if not self._model.supervised:
            self._learner.name_clusters(self._model.classes)
        for steps in (self._asking, self._teaching):
            steps.make_room(self._learner.width)
        self._answer = self._asking.work.probabilities[0].data
