"""Parsed records on their way from a source to the engine."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple

from streamnb.core.batch import Batch
from streamnb.formats.parsed import Bookmark, Parsed

# Where a source or a sink stands, as values that JSON can hold. It is merged into the saved position key by
# key, so each kind of connector uses keys of its own, and finds none of them the first time.
Position = dict[str, Any]
# On the monotonic clock, the time of whatever a source already held when it was opened.
BACKLOG = 0.0


class Deadlines(IntEnum):
    """What a step does about rows whose wait is over. Journals hold these numbers."""

    PASS = 0
    HOLD = 1  # their labels may be unread
    CATCH_UP = 2  # the step has no records, and ends the waits that were held


class Raw(NamedTuple):
    """Text, and the state of the reader that was given it. It is cheaper to journal than a batch."""

    bookmark: Bookmark
    data: bytes


class Unterminated(NamedTuple):
    """The end of a file that no line end closes. An open quote can make that more than one record."""

    path: str
    scored_into: str
    bookmark: Bookmark  # just before it
    text: bytes
    records: int
    ends_source: bool


@dataclass(frozen=True)
class Delivery:
    """Whatever had arrived. Its records have rising positions."""

    parsed: Parsed
    source: str  # its name, for messages and rejects
    # Where to resume, given the first `batch.position` that was not consumed, or None if all were.
    resume: Callable[[int | None], Position]
    unit: str = "line"  # what `Reject.line` counts
    arrived: float = field(default_factory=time.perf_counter)
    # The share of a finished input that is done after these records, and how much of it they are.
    fraction_done: float | None = None
    fraction: float = 0.0
    raw: Raw | None = None
    # For a sink that knows the source: Kafka's partition and keys.
    origin: Any = None
    # The earliest and the latest time at which its records can have reached the source.
    written: tuple[float, float] = (BACKLOG, BACKLOG)
    deadlines: Deadlines = Deadlines.PASS
    unterminated: Unterminated | None = None

    @property
    def rows(self) -> int:
        return self.parsed.batch.rows

    @property
    def start(self) -> int | None:
        """The position of its first record."""
        positions = [reject.position for reject in self.parsed.rejects[:1]]
        return min(positions + self.parsed.batch.position[: self.rows][:1].tolist(), default=None)

    @property
    def end(self) -> int:
        """One past the position of its last record, or 0 if it has none."""
        positions = [reject.position for reject in self.parsed.rejects[-1:]]
        return max(positions + self.parsed.batch.position[: self.rows][-1:].tolist(), default=-1) + 1

    def split(self, position: int) -> tuple["Delivery", "Delivery | None"]:
        """The records before `position`, and the rest if there is any."""
        if position >= self.end:
            return self, None
        head = replace(
            self.parsed,
            batch=slice_rows(self.parsed.batch, 0, self._rows_before(position)),
            rejects=[reject for reject in self.parsed.rejects if reject.position < position],
        )
        tail = self.without_those_before(position)
        done = self.fraction_done and self.fraction_done - tail.fraction
        return (
            replace(
                self,
                parsed=head,
                resume=lambda first: self.resume(position if first is None else first),
                fraction_done=done,
                fraction=self.fraction - tail.fraction,
            ),
            replace(tail, parsed=replace(tail.parsed, warnings=[])),
        )

    def without_those_before(self, position: int) -> "Delivery":
        row = self._rows_before(position)
        parsed = replace(
            self.parsed,
            batch=slice_rows(self.parsed.batch, row, self.rows),
            locate=_Shifted.by(self.parsed.locate, row),
            rejects=[reject for reject in self.parsed.rejects if reject.position >= position],
            further_parts=[part for part in self.parsed.further_parts if part.position >= position],
        )
        return replace(self, parsed=parsed, fraction=self.fraction * (1 - row / (self.rows or 1)))

    def emptied(self) -> "Delivery":
        """One without records, that follows this one."""
        return replace(self, parsed=Parsed.empty(), raw=None, unterminated=None, arrived=time.perf_counter())

    def noting(self, notes: Position) -> "Delivery":
        """With further keys in its position."""
        resume = self.resume
        return replace(self, resume=lambda first: {**resume(first), **notes})

    def _rows_before(self, position: int) -> int:
        return int(self.parsed.batch.position[: self.rows].searchsorted(position))


@dataclass(frozen=True)
class _Shifted:
    """`Parsed.locate` for a tail. A delivery may be split thousands of times, so these do not nest."""

    locate: Callable[[int], tuple[int, bytes]]
    rows: int

    @classmethod
    def by(cls, locate: Callable[[int], tuple[int, bytes]], rows: int) -> "_Shifted":
        return cls(locate.locate, locate.rows + rows) if isinstance(locate, cls) else cls(locate, rows)

    def __call__(self, row: int) -> tuple[int, bytes]:
        return self.locate(self.rows + row)


def slice_rows(batch: Batch, start: int, stop: int) -> Batch:
    """Those rows, as a batch that shares its cells with the original."""
    part = Batch(0, 0)
    first, last = batch.offsets[start], batch.offsets[stop]
    part.rows = stop - start
    part.offsets = batch.offsets[start : stop + 1] - first
    part.position, part.time = batch.position[start:stop], batch.time[start:stop]
    for cells in ("column", "kind", "start", "end", "value"):
        setattr(part, cells, getattr(batch, cells)[first:last])
    part.text, part.names, part.id_prefix = batch.text, batch.names, batch.id_prefix
    return part
