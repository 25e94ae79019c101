"""A window of text, as a scanner and its kernel go through it."""

import codecs

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.kernel import inner
from streamnb.core.limits import RECORD_BYTES
from streamnb.core.state import Bytes, Longs2, State
from streamnb.formats.swar import WORD

# Small enough that a batch is still in the processor's cache when the model reads it.
WINDOW_BYTES = 1 << 19

# Why a scanner's kernel returned. Each format numbers its faults from FAULT on.
PAUSED = 0  # the batch is full, or the next record is not complete
BAD_BYTES = 1
FAULT = 2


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
    marked_numbers: bool  # out: a cell may be a number in need of respelling
    oversized: bool  # out: the record at `at` is too large to hold, and is left for the caller to refuse

    def __init__(self, window: bytearray, ended: bool, newline: int, rows: int) -> None:
        """`ended`: no input follows the window, so the added line end counts."""
        self.size = len(window) + ended
        # No later window can hold more of the first record.
        self.final = ended or len(window) > RECORD_BYTES
        self.most_rows = rows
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
