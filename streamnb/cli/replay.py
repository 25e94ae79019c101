"""`streamnb replay`."""

from typing import Annotated

from streamnb.cli.run import StreamSettings
from streamnb.cli.settings import Flag, Name, OneOrMore, Place, option

REPLAY = "replay"


class ReplaySettings(StreamSettings):
    """Run the same engine over finished data, in the order given.

    examples:
      streamnb replay january.parquet february.parquet --state model > /dev/null
      streamnb replay rows.csv.gz --delay 100 --output predictions.csv
      streamnb replay rows.csv --feed kafka://localhost:9092/events
    """

    archives: Annotated[list[Place], OneOrMore] = option(
        "CSV, JSON lines, Parquet or ARFF files, plain, gzip or zstd; or kafka://HOST:PORT/TOPIC",
        Flag("ARCHIVE", positional=True),
        ...,
    )
    delay: int = option(
        "hold each label back until N more rows have been predicted", Flag("N", REPLAY), 0, ge=0
    )
    speed: float | None = option("pace the rows by --time, X times as fast", Flag("X", REPLAY), gt=0)
    start: Name | None = option("start at this offset or time", Flag("POINT", REPLAY), alias="from")
    stop: Name | None = option("stop before this offset or time", Flag("POINT", REPLAY), alias="to")
    feed: Place | None = option(
        "publish the rows themselves to kafka://HOST:PORT/TOPIC", Flag("TOPIC", REPLAY)
    )


def execute(settings: ReplaySettings) -> int:
    from streamnb.cli.supervise import supervise

    job = settings.job(
        settings.archives,
        replay=True,
        speed=settings.speed,
        start=settings.start,
        stop=settings.stop,
        feed=settings.feed,
    )
    return supervise(job, settings.listen)
