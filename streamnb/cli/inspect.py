"""`streamnb inspect`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

from streamnb.cli.settings import Count, Flag, Place, Settings, option
from streamnb.connectors.kafka.address import is_kafka
from streamnb.connectors.kafka.security import KafkaSecurity
from streamnb.core.errors import UsageError

if TYPE_CHECKING:
    from streamnb.core.saved import Snapshot


class InspectSettings(Settings):
    """Show what a saved model knows: columns, classes, selected attributes, patterns, scores and drift.

    examples:
      streamnb inspect model
      streamnb inspect model --json | jq .rows
    """

    state: Place = option(
        "a --state folder, or a state topic as kafka://HOST:PORT/TOPIC", Flag("STATE", positional=True), ...
    )
    as_json: bool = option("print everything, as JSON", Flag(), False, alias="json")
    shard: Count = option("which of a state topic's models", Flag("N"), 0, ge=0)
    kafka: KafkaSecurity = KafkaSecurity()


def execute(settings: InspectSettings) -> int:
    from streamnb.cli.model_text import model_text
    from streamnb.engine.config import EngineConfig
    from streamnb.engine.engine import Engine

    description = Engine.restore(EngineConfig(), _read(settings)).describe()
    print(json.dumps(description, indent=2) if settings.as_json else model_text(description))
    return 0


def _read(settings: InspectSettings) -> "Snapshot":
    if is_kafka(settings.state):
        import asyncio

        from streamnb.daemon.kafka.saved_shard import read_topic_state

        return asyncio.run(read_topic_state(settings.state, settings.kafka, settings.shard))
    if settings.shard:
        raise UsageError("--shard is for a Kafka state topic: a folder holds one model")
    from streamnb.daemon.saved_engine import read_state

    return read_state(Path(settings.state))
