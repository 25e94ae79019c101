"""Spam, ticket routing, access codes and fraud, with no option set."""

import polars as pl

from benchmarks.harness import Bench
from benchmarks.peers import vw_scores
from benchmarks.scoring import Published, on_all_cores, ranking, recorded_peers
from benchmarks.streams import Stream, payments, public

_GOALS = {
    "tickets": {"accuracy": 86},
    "sms": {"accuracy": 98.5},
    "access": {"auc": 85, "average_precision": 41},
    "mammography": {"auc": 94, "average_precision": 70},
}
_RANKING = {"AUC, %": ".2f", "Average precision, %": ".2f"}
_WAIT, _LATE = 100, 40


def run(bench: Bench) -> None:
    _fraud(bench)
    _public_jobs(bench)
    _default_label(bench)


def _fraud(bench: Bench) -> None:
    stream = payments(bench.rows(1_000_000))
    ours = Published(bench, stream)
    scores = {"blend": ours.ranking()}
    logged = Stream.of("logged", stream.frame.with_columns(pl.col("amount").log()), codes=stream.codes)
    for name, given, options in (
        ("", stream, ()),
        (", all pairs", stream, ("-q", "ff")),
        (", log of the amount", logged, ()),
        (", log of the amount, `-l 2`", logged, ("-l", "2")),
    ):
        scores[f"Vowpal Wabbit{name}"] = ranking(stream, vw_scores(bench, given, *options))
    bench.table(
        "Fraud",
        f"{stream.rows:,} generated payments, 0.2% of them fraud that follows the amount and"
        f" {stream.rows // 10:,} numeric merchant ids. Vowpal Wabbit is told which columns are codes, and"
        " has 24 hash bits.",
        {"Learner": "", **_RANKING},
        [(name, *score.values()) for name, score in scores.items()],
    )
    own, *others = (score["average_precision"] for score in scores.values())
    bench.target(
        "Fraud: average precision over Vowpal Wabbit's best, points", own - max(others), "at least", 0, "+.2f"
    )
    bench.target("Fraud: peak memory, MB", ours.usage.megabytes, "under", 300, ".0f")


def _public_jobs(bench: Bench) -> None:
    rows = []
    for each in on_all_cores(lambda name: Published(bench, public(bench, "jobs", name)), _GOALS):
        name, scores = each.stream.name, {"accuracy": each.accuracy, **each.ranking()}
        for measure, goal in _GOALS[name].items():
            peers = recorded_peers(bench, "jobs").filter(stream=name, measure=measure)
            best = peers.sort("percent").select("learner", "percent").row(-1)
            rows.append(
                (name, spelled := measure.replace("_", " ").replace("auc", "AUC"), scores[measure], *best)
            )
            bench.target(f"{name}: {spelled}, %", scores[measure], "at least", goal, ".2f")
    bench.table(
        "Jobs",
        "Accuracy is over all rows; AUC and average precision are for the rare class, after the first 500.",
        {"Stream": "", "Measure": "", "blend, %": ".2f", "Best peer": "", "Its %": ".2f"},
        rows,
    )


def _default_label(bench: Bench) -> None:
    stream = public(bench, "jobs", "mammography")
    common, rare = stream.classes
    records = stream.frame.with_row_index("id")
    labels = records.filter(pl.col(stream.label) == rare).select(
        "id", stream.label, due=pl.col("id") + _LATE + 0.5
    )
    unlabelled = records.with_columns(pl.lit(None, pl.String).alias(stream.label), due=pl.col("id") + 0.0)
    sparse = Stream.of("sparse", pl.concat([unlabelled, labels], how="diagonal").sort("due").drop("due"))
    scores = {
        f"All labels, `--delay {_WAIT}`": Published(bench, stream, "--delay", _WAIT).ranking(),
        f"Only `{rare}`, {_LATE} rows late, `--label-wait {_WAIT} --default-label {common}`": Published(
            bench, stream, "--label-wait", _WAIT, "--default-label", common, sent=sparse
        ).ranking(),
    }
    rows = [(name, *score.values()) for name, score in scores.items()]
    bench.table("Silence as a label", "blend on mammography.", {"Labels sent": "", **_RANKING}, rows)
    bench.target(
        "Default label: AUC apart from an equal delay, points",
        abs(rows[0][1] - rows[1][1]),
        "under",
        1,
        ".2f",
    )
