"""The models that are naive Bayes on the window, and differ only in the weight of each attribute."""

import numpy as np

from streamnb.core.kernel import kernel
from streamnb.core.sections import Array, Section
from streamnb.core.state import Floats, Longs
from streamnb.models.axes import COLUMNS
from streamnb.models.base import ModelOptions, Work
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.shared.bayes import explain_score, score, two_likeliest, wants_evidence
from streamnb.models.shared.counts import Counts, relabel_counts, slide
from streamnb.models.shared.window import Window
from streamnb.models.window_model import WindowModel


class WeightedBayes(WindowModel):
    """A subclass's planner sets `weights`. A new column starts at 1, and 0 leaves a column out."""

    explains_as_it_scores = True
    section = Section("weighted_bayes", 1, counts=Counts.fields(), weights=Array(np.float64, COLUMNS))

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.counts = Counts(self.book)
        self.weights = np.ones(0)

    def rebuild(self) -> None:
        self.weights = np.concatenate([self.weights, np.ones(self.book.width - len(self.weights))])
        self.counts.recount(self.window, self.class_room)

    def relabel(self, place: int, label: int) -> None:
        relabel_counts(self.counts, self.window, place, label)

    def score_and_learn(self, work: Work) -> None:
        _score_and_learn(self.counts, self.weights, self.window, self.rows, self.encoder.columns.key, work)

    def selected_columns(self) -> Longs:
        return np.flatnonzero((self.encoder.columns.key != 0) & (self.weights != 0))


@kernel
def _score_and_learn(
    counts: Counts, weights: Floats, window: Window, rows: EncodedRows, keys: Longs, work: Work
) -> None:
    for row in range(rows.count):
        score(counts, weights, rows.codes[row], rows.classes, rows.scores[row])
        if wants_evidence(work, rows, row):
            best, second = two_likeliest(rows.scores[row], rows.classes)
            explain_score(counts, weights, rows.codes[row], keys, work, rows.step[row], best, second)
        if rows.label[row] >= 0:
            slide(counts, window, rows, row)
