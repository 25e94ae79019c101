"""`streamnb run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator

from streamnb.cli.listen import Listen, listen_option
from streamnb.cli.settings import (
    LATE_LABELS,
    MODEL,
    ClassName,
    Count,
    Flag,
    LearningSettings,
    Name,
    Place,
    Size,
    option,
)
from streamnb.connectors.kafka.address import is_kafka
from streamnb.connectors.kafka.security import KafkaSecurity

if TYPE_CHECKING:
    from streamnb.daemon.job import Job

OUTPUT, KAFKA = "output and state", "Kafka"


def _no_topic(place: str) -> str:
    if is_kafka(place):
        raise ValueError("should be a folder (from topic to topic, state goes to a topic by itself)")
    return place


class StreamSettings(LearningSettings):
    model: Name | None = option(
        "blend, nb, aode, gnbc, epds, pbds, tan, cc, mi, awi, esba, rs, ehs, nbsp, aodsp, bcep, boosted "
        "or cluster (default: blend)",
        Flag("NAME", MODEL),
    )
    no_learn: bool = option("predict and score, but leave the model as it is", Flag(group=MODEL), False)

    output: Place = option("-, a .jsonl or .csv file, or kafka://HOST:PORT/TOPIC", Flag("DEST", OUTPUT), "-")
    explain: bool = option("add each prediction's strongest evidence", Flag(group=OUTPUT), False)
    rejects: Place | None = option("where refused records go, whole, with the reason", Flag("DEST", OUTPUT))
    state: Annotated[Place, AfterValidator(_no_topic)] | None = option(
        "save the model here, and resume from here", Flag("DIR", OUTPUT)
    )
    listen: Listen | None = listen_option(OUTPUT)

    labels: Place | None = option("a second source, of labels to join by id", Flag("SOURCE", LATE_LABELS))
    label_wait: Name | None = option(
        "how long a row waits for its label: a number of rows, or a duration such as 30d",
        Flag("WAIT", LATE_LABELS),
    )
    default_label: ClassName | None = option(
        "the label that a row takes when none has come in time", Flag("VALUE", LATE_LABELS)
    )
    trust_silence: bool = option(
        "give the default label even though reports seem to have stopped", Flag(group=LATE_LABELS), False
    )
    spill: Place | None = option(
        "where waiting rows go when they outgrow memory (default: --state, else the temporary folder)",
        Flag("DIR", LATE_LABELS),
    )
    spill_limit: Size | None = option(
        "how much disk they may take, such as 20GiB (default: 8GiB)", Flag("SIZE", LATE_LABELS)
    )

    group: Name | None = option("the consumer group (default: derived from the topics)", Flag("NAME", KAFKA))
    shards: Count = option("independent models, dealt out among the workers", Flag("N", KAFKA), 1, ge=1)
    skip_gap: bool = option("go on although retention has removed unread input", Flag(group=KAFKA), False)
    kafka: KafkaSecurity = KafkaSecurity()

    def job(self, sources: list[str], **more: Any) -> "Job":
        from streamnb.daemon.job import Job

        return Job(
            self.engine_config(self.model, learn=not self.no_learn, label_source=self.labels is not None),
            sources=tuple(sources),
            output=self.output,
            labels=self.labels,
            rejects=self.rejects,
            state=Path(self.state) if self.state else None,
            spill=Path(self.spill) if self.spill else None,
            group=self.group,
            shards=self.shards,
            skip_gap=self.skip_gap,
            kafka=self.kafka,
            **more,
        )


class RunSettings(StreamSettings):
    """Classify each record, then learn from its label, until the source ends or a signal arrives.

    examples:
      zcat rows.csv.gz | streamnb run --label churn
      streamnb run rows.jsonl --output predictions.csv --state model
      streamnb run kafka://localhost:9092/events --output kafka://localhost:9092/predictions
    """

    source: Place = option(
        "CSV or JSON lines: - for stdin, a file, or kafka://HOST:PORT[,HOST:PORT]/TOPIC",
        Flag("SOURCE", positional=True),
        "-",
    )


def execute(settings: RunSettings) -> int:
    from streamnb.cli.supervise import supervise

    return supervise(settings.job([settings.source]), settings.listen)
