"""The engine's figures at one moment. Rates are fractions, and None where nothing defines them yet."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from streamnb.models.base import ModelStats


class Counts(NamedTuple):
    """Totals over the life of the state, except where a comment says "now"."""

    rows: int = 0  # records consumed: predictions + late_labels + refused
    predictions: int = 0
    late_labels: int = 0  # records that only brought a label, whatever became of it
    refused: int = 0
    learned: int = 0
    scored: int = 0  # predictions that have met their label, null ones included
    null_predictions: int = 0  # made before any label was learned; they are in no score
    default_labels: int = 0  # rows that took `--default-label`

    expired_labels: int = 0  # came after their row had left without one, or was no longer stored
    repeated_labels: int = 0
    corrected_labels: int = 0  # took the place of an earlier label, or of the default
    early_labels: int = 0  # came before their row
    unmatched_labels: int = 0  # had no id, or were early and their row never came
    sampled_out_labels: int = 0  # for rows left out of the hash sample
    early_waiting: int = 0  # now

    pending: int = 0  # now
    spilled: int = 0  # now: the pending rows that are on disk
    spilled_bytes: int = 0  # now
    expired_rows: int = 0  # stopped waiting without a label
    replaced_rows: int = 0  # were pending when another row took their id
    sampled_out: int = 0  # rows left out of the hash sample
    voided_rows: int = 0  # had `--void-label`, at once or later
    distrusted_rows: int = 0  # took no default label, since their reports may have been lost
    report_stops: int = 0  # times that reports which used to come have stopped
    reports_stopped: int = 0  # now: 1 or 0
    stray_times: int = 0  # records whose time was far from the bulk's, and did not move the clock


class Deadline(NamedTuple):
    """One of the two is set."""

    time: str | None = None  # an event time, in ISO 8601
    rows: int | None = None  # so many more may be predicted before it


@dataclass(frozen=True)
class ClassQuality:
    name: str
    rows: int  # scored rows of this class
    precision: float | None
    recall: float | None
    predicted_share: float  # of the predictions served, labelled or not


@dataclass(frozen=True)
class Quality:
    """Scores of the predictions as they were served. Null ones are left out, for the baselines too."""

    rows: int = 0
    accuracy: float | None = None
    majority_accuracy: float | None = None
    no_change_accuracy: float | None = None
    kappa: float | None = None
    log_loss: float | None = None
    label_delay_rows: float | None = None  # the mean number of predictions between a row and its label
    label_coverage: float | None = None  # rows scored per prediction served
    classes: tuple[ClassQuality, ...] = ()  # the commonest first


@dataclass(frozen=True)
class Ranking:
    """How well one class is told from the rest: the `--positive` class, or else the rare one."""

    name: str
    share: float
    average_precision: float
    auc: float
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class Scores:
    overall: Quality = Quality()
    # Over the last 1,000 labels, or more for a rare class. Shares and coverage: the last 1,000 predictions.
    recent: Quality = Quality()
    ranking: Ranking | None = None
    # Accuracy says little here, so a summary should lead with `ranking`, which is then never None.
    lopsided: bool = False


@dataclass(frozen=True)
class EngineStats:
    """Cheap to take and safe to read from any thread: `scores` is worked out from copies, on first use."""

    model_name: str = ""
    classes: tuple[str, ...] = ()
    counts: Counts = field(default_factory=Counts)
    model: ModelStats = field(default_factory=ModelStats)
    work_out_scores: Callable[[], Scores] = field(default=Scores, repr=False, compare=False)
    has_positive: bool = False
    in_first_wait: bool = False  # rows wait under `--default-label`, and none has taken it yet
    learning_begins: Deadline | None = None  # then, for a model that has learned nothing

    @cached_property
    def scores(self) -> Scores:
        return self.work_out_scores()
