"""Ten million payments that wait for their label, beside the same payments with a short wait."""

import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from benchmarks.harness import Bench
from benchmarks.process import STREAMNB, Usage, attempt
from streamnb.core import limits

WAITING_ROWS = 10_000_000
_SHORT_WAIT = 10_000
_START = 1_767_225_600
_PART = 1_000_000


class _Outcome(NamedTuple):
    usage: Usage
    counts: dict[str, int]
    disk_megabytes: float
    longest_pause: float


def run(bench: Bench) -> None:
    wait, table = bench.rows(WAITING_ROWS), []
    # A fifth more than one wait holds, so that for a while rows both come and go at the full size.
    rows = wait * 6 // 5
    streams = {each: write_payments(bench.work, rows, each) for each in (bench.rows(_SHORT_WAIT), wait)}
    # A kernel that is compiled on the way would count as time and memory.
    for model, few in (("nb", 2 * limits.PENDING_ROWS), ("blend", 2 * _SHORT_WAIT)):
        _replay(bench, write_payments(bench.work, few, few), few, model)
    for model in ("nb", "blend"):
        short, long = (_replay(bench, path, each, model) for each, path in streams.items())
        for each, (usage, counts, disk, pause) in zip(streams, (short, long), strict=True):
            rates = counts["predictions"] / usage.cpu, counts["predictions"] / usage.wall
            table.append((f"`{model}`", each, *rates, counts["learned"], usage.megabytes, disk, pause))
        share = short.usage.cpu / long.usage.cpu
        bench.target(f"{model}: payments learned, %", 100 * long.counts["learned"] / rows, "at least", 100)
        bench.target(f"{model}: peak memory, MB", long.usage.megabytes, "under", 500, ",.0f")
        bench.target(f"{model}: throughput against a short wait, %", 100 * share, "at least", 70, ".0f")
        bench.target(f"{model}: longest pause for a save, ms", long.longest_pause, "under", 200, ".0f")
    for path in streams.values():
        path.unlink()
    bench.table(
        "Waiting rows on disk",
        f"`replay --state` on a CSV file of {rows:,} generated payments with random ids, one a second, under"
        " `--default-label`. About 0.6% are reported, at any time within the wait. A thin stream of further"
        " payments lets the last deadlines pass, and still waits at the end. Start-up is included.",
        {"Model": "", "Rows that wait": ","}
        | dict.fromkeys(["Rows per CPU-second", "Rows per second", "Learned", "Peak MB"], ",.0f")
        | dict.fromkeys(["Disk, MB", "Longest pause for a save, ms"], ",.0f"),
        table,
    )


def write_payments(folder: Path, rows: int, wait: int) -> Path:
    """One channel in a hundred is mostly fraud. The thin tail has a payment every hundred seconds."""
    random = np.random.default_rng(0)
    at = np.concatenate((np.arange(rows), np.arange(rows, rows + wait + 2_000, 100)))
    channel = random.integers(100, size=len(at))
    reported = np.flatnonzero((channel == 0) & (random.random(len(at)) < 0.6))
    arrives = at[reported] + random.uniform(0, 0.95 * wait, len(reported))
    payments = pl.DataFrame(
        {
            "id": random.integers(1 << 59, size=len(at)),
            "at": at + _START,
            "amount": random.lognormal(3, 1, len(at)).round(2),
            "channel": channel,
            "country": random.integers(40, size=len(at)),
            "items": random.integers(1, 9, size=len(at)),
        }
    ).with_columns(pl.format("c{}", "channel").alias("channel"), pl.format("k{}", "country").alias("country"))
    reports = payments[reported].select(
        "id", y=pl.lit("fraud"), at=pl.Series(arrives + _START).cast(pl.Int64)
    )
    path = folder / f"payments-{wait}.csv"
    with path.open("wb") as file:
        for start in range(0, len(at), _PART):
            part = payments[start : start + _PART]
            due = reports.filter(pl.col("at").is_between(part["at"][0], part["at"][-1]))
            merged = pl.concat([part, due], how="diagonal").sort("at", maintain_order=True)
            merged.write_csv(file, include_header=not start)
    return path


def _replay(bench: Bench, path: Path, wait: int, model: str) -> _Outcome:
    state, ended = bench.work / "waiting-state", threading.Event()
    options = ["--model", model, "--time", "at", "--label-wait", f"{wait}s", "--default-label", "fine"]
    logging = ["--log-format", "json", "--log-level", "debug"]
    with ThreadPoolExecutor() as pool:
        disk = pool.submit(_largest_size, state, ended)
        try:
            status, said, usage = attempt([*STREAMNB, "replay", path, "--state", state, *options, *logging])
        finally:
            ended.set()
    if status:
        raise RuntimeError(f"the replay failed:\n{said}")
    pauses = [1_000 * json.loads(line).get("paused_seconds", 0) for line in said.splitlines()]
    report = bench.work / "inspected.json"
    attempt([*STREAMNB, "inspect", state, "--json"], output=report)
    shutil.rmtree(state)
    return _Outcome(usage, json.loads(report.read_text())["counts"], disk.result() / 1e6, max(pauses))


def _largest_size(folder: Path, ended: threading.Event) -> int:
    largest = 0
    while not ended.wait(0.5):
        try:
            largest = max(largest, sum(path.stat().st_size for path in folder.rglob("*")))
        except FileNotFoundError:
            continue  # the job deleted a file meanwhile
    return largest
