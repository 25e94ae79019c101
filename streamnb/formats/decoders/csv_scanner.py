"""CSV below its header."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.hashing import column_key
from streamnb.core.limits import QUOTED_LINES
from streamnb.formats.decoders.base import Decoded
from streamnb.formats.decoders.column_names import name_columns
from streamnb.formats.decoders.csv_header import (
    Heading,
    is_next_header,
    is_telling,
    looks_numeric,
    read_heading,
)
from streamnb.formats.decoders.csv_kernel import (
    LIKE_HEADER,
    OPEN_QUOTE,
    SIGNATURES,
    UNDECIDED,
    Table,
    scan_csv,
    signature,
)
from streamnb.formats.decoders.scan import PAUSED, Scan
from streamnb.formats.decoders.scanner import BAD_ENCODING, Fault, Scanner
from streamnb.formats.mending.mender import Mender
from streamnb.formats.parsed import Hints

# A row of totals ends the table, so it is always the last of its batch.
_TOTALS = re.compile(rb'[\s",;|]*+(?:grand )?(?:totals?|sum):?"? *[,;|\t]', re.IGNORECASE)
_NUMBER, _TEXT, _BLANK = "1a "


def _nature(cell: str) -> str:
    return _NUMBER if looks_numeric(cell) else _TEXT if cell else _BLANK


def _signature(name: str) -> int:
    encoded = name.encode()
    return signature(encoded[0], encoded[-1], len(encoded))


class CsvScanner(Scanner):
    format = "csv"

    def __init__(
        self,
        hints: Hints,
        header: list[str],
        delimiter: str,
        spare: int = UNDECIDED,
        marks: dict[str, int] | None = None,
        first_rows: Sequence[str] = (),
    ) -> None:
        super().__init__(Mender(hints, ord(delimiter)))
        self._hints = hints
        self._first_rows = list(first_rows)  # of the first two: a `_nature` for each cell
        self._totals_named = False
        self._warnings = self._adopt(header, delimiter)
        self._table.spare = spare
        if marks is not None:
            self.mender.marks.restore(marks)
            self._warnings.clear()

    def _adopt(self, header: list[str], delimiter: str) -> list[str]:
        """Returns warnings about the names."""
        self._header = header
        names, warnings = name_columns(header, self._hints)
        self._names = {column_key(name): name for name in names if name}
        self.columns = list(self._names.values())
        table = self._table = Table()
        table.delimiter, table.spare = ord(delimiter), UNDECIDED
        table.keys = np.array([column_key(name) if name else 0 for name in names], np.int64)
        table.least = max((number for number, name in enumerate(header, 1) if name), default=1)
        given = [name for name in header if name]
        table.signature_sum = sum(map(_signature, given))
        table.enough = len(set(map(column_key, given))) // 2 + 1
        table.named = np.zeros(SIGNATURES, np.bool_)
        for name in filter(is_telling, given):
            for spelling in (name, name.lower(), name.upper(), name.title()):
                table.named[_signature(spelling) % SIGNATURES] = True
        return warnings

    def room(self, size: int, rows: int) -> int:
        width = len(self._header)
        return min(size // 2 + width, rows * width)

    def advance(self, scan: Scan, batch: Batch) -> Fault | None:
        self._table.points_matter = self.mender.marks.points_matter
        while (status := scan_csv(scan, self._table, batch)) != PAUSED:
            if status == OPEN_QUOTE:
                return self.unfinished(scan)
            if scan.stop > scan.valid:
                return Fault(scan.stop, *BAD_ENCODING)
            heading = self._next_header(scan)
            if heading and heading.names == self._header and ord(heading.delimiter) == self._table.delimiter:
                scan.skip_to(scan.stop)
                continue
            if heading:
                # A batch has one set of columns and one dialect.
                if not batch.rows:
                    self._change_header(scan, heading)
                return None
            if status != LIKE_HEADER:
                message = (
                    f"the header has {len(self._header):,} cells, but this row has {self._table.cells:,}"
                )
                return Fault(scan.stop, "ragged", message)
            self._table.vetted = scan.line
        return None

    def _next_header(self, scan: Scan) -> Heading | None:
        heading = read_heading(scan.record(scan.at, scan.stop).decode(), self._hints.labels)
        return heading if is_next_header(heading, self._header) else None

    def _change_header(self, scan: Scan, heading: Heading) -> None:
        if ord(heading.delimiter) != self._table.delimiter:
            self.mender = Mender(self._hints, ord(heading.delimiter))
        before = self._names
        warnings = self._adopt(heading.names, heading.delimiter)
        if self._names.keys() != before.keys():
            self._warnings += [f"line {scan.line} is read as a new header, with other columns", *warnings]
        scan.skip_to(scan.stop)

    def unfinished(self, scan: Scan) -> Fault:
        message = f"a quote is left open: no closing quote within {QUOTED_LINES:,} lines gives a whole row"
        return Fault(scan.line_end(), "quote", message)

    def complete(self, batch: Batch) -> list[str]:
        batch.names = self._names
        warnings, self._warnings = self._warnings, []
        return warnings

    def decode(self, scan: Scan) -> Iterator[Decoded]:
        for decoded in super().decode(scan):
            # Only once it is mended does a cell such as `$12` look like a number.
            decoded.warnings.extend(self._watch_for_units_and_totals(scan, decoded.batch))
            yield decoded

    def _watch_for_units_and_totals(self, scan: Scan, batch: Batch) -> list[str]:
        warnings = []
        for row in range(min(batch.rows, 2 - len(self._first_rows))):
            warnings += self._watch_for_units(scan, batch, row)
        if batch.rows and not self._totals_named:
            line, start, _ = scan.places[batch.rows - 1].tolist()
            if _TOTALS.match(scan.window, start):
                self._totals_named = True
                warnings.append(f"line {line} is read as a record; if it is a row of totals, remove it")
        return warnings

    def _watch_for_units(self, scan: Scan, batch: Batch, row: int) -> list[str]:
        """A row of units has text, and no number, where the row below it has its numbers."""
        cells = range(batch.offsets[row], batch.offsets[row + 1])
        self._first_rows.append("".join(_nature(batch.cell_text(cell)) for cell in cells))
        if len(self._first_rows) < 2:
            return []
        above_numbers = {above for above, below in zip(*self._first_rows, strict=False) if below == _NUMBER}
        if _TEXT not in above_numbers or _NUMBER in self._first_rows[0]:
            return []
        return [f"the row above {scan.place(row)} is read as a record; if it is a row of units, remove it"]

    def saved(self) -> dict[str, Any]:
        return {
            "header": self._header,
            "delimiter": chr(self._table.delimiter),
            "spare": self._table.spare,
            "marks": self.mender.marks.saved(),
            "first_rows": list(self._first_rows),
        }
