"""Carrying out steps: the model, its classes, and the tally of what it served."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamnb.core.hashing import column_key
from streamnb.core.saved import Saved
from streamnb.core.state import Floats2, Ints, Ints2
from streamnb.engine.config import DEFAULT_MODEL, EngineConfig
from streamnb.engine.counters import Ledger
from streamnb.engine.evidence_text import explain
from streamnb.engine.results import Explanations
from streamnb.engine.roles.label_book import NO_LABEL, LabelBook
from streamnb.engine.scores.running import Tally, tally_steps
from streamnb.engine.steps import Steps, assign_classes
from streamnb.models.base import ModelOptions
from streamnb.models.registry import create_model

_CLUSTER_ROOM = 64


class Served(NamedTuple):
    """The part of `Predictions` that comes from the model."""

    classes: tuple[str, ...]
    probabilities: Floats2
    predicted: Ints
    positive: int
    rows: Ints
    explanations: Explanations | None


class Learner(Saved):
    unsaved = ("classes", "label_names")

    def __init__(self, config: EngineConfig) -> None:
        options = ModelOptions(
            window=config.window,
            seed=config.seed or 0,
            parameters=config.parameters,
            categorical=frozenset(map(column_key, config.categorical)),
            text=frozenset(map(column_key, config.text)),
            binning=config.binning or "quantile",
            offline=config.offline,
        )
        self.model = create_model(config.model or DEFAULT_MODEL, options)
        self.book = LabelBook()
        self.ledger = Ledger()
        self.tally = Tally(config.threshold)
        self._config = config
        self.refresh()

    @property
    def width(self) -> int:
        """How many probabilities the model writes for a step."""
        return len(self.classes) if self.model.supervised else _CLUSTER_ROOM

    @property
    def positive_slot(self) -> int:
        return NO_LABEL if self._config.positive is None else self.book.find(self._config.positive)

    def refresh(self) -> None:
        """Call when the labels or the classes have changed."""
        self.classes, self.label_names = tuple(self.book.classes), tuple(self.book.names)
        slot = self.positive_slot
        self.tally.positive = -1 if slot == NO_LABEL else self.book.class_of[slot]
        if slot != NO_LABEL:
            self.tally.track(slot)

    def open_class(self, slot: int) -> int:
        label = self.book.open(slot)
        self.model.open_class(label)
        self.refresh()
        return label

    def name_clusters(self, count: int) -> None:
        while len(self.book.classes) < count:
            self.book.open(self.book.slot(f"cluster-{len(self.book.classes)}"))
        self.refresh()

    def run(self, steps: Steps, notes: Ints2, start: int, stop: int, learn: bool) -> Iterator[Served]:
        """Carry out some steps. `notes` are the pending store's."""
        work = steps.work
        work.frozen = not learn
        if self._config.explain:
            work.evidence.weight[start:stop] = 0
        while start < stop:
            steps.make_room(self.width)
            first_of_class = assign_classes(steps, self.book, self.ledger, start, stop, learn)
            # That row is served and scored before its class exists, and only then learned.
            end = min(first_of_class + 1, stop)
            serves = first_of_class < stop and work.serve[first_of_class]
            self.model.process(work, start, end if serves else first_of_class)
            for part_start, part_end in self._parts(steps, start, end, learn):
                tally_steps(self.tally, steps, self.book, notes, part_start, part_end, len(self.classes))
                if served := self._served(steps, part_start, part_end):
                    yield served
            if first_of_class < stop:
                work.label[first_of_class] = self.open_class(int(steps.slot[first_of_class]))
                work.serve[first_of_class] = False
                steps.make_room(self.width)
                self.model.process(work, first_of_class, end)
            start = end

    def _parts(self, steps: Steps, start: int, stop: int, learn: bool) -> Iterator[tuple[int, int]]:
        """Cut the steps where a cluster first has a probability, naming it in between."""
        if not self.model.supervised:
            served = steps.work.serve[start:stop]
            self.ledger.learned += int(served.sum()) if learn else 0
            base, probabilities = start, steps.work.probabilities[start:stop]
            while (known := len(self.classes)) < self.model.classes:
                shown = (probabilities[:, known : self.model.classes] > 0).any(axis=1) & served
                if not shown.any():
                    break
                first = int(shown.argmax())
                yield start, base + first
                self.name_clusters(int(np.flatnonzero(probabilities[first])[-1]) + 1)
                start = base + first
        yield start, stop

    def _served(self, steps: Steps, start: int, stop: int) -> Served | None:
        work = steps.work
        chosen = work.serve[start:stop].nonzero()[0]
        if not len(chosen):
            return None
        if start:
            chosen += start
        probabilities = work.probabilities.take(chosen, axis=0)
        if not self.model.supervised:
            probabilities = np.ascontiguousarray(probabilities[:, : len(self.classes)])
        return Served(
            self.classes,
            probabilities,
            steps.predicted.take(chosen),
            self.tally.positive,
            steps.row.take(chosen),
            explain(work, chosen, self.model) if self._config.explain else None,
        )
