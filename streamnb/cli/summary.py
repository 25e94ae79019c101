"""The closing summary. As JSON, each line also carries its figures as fields."""

import dataclasses
import logging
import time
from collections.abc import Iterator
from typing import Any

from streamnb.cli.terminal import counted, percent, shortened
from streamnb.daemon.job import Job
from streamnb.engine.stats import Counts, Deadline, Quality, Ranking
from streamnb.telemetry.monitor import Monitor, Shard

Line = tuple[str, dict[str, Any]]

_ACCURACIES = ("accuracy", "majority_accuracy", "no_change_accuracy")
_LABEL_TROUBLE = {
    "pending": ("row", "still waiting"),
    "spilled": ("row", "of those on disk"),
    "sampled_out": ("row", "left out of the sample, for lack of room"),
    "sampled_out_labels": ("label", "had no row in the sample"),
    "expired_rows": ("row", "stopped waiting"),
    "voided_rows": ("row", "had the void label"),
    "default_labels": ("row", "took the default label"),
    "expired_labels": ("label", "came too late"),
    "early_labels": ("label", "came before the row"),
    "repeated_labels": ("label", "repeated"),
    "corrected_labels": ("label", "corrected"),
    "unmatched_labels": ("label", "matched no row"),
    "distrusted_rows": ("row", "left unlearned for lost reports"),
    "stray_times": ("record", "had a stray time"),
}

log = logging.getLogger("streamnb")


def log_summary(job: Job, monitor: Monitor) -> None:
    text, fields = _flow(monitor, feeding=job.feed is not None)
    log.info("%s", text, extra={"fields": fields})
    for number, shard in sorted(monitor.shards.items()):
        for text, fields in _shard_lines(shard):
            log.info("%s%s", shard_prefix(job, number), text, extra={"fields": {"shard": number, **fields}})


def shard_prefix(job: Job, number: int) -> str:
    return f"shard {number}: " if job.uses_kafka and job.shards > 1 else ""


def _flow(monitor: Monitor, feeding: bool) -> Line:
    seconds = 0.0 if monitor.ready_at is None else time.monotonic() - monitor.ready_at
    rejected = monitor.rejects.total()
    outcomes = [
        f"{monitor.predictions:,} published" if feeding else counted(monitor.predictions, "prediction")
    ]
    if monitor.late_labels:
        outcomes.append(counted(monitor.late_labels, "late label"))
    reasons = ", ".join(f"{count:,} {reason}" for reason, count in monitor.rejects.most_common())
    outcomes.append(f"{rejected:,} rejected ({reasons})" if rejected else "0 rejected")
    rate = f" ({monitor.records / seconds:,.0f}/s)" if monitor.records >= 1_000 and seconds else ""
    return f"{counted(monitor.records, 'record')} in {seconds:,.1f} s{rate}: {', '.join(outcomes)}", {
        "records": monitor.records,
        "predictions": monitor.predictions,
        "late_labels": monitor.late_labels,
        "rejected": rejected,
        "seconds": round(seconds, 3),
    }


def _shard_lines(shard: Shard) -> Iterator[Line]:
    scores, before = shard.stats.scores, shard.first_stats.scores.overall
    # Scores are saved with the model, so after a resume they cover earlier runs too.
    scope = "all runs: " if before.rows else ""
    if scores.overall.rows > before.rows:
        if scores.ranking and scores.lopsided:
            yield _ranking(scores.ranking, scope)
        if before.rows:
            yield _accuracy(accuracy_since(before, scores.overall), "this run: ")
        yield _accuracy(scores.overall, scope)
        if scores.ranking and shard.stats.has_positive and not scores.lopsided:
            yield _ranking(scores.ranking, scope)
    if nulls := shard.stats.counts.null_predictions - shard.first_stats.counts.null_predictions:
        yield f"not scored: {null_text(nulls)}", {"null_predictions": nulls}
    if begins := shard.stats.learning_begins:
        yield f"learning begins {deadline_text(begins)}", {"learning_begins": begins._asdict()}
    yield from _late_labels(shard.stats.counts)
    yield from _report_stops(shard.stats.counts)


def accuracy_since(before: Quality, after: Quality) -> Quality:
    """The accuracy and its baselines over the labels between two running totals."""
    rows = after.rows - before.rows

    def hits(quality: Quality, name: str) -> Any:
        return round((getattr(quality, name) or 0) * quality.rows)

    return Quality(rows, **{name: (hits(after, name) - hits(before, name)) / rows for name in _ACCURACIES})


def accuracy_text(quality: Quality) -> str:
    return (
        f"accuracy {percent(quality.accuracy)} over {counted(quality.rows, 'label')} "
        f"(majority {percent(quality.majority_accuracy)}, no-change {percent(quality.no_change_accuracy)})"
    )


def deadline_text(deadline: Deadline) -> str:
    if deadline.rows is None:
        return f"after event time {deadline.time}, when the first row's wait ends"
    return f"after {counted(deadline.rows, 'more row')}, when the first row's wait ends"


def null_text(count: int) -> str:
    return f"{counted(count, 'null prediction')}, made before any label was learned"


def ranking_text(ranking: Ranking) -> str:
    return (
        f"average precision {percent(ranking.average_precision)}, recall {percent(ranking.recall)}, "
        f"precision {percent(ranking.precision)}, AUC {percent(ranking.auc)} "
        f"for class {shortened(ranking.name)} ({ranking.share * 100:.3g}% of labels)"
    )


def _accuracy(quality: Quality, scope: str) -> Line:
    figures = {name: getattr(quality, name) for name in (*_ACCURACIES, "kappa", "log_loss")}
    return scope + accuracy_text(quality), {"labels": quality.rows, **figures}


def _ranking(ranking: Ranking, scope: str) -> Line:
    return scope + ranking_text(ranking), dataclasses.asdict(ranking)


def _report_stops(counts: Counts) -> Iterator[Line]:
    fields = {"report_stops": counts.report_stops, "reports_stopped": bool(counts.reports_stopped)}
    if counts.reports_stopped:
        yield "reports that used to come have stopped", fields
    elif counts.report_stops:
        yield f"reports were interrupted {counted(counts.report_stops, 'time')}", fields


def _late_labels(counts: Counts) -> Iterator[Line]:
    found = {name: count for name in _LABEL_TROUBLE if (count := getattr(counts, name))}
    if found:
        told = ((count, *_LABEL_TROUBLE[name]) for name, count in found.items())
        yield "late labels: " + ", ".join(f"{counted(n, noun)} {fate}" for n, noun, fate in told), found
