"""Averaged one-dependence estimators."""

from dataclasses import replace

from streamnb.core.kernel import kernel
from streamnb.models.base import ModelOptions, ModelReport, Work
from streamnb.models.counts import Counts
from streamnb.models.families import Families, slide_families
from streamnb.models.papers.one_dependence import Estimators, score_average
from streamnb.models.rows import Rows
from streamnb.models.window import Window
from streamnb.models.windowed import WindowModel


class Aode(WindowModel):
    period = 4096

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.counts = Counts(self.book)
        self.families = Families(self.counts)
        self.estimators = Estimators(self.families)

    def rebuild(self) -> None:
        self.counts.recount(self.window, self.class_room)
        self.families.recount(self.window, self.families.every_pair())
        self.estimators.resize()

    def on_refit(self) -> None:
        if self.families.wants_other_parents():
            self.rebuild()

    def plan_fully(self) -> None:
        self.families.catch_up(self.window)

    def score_and_learn(self, work: Work) -> None:
        _score_and_learn(self.estimators, self.window, self.rows)

    def explain(self, work: Work, row: int, best: int, second: int) -> None:
        keys, step = self.encoder.columns.key, int(self.rows.step[row])
        self.estimators.explain(self.rows.codes[row], self.classes, keys, work, step, best, second)

    def report(self) -> ModelReport:
        parents = sorted(map(self.encoder.columns.name, self.families.members[:, 0].tolist()))
        return replace(super().report(), details={"parents": parents})


@kernel
def _score_and_learn(estimators: Estimators, window: Window, rows: Rows) -> None:
    for row in range(rows.count):
        score_average(estimators, rows.codes[row], rows.classes, rows.scores[row])
        if rows.label[row] >= 0:
            slide_families(estimators.families, window, rows, row)
