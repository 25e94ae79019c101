"""What the daemon keeps in a snapshot and a journal, beside the engine's own state."""

import itertools
from dataclasses import asdict, dataclass, field, fields
from typing import Any, NamedTuple

import numpy as np

from streamnb.connectors.delivery import Deadlines, Delivery, Position, slice_rows
from streamnb.core.batch import Batch
from streamnb.core.saved import Snapshot, assign_fields, fields_of
from streamnb.core.sections import Array, Axis, Dict, Section, UpTo
from streamnb.engine.config import EngineConfig
from streamnb.formats.framing.stream import StreamReader
from streamnb.formats.parsed import Hints, Parsed
from streamnb.storage.codec import decode_snapshot, encode_snapshot
from streamnb.storage.journal import Entry

# A job's channels: its sources and its sinks.
INPUT, LABELS, OUTPUT, REJECTS = "input", "labels", "output", "rejects"
# What the merge with `--labels` keeps in the input's position.
FILLED_BLOCK = "filled_block"

PROGRESS = Section(
    "daemon.progress",
    2,
    positions=dict,
    config=Dict(each.name for each in fields(EngineConfig)),
    hints=Dict(each.name for each in fields(Hints)),
    blank=bool,
    provisional=list,
)
# What a shard's state belongs to: by channel, the key of a topic.
SHARD_TOPICS = Section("daemon.kafka", 1, topics=dict)
# Where a folder's segments of waiting rows are. A state that holds them itself has no such section.
SPILL_FOLDER = Section("daemon.spill", 1, path=str)
_CELLS, _OFFSETS = Axis("cells"), Axis("offsets")
# For a journal's entry, if the bytes of its records are not at hand.
_BATCH = Section(
    "daemon.batch",
    1,
    rows=UpTo(_OFFSETS + -1),
    offsets=Array(np.int32, _OFFSETS),
    position=Array(np.int64, Axis("positions")),
    time=Array(np.float64, Axis("times")),
    column=Array(np.int64, _CELLS),
    kind=Array(np.uint8, _CELLS),
    start=Array(np.int32, _CELLS),
    end=Array(np.int32, _CELLS),
    value=Array(np.float64, _CELLS),
    text=Array(np.uint8, Axis("text bytes")),
    typed=bool,
    id_prefix=str,
)


@dataclass
class Progress:
    positions: dict[str, Position] = field(default_factory=dict)
    # The `EngineConfig` and `Hints` that the journal is to be redone with. The next job's may differ.
    config: dict[str, Any] = field(default_factory=lambda: asdict(EngineConfig()))
    hints: dict[str, Any] = field(default_factory=lambda: asdict(Hints()))
    # Until a record has been consumed, a state binds nobody to the settings of the job that made it.
    blank: bool = False
    # The fields of each `Provisional` record.
    provisional: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def of(cls, snapshot: Snapshot) -> "Progress":
        snapshot.refuse_unknown([PROGRESS, SHARD_TOPICS, SPILL_FOLDER], of_daemon=True)
        # A state that Python saved has none.
        return cls(**snapshot.read(PROGRESS)) if PROGRESS.name in snapshot.sections else cls()

    @property
    def engine_config(self) -> EngineConfig:
        settings: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value for name, value in self.config.items()
        }
        return EngineConfig(**settings)

    def redo_with(self, config: EngineConfig, hints: Hints) -> None:
        self.config, self.hints = asdict(config), asdict(hints)

    def position(self, channel: str) -> Position:
        return self.positions.get(channel, {})

    def move(self, channel: str, position: Position) -> None:
        self.positions[channel] = {**self.position(channel), **position}

    def added_to(self, snapshot: Snapshot) -> Snapshot:
        return snapshot.adding(PROGRESS, vars(self))


class Journalled(NamedTuple):
    """One step, to be done again."""

    parsed: Parsed
    channel: str
    position: Position
    reject_lines: bytes
    unreadable: int  # how many records the reader refused
    deadlines: Deadlines


def to_entry(delivery: Delivery, channel: str, reject_lines: bytes) -> Entry:
    parsed, batch = delivery.parsed, delivery.parsed.batch
    notes: dict[str, Any] = {
        "role": channel,
        "position": delivery.resume(None),
        "rejects": reject_lines.decode(),
        "unreadable": len(parsed.rejects),
        "deadlines": delivery.deadlines,
    }
    if delivery.raw is None:
        notes.update(columns=parsed.columns, label=parsed.default_label, names=list(batch.names.items()))
        return Entry(notes, encode_snapshot(Snapshot().adding(_BATCH, fields_of(batch, _BATCH))))
    notes.update(bookmark=delivery.raw.bookmark, offset=parsed.bookmark["offset"])
    notes.update(rows=batch.rows, first=int(batch.position[0]) if batch.rows else 0)
    return Entry(notes, delivery.raw.data)


def from_entry(entry: Entry, hints: Hints) -> Journalled:
    notes = entry.notes
    if "bookmark" in notes:
        reader = StreamReader(hints, notes["bookmark"])
        parts = itertools.chain(reader.feed(entry.payload), reader.finish())
        part = next(parsed for parsed in parts if parsed.bookmark["offset"] >= notes["offset"])
        first = int(part.batch.position[: part.batch.rows].searchsorted(notes["first"]))
        batch = slice_rows(part.batch, first, first + notes["rows"])
        columns, label = part.columns, part.default_label
    else:
        assign_fields(batch := Batch(0, 0), _BATCH, decode_snapshot(entry.payload).read(_BATCH))
        batch.names, columns, label = dict(notes["names"]), notes["columns"], notes["label"]
    # The entry holds its rejects ready-made, so no record has to be found again.
    parsed = Parsed(batch, lambda _: (0, b""), columns=columns, default_label=label)
    deadlines = Deadlines(notes.get("deadlines", Deadlines.PASS))
    return Journalled(
        parsed, notes["role"], notes["position"], notes["rejects"].encode(), notes["unreadable"], deadlines
    )
