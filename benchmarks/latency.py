"""One row at a time on an open pipe, by the clock."""

import os
import statistics
import subprocess
import tempfile
import time

import numpy as np

from benchmarks.harness import Bench
from benchmarks.process import STREAMNB
from benchmarks.streams import Stream, main_stream

_MODELS = ("nb", "blend")
_STARTS = 3


def run(bench: Bench) -> None:
    stream, rows = main_stream(bench), []
    for model in _MODELS:
        waits, _ = _converse(model, stream, bench.rows(12_000))
        start = statistics.median(_converse(model, stream, 1)[0][0] for _ in range(_STARTS))
        median, high, highest, longest = 1_000 * np.percentile(waits[1:], [50, 99, 99.9, 100])
        rows.append((f"`{model}`", median, high, highest, longest, start))
        bench.target(f"{model}: a lone row, 99th percentile, ms", high, "under", 2, ".2f")
        bench.target(f"{model}: start to first prediction, s", start, "under", 1, ".2f")
    bench.table(
        "Latency",
        f"From writing a row of {stream.name} to reading its prediction, over {len(waits):,} rows sent one"
        f" at a time, periodic work included. Start-up is the median of {_STARTS}.",
        {"Model": ""}
        | dict.fromkeys(
            ["Median, ms", "99%, ms", "99.9%, ms", "Longest, ms", "Start to first prediction, s"], ".2f"
        ),
        rows,
    )
    with tempfile.TemporaryDirectory(dir=bench.work) as cache:
        (first,), said = _converse("blend", stream, 1, NUMBA_CACHE_DIR=cache)
    bench.table(
        "The first run after installing",
        "With an empty `NUMBA_CACHE_DIR`.",
        {"Model": "", "Start to first prediction, s": ".1f", "Says why it waits": ""},
        [("`blend`", first, "yes" if "compiling" in said else "no")],
    )
    bench.target("The first run: start to first prediction, s", first, "under", 20)


def _converse(model: str, stream: Stream, rows: int, **env: str) -> tuple[list[float], str]:
    """How long each answer took, the first from the start of the process; and what stderr said."""
    header, first, *others = stream.csv.splitlines(keepends=True)[: rows + 1]
    command = [*STREAMNB, "run", "--model", model, "--label", stream.label]
    waits, pipes = [], dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    asked = time.perf_counter()
    with subprocess.Popen(command, env=os.environ | env, **pipes) as process:
        for line in (header + first, *others):
            os.write(process.stdin.fileno(), line)
            if not process.stdout.readline():
                raise RuntimeError(f"streamnb ended early:\n{process.stderr.read().decode()}")
            waits.append(time.perf_counter() - asked)
            asked = time.perf_counter()
        return waits, process.communicate()[1].decode()
