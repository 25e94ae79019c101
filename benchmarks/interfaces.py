"""The same rows through each way of calling streamnb."""

import contextlib
import threading
import urllib.request
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import polars as pl

import streamnb
from benchmarks.harness import Bench
from benchmarks.library import frame_rate, row_rate
from benchmarks.peers import RIVER_LEARNERS
from benchmarks.streams import Stream, main_stream
from benchmarks.timing import FILE, FOLDER, Timer, invocation, pipe_timing, timer
from tools.broker import HOST, free_port

# Each model's peer in river, and how many times as fast it should be, row by row.
_MODELS = {"nb": ("naive Bayes", 5), "blend": ("ARFClassifier", 2)}
_RATES = dict.fromkeys(_MODELS, ",.0f")
_INLINE, _LATE = "CSV with ids", "CSV with labels 40 rows late, per record"
_BY_ROW = "Python, `predict_proba_one` and `learn_one`"
# Long enough to hold a save and some scrapes.
_OVERHEAD_SECONDS, _ROUNDS = 2.5, 5


def run(bench: Bench) -> None:
    stream = main_stream(bench)
    _paths(bench, stream)
    _overheads(bench, stream)


def _paths(bench: Bench, stream: Stream) -> None:
    rates = {model: _path_rates(bench, model, stream) for model in _MODELS}
    peers = [row_rate(bench, RIVER_LEARNERS[peer](), stream) for peer, _ in _MODELS.values()]
    rows = [(path, *(each[path] for each in rates.values())) for path in rates["nb"]]
    rows.append(("The same two calls in river: naive Bayes, `ARFClassifier`", *peers))
    bench.table("Interfaces", f"Rows per CPU-second on {stream.name}.", {"Path": "", **_RATES}, rows)
    for (model, (peer, goal)), theirs in zip(_MODELS.items(), peers, strict=True):
        own = rates[model]
        bench.target(
            f"{model}: late labels, share of the inline rate",
            own[_LATE] / own[_INLINE],
            "at least",
            0.5,
            ".2f",
        )
        bench.target(
            f"{model} by row against river's {peer}, times as fast", own[_BY_ROW] / theirs, "at least", goal
        )


def _path_rates(bench: Bench, model: str, stream: Stream) -> dict[str, float]:
    timers = {
        "JSON lines pipe": timer(bench, *invocation(model), suffix="jsonl"),
        "Parquet replay": timer(bench, *invocation(model, FILE, command="replay"), suffix="parquet"),
        _INLINE: Timer(bench, invocation(model), partial(_write_with_ids, late=0)),
        _LATE: Timer(bench, invocation(model), partial(_write_with_ids, late=40)),
        "`--explain`": timer(bench, *invocation(model, "--explain")),
        "`evaluate`, with its baselines": timer(bench, *invocation(model, FILE, command="evaluate")),
    }
    rates = {"CSV pipe": pipe_timing(bench, model, stream).rate}
    times = _repeats(bench, model, stream, 1)
    rates |= {path: each.once(stream, times).rate for path, each in timers.items()}
    rates[_LATE] *= 2  # a row and its label are two records
    rates["Python, by frame"] = frame_rate(bench, model, stream)
    rates[_BY_ROW] = row_rate(bench, streamnb.Classifier(model), stream)
    return rates


def _repeats(bench: Bench, model: str, stream: Stream, seconds: float) -> int:
    """Of the stream, for the plain pipe to take so long."""
    return 1 + int(bench.seconds(seconds) * pipe_timing(bench, model, stream).rate / stream.rows)


def _write_with_ids(stream: Stream, folder: Path, times: int, late: int) -> Path:
    records = pl.concat([stream.frame] * times).with_row_index("id")
    if late:
        rows = records.drop(stream.label).with_columns(due=2 * pl.col("id"))
        labels = records.select("id", stream.label, due=2 * (pl.col("id") + late) + 1)
        records = pl.concat([rows, labels], how="diagonal").sort("due").drop("due")
    records.write_csv(path := folder / "ids.csv")
    return path


def _overheads(bench: Bench, stream: Stream) -> None:
    costs: dict[str, list[float]] = {}
    for model in _MODELS:
        port = free_port()
        variants = {
            "`--state`, from a file": (invocation(model, FILE, "--state", FOLDER), 10),
            "`--state`, journalling a pipe": (invocation(model, "--state", FOLDER), 10),
            "A scrape each second": (invocation(model, "--listen", f"{HOST}:{port}"), 3),
        }
        times = _repeats(bench, model, stream, _OVERHEAD_SECONDS)
        commands = [invocation(model), *(command for command, _ in variants.values())]
        with _scraping(port) as pages:
            # A new timer measures start-up afresh. One estimate for all runs would bias them all alike.
            rounds = [
                [Timer(bench, command, Stream.write).once(stream, times).rate for command in commands]
                for _ in range(_ROUNDS)
            ]
        if not pages and not bench.quick:
            raise RuntimeError("no scrape was answered")
        plain, *others = zip(*rounds, strict=True)
        for (name, (_, goal)), rates in zip(variants.items(), others, strict=True):
            costs.setdefault(name, []).append(cost := 100 * (1 - median(rates) / median(plain)))
            bench.target(f"{model}: throughput lost to {name[0].lower()}{name[1:]}, %", cost, "under", goal)
        costs.setdefault("Noise: the plain runs apart", []).append(100 * (1 - min(plain) / max(plain)))
    bench.table(
        "Throughput lost, %",
        f"Per CPU-second, against the plain pipe on the same rows; the median of {_ROUNDS} runs, in turn.",
        {"To": ""} | dict.fromkeys(_MODELS, ".1f"),
        [(name, *figures) for name, figures in costs.items()],
    )


@contextlib.contextmanager
def _scraping(port: int) -> Iterator[list[int]]:
    """Yields the sizes of the pages fetched, while anything listens there."""
    pages, stop = [], threading.Event()
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def scrape() -> None:
        while not stop.wait(1):
            with (
                contextlib.suppress(OSError),
                opener.open(f"http://{HOST}:{port}/metrics", timeout=5) as page,
            ):
                pages.append(len(page.read()))

    thread = threading.Thread(target=scrape)
    thread.start()
    try:
        yield pages
    finally:
        stop.set()
        thread.join()
