"""How time and memory grow with columns, classes and rows, on generated streams."""

from itertools import pairwise
from pathlib import Path

import polars as pl

from benchmarks.harness import Bench
from benchmarks.peers import vw_timing
from benchmarks.streams import Stream, generated
from benchmarks.timing import Timer, invocation, pipe

_MODELS = ("nb", "blend")
_FIGURES = {f"{model}, {unit}": ",.0f" for model in _MODELS for unit in ("rows/s", "MB")}
# Rows, columns, classes, and whether the cells are categories.
_SHAPES = (
    (30_000, 2, 2, False),
    (30_000, 10, 2, False),
    (20_000, 100, 2, False),
    (5_000, 1_000, 2, False),
    (30_000, 10, 10, False),
    (20_000, 10, 100, False),
    (5_000, 10, 1_000, False),
    (30_000, 10, 2, True),
)
# Places in `_SHAPES`.
_TENFOLD = {"columns": (1, 2, 3), "classes": (4, 5, 6)}
_LENGTHS = {"nb": (100_000, 1_000_000, 10_000_000), "blend": (100_000, 1_000_000)}


def run(bench: Bench) -> None:
    _shapes(bench)
    _lengths(bench)


def _shapes(bench: Bench) -> None:
    rows = []
    for length, columns, classes, categories in _SHAPES:
        stream = generated(bench.rows(length), columns, classes, categories)
        timings = [pipe(bench, model).time(stream, 0.5) for model in _MODELS]
        figures = [figure for timing in timings for figure in (timing.rate, timing.megabytes)]
        rows.append(
            (
                columns,
                "categories" if categories else "numbers",
                classes,
                *figures,
                vw_timing(bench, stream, 0.3).rate,
            )
        )
    bench.table(
        "Columns and classes",
        "Rows per CPU-second through the CSV pipe. Ten times the columns or classes is ten times the text"
        " to read or write, so a rate that falls by less than ten grows no faster than the job.",
        {"Columns": ",", "Of": "", "Classes": ",", **_FIGURES, "Vowpal Wabbit, rows/s": ",.0f"},
        rows,
    )
    for what, steps in _TENFOLD.items():
        for model, place in zip(_MODELS, (3, 5), strict=True):
            slowdown = max(rows[few][place] / rows[many][place] for few, many in pairwise(steps))
            bench.target(f"{model}: times slower at ten times the {what}, at worst", slowdown, "under", 10)
    bench.target(
        "Peak memory at any shape, MB", max(max(row[4], row[6]) for row in rows), "under", 300, ".0f"
    )


def _lengths(bench: Bench) -> None:
    stream, rows = generated(bench.rows(100_000), 3), []
    for model, lengths in _LENGTHS.items():
        timer = Timer(bench, invocation(model), _write_with_sessions)
        timings = [timer.once(stream, length // 100_000) for length in lengths]
        rows += [
            (f"`{model}`", bench.rows(length), each.rate, each.megabytes)
            for length, each in zip(lengths, timings, strict=True)
        ]
        growth = timings[-1].megabytes / timings[-2].megabytes
        bench.target(f"{model}: memory at ten times the rows, as a multiple", growth, "under", 1.1, ".2f")
    bench.table(
        "Rows",
        "Three columns of numbers, and one with a fresh value in every row.",
        {"Model": "", "Rows": ",", "Rows per CPU-second": ",.0f", "MB": ".0f"},
        rows,
    )


def _write_with_sessions(stream: Stream, folder: Path, times: int) -> Path:
    with (path := folder / "sessions.csv").open("wb") as file:
        for turn in range(times):
            session = "s" + pl.int_range(turn * stream.rows, (turn + 1) * stream.rows).cast(pl.String)
            stream.frame.select(session.alias("session"), pl.all()).write_csv(file, include_header=not turn)
    return path
