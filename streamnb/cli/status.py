"""The live status of a job, on a terminal."""

import asyncio
import logging
import sys
import time
from collections import deque
from collections.abc import Iterator

from streamnb.cli.summary import accuracy_text, deadline_text, ranking_text, shard_prefix
from streamnb.cli.terminal import counted, progress_bar, status_line
from streamnb.daemon.job import Job
from streamnb.telemetry.monitor import Monitor

REFRESH_SECONDS = 0.25
RATE_SAMPLES = 12
SHOWN_SHARDS = 4

log = logging.getLogger("streamnb")


async def show_status(job: Job, monitor: Monitor) -> None:
    if not sys.stderr.isatty() or not log.isEnabledFor(logging.INFO):
        return
    if "-" in job.sources and sys.stdin.isatty():
        log.info("reading CSV or JSON lines from the keyboard; Ctrl-D ends them")
        return
    # Predictions that scroll past show the progress themselves, and would tear the status.
    if job.output == "-" and job.feed is None and sys.stdout.isatty():
        return
    samples = deque([(time.monotonic(), 0)], RATE_SAMPLES)
    try:
        while True:
            await asyncio.sleep(REFRESH_SECONDS)
            now = time.monotonic()
            then, records = samples[0]
            if monitor.is_ready:
                rate = (monitor.records - records) / (now - then)
                status_line.show(_flow(monitor, rate), *_quality(job, monitor))
            else:
                samples.clear()
            samples.append((now, monitor.records))
    finally:
        status_line.show()


def _flow(monitor: Monitor, rate: float) -> str:
    parts = []
    if monitor.fraction_done is not None and monitor.ready_at is not None:
        parts.append(progress_bar(monitor.fraction_done, monitor.ready_at))
    parts += [counted(monitor.records, "row"), f"{rate:,.0f}/s"]
    if monitor.rejects:
        parts.append(f"{monitor.rejects.total():,} rejected")
    if lag := monitor.lag:
        parts.append(f"lag {lag:,}")
    if stall := monitor.stall():
        parts.append(f"stalled: {stall}")
    return "  ".join(parts)


def _quality(job: Job, monitor: Monitor) -> Iterator[str]:
    for number, shard in sorted(monitor.shards.items())[:SHOWN_SHARDS]:
        named = shard_prefix(job, number)
        scores = shard.stats.scores
        if begins := shard.stats.learning_begins:
            yield f"{named}learning begins {deadline_text(begins)}"
        if scores.lopsided and scores.ranking:
            yield named + ranking_text(scores.ranking)
        if scores.recent.rows:
            yield f"{named}recent {accuracy_text(scores.recent)}"
