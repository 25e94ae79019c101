"""Turns the places that a job names into sources and sinks, and opens the sources."""

import contextlib
import os
import stat
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import combinations
from pathlib import Path

from streamnb.connectors.base import Sink, Source
from streamnb.connectors.file_sink import FileSink
from streamnb.connectors.files import FileSource
from streamnb.connectors.kafka.address import is_kafka
from streamnb.connectors.pipes import PipeSink, PipeSource
from streamnb.core.errors import UsageError
from streamnb.daemon.job import Job
from streamnb.daemon.progress import FILLED_BLOCK, INPUT, LABELS, OUTPUT, REJECTS, Progress
from streamnb.daemon.replay_controls import BoundedSource, PacedSource, parse_bound
from streamnb.engine.config import EngineConfig
from streamnb.engine.roles.column_roles import USUAL_LABELS
from streamnb.formats.parsed import Hints
from streamnb.formats.writers.predictions import CsvWriter, JsonWriter, Writer
from streamnb.telemetry.monitor import Monitor

_UNWRITTEN_SUFFIXES = (".gz", ".zst", ".parquet", ".arff", ".tsv", ".xlsx")


@dataclass(frozen=True)
class Connections:
    input: Source
    labels: Source | None
    output: Sink
    rejects: Sink | None
    # A writer serves one thread at a time, so each thread that spells predictions makes its own.
    new_writer: Callable[[], Writer]

    @property
    def sources(self) -> dict[str, Source]:
        return {INPUT: self.input} | ({} if self.labels is None else {LABELS: self.labels})

    @property
    def sinks(self) -> dict[str, Sink]:
        return {OUTPUT: self.output} | ({} if self.rejects is None else {REJECTS: self.rejects})

    @property
    def needs_journal(self) -> bool:
        """Whether reading the sources again could fail to give the same records in the same order."""
        if self.labels is None:
            return not self.input.rereadable
        return self.input.live or self.labels.live

    async def flush(self) -> None:
        for sink in self.sinks.values():
            await sink.flush()


async def open_sources(sources: Mapping[str, Source], progress: Progress) -> bool:
    """Returns whether they carry on with input that was left half done."""
    carries_on = {}
    for channel, source in sources.items():
        carries_on[channel] = await source.open(progress.position(channel))
        progress.move(channel, source.position())
    if not carries_on[INPUT]:
        progress.positions[INPUT].pop(FILLED_BLOCK, None)
    return any(carries_on.values())


def hints_for(config: EngineConfig) -> Hints:
    return Hints((config.label,) if config.label else USUAL_LABELS, config.id or "id")


def writer_for(job: Job, scored: bool = False) -> Writer:
    suffix = "" if is_kafka(job.output) else Path(job.output).suffix.lower()
    if suffix in _UNWRITTEN_SUFFIXES:
        raise UsageError(f"--output writes plain JSON lines or CSV, not {suffix}: end it in .jsonl or .csv")
    if suffix != ".csv":
        return JsonWriter()
    if job.engine.explain:
        raise UsageError("--explain needs JSON lines as output: CSV has no column for the evidence")
    return CsvWriter(scored)


def _has_scores(job: Job, config: EngineConfig, progress: Progress) -> bool:
    """Whether CSV gets a `score` column. A saved `--positive` adds none to a file that has been begun."""
    begun = os.path.realpath(job.output) in progress.position(OUTPUT).get("files", {})
    if begun and job.engine.positive is None and _is_file(job.output):
        with contextlib.suppress(OSError), open(job.output, "rb") as file:
            start = file.read(len(CsvWriter(scored=True).header))
            for scored in (False, True):
                if start.startswith(CsvWriter(scored).header):
                    return scored and config.positive is not None
    return config.positive is not None


