"""Rows and rejects as JSON objects."""

from collections.abc import Iterable

from streamnb.core.batch import Batch
from streamnb.formats.parsed import Reject


def row_objects(batch: Batch) -> list[bytes]:
    """Each row as one JSON object, with no line end, that reads back as the same cells."""
    raise NotImplementedError


def reject_lines(rejects: Iterable[Reject], source: str, unit: str = "line") -> bytes:
    """One JSON line per reject. `unit` is the key for `Reject.line`: "line", or "offset" for Kafka."""
    raise NotImplementedError
