"""The loop that every model shares: encode a slice, score and learn it, and do periodic work by row count."""

import math
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from streamnb.core import limits
from streamnb.core.cells import MISSING_BITS
from streamnb.core.kernel import kernel
from streamnb.core.sections import Array, At, Length, Section, UpTo
from streamnb.core.state import Longs
from streamnb.models.axes import CLASS_ROOM, CLASSES
from streamnb.models.base import Model, ModelOptions, ModelReport, ModelStats, PatternReport, Work
from streamnb.models.encoding.binning import Binning
from streamnb.models.encoding.column_slots import SEEN_AGAIN
from streamnb.models.encoding.column_watch import ColumnWatch
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.encoding.encoder import NEW_COLUMNS, TICK, Encoder, encode
from streamnb.models.encoding.mdl import MdlBinning
from streamnb.models.parameters import Range, resolve_parameters
from streamnb.models.shared.bayes import likeliest, two_likeliest, wants_evidence
from streamnb.models.shared.drift import Drift, observe
from streamnb.models.shared.reports import describe_columns, strongest_items
from streamnb.models.shared.window import CHOSEN_CELLS, DEFAULT_CELLS, Window
from streamnb.models.shared.withdrawn import Withdrawn, follow_correction, rule_out

_SMALLEST_CUT_WINDOW = 32
_DRIFTS_LISTED = 100
_STOPPED, _EXPLAIN, _LOOK = 1, 2, 4