def connect(job: Job, config: EngineConfig, progress: Progress, monitor: Monitor) -> Connections:
    """`config` is the engine's, which has the saved state's settings too. Nothing is written to yet."""
    rows, scored = input_source(job, config, monitor), _has_scores(job, config, progress)
    return Connections(
        rows,
        None if job.labels is None else _source(job, (job.labels,), LABELS, config, monitor),
        _sink(job, job.output, writer_for(job, scored).header, not rows.live, monitor),
        rejects_sink(job, monitor),
        lambda: writer_for(job, scored),
    )


def rejects_sink(job: Job, monitor: Monitor) -> Sink | None:
    return None if job.rejects is None else _sink(job, job.rejects, b"", False, monitor)


def input_source(job: Job, config: EngineConfig, monitor: Monitor) -> Source:
    """The job's input, within `--from` and `--to`, and at `--speed`."""
    source = _source(job, job.sources, INPUT, config, monitor)
    if not is_kafka(job.sources[0]):
        if job.speed is not None and config.time is None:
            raise UsageError("--speed needs --time, the column that says when each row happened")
        if job.start is not None or job.stop is not None:
            start, stop = (
                parse_bound("--from", job.start, config.time),
                parse_bound("--to", job.stop, config.time),
            )
            source = BoundedSource(source, start, stop, config.time)
    return source if job.speed is None else PacedSource(source, job.speed, config.time)


def _source(
    job: Job, places: tuple[str, ...], channel: str, config: EngineConfig, monitor: Monitor
) -> Source:
    if all(map(_is_file, places)):
        return FileSource(list(map(Path, places)), hints_for(config), job.state is not None, job.scored_into)
    if len(places) > 1:
        raise UsageError("several archives must all be files: a pipe or a topic can only be replayed alone")
    if is_kafka(places[0]):
        from streamnb.daemon.kafka.topic_wiring import kafka_source

        return kafka_source(job, places[0], channel, config, monitor)
    return PipeSource(places[0], hints_for(config))


def _sink(job: Job, place: str, header: bytes, whole: bool, monitor: Monitor) -> Sink:
    if is_kafka(place):
        from streamnb.daemon.kafka.topic_wiring import kafka_sink

        return kafka_sink(job, place, monitor)
    # /dev/stdout may lead to a file, but that file is the shell's to replace or append to.
    if (
        place == "-"
        or place.startswith(("/dev/std", "/dev/fd/"))
        or (os.path.exists(place) and not _is_file(place))
    ):
        return PipeSink(place, header)
    return FileSink(Path(place), header, job.state is not None, whole)


def _is_file(place: str) -> bool:
    return place != "-" and os.path.isfile(place)


def check_places(job: Job) -> None:
    """Refuse inputs that are not there, and outputs that would overwrite an input or each other."""
    inputs = [("the input", place) for place in job.sources] + [("--labels", job.labels)]
    if job.labels == "-" and "-" in job.sources:
        raise UsageError("stdin cannot be both the input and --labels")
    read = {_identity(place, 0): name for name, place in inputs if place and not is_kafka(place)}
    outputs = [("--output", job.output), ("--rejects", job.rejects)]
    written = [(name, place, _identity(place, 1)) for name, place in outputs if place and not is_kafka(place)]
    for name, place, identity in written:
        if identity is not None and identity in read:
            shown = "stdout" if place == "-" else f"{name} {place}"
            raise UsageError(f"{shown} is also {read[identity]}, which it would overwrite")
    for (_, place, identity), (_, other, other_identity) in combinations(written, 2):
        if place == other == "-" or (identity is not None and identity == other_identity):
            raise UsageError("--rejects needs a place of its own, apart from the predictions")


def _identity(place: str, descriptor: int) -> object:
    """What tells a file from others under any of its names. None for a pipe or a device."""
    try:
        status = os.stat(descriptor if place == "-" else place)
    except OSError as error:
        if descriptor == 0:
            raise UsageError(f"cannot read {place}: {error.strerror}") from error
        return os.path.realpath(place)
    if stat.S_ISDIR(status.st_mode):
        raise UsageError(f"{place} is a folder, not a file")
    return (status.st_dev, status.st_ino) if stat.S_ISREG(status.st_mode) else None
