"""Text for a terminal: escaping, tables, and the status at the bottom that is redrawn."""

import contextlib
import os
import sys
import threading
import time
import unicodedata
from collections.abc import Sequence

_ERASE_BELOW, _UP = "\r\x1b[J", "\x1b[A"
# With wrapping off, the terminal itself cuts a status that is too long for it.
_WRAP_OFF, _WRAP_ON = "\x1b[?7l", "\x1b[?7h"


def plain(text: str) -> str:
    """Spell out control characters, so that the data can neither drive a terminal nor break a line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() or unicodedata.category(c) == "Zs" else ascii(c)[1:-1] for c in text)


def shortened(text: str, length: int = 60) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def table(rows: Sequence[Sequence[str]], align: str = "") -> list[str]:
    """Lines of aligned, escaped cells. `align` has "<" or ">" per column; the default is "<"."""
    from rich.cells import cell_len

    cells = [[plain(cell) for cell in row] for row in rows]
    widths = [max(map(cell_len, column)) for column in zip(*cells, strict=True)]

    def pad(cell: str, width: int, side: str) -> str:
        space = " " * (width - cell_len(cell))
        return space + cell if side == ">" else cell + space

    return ["  ".join(map(pad, row, widths, align.ljust(len(widths)))).rstrip() for row in cells]


def percent(share: float | None) -> str:
    return "-" if share is None else f"{share:.1%}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def bar(fraction: float, width: int) -> str:
    filled = round(fraction * width)
    return "━" * filled + "·" * (width - filled)


def progress_bar(fraction: float, started: float) -> str:
    """A bar, the share done and the time left, for work that began at `started` on the monotonic clock."""
    text = f"{bar(fraction, 20)} {fraction:4.0%}"
    if fraction <= 0:
        return text
    minutes, seconds = divmod(round((time.monotonic() - started) * (1 - fraction) / fraction), 60)
    return f"{text} {minutes}:{seconds:02} left"


class StatusLine:
    """stderr, with a status at the bottom that stays below the messages. Any thread may write."""

    def __init__(self) -> None:
        self._status = ""
        self._lock = threading.RLock()

    def show(self, *lines: str) -> None:
        """Replace the status; no text removes it. Does nothing unless stderr can redraw."""
        if sys.stderr.isatty() and os.environ.get("TERM") != "dumb":
            text = "\n".join(map(plain, lines))
            # The cursor goes back to the start of the status, where the next message belongs.
            self._draw("", text and f"{_WRAP_OFF}{text}{_WRAP_ON}\r{_UP * (len(lines) - 1)}")

    def write_above(self, message: str) -> None:
        self._draw(f"{message}\n", self._status)

    def _draw(self, message: str, status: str) -> None:
        # A closed or full stderr is no reason to stop classifying.
        with self._lock, contextlib.suppress(OSError):
            erase = _ERASE_BELOW if self._status else ""
            self._status = status
            sys.stderr.write(erase + message + status)
            sys.stderr.flush()


status_line = StatusLine()
