"""Having the model carry out steps, and keeping its classes in step with the labels."""

from collections.abc import Callable, Iterator

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.hashing import column_key
from streamnb.core.kernel import kernel
from streamnb.core.saved import Saved
from streamnb.engine.config import DEFAULT_MODEL, EngineConfig
from streamnb.engine.counters import Counters
from streamnb.engine.late_labels.receipts import LESSON, LOW_BITS, NOT_LEARNED, Receipts
from streamnb.engine.roles.label_book import NO_LABEL, LabelBook, note_read
from streamnb.engine.steps import NO_RECEIPT, Span, Steps
from streamnb.models.base import ModelOptions
from streamnb.models.registry import create_model

_CLUSTER_ROOM = 64
_TRIAL_CORRECTIONS = 4  # enough for blend to retrain


class Learner(Saved):
    def __init__(
        self,
        config: EngineConfig,
        book: LabelBook,
        counters: Counters,
        receipts: Receipts,
        on_refresh: Callable[[], None],
    ) -> None:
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
        self._book, self._counters, self._on_refresh = book, counters, on_refresh
        self._receipts = receipts
        self._explains, self._supervised = config.explain, self.model.supervised
        # They stay set up for the last batch that they served, which a caller in Python uses for every row.
        self.questions, self._lesson = Steps(Batch(0, 0), 0, False), Steps(Batch(0, 0), 1, False)
        self._lesson.work.serve[0] = not self._supervised
        self._question_room = 0
        self.refresh()

    def refresh(self) -> None:
        """Call when the labels or the classes have changed."""
        self.classes, self.label_names = tuple(self._book.classes), tuple(self._book.names)
        # How many probabilities the model writes for a step.
        self._width = len(self.classes) if self._supervised else _CLUSTER_ROOM
        self._asked: Batch | None = None
        self._taught: Batch | None = None
        self._on_refresh()

    def run(self, span: Span, learn: bool) -> Iterator[Span]:
        """Carry out the steps. Yields those that are done, each time before the classes change."""
        steps, start, stop = span
        work = steps.work
        work.frozen = not learn
        if self._explains:
            work.evidence.weight[start:stop] = 0
        unreported = start
        while start < stop:
            steps.make_room(self._width)
            pause = _assign_classes(steps, self._book, self._counters, self._receipts, start, stop, learn)
            if pause < stop and (slot := int(steps.correction[pause])) != NO_LABEL:
                self.model.process(work, start, pause)
                age = self._age_to_correct(steps.receipt[pause])
                if age >= 0 and self._book.class_of[slot] < 0:
                    yield Span(steps, unreported, pause)
                    unreported = pause
                    self._open_class(slot)
                if age >= 0:
                    self.model.correct(age, int(self._book.class_of[slot]))
                start = pause + 1
                continue
            first_of_class = pause
            # That row is served and scored before its class exists, and only then learned.
            end = min(first_of_class + 1, stop)
            serves = first_of_class < stop and work.serve[first_of_class]
            self.model.process(work, start, end if serves else first_of_class)
            if self._supervised:
                yield Span(steps, unreported, end)
            else:
                yield from self._between_clusters(steps, start, end, learn)
            if first_of_class < stop:
                work.label[first_of_class] = self._open_class(int(steps.slot[first_of_class]))
                work.serve[first_of_class] = False
                steps.make_room(self._width)
                self.model.process(work, first_of_class, end)
            start = unreported = end
        if unreported < stop:
            yield Span(steps, unreported, stop)

    def predict(self, batch: Batch, rows: int) -> None:
        """Put the probabilities of a batch's first rows in `questions`, and change nothing else."""
        if batch is not self._asked or rows > self._question_room:
            if rows > self._question_room:
                self.questions, self._question_room = Steps(batch, rows, False), rows
                self.questions.work.frozen = True
            self._asked = self.questions.work.batch = batch
            self.questions.make_room(self._width)
        self.model.process(self.questions.work, 0, rows)

    def learn_row(self, row: Batch, slot: int) -> bool:
        """`run` for one unserved row, at a fraction of the cost. False if that is needed: for a new class."""
        lesson = self._lesson
        if row is not self._taught:
            self._taught = lesson.work.batch = row
            lesson.make_room(self._width)
        if not _take_label(lesson, self._book, self._counters, slot):
            return False
        self.model.process(lesson.work, 0, 1)
        return True

    def warm_up(self) -> None:
        """Run the kernels that correct a label. It spoils the model."""
        for age in range(_TRIAL_CORRECTIONS if self._supervised else 0):
            if self.model.stores(age):
                self.model.correct(age, 0)

    def name_clusters(self, count: int) -> bool:
        if count <= len(self.classes):
            return False
        for number in range(len(self.classes), count):
            self._book.open(self._book.slot(f"cluster-{number}"))
        self.refresh()
        return True

    def _age_to_correct(self, receipt: int) -> int:
        """Count a correction. Returns the rows learned after its own, or -1 if that is no longer stored."""
        lesson, counters = int(self._receipts.notes[receipt, LESSON]), self._counters
        age = counters.learned - lesson & LOW_BITS
        if lesson == NOT_LEARNED or not self.model.stores(age):
            counters.expired_labels += 1
            return -1
        counters.corrected_labels += 1
        return age

    def _open_class(self, slot: int) -> int:
        label = self._book.open(slot)
        self.model.open_class(label)
        self.refresh()
        return label

    def _between_clusters(self, steps: Steps, start: int, stop: int, learn: bool) -> Iterator[Span]:
        """Cut the steps where a cluster first has a probability, naming it in between."""
        served = steps.work.serve[start:stop]
        self._counters.learned += int(served.sum()) if learn else 0
        base, probabilities = start, steps.work.probabilities[start:stop]
        while (known := len(self.classes)) < self.model.classes:
            shown = (probabilities[:, known : self.model.classes] > 0).any(axis=1) & served
            if not shown.any():
                break
            first = int(shown.argmax())
            yield Span(steps, start, base + first)
            self.name_clusters(int(np.flatnonzero(probabilities[first])[-1]) + 1)
            start = base + first
        yield Span(steps, start, stop)


@kernel
def _assign_classes(
    steps: Steps, book: LabelBook, counters: Counters, receipts: Receipts, start: int, stop: int, learn: bool
) -> int:
    """Turn slots into classes. Returns the first step that corrects or has a new class, or else `stop`."""
    for step in range(start, stop):
        slot = steps.slot[step] if learn else NO_LABEL
        steps.work.label[step] = -1
        counters.learned += slot != NO_LABEL
        if steps.correction[step] != NO_LABEL:
            if learn:
                return step
            counters.corrected_labels += 1
        elif steps.receipt[step] != NO_RECEIPT:
            receipts.notes[steps.receipt[step], LESSON] = (
                counters.learned & LOW_BITS if learn else NOT_LEARNED
            )
        if slot != NO_LABEL:
            if book.class_of[slot] < 0:
                return step
            steps.work.label[step] = book.class_of[slot]
    return stop


@kernel
def _take_label(lesson: Steps, book: LabelBook, counters: Counters, slot: int) -> bool:
    if slot != NO_LABEL:
        if book.class_of[slot] < 0:
            return False
        lesson.work.label[0] = book.class_of[slot]
    note_read(book, slot)
    counters.unserved += 1
    counters.learned += 1
    return True
