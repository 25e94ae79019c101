"""What the scanners of all text formats share."""

import codecs
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.kernel import inner
from streamnb.core.state import Bytes, Longs2, State
from streamnb.formats.swar import WORD

TAB, LF, CR, SPACE, QUOTE, COMMA, BACKSLASH = b'\t\n\r ",\\'
ZERO, NINE, PLUS, MINUS, POINT, SEMICOLON, APOSTROPHE, LOWER_E, LOWER_U = b"09+-.;'eu"

# Why a scanner's kernel returned. Each format numbers its faults from FAULT on.
PAUSED = 0  # the batch is full, or the next record is not complete
BAD_BYTES = 1
FAULT = 2

NOT_UTF8 = "is not UTF-8 text: its encoding may be Latin-1 or UTF-16. Save or convert it as UTF-8"


class Fault(NamedTuple):
    """Why the record at `scan.at` is refused, and where the next one starts: 0 if not in the window."""

    end: int
    reason: str
    message: str


BAD_ENCODING = ("encoding", f"the record {NOT_UTF8}")


class Scan(State):
    """One pass over a window of the input, which starts at a record."""

    # The window, and after it more line ends, so that loops which stop at a line end need no bound.
    raw: Bytes
    size: int
    valid: int  # the window is UTF-8 from `at` up to here
    newline: int

    at: int  # the next record's first byte, its line and its number
    line: int
    position: int
    used: int  # bytes of `batch.text`
    stop: int  # the end of a record at fault, if the kernel knows it
    places: Longs2  # per row: its line, and its start and end in the window

    def __init__(self, window: bytearray, ended: bool, newline: int, rows: int) -> None:
        """`ended`: no input follows the window, so the added line end counts."""
        self.size = len(window) + ended
        window += bytes([newline]) * (WORD + 1)
        self.window = window
        self.raw = np.frombuffer(window, np.uint8)
        self.newline = newline
        self.places = np.empty((min(rows, self.size // 2 + 1), 3), np.int64)
        self.valid = self.size if window.isascii() else self._first_bad_byte()

    def _first_bad_byte(self) -> int:
        try:
            codecs.decode(memoryview(self.window)[self.at :])
        except UnicodeDecodeError as error:
            return self.at + error.start
        return self.size

    def line_end(self) -> int:
        """Just past the next line end; 0 if that has yet to arrive."""
        return self.window.find(self.newline, self.at, self.size) + 1

    def record(self, start: int, end: int) -> bytes:
        return bytes(self.window[start:end]).rstrip(b"\r\n")

    def locate(self, row: int) -> tuple[int, bytes]:
        line, start, end = self.places[row].tolist()
        return line, self.record(start, end)

    def place(self, row: int) -> str:
        return f"line {self.places[row, 0]}"

    def skip_to(self, end: int) -> None:
        self.line += self.window.count(self.newline, self.at, end)
        self.at = end
        if end > self.valid:
            self.valid = self._first_bad_byte()


class Scanner(ABC):
    """One text format, past its header."""

    format: ClassVar[str]
    # Bytes that can complete a record.
    closers = b"\r\n"
    # What a header declares.
    columns: Sequence[str] = ()
    default_label: str | None = None
    nominal: Mapping[str, list[str]] = {}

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
    def complete(self, scan: Scan, batch: Batch) -> list[str]:
        """Name the batch's columns. Returns warnings."""

    @abstractmethod
    def saved(self) -> dict[str, Any]:
        """The arguments that build a twin, as values that JSON can hold."""


@inner
def byte_at(data: Bytes, index: int) -> int:
    return np.int64(data[index])  # type: ignore[return-value]


@inner
def past_byte_order_mark(raw: Bytes, at: int) -> int:
    """Files joined by `cat` bring their marks into the middle of a stream."""
    return at + 3 if raw[at] == 0xEF and raw[at + 1] == 0xBB and raw[at + 2] == 0xBF else at


@inner
def add_row(scan: Scan, batch: Batch, cells: int, end: int) -> None:
    """Close a row whose cells stop at index `cells`, and whose record runs from `scan.at` to `end`."""
    row = batch.rows
    scan.places[row, 0], scan.places[row, 1], scan.places[row, 2] = scan.line, scan.at, end
    batch.position[row] = scan.position
    scan.position += 1
    batch.rows += 1
    batch.offsets[batch.rows] = cells
