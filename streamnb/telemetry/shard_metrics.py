"""The metrics that each model has. "Recent" is as in `Scores.recent`."""

from collections.abc import Iterator
from functools import reduce
from typing import Any, NamedTuple

from streamnb.telemetry.monitor import Shard


class ShardMetric(NamedTuple):
    name: str
    help: str
    # Where the value is, as attributes from a `Shard`; or, per value of `label`, where that one's is.
    path: str | dict[str, str]
    label: str | None = None
    # The value while an attribute on the path is None.
    unknown: float | None = None

    @property
    def labels(self) -> tuple[str, ...]:
        return (self.label,) if self.label else ()

    def samples(self, shard: Shard) -> Iterator[tuple[tuple[str, ...], float | None]]:
        if isinstance(self.path, str):
            yield (), self._read(shard, self.path)
        else:
            yield from (((value,), self._read(shard, path)) for value, path in self.path.items())

    def _read(self, shard: Shard, path: str) -> float | None:
        found: Any = reduce(
            lambda at, name: None if at is None else getattr(at, name), path.split("."), shard
        )
        return self.unknown if found is None else float(found)


_RECENT, _COUNTS, _MODEL = "stats.scores.recent", "stats.counts", "stats.model"
_ODD_LABELS = ("expired", "repeated", "early", "corrected", "unmatched", "default")

SHARD_METRICS = (
    ShardMetric("last_save_timestamp_seconds", "When state was last saved, or 0.", "saved_at", unknown=0),
    ShardMetric(
        "unsaved_since_timestamp_seconds",
        "When the oldest change that no snapshot holds was made, or 0.",
        "unsaved_since",
        unknown=0,
    ),
    ShardMetric("recent_labels", "How many labels the recent scores cover.", f"{_RECENT}.rows"),
    ShardMetric("accuracy_ratio", "Accuracy over the recent labels.", f"{_RECENT}.accuracy"),
    ShardMetric(
        "baseline_accuracy_ratio",
        "Accuracy, over the same labels, of guessing the commonest class or the last label.",
        {"majority": f"{_RECENT}.majority_accuracy", "no_change": f"{_RECENT}.no_change_accuracy"},
        "baseline",
    ),
    ShardMetric("kappa", "Cohen's kappa over the recent labels.", f"{_RECENT}.kappa"),
    ShardMetric("log_loss", "Mean log loss over the recent labels, in nats.", f"{_RECENT}.log_loss"),
    ShardMetric(
        "average_precision_ratio",
        "Average precision of the positive or rare class, over all labels.",
        "stats.scores.ranking.average_precision",
    ),
    ShardMetric("scored_labels_total", "Predictions that have met their label.", f"{_COUNTS}.scored"),
    ShardMetric(
        "null_predictions_total",
        "Predictions made before any label was learned, which are in no score.",
        f"{_COUNTS}.null_predictions",
    ),
    ShardMetric("learned_rows_total", "Rows learned.", f"{_COUNTS}.learned"),
    ShardMetric("label_coverage_ratio", "Labels scored per recent prediction.", f"{_RECENT}.label_coverage"),
    ShardMetric(
        "label_delay_rows",
        "Mean number of predictions between a row and its label, over the recent labels.",
        f"{_RECENT}.label_delay_rows",
    ),
    ShardMetric(
        "first_wait", "1 while rows wait and none has taken the default label yet.", "stats.in_first_wait"
    ),
    ShardMetric("pending_labels", "Rows that wait for their label.", f"{_COUNTS}.pending"),
    ShardMetric("spilled_rows", "Waiting rows that are on disk.", f"{_COUNTS}.spilled"),
    ShardMetric("spilled_bytes", "What they take of --spill-limit.", f"{_COUNTS}.spilled_bytes"),
    ShardMetric(
        "label_events_total",
        "Labels that were out of the ordinary.",
        {event: f"{_COUNTS}.{event}_labels" for event in _ODD_LABELS},
        "event",
    ),
    ShardMetric(
        "unlabelled_rows_total",
        "Rows that will never meet their label.",
        {
            "expired": f"{_COUNTS}.expired_rows",
            "replaced": f"{_COUNTS}.replaced_rows",
            "voided": f"{_COUNTS}.voided_rows",
            "distrusted": f"{_COUNTS}.distrusted_rows",
            "sampled_out": f"{_COUNTS}.sampled_out",
        },
        "reason",
    ),
    ShardMetric(
        "labels_stopped",
        "1 while reports that used to come have stopped, under a default label.",
        f"{_COUNTS}.reports_stopped",
    ),
    ShardMetric(
        "stray_times_total", "Records whose time was far from the event clock.", f"{_COUNTS}.stray_times"
    ),
    ShardMetric("drift_events_total", "Times that the error rose for good.", f"{_MODEL}.drift_events"),
    ShardMetric("window_rows", "Labelled rows in the window.", f"{_MODEL}.window_rows"),
    ShardMetric("attributes", "Columns that the model knows.", f"{_MODEL}.columns"),
    ShardMetric("selected_attributes", "Columns that the model uses.", f"{_MODEL}.selected_attributes"),
    ShardMetric("patterns", "Patterns in use.", f"{_MODEL}.patterns"),
    ShardMetric("ga_generations_total", "Generations of the genetic search.", f"{_MODEL}.generations"),
    ShardMetric("ga_best_fitness", "Best fitness in the latest generation.", f"{_MODEL}.best_fitness"),
)
