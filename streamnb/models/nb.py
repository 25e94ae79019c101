"""Naive Bayes: categorical on the window's values, and multinomial on words, array elements and codes."""

import math

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Section
from streamnb.core.simd import LANES, load, store
from streamnb.core.state import Bytes, Floats, State
from streamnb.models.base import ModelOptions, Work
from streamnb.models.encoding.binning import Binning
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.encoding.encoder import Encoder
from streamnb.models.encoding.tokens import extract
from streamnb.models.shared.bayes import explain_score, is_known, two_likeliest, wants_evidence
from streamnb.models.shared.counts import Counts, relabel_counts, slide
from streamnb.models.shared.key_log import KeyLog, log_keys, relabel_keys
from streamnb.models.shared.multinomial import KeyCounts, cite_keys, find_keys, learn_keys, ratio, take_column
from streamnb.models.shared.window import Window
from streamnb.models.window_model import WindowModel

# So many factors can be multiplied before a logarithm must be taken. None is beyond 1e12.
_FACTORS = 24
# Keys outlive the window: their counts are halved after so many window lengths.
_HALF_LIFE = 10
_SAMPLE_ROWS_PER_BIN = 64


class _Parts(State):
    encoder: Encoder
    rows: EncodedRows
    window: Window
    counts: Counts
    key_counts: KeyCounts
    key_log: KeyLog
    weights: Floats  # all ones
    logs: Floats  # per class; zero between rows


class NaiveBayes(WindowModel):
    period = 5000
    uses_keys = True
    explains_as_it_scores = True
    section = Section("nb", 2, counts=Counts.fields(), halved_at=int)

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.class_room = LANES
        self.rows.resize(0, self.class_room)
        self.counts, self.key_counts, self.key_log = Counts(self.book), KeyCounts(), KeyLog()
        self.halved_at = 0
        self.parts = parts = _Parts()
        parts.encoder, parts.rows, parts.window = self.encoder, self.rows, self.window
        parts.counts, parts.key_counts, parts.key_log = self.counts, self.key_counts, self.key_log

    def make_binning(self) -> Binning:
        binning = super().make_binning()
        binning.sample_rows = _SAMPLE_ROWS_PER_BIN * binning.bins
        return binning

    def rebuild(self) -> None:
        self.counts.recount(self.window, self.class_room)
        self.key_counts.fit(self.encoder.columns.key, self.class_room)
        self._make_work_arrays()

    def restored(self) -> None:
        super().restored()
        self.key_counts.restored()
        self._make_work_arrays()

    def _make_work_arrays(self) -> None:
        self.parts.weights, self.parts.logs = np.ones(self.book.width), np.zeros(self.class_room)

    def relabel(self, place: int, label: int) -> None:
        relabel_counts(self.counts, self.window, place, label)
        relabel_keys(self.key_log, self.key_counts, self.window, place, label)

    def score_and_learn(self, work: Work) -> None:
        row = 0
        while (row := _score_and_learn(self.parts, work, row)) >= 0:
            self.key_counts.fit(self.encoder.columns.key, self.class_room)

    def plan(self) -> None:
        if self.window.pushed - self.halved_at >= _HALF_LIFE * self.window.length:
            self.halved_at = self.window.pushed
            self.key_counts.halve()

    def forget_class(self, label: int) -> None:
        super().forget_class(label)
        self.key_counts.forget_class(label)


@inner
def _multiply(counts: Counts, codes: Bytes, start: int, stop: int, classes: int, odds: Floats) -> None:
    """Apply `bayes.likelihood` for some columns, to `LANES` classes at a time."""
    for first in range(0, classes, LANES):
        above, class_rows = load(odds, first), load(counts.classes, first)
        below = class_rows * 0 + 1
        for column in range(start, stop):
            if is_known(counts, column, codes[column]):
                items = counts.book.item[column]
                above *= load(counts.single[items[codes[column]]], first) + 1
                below *= class_rows - load(counts.single[items[0]], first) + counts.values[column]
        store(odds, first, above / below)


@inner
def _fold(odds: Floats, logs: Floats, classes: int) -> None:
    for label in range(classes):
        logs[label] += math.log(odds[label])
        odds[label] = 1


@inner
def _multiply_keys(counts: KeyCounts, classes: int, odds: Floats, logs: Floats) -> None:
    factors, column = _FACTORS, -1
    for index in range(counts.keys.count):
        if counts.place[index] == 0:
            continue
        if counts.keys.column[index] != column:
            column = counts.keys.column[index]
            take_column(counts, column, classes)
        if factors == _FACTORS:
            _fold(odds, logs, classes)
            factors = 0
        factors += 1
        for label in range(classes):
            odds[label] *= ratio(counts, index, label)


@kernel
def _score_and_learn(parts: _Parts, work: Work, first_row: int) -> int:
    """Returns the row that waits for the table of keys to grow, or -1 when all are done."""
    rows, counts, key_counts, logs = parts.rows, parts.counts, parts.key_counts, parts.logs
    classes, width = rows.classes, rows.codes.shape[1]
    for row in range(first_row, rows.count):
        codes, odds, keyed = rows.codes[row], rows.scores[row], rows.keyed_count[row] > 0
        if keyed and rows.label[row] >= 0 and key_counts.table.entered >= key_counts.grow_at:
            return row
        for first in range(0, classes, LANES):
            store(odds, first, load(counts.classes, first) + 1)
        for start in range(0, width, _FACTORS):
            if start:
                _fold(odds, logs, classes)
            _multiply(counts, codes, start, min(start + _FACTORS, width), classes, odds)
        if keyed:
            extract(key_counts.keys, work.batch, rows, row, True)
            find_keys(key_counts)
            _multiply_keys(key_counts, classes, odds, logs)
        rows.linear[row] = width <= _FACTORS and not keyed
        if not rows.linear[row]:
            for label in range(classes):
                odds[label], logs[label] = logs[label] + math.log(odds[label]), 0
        if wants_evidence(work, rows, row):
            step, (best, second) = rows.step[row], two_likeliest(odds, classes)
            explain_score(counts, parts.weights, codes, parts.encoder.columns.key, work, step, best, second)
            if keyed:
                cite_keys(key_counts, parts.encoder, work, step, classes, best, second)
        if rows.label[row] >= 0:
            slide(counts, parts.window, rows, row)
            if keyed:
                learn_keys(key_counts, rows.label[row])
                if work.correctable[rows.step[row]]:
                    log_keys(parts.key_log, key_counts, parts.window)
    return -1
