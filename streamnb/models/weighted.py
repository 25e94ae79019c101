"""The models that are naive Bayes on the window, and differ only in the weight of each attribute."""

import numpy as np

from streamnb.core.kernel import kernel
from streamnb.core.state import Floats, Longs
from streamnb.models.base import ModelOptions, Work
from streamnb.models.bayes import explain_score, score
from streamnb.models.counts import Counts, slide
from streamnb.models.rows import Rows
from streamnb.models.window import Window
from streamnb.models.windowed import WindowModel


class WeightedBayes(WindowModel):
    """A subclass's planner sets `weights`. A new column starts at 1, and 0 leaves a column out."""

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.counts = Counts(self.book)
        self.weights = np.ones(0)

    def rebuild(self) -> None:
        self.weights = np.concatenate([self.weights, np.ones(self.book.width - len(self.weights))])
        self.counts.recount(self.window, self.class_room)

    def score_and_learn(self, work: Work) -> None:
        _score_and_learn(self.counts, self.weights, self.window, self.rows)

    def explain(self, work: Work, row: int, best: int, second: int) -> None:
        keys, step = self.encoder.columns.key, int(self.rows.step[row])
        explain_score(self.counts, self.weights, self.rows.codes[row], keys, work, step, best, second)

    def selected_columns(self) -> Longs:
        return np.flatnonzero((self.encoder.columns.key != 0) & (self.weights != 0))


@kernel
def _score_and_learn(counts: Counts, weights: Floats, window: Window, rows: Rows) -> None:
    for row in range(rows.count):
        score(counts, weights, rows.codes[row], rows.classes, rows.scores[row])
        if rows.label[row] >= 0:
            slide(counts, window, rows, row)
