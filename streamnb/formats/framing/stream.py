"""Bytes in, batches out, however the bytes are cut."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from streamnb.core.batch import Batch
from streamnb.core.limits import CELLS, RECORD_BYTES
from streamnb.formats.decoders.scan import LF, Scan, Scanner
from streamnb.formats.framing.detection import open_text, restore_scanner, save_scanner
from streamnb.formats.parsed import BATCH_ROWS, Bookmark, Hints, Parsed, Reject

# Small enough that a batch is still in the processor's cache when the model reads it.
WINDOW_BYTES = 1 << 19
_OVERSIZED = f"the record passes the limit of {RECORD_BYTES >> 20} MiB"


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
        self.scanner: Scanner | None = None
        self._hints = hints
        self._pending = bytearray()
        self._warnings: list[str] = []
        self._offset, self._line, self._position = 0, 1, first_position
        self._newline = LF
        self._oversized: _Oversized | None = None
        self._fresh = False  # the header is yet to be reported, rows or no rows
        if bookmark:
            self.scanner = restore_scanner(bookmark["scanner"], hints)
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

    def read_header(self, chunks: Iterator[bytes]) -> Scanner:
        """Take chunks of a finished input until the format is known. `feed` goes on from there."""
        while self.scanner is None:
            chunk = next(chunks, None)
            self._pending += chunk or b""
            self._open(ended=chunk is None)
        return self.scanner

    def _may_end_record(self, data: bytes | bytearray) -> bool:
        """Spares the scan of a record that is still arriving."""
        closers = self.scanner.closers if self.scanner else b"\r\n}"
        return len(self._pending) > RECORD_BYTES or any(byte in data for byte in closers)

    def _drain(self, ended: bool, kept: int = 0) -> Iterator[Parsed]:
        if not (scanner := self.scanner or self._open(ended)):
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
            self.scanner, self._newline, offset, self._line, self._warnings = opening
            self._consume(offset)
            self._fresh = True
        return self.scanner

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
        return Reject(record.line, record.position, "limit", _OVERSIZED, bytes(text), record.parts + 1)

    def _scan(self, scanner: Scanner, size: int, ended: bool) -> Parsed:
        window = self._pending[:size]
        oversized = len(window) > RECORD_BYTES
        ended = ended and len(window) == len(self._pending) and not oversized
        scan = Scan(window, ended, self._newline, self.batch_rows)
        scan.line, scan.position = self._line, self._position
        rows = len(scan.places)
        batch = Batch(rows, min(scanner.room(scan.size, rows), CELLS))
        batch.text, scan.used = scanner.new_text(scan.size)

        rejects: list[Reject] = []
        while len(rejects) < self.batch_rows:
            fault = scanner.advance(scan, batch)
            if fault is None and scan.at == 0 and (ended or oversized):
                fault = scanner.unfinished(scan)
            if fault is None:
                break
            record = scan.record(scan.at, fault.end)
            if not fault.end or len(record) > RECORD_BYTES:
                self._oversized = _Oversized(scan.line, scan.position, self._offset + scan.size)
                scan.position += 1
                break
            rejects.append(Reject(scan.line, scan.position, fault.reason, fault.message, record))
            scan.position += 1
            scan.skip_to(fault.end)

        warnings, self._warnings = self._warnings + scanner.complete(scan, batch), []
        self._line, self._position = scan.line, scan.position
        self._consume(scan.at)
        bookmark = {
            "offset": self._offset,
            "line": self._line,
            "position": self._position,
            "newline": self._newline,
            "oversized": self._oversized,
            "scanner": save_scanner(scanner),
        }
        return Parsed(batch, scan.locate, rejects, warnings, bookmark, scanner.columns, scanner.default_label)
