"""A file's last record, if it has no line end: the file may be finished, or still being written.

Such a record is predicted and learned after the job's last save, and kept beside it. Whoever opens the state
applies it again, unless the file has gone on with it.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from streamnb.connectors.delivery import Position
from streamnb.connectors.file_sink import taken_back
from streamnb.connectors.read_files import rewound
from streamnb.daemon.job import Job
from streamnb.daemon.processor import Processor
from streamnb.daemon.progress import LABELS, OUTPUT, REJECTS, Progress
from streamnb.engine.config import EngineConfig
from streamnb.engine.engine import Engine
from streamnb.formats.framing.stream import StreamReader
from streamnb.formats.parsed import Bookmark, Hints
from streamnb.storage.folder import Save
from streamnb.storage.journal import Entry

# Past so many, the oldest are taken as they are.
_MOST_RECORDS = 16


@dataclass(frozen=True)
class Provisional:
    """Its fields are values that JSON can hold."""

    channel: str
    path: str
    scored_into: str
    bookmark: Bookmark  # just before it
    text: str  # its bytes, as Latin-1
    refused: bool
    # Its label is new, and the beginning of a known one.
    cut_label: bool
    # By channel, where the sinks stood before its lines and after them. Empty until they are written.
    before: dict[str, Position] = field(default_factory=dict)
    after: dict[str, Position] = field(default_factory=dict)

    def sequel(self) -> bytes | None:
        """The byte that now follows it, if any. None if the file no longer holds it."""
        text = self.text.encode("latin-1")
        try:
            if not os.path.isfile(self.path):
                return None
            with Path(self.path).open("rb") as file:
                found = os.pread(file.fileno(), len(text) + 1, self.bookmark["offset"])
        except OSError:
            return None
        return found[len(text) :] if found.startswith(text) else None

    def ends_source_of(self, job: Job) -> bool:
        place = job.labels if self.channel == LABELS else job.sources[-1]
        return os.path.realpath(place or "") == self.path and job.scored_into == self.scored_into

    def config(self, progress: Progress) -> EngineConfig:
        """A job that does not learn may have run since."""
        return replace(progress.engine_config, learn=not self.scored_into)

    def apply(self, engine: Engine, progress: Progress) -> None:
        reader, processor = StreamReader(Hints(**progress.hints), self.bookmark), Processor(engine)
        for parsed in [*reader.feed(self.text.encode("latin-1")), *reader.finish()]:
            processor.process(parsed, self.channel == LABELS)


def closing_entry(progress: Progress) -> Entry:
    """What follows a job's last save, once the lines of its provisional records are written."""
    return Entry({"provisional": progress.provisional, "positions": progress.positions}, b"")


def journalled_steps(save: Save) -> Iterator[Entry]:
    return (entry for entry in save.entries() if "provisional" not in entry.notes)


def saved_progress(save: Save) -> tuple[Progress, bool]:
    """As the snapshot or its closing entry has it, and whether a journal of steps follows."""
    progress, entries = Progress.of(save.snapshot), save.entries()
    if (first := next(entries, None)) is None or "provisional" not in first.notes:
        return progress, save.journalled
    progress.provisional, progress.positions = first.notes["provisional"], first.notes["positions"]
    return progress, next(entries, None) is not None


def settle(progress: Progress, job: Job | None) -> list[Provisional]:
    """Returns the records to apply for good. Without a job to decide later, that is all that stand.

    One that is to be read again leaves the state, and one that is still in doubt stays provisional.
    """
    due, kept = list[Provisional](), list[Provisional]()
    for record in (Provisional(**fields) for fields in reversed(progress.provisional)):
        sequel = record.sequel()
        if not record.after or (sequel and (record.refused or sequel not in b"\r\n")):
            _take_back(record, progress, job)
        elif (
            job
            and sequel == b""
            and len(kept) < _MOST_RECORDS
            and (record.cut_label or record.ends_source_of(job))
        ):
            kept.insert(0, record)
        else:
            due.insert(0, record)
    progress.provisional = [vars(record) for record in kept]
    return due


def _take_back(record: Provisional, progress: Progress, job: Job | None) -> None:
    position = progress.position(record.channel)
    # A job that was killed before it wrote the record's lines left the file half done.
    progress.move(
        record.channel,
        rewound(position, record.path, record.scored_into, record.bookmark, bool(record.after)),
    )
    for channel, place in ((OUTPUT, job.output), (REJECTS, job.rejects)) if job else ():
        if place and channel in record.after:
            before, after = record.before[channel], record.after[channel]
            progress.move(channel, taken_back(progress.position(channel), Path(place), before, after))
