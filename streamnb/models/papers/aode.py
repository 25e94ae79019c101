"""Averaged one-dependence estimators."""

from dataclasses import replace

from streamnb.core.kernel import kernel
from streamnb.core.sections import Section
from streamnb.core.state import Longs
from streamnb.models.base import ModelOptions, ModelReport, Work
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.papers.one_dependence import Estimators, explain_average, score_average
from streamnb.models.shared.bayes import two_likeliest, wants_evidence
from streamnb.models.shared.counts import Counts
from streamnb.models.shared.families import Families, relabel_families, slide_families
from streamnb.models.shared.window import Window
from streamnb.models.window_model import WindowModel


class Aode(WindowModel):
    period = 4096
    explains_as_it_scores = True
    section = Section("aode", 1, counts=Counts.fields(), families=Families.fields())

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.counts = Counts(self.book)
        self.families = Families(self.counts)
        self.estimators = Estimators(self.families)

    def rebuild(self) -> None:
        self.counts.recount(self.window, self.class_room)
        self.families.recount(self.window, self.families.every_pair())
        self.estimators.resize()

    def restored(self) -> None:
        super().restored()
        self.families.restored()
        self.estimators.resize()

    def on_refit(self) -> None:
        if self.families.wants_other_parents():
            self.rebuild()

    def plan_fully(self) -> None:
        self.families.catch_up(self.window)

    def relabel(self, place: int, label: int) -> None:
        relabel_families(self.families, self.window, place, label)

    def score_and_learn(self, work: Work) -> None:
        _score_and_learn(self.estimators, self.window, self.rows, self.encoder.columns.key, work)

    def report(self) -> ModelReport:
        parents = sorted(map(self.encoder.columns.name, self.families.members[:, 0].tolist()))
        return replace(super().report(), details={"parents": parents})


@kernel
def _score_and_learn(
    estimators: Estimators, window: Window, rows: EncodedRows, keys: Longs, work: Work
) -> None:
    for row in range(rows.count):
        score_average(estimators, rows.codes[row], rows.classes, rows.scores[row])
        if wants_evidence(work, rows, row):
            best, second = two_likeliest(rows.scores[row], rows.classes)
            explain_average(
                estimators, rows.codes[row], rows.classes, keys, work, rows.step[row], best, second
            )
        if rows.label[row] >= 0:
            slide_families(estimators.families, window, rows, row)
