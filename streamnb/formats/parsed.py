"""What every reader yields: rows, and the records that could not become rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from streamnb.core.batch import Batch

BATCH_ROWS = 8_192

# Every `Reject.reason` that a reader gives.
REASONS = ("ragged", "quote", "syntax", "not_object", "duplicate_key", "encoding", "framing", "limit")

# Where a reader stands, as values that JSON can hold. "position" is the next record's number, and in text
# "offset" counts the bytes consumed.
Bookmark = dict[str, Any]


@dataclass(frozen=True)
class Hints:
    """What the caller knows about the columns before any is read."""

    # The label column's name, or the names it may have. They tell a header from a title above it.
    labels: Sequence[str] = ()
    # Cells of this column are never respelled as plain numbers.
    id_column: str = "id"


@dataclass(frozen=True)
class Reject:
    # The record's first line, from 1. In Parquet its row, from 1; from Kafka its offset.
    line: int
    # What `Batch.position` would have been.
    position: int
    reason: str  # a short fixed code, fit for a metric label
    message: str
    record: bytes
    part: int = 0  # from 1, if the record is too large to hold at once


@dataclass(frozen=True)
class Parsed:
    """A batch, and all else that its part of the input gave. The batch may have no rows."""

    batch: Batch
    # The line and the raw record of a row.
    locate: Callable[[int], tuple[int, bytes]]
    rejects: list[Reject] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # A reader that is given this goes on just after the batch.
    bookmark: Bookmark = field(default_factory=dict)
    # The header's names, even if no row follows it. JSON has none.
    columns: Sequence[str] = ()
    # ARFF's last attribute.
    default_label: str | None = None
    # More of a record that was refused earlier. They go with the rejects, but are not counted.
    further_parts: list[Reject] = field(default_factory=list)

    @classmethod
    def empty(cls) -> "Parsed":
        return cls(Batch(0, 0), lambda _: (0, b""))

    def reject(self, row: int, reason: str, message: str) -> Reject:
        """Refuse a row of the batch after all."""
        line, record = self.locate(row)
        return Reject(line, int(self.batch.position[row]), reason, message, record)
