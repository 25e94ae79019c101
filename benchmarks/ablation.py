"""blend without each of its parts."""

import statistics

from benchmarks.harness import Bench
from benchmarks.scoring import evaluate
from benchmarks.streams import all_streams, generated_text, payments, public
from streamnb.models.blend.model import PARTS

_JOBS = {"tickets": "accuracy", "access": "average_precision", "mammography": "average_precision"}


def run(bench: Bench) -> None:
    streams = all_streams(bench)
    if bench.data:
        jobs = {public(bench, "jobs", name): measure for name, measure in _JOBS.items()}
    else:
        jobs = {
            generated_text(bench.rows(10_000)): "accuracy",
            payments(bench.rows(200_000)): "average_precision",
        }
    measures = ["accuracy"] * len(streams) + list(jobs.values())

    def scores(*options: str) -> list[float]:
        results = evaluate(bench, [*streams, *jobs], *options)
        return [100 * result[measure] for result, measure in zip(results, measures, strict=True)]

    whole, count = scores(), len(streams)
    rows = [
        (
            "Nothing: the scores",
            f"{statistics.mean(whole[:count]):.2f}",
            None,
            *(f"{score:.2f}" for score in whole[count:]),
        )
    ]
    for part in PARTS:
        changes = [score - full for score, full in zip(scores("--set", f"{part}=0"), whole, strict=True)]
        most, where = min(zip(changes, (stream.name for stream in streams), strict=False))
        rows.append(
            (f"`{part}`", statistics.mean(changes[:count]), f"{most:+.2f} on {where}", *changes[count:])
        )
    bench.table(
        "Ablation",
        "`streamnb evaluate --set PART=0`, labels at once: the change in points when one part is left out.",
        {"Left out": "", f"Mean accuracy, {count} streams": "+.2f", "Largest loss": "s"}
        | {f"{job.name}, {measure.replace('_', ' ')}": "+.2f" for job, measure in jobs.items()},
        rows,
    )
