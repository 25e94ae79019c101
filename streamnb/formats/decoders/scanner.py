"""What the decoders of all text formats share."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.limits import CELLS, RECORD_BYTES
from streamnb.core.state import Bytes
from streamnb.formats.decoders.base import Decoded, Decoder
from streamnb.formats.decoders.scan import Scan
from streamnb.formats.parsed import Reject
from streamnb.formats.swar import WORD

NOT_UTF8 = "is not UTF-8 text: its encoding may be Latin-1 or UTF-16. Save or convert it as UTF-8"
BAD_ENCODING = ("encoding", f"the record {NOT_UTF8}")
OVERSIZED = ("limit", f"the record passes the limit of {RECORD_BYTES >> 20} MiB")


class Fault(NamedTuple):
    """Why the record at `scan.at` is refused, and where the next one starts: 0 if not in the window."""

    end: int
    reason: str
    message: str


class Scanner(Decoder[Scan]):
    """One text format, past its header.

    Only the format can tell whether a line end closes a record, so its kernel finds that with the cells.
    """

    format: ClassVar[str]
    # Bytes that can complete a record.
    closers = b"\r\n"
    # What a header declares.
    columns: Sequence[str] = ()
    default_label: str | None = None
    nominal: Mapping[str, list[str]] = {}

    def decode_raw(self, scan: Scan) -> Iterator[Decoded]:
        """Exactly one batch, from the start of the window."""
        rows = len(scan.places)
        batch = Batch(rows, min(self.room(scan.size, rows), CELLS))
        batch.text, scan.used = self.new_text(scan.size)
        rejects: list[Reject] = []
        while len(rejects) < scan.most_rows:
            fault = self.advance(scan, batch)
            if fault is None and scan.at == 0 and scan.final:
                fault = self.unfinished(scan)
            if fault is None:
                break
            record = scan.record(scan.at, fault.end)
            if not fault.end or len(record) > RECORD_BYTES:
                scan.oversized = True
                break
            rejects.append(Reject(scan.line, scan.position, fault.reason, fault.message, record))
            scan.position += 1
            scan.skip_to(fault.end)
        warnings = self.complete(batch)
        yield Decoded(batch, rejects, warnings, scan.at, scan.place, scan.marked_numbers)

    @abstractmethod
    def room(self, size: int, rows: int) -> int:
        """How many cells a batch should hold, for so many bytes and rows at most."""

    def new_text(self, size: int) -> tuple[Bytes, int]:
        """The text for a batch, and how much of it is taken already."""
        return np.empty(size + WORD, np.uint8), 0

    @abstractmethod
    def advance(self, scan: Scan, batch: Batch) -> Fault | None:
        """Add rows to the batch until a record is at fault, or no more can be added."""

    def unfinished(self, scan: Scan) -> Fault:
        """Refuse a record that the end of the input, or the size limit, leaves incomplete."""
        return Fault(scan.line_end(), "syntax", "the record is incomplete")

    @abstractmethod
    def complete(self, batch: Batch) -> list[str]:
        """Name the batch's columns. Returns warnings."""

    @abstractmethod
    def saved(self) -> dict[str, Any]:
        """The arguments that build a twin, as values that JSON can hold."""
