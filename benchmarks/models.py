"""Every model on one stream."""

from benchmarks.harness import Bench
from benchmarks.peers import river_rate
from benchmarks.scoring import evaluate
from benchmarks.streams import main_stream
from benchmarks.timing import pipe_timing
from streamnb.models.registry import MODEL_NAMES


def run(bench: Bench) -> None:
    stream = main_stream(bench)
    supervised = [model for model in MODEL_NAMES if model != "cluster"]
    accuracy = {
        each["model"]: each["accuracy"] for each in evaluate(bench, [stream], "--model", ",".join(supervised))
    }
    theirs = river_rate(bench, "naive Bayes", stream)
    timings = {model: pipe_timing(bench, model, stream) for model in MODEL_NAMES}
    bench.table(
        "Models",
        f"The CSV pipe on {stream.name}, with defaults. A Python loop round river's `GaussianNB` does"
        f" {theirs:,.0f} rows per CPU-second. The clock's rate is above the CPU's where reading and writing"
        " overlap with the model.",
        {
            "Model": "",
            "Accuracy": ".2%",
            "Rows per CPU-second": ",.0f",
            "Times river's": ",.1f",
            "Rows per second on the clock": ",.0f",
            "MB": ".0f",
        },
        [
            (f"`{model}`", accuracy.get(model), each.rate, each.rate / theirs, *each[1:])
            for model, each in timings.items()
        ],
    )
    slowest, largest = (
        min(timings, key=lambda model: timings[model].rate),
        max(timings, key=lambda model: timings[model].megabytes),
    )
    bench.target(
        f"The slowest, {slowest}, against river's naive Bayes, times as fast",
        timings[slowest].rate / theirs,
        "at least",
        5,
    )
    bench.target(f"The largest, {largest}: peak memory, MB", timings[largest].megabytes, "under", 500, ".0f")
    for model in ("nb", "blend"):
        rate, wall_rate, megabytes = timings[model]
        bench.target(f"{model}: peak memory, MB", megabytes, "under", 300, ".0f")
        bench.target(f"{model}: wall time over CPU time on a backlog", rate / wall_rate, "under", 1, ".2f")
