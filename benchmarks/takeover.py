"""How long a shard is unserved after a kill, when its state topic holds ten million waiting rows."""

import asyncio
import math

from benchmarks.harness import Bench
from benchmarks.kafka import Rig, local_rig
from benchmarks.waiting import WAITING_ROWS

_AFTER_THE_KILL = 300_000


def run(bench: Bench) -> None:
    with local_rig(bench) as rig:
        asyncio.run(_measure(bench, rig))


async def _measure(bench: Bench, rig: Rig) -> None:
    waiting = bench.rows(WAITING_ROWS)
    count, default = waiting + _AFTER_THE_KILL, str(rig.stream.frame[rig.stream.label][0])
    options = "--label-wait", str(waiting), "--default-label", default, "--spill", str(bench.work)
    drained = await rig.drain(await rig.fill(count), count, "blend", math.inf, *options, kill_at=waiting)
    bench.table(
        "A takeover on Kafka",
        f"A `blend` worker reads JSON messages of {rig.stream.name} until {waiting:,} rows wait, and is"
        " killed. A new one starts with an empty disk, and fetches them all from the state topic.",
        {"Rows that wait": ",", "Messages per CPU-second": ",.0f", "Peak MB": ",.0f"}
        | {"Kill to next commit, s": ".1f"},
        [(waiting, drained.rate, drained.megabytes, drained.restart)],
    )
    bench.target("Peak memory on Kafka, MB", drained.megabytes, "under", 500, ",.0f")
