"""The demo's running account: one line for every few hundred rows, on a terminal or off it."""

import asyncio

from streamnb.cli.demo_stream import NOISE, ROWS_PER_RULE, rule_at
from streamnb.cli.logs import table_log
from streamnb.cli.summary import accuracy_since
from streamnb.cli.terminal import bar, percent
from streamnb.daemon.job import Job
from streamnb.engine.stats import EngineStats
from streamnb.telemetry.monitor import Monitor

ROWS_PER_LINE = 600
POLL_SECONDS = 0.02
_INTRODUCTION = f"""Will a parcel be late? Each one is predicted first, and then its label is learned.
The rule changes every {ROWS_PER_RULE:,} rows without notice, and {NOISE:.0%} of the labels are wrong.
Beside the model stand two guesses: the commonest label, and the last label.

   rows  accuracy                     majority  no-change"""


async def narrate(_: Job, monitor: Monitor) -> None:
    told = EngineStats()
    try:
        while True:
            await asyncio.sleep(POLL_SECONDS)
            stats = monitor.shard().stats
            if stats.counts.scored // ROWS_PER_LINE > told.counts.scored // ROWS_PER_LINE:
                _tell(told, stats)
                told = stats
    finally:
        if monitor.shard().stats.counts.scored > told.counts.scored:
            _tell(told, monitor.shard().stats)


def _tell(before: EngineStats, after: EngineStats) -> None:
    first, last = before.counts.scored, after.counts.scored
    if first == 0:
        for line in _INTRODUCTION.splitlines():
            table_log.info("%s", line)
    start = first - first % ROWS_PER_LINE
    for row in range(start + -start % ROWS_PER_RULE, last - last % ROWS_PER_LINE or last, ROWS_PER_RULE):
        table_log.info("from row %s, %s", f"{row:,}", rule_at(row).text)
    if after.scores.overall.rows == before.scores.overall.rows:
        return
    quality = accuracy_since(before.scores.overall, after.scores.overall)
    table_log.info(
        "%s",
        f"{last:7,}  {bar(quality.accuracy or 0, 20)} {percent(quality.accuracy):>6}  "
        f"{percent(quality.majority_accuracy):>8}  {percent(quality.no_change_accuracy):>9}"
        + ("  drift detected" if after.model.drift_events > before.model.drift_events else ""),
    )
