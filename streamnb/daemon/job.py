"""Everything that `run` or `replay` was asked to do."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from streamnb.connectors.kafka.address import is_kafka
from streamnb.connectors.kafka.security import KafkaSecurity
from streamnb.engine.config import EngineConfig


@dataclass(frozen=True)
class Job:
    """Places are as the user typed them: `-`, a path, or a `kafka://` address."""

    engine: EngineConfig
    sources: tuple[str, ...] = ("-",)
    output: str = "-"
    labels: str | None = None
    rejects: str | None = None
    state: Path | None = None
    spill: Path | None = None

    replay: bool = False
    speed: float | None = None
    # `--from` (included) and `--to` (left out): a record number, a Kafka offset or a time.
    start: str | None = None
    stop: str | None = None
    feed: str | None = None

    group: str | None = None
    shards: int = 1
    skip_gap: bool = False
    kafka: KafkaSecurity = field(default_factory=KafkaSecurity)

    @property
    def scored_into(self) -> str:
        """The name under which a job that does not learn keeps its own record of files."""
        return "" if self.engine.learn else os.path.realpath(self.output)

    @property
    def uses_kafka(self) -> bool:
        places = (*self.sources, self.output, self.labels, self.rejects, self.feed)
        return any(place is not None and is_kafka(place) for place in places)