class WindowModel(Model):
    """A subclass supplies the kernel for a slice of rows, its tables and, if it has one, its planner."""

    default_window: ClassVar[int] = 10_000
    # Each parameter's default and allowed range.
    parameter_ranges: ClassVar[Mapping[str, Range]] = {"bins": Range(16, 2, 60)}
    # Learned rows between ticks, once so many have been learned; before that, their count doubles.
    period: ClassVar[int] = 1024
    uses_keys: ClassVar[bool] = False
    cuts_window_on_drift: ClassVar[bool] = False
    # `score_and_learn` enters the evidence itself. That is far faster than a call to `explain` per row.
    explains_as_it_scores: ClassVar[bool] = False

    section = Section(
        "model",
        2,
        classes=At("rows.classes", Length(CLASSES)),
        class_room=Length(CLASS_ROOM),
        drift_events=int,
        drift_rows=list,
        last_refit=int,
        next_refit=int,
        withdrawn={"classes": Array(np.bool_, limits.CLASSES), "count": UpTo(limits.CLASSES)},
    )

    def __init__(self, options: ModelOptions) -> None:
        self.options = options
        self.parameters: dict[str, Any] = resolve_parameters(self.parameter_ranges, options.parameters)
        self.encoder = Encoder(options, self.uses_keys, not self.supervised)
        self.encoder.pauses_to_explain = not self.explains_as_it_scores
        self.book = self.encoder.book
        self.binning = self.make_binning()
        self.window = Window(
            options.window or self.default_window, CHOSEN_CELLS if options.window else DEFAULT_CELLS
        )
        self.rows = EncodedRows()
        self.drift = Drift()
        self.withdrawn = Withdrawn()
        self.watch = ColumnWatch(self.encoder)
        # Tables have columns for so many classes.
        self.class_room = 1
        self.drift_events = 0
        self.drift_rows: list[int] = []
        self.encoder.next_tick = 1 << 62 if options.offline else 1
        self.last_refit, self.next_refit = 0, 1
        self.window.widen(0)
        self.rows.resize(0, self.class_room)

    # What a subclass supplies.

    @abstractmethod
    def rebuild(self) -> None:
        """Derive the tables from the window again: items, columns or class room changed, or it was cut.

        Items and codes from before may mean something else.
        """

    @abstractmethod
    def score_and_learn(self, work: Work) -> None:
        """For each of `self.rows` in order: fill in its scores, then learn it if it has a label."""

    def relabel(self, place: int, label: int) -> None:
        """Move a row of the window to another class in the tables. The window still has its former label."""

    def explain(self, work: Work, row: int, best: int, second: int) -> None:
        """Enter the evidence for a row that has just been scored, and not learned."""

    def plan(self) -> None:
        """One bounded slice of periodic work, at each tick."""

    def plan_fully(self) -> None:
        """All the planning at once, for `settle`."""
        self.plan()

    def on_drift(self, fresh_rows: int) -> None:
        """The error rose so many learned rows ago."""
        if self.cuts_window_on_drift:
            self.window.size = min(self.window.size, max(fresh_rows, _SMALLEST_CUT_WINDOW))
            self.next_refit = 0
            self.rebuild()

    def on_recoded(self) -> None:
        """Codes have changed their meaning, as `window.former_code` tells. `rebuild` follows."""

    def on_refit(self) -> None:
        """Bins and columns have just been checked, as they are at least once per window length."""

    def forget_class(self, label: int) -> None:
        """Drop what is known of a class, before `rebuild`."""
        stale = np.flatnonzero(self.window.label[self.window.places()] == label)
        self.window.size -= int(stale.max(initial=-1)) + 1

    def make_binning(self) -> Binning:
        return MdlBinning() if self.options.binning == "mdl" else Binning(self.parameters["bins"])

    def selected_columns(self) -> Longs:
        return np.flatnonzero(self.encoder.columns.key)

    def patterns(self) -> list[PatternReport]:
        return strongest_items(self.encoder, self.window, self.selected_columns())

    # The engine's side.

    @property
    def classes(self) -> int:
        return self.rows.classes

    def open_class(self, label: int) -> None:
        if label < self.classes:
            self.forget_class(label)
            self.rebuild()
            return
        self.rows.classes = label + 1
        if label >= self.class_room:
            self.class_room = label + 1 if label < 4 else (label + label // 8) // 4 * 4 + 4
            self._reshape()

    def exclude(self, columns: frozenset[int]) -> None:
        if sorted(columns) != self.encoder.columns.excluded:
            self.encoder.columns.excluded = sorted(columns)
            self.encoder.columns.index()

    def process(self, work: Work, start: int, stop: int) -> None:
        encoder, rows = self.encoder, self.rows
        while start < stop:
            start = encode(encoder, work, rows, start, stop)
            self.score_and_learn(work)
            attention = _publish(rows, work, self.drift, encoder, self.withdrawn)
            if attention:
                self._attend(work, start, attention)

    def stores(self, age: int) -> bool:
        return age < self.window.size

    def correct(self, age: int, label: int) -> None:
        self._correct_at((self.window.head - 1 - age) % self.window.capacity, label)

    def restored(self) -> None:
        self.encoder.restored()
        self.rows.resize(self.book.width, self.class_room)

    def settle(self) -> None:
        self._refit(everything=True)
        if self.window.size:
            self.plan_fully()

    def stats(self) -> ModelStats:
        return ModelStats(
            window_rows=self.window.size,
            columns=int(np.count_nonzero(self.encoder.columns.key)),
            selected_attributes=len(self.selected_columns()),
            drift_events=self.drift_events,
        )

    def report(self) -> ModelReport:
        return ModelReport(
            columns=describe_columns(self.encoder),
            selected=sorted(self.encoder.columns.name(column) for column in self.selected_columns()),
            patterns=self.patterns(),
            drift_rows=list(self.drift_rows),
            fitness=[],
            details={},
        )

    def column_name(self, key: int) -> str:
        return self.encoder.columns.name(int(np.argmax(self.encoder.columns.key == key)))

    def take_warnings(self) -> list[str]:
        return self.watch.take_warnings()

    def _correct_at(self, place: int, label: int) -> None:
        former = int(self.window.label[place])
        self.relabel(place, label)
        self.window.label[place] = label
        follow_correction(self.withdrawn, self.window, former, label)

    def _attend(self, work: Work, step: int, attention: int) -> None:
        encoder, rows, batch = self.encoder, self.rows, work.batch
        if attention & _EXPLAIN:
            self.explain(work, rows.count - 1, rows.best, rows.second)
            if attention == _EXPLAIN:
                return
        if encoder.stopped_for == TICK:
            self._tick()
        elif encoder.stopped_for == NEW_COLUMNS:
            cells = slice(batch.offsets[step], batch.offsets[step + 1])
            self._admit(batch.column[cells][batch.value[cells].view(np.int64) != MISSING_BITS])
        elif encoder.stopped_for:
            self.book.renumber(self.book.entries())
            self._reshape()
        self.watch.look(batch)

    def _tick(self) -> None:
        encoder, learned = self.encoder, self.encoder.learned
        encoder.next_tick = learned + min(learned, self.period)
        if self.drift.risen_at:
            self.drift_events += 1
            self.drift_rows = [*self.drift_rows[1 - _DRIFTS_LISTED :], self.drift.risen_at]
            fresh_rows, self.drift.risen_at = learned - self.drift.risen_at, 0
            self.on_drift(fresh_rows)
        # Waiting for a share of the window keeps the cost of recounting it constant per row.
        waiting = encoder.outgrown or encoder.columns.queue_length
        if learned >= self.next_refit or (waiting and learned - self.last_refit >= self.window.size // 8):
            self._refit(everything=False)
        self.plan()

    def _refit(self, everything: bool) -> None:
        encoder, window = self.encoder, self.window
        self.last_refit, self.next_refit = encoder.learned, encoder.learned + max(window.size * 3 // 4, 1)
        encoder.outgrown = False
        if not window.size:
            return
        self.watch.review(window)
        if self.binning.refit(self.book, window, encoder.text, everything):
            self.on_recoded()
            self._reshape()
        if len(queued := encoder.columns.queued(SEEN_AGAIN)):
            self._admit(queued)
        elif not encoder.columns.prompt_admissions:
            encoder.columns.index()
        self.on_refit()

    def _admit(self, keys: Longs) -> None:
        self.encoder.admit(keys)
        self.window.widen(self.book.width)
        self._reshape()

    def _reshape(self) -> None:
        self.rows.resize(self.book.width, self.class_room)
        self.rebuild()


@kernel
def _publish(rows: EncodedRows, work: Work, drift: Drift, encoder: Encoder, withdrawn: Withdrawn) -> int:
    """Turn scores into probabilities and watch the error. Returns flags for what Python must do next."""
    classes = rows.classes
    for row in range(rows.count):
        if withdrawn.count:
            rule_out(withdrawn, rows, row)
        scores = rows.scores[row]
        best = likeliest(scores, classes)
        if rows.serve[row]:
            probabilities, total = work.probabilities[rows.step[row]], 0.0
            for label in range(classes):
                if rows.linear[row]:
                    probabilities[label] = scores[label]
                else:
                    probabilities[label] = 1.0 if label == best else math.exp(scores[label] - scores[best])
                total += probabilities[label]
            for label in range(len(probabilities)):
                probabilities[label] = probabilities[label] / total if label < classes else 0.0
        if rows.label[row] >= 0:
            observe(drift, rows.label[row] != best and not encoder.learns_unlabelled)
    explain = encoder.pauses_to_explain and rows.count > 0 and wants_evidence(work, rows, rows.count - 1)
    if explain:
        rows.best, rows.second = two_likeliest(rows.scores[rows.count - 1], classes)
    return (
        _STOPPED * (encoder.stopped_for != 0)
        + _EXPLAIN * explain
        + _LOOK * (encoder.steps >= encoder.next_look)
    )
