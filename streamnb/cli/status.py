"""The live status of a job, on a terminal."""

import asyncio
import logging
import sys
import time
from collections import deque

from streamnb.cli.terminal import counted, percent, progress_bar, status_line
from streamnb.daemon.job import Job
from streamnb.engine.stats import Scores
from streamnb.telemetry.monitor import Monitor

REFRESH_SECONDS = 0.25
RATE_SAMPLES = 12

log = logging.getLogger("streamnb")


async def show_status(job: Job, monitor: Monitor) -> None:
    if not sys.stderr.isatty() or not log.isEnabledFor(logging.INFO):
        return
    if "-" in job.sources and sys.stdin.isatty():
        log.info("reading CSV or JSON lines from the keyboard; Ctrl-D ends them")
        return
    # Predictions that scroll past show the progress themselves, and would tear the line.
    if job.output == "-" and job.feed is None and sys.stdout.isatty():
        return
    samples = deque([(time.monotonic(), 0)], RATE_SAMPLES)
    try:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            now = time.monotonic()
            then, records = samples[0]
            if monitor.is_ready:
                status_line.show(status_text(monitor, (monitor.records - records) / (now - then)))
            else:
                samples.clear()
            samples.append((now, monitor.records))
    finally:
        status_line.show("")


def status_text(monitor: Monitor, rate: float) -> str:
    """The most telling parts come first, since a narrow terminal cuts the end."""
    parts = []
    if monitor.fraction_done is not None and monitor.ready_at is not None:
        parts.append(progress_bar(monitor.fraction_done, monitor.ready_at))
    parts.append(f"{counted(monitor.records, 'row')}  {rate:,.0f}/s")
    if stall := monitor.stall():
        parts.append(f"stalled: {stall}")
    if monitor.rejects:
        parts.append(f"{monitor.rejects.total():,} rejected")
    for number, shard in sorted(monitor.shards.items())[:1]:
        if shard.stats.counts.scored:
            named = f"shard {number}: " if len(monitor.shards) > 1 else ""
            parts.append(named + _quality(shard.stats.scores))
    if lag := monitor.lag:
        parts.append(f"lag {lag:,}")
    return "  ".join(parts)


def _quality(scores: Scores) -> str:
    recent = scores.recent
    text = (
        f"accuracy {percent(recent.accuracy)} "
        f"(majority {percent(recent.majority_accuracy)}, no-change {percent(recent.no_change_accuracy)})"
    )
    if scores.lopsided and scores.ranking:
        return f"average precision {percent(scores.ranking.average_precision)}  {text}"
    return text
