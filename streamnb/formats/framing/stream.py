"""A stream of text: bytes in, batches out, however the bytes are cut."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from streamnb.core.limits import RECORD_BYTES
from streamnb.formats.characters import LF
from streamnb.formats.decoders.arff_scanner import ArffScanner
from streamnb.formats.decoders.csv_scanner import CsvScanner
from streamnb.formats.decoders.json_scanner import JsonScanner
from streamnb.formats.decoders.scan import WINDOW_BYTES, Scan
from streamnb.formats.decoders.scanner import OVERSIZED, Scanner
from streamnb.formats.framing.detection import open_text
from streamnb.formats.parsed import BATCH_ROWS, Bookmark, Hints, Parsed, Reject

_SCANNERS = {scanner.format: scanner for scanner in (CsvScanner, JsonScanner, ArffScanner)}


class _Oversized(NamedTuple):
    """A record too large to hold, which is handed on in parts. It stops at a line end past `scanned`."""

    line: int
    position: int
    scanned: int  # an offset in the input
    parts: int = 0


class StreamReader:
    """Reads CSV, JSON lines or ARFF, told apart by content.

    With a `bookmark`, feed it the input from byte `bookmark["offset"]` on. Without one, records are numbered
    from `first_position`. Input that cannot be read at all is a StreamnbError.
    """

    def __init__(self, hints: Hints, bookmark: Bookmark | None = None, first_position: int = 0) -> None:
        # The most records in one batch. It may be lowered at any time.
        self.batch_rows = BATCH_ROWS
        self._scanner: Scanner | None = None
        self._hints = hints
        self._pending = bytearray()
        self._warnings: list[str] = []
        self._offset, self._line, self._position = 0, 1, first_position
        self._newline = LF
        self._oversized: _Oversized | None = None
        self._fresh = False  # the header is yet to be reported, rows or no rows
        if bookmark:
            arguments = dict(bookmark["scanner"])
            self._scanner = _SCANNERS[arguments.pop("format")](hints, **arguments)
            self._offset, self._line, self._position = (
                bookmark[key] for key in ("offset", "line", "position")
            )
            self._newline = bookmark["newline"]
            self._oversized = _Oversized(*bookmark["oversized"]) if bookmark["oversized"] else None

    def feed(self, data: bytes, more_at_hand: bool = False) -> Iterator[Parsed]:
        """The records that `data` completes, in bounded batches. Exhaust it before the next call.

        With `more_at_hand`, the last few wait for the next call, rather than make a small batch.
        """
        waiting = len(self._pending)
        self._pending += data
        if data and waiting > WINDOW_BYTES and not self._may_end_record(data):
            return iter(())
        return self._drain(ended=False, kept=WINDOW_BYTES if more_at_hand else 0)

    def finish(self) -> Iterator[Parsed]:
        """What is left once the input has ended."""
        return self._drain(ended=True)

    def unterminated(self) -> tuple[Bookmark, bytes] | None:
        """The text that only `finish` would take, and the bookmark before it."""
        if self._scanner is None or self._oversized or not self._pending.strip():
            return None
        return self._bookmark(self._scanner), bytes(self._pending)

    def read_header(self, chunks: Iterator[bytes]) -> Scanner:
        """Take chunks of a finished input until the format is known. `feed` goes on from there."""
        while self._scanner is None:
            chunk = next(chunks, None)
            self._pending += chunk or b""
            self._open(ended=chunk is None)
        return self._scanner

    def _may_end_record(self, data: bytes | bytearray) -> bool:
        """Spares the scan of a record that is still arriving."""
        closers = self._scanner.closers if self._scanner else b"\r\n}"
        return len(self._pending) > RECORD_BYTES or any(byte in data for byte in closers)

    def _drain(self, ended: bool, kept: int = 0) -> Iterator[Parsed]:
        if not (scanner := self._scanner or self._open(ended)):
            return
        while len(self._pending) > kept or self._fresh:
            if self._oversized:
                if (part := self._take_part(self._oversized, ended)) is None:
                    return
                empty = self._scan(scanner, 0, ended=False)
                yield (
                    replace(empty, rejects=[part]) if part.part == 1 else replace(empty, further_parts=[part])
                )
                continue
            if not (ended or self._fresh or self._may_end_record(self._pending)):
                return
            offset = self._offset
            parsed = self._scan(scanner, WINDOW_BYTES, ended)
            if self._offset == offset and len(self._pending) > WINDOW_BYTES:
                self._warnings = parsed.warnings
                parsed = self._scan(scanner, RECORD_BYTES + 1, ended)
            if self._offset == offset and not (self._fresh or self._oversized):
                return
            self._fresh = False
            yield parsed

    def _open(self, ended: bool) -> Scanner | None:
        if opening := open_text(self._pending, ended, self._hints):
            self._scanner, self._newline, offset, self._line, self._warnings = opening
            self._consume(offset)
            self._fresh = True
        return self._scanner

    def _consume(self, size: int) -> None:
        self._offset += min(size, len(self._pending))
        del self._pending[:size]

    def _take_part(self, record: _Oversized, ended: bool) -> Reject | None:
        """None until it has all arrived, so that the parts do not depend on how the input was cut."""
        pending = self._pending
        size = pending.find(self._newline, max(record.scanned - self._offset, 0), WINDOW_BYTES) + 1
        if size or (ended and len(pending) <= WINDOW_BYTES):
            size, self._oversized = size or len(pending), None
            text = pending[:size].rstrip(b"\r\n")
        elif len(pending) > WINDOW_BYTES:
            # A character stays in one piece.
            size = next((at for at in range(WINDOW_BYTES, 0, -1)[:4] if pending[at] >> 6 != 2), WINDOW_BYTES)
            text, self._oversized = pending[:size], record._replace(parts=record.parts + 1)
        else:
            return None
        self._line += pending.count(self._newline, 0, size)
        self._consume(size)
        return Reject(record.line, record.position, *OVERSIZED, bytes(text), record.parts + 1)

    def _bookmark(self, scanner: Scanner) -> Bookmark:
        return {
            "offset": self._offset,
            "line": self._line,
            "position": self._position,
            "newline": self._newline,
            "oversized": self._oversized,
            "scanner": {"format": scanner.format, **scanner.saved()},
        }

    def _scan(self, scanner: Scanner, size: int, ended: bool) -> Parsed:
        window = self._pending[:size]
        ended = ended and len(window) == len(self._pending) and len(window) <= RECORD_BYTES
        scan = Scan(window, ended, self._newline, self.batch_rows)
        scan.line, scan.position = self._line, self._position
        (decoded,) = scanner.decode(scan)
        self._line, self._position = scan.line, scan.position
        if scan.oversized:
            self._oversized = _Oversized(scan.line, scan.position, self._offset + scan.size)
            self._position += 1
        self._consume(decoded.consumed)
        warnings, self._warnings = self._warnings + decoded.warnings, []
        return Parsed(
            decoded.batch,
            scan.locate,
            decoded.rejects,
            warnings,
            self._bookmark(scanner),
            scanner.columns,
            scanner.default_label,
        )
