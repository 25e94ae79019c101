"""What a worker brings back from one pass or one fold, and what is made of it."""

from dataclasses import dataclass, field
from typing import Any

from streamnb.engine.engine import Engine
from streamnb.evaluation.baselines import Baselines
from streamnb.evaluation.contenders import Contender
from streamnb.evaluation.scores import Detail, Scores, detail, ranked_classes, scores
from streamnb.evaluation.sheet import Sheet


@dataclass(frozen=True)
class Result:
    data: str
    contender: Contender
    rows: int  # the labelled rows of the data set
    null_predictions: int  # for so many of them, which are not scored
    scores: Scores
    rows_per_second: float | None
    positive: str | None  # the one class that AUC and average precision are about, if there is one
    detail: Detail
    drift_rows: list[int]
    fitness: list[float]

    def as_json(self) -> dict[str, Any]:
        return {
            "data": self.data,
            "model": self.contender.model,
            "parameters": dict(self.contender.swept),
            "rows": self.rows,
            "null_predictions": self.null_predictions,
            **self.scores._asdict(),
            "positive": self.positive,
            "rows_per_second": self.rows_per_second,
        }


@dataclass
class Trial:
    contender: Contender
    sheet: Sheet
    processed: int  # rows that were predicted, learned or both
    seconds: float
    warnings: list[str] = field(default_factory=list)
    drift_rows: list[int] = field(default_factory=list)
    fitness: list[float] = field(default_factory=list)

    def note_history(self, engine: Engine) -> None:
        described = engine.describe()
        self.drift_rows, self.fitness = described["drift"]["rows"], described["fitness"]

    def merge(self, other: "Trial") -> None:
        self.sheet.merge(other.sheet)
        self.processed += other.processed
        self.seconds += other.seconds

    def result(self, data: str, positive: str | None, repeats: int) -> Result:
        ranked = ranked_classes(self.sheet, positive)
        return Result(
            data,
            self.contender,
            int(self.sheet.confusion.sum()) // repeats,
            int(self.sheet.confusion[:, 0].sum()) // repeats,
            scores(self.sheet, ranked),
            round(self.processed / self.seconds, 1) if self.seconds else None,
            self.sheet.classes.names[ranked[0]] if len(ranked) == 1 else None,
            detail(self.sheet, ranked),
            self.drift_rows,
            self.fitness,
        )


def baseline_trials(baselines: Baselines, processed: int) -> list[Trial]:
    return [Trial(name, sheet, processed, baselines.seconds) for name, sheet in baselines.sheets.items()]
