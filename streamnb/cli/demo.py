"""`streamnb demo`."""

import contextlib
import itertools
import os
import sys
import threading
from collections.abc import Iterator

from streamnb.cli.demo_stream import ROWS_PER_RULE, RULES, parcel_lines, write_paced
from streamnb.cli.listen import Listen, listen_option
from streamnb.cli.settings import Count, Flag, Name, Seed, Settings, option
from streamnb.connectors.kafka.address import is_kafka
from streamnb.connectors.kafka.security import KafkaSecurity
from streamnb.core.errors import UsageError

DEMO = "demo"


class DemoSettings(Settings):
    """Classify a stream that is made on the spot, and whose rule changes every 3,000 rows.

    examples:
      streamnb demo
      streamnb demo --model nb
      streamnb demo --emit - --rate 0 > parcels.jsonl
    """

    model: Name | None = option("any model that run takes (default: blend)", Flag("NAME", DEMO))
    rows: Count = option(
        "how many rows; 0 goes on for ever", Flag("N", DEMO), ROWS_PER_RULE * len(RULES), ge=0
    )
    rate: Count = option("rows a second; 0 is as fast as possible", Flag("N", DEMO), 1_500, ge=0)
    seed: Seed = option("the random seed", Flag("N", DEMO), 0)
    emit: Name | None = option(
        "do not classify, but write the rows to - or kafka://HOST:PORT/TOPIC", Flag("DEST", DEMO)
    )
    listen: Listen | None = listen_option(DEMO)
    kafka: KafkaSecurity = KafkaSecurity()


def execute(settings: DemoSettings) -> int:
    lines = itertools.islice(parcel_lines(settings.seed), settings.rows or None)
    if settings.emit == "-":
        write_paced(lines, settings.rate, sys.stdout.buffer)
        return 0
    if settings.emit is not None and not is_kafka(settings.emit):
        raise UsageError("--emit takes - or kafka://HOST:PORT/TOPIC; for a file, redirect --emit -")

    from streamnb.cli.narration import narrate
    from streamnb.cli.supervise import supervise
    from streamnb.daemon.job import Job
    from streamnb.engine.config import EngineConfig

    config = EngineConfig(model=settings.model, seed=settings.seed)
    with _piped(lines, settings.rate) as source:
        if settings.emit is None:
            return supervise(Job(config, (source,), output=os.devnull), settings.listen, narrate)
        feed = Job(config, (source,), replay=True, feed=settings.emit, kafka=settings.kafka)
        return supervise(feed, settings.listen)


@contextlib.contextmanager
def _piped(lines: Iterator[bytes], rate: int) -> Iterator[str]:
    """The path of a pipe that a thread fills, so that the demo takes the same road as any other input."""
    read_end, write_end = os.pipe()

    def fill() -> None:
        with contextlib.suppress(BrokenPipeError), open(write_end, "wb") as pipe:
            write_paced(lines, rate, pipe)

    threading.Thread(target=fill, daemon=True).start()
    try:
        yield f"/dev/fd/{read_end}"
    finally:
        os.close(read_end)
