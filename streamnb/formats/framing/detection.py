"""Telling a text's format from its first lines, and reading its header."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from streamnb.core.errors import StreamnbError
from streamnb.core.limits import COLUMNS, RECORD_BYTES, TITLE_LINES
from streamnb.formats.characters import CR, LF
from streamnb.formats.decoders.arff_scanner import ArffScanner, read_attributes
from streamnb.formats.decoders.csv_header import HeaderSearch
from streamnb.formats.decoders.csv_scanner import CsvScanner
from streamnb.formats.decoders.json_scanner import JsonScanner
from streamnb.formats.decoders.scanner import NOT_UTF8, Scanner
from streamnb.formats.framing.compression import GZIP_MAGIC, ZSTD_MAGICS
from streamnb.formats.parsed import Hints

_BLANK = re.compile(rb"(?:\s++|\xef\xbb\xbf)*+")
_BLANK_OR_COMMENT = re.compile(rb"(?:\s++|\xef\xbb\xbf|%[^\r\n]*+)*+")
_LINE = re.compile(rb"[^\r\n]*+")
# A quoted name may hold line breaks. A quote that is still open at the end of the data takes all of it.
_CSV_LINE = re.compile(rb'(?:(?<![^,;|\s\xbf])"(?:[^"]|""){0,1024}+(?:"|\Z)|[^"\r\n]++|")*+')
_LINE_END = re.compile(rb"\r*+\n|\r(?=\r*+[^\n])")
_SPREAD_JSON = re.compile(rb"\[\s*+[{\]]|\{[ \t]*+[\r\n]")
# The fifth byte opens a page or the footer, and tells Parquet from a column named PAR1.
PARQUET_MAGIC = b"PAR1\x15"


class Opening(NamedTuple):
    scanner: Scanner
    newline: int
    offset: int  # of the first record, and its line
    line: int
    warnings: list[str]


class _Incomplete(Exception):
    """More bytes must arrive first."""


class _Line(NamedTuple):
    text: bytes
    start: int
    end: int  # past the line end


class _Head:
    """The bytes that have arrived. What is found in them never depends on how many have."""

    def __init__(self, data: bytes, ended: bool) -> None:
        self.data, self.ended = data + b"\n" if ended else data, ended

    def lines(
        self, pattern: re.Pattern[bytes], at: int = 0, blank: re.Pattern[bytes] = _BLANK
    ) -> Iterator[_Line]:
        """Those that are not blank. Leading tabs are cells, so only whole blank lines are passed over."""
        data = self.data
        while (filled := _match(blank, data, at)) < len(data):
            start = max(at, data.rfind(LF, at, filled) + 1, data.rfind(CR, at, filled) + 1)
            stop = _match(pattern, data, start)
            if stop == len(data) and self.ended:
                stop = _match(_LINE, data, start)
            if not (line_end := _LINE_END.match(data, stop)):
                break
            at = line_end.end()
            yield _Line(data[start:stop].removeprefix(b"\xef\xbb\xbf"), start, at)
        if not self.ended:
            raise _Incomplete

    def number(self, line: _Line) -> int:
        return self.data.count(self.data[line.end - 1], 0, line.start) + 1

    def decode(self, line: _Line) -> str:
        try:
            if b"\0" not in line.text:
                return line.text.decode()
        except UnicodeDecodeError:
            pass
        raise StreamnbError(f"line {self.number(line)} of the input {NOT_UTF8}")

    def opening(self, scanner: Scanner, last: _Line, warnings: list[str]) -> Opening:
        newline = self.data[last.end - 1]
        return Opening(scanner, newline, last.end, self.data.count(newline, 0, last.end) + 1, warnings)


def _match(pattern: re.Pattern[bytes], data: bytes, at: int) -> int:
    match = pattern.match(data, at)
    return match.end() if match else at


def _open_arff(head: _Head, hints: Hints) -> Opening | None:
    lines = head.lines(_LINE, blank=_BLANK_OR_COMMENT)
    first = next(lines, None)
    if first is None or not re.match(rb"\s*@relation\b", first.text, re.IGNORECASE):
        return None
    declarations: list[_Line] = []
    for line in lines:
        # Past the limit on columns, reading the attributes gives the error.
        if line.text.lstrip()[:5].lower() == b"@data" or len(declarations) > COLUMNS:
            attributes = read_attributes([head.decode(declared).strip() for declared in declarations])
            return head.opening(ArffScanner(hints, attributes), line, [])
        declarations.append(line)
    raise StreamnbError("the ARFF header has no @data line")


def _open_table_or_lines(head: _Head, hints: Hints) -> Opening:
    search, seen, found = HeaderSearch(hints.labels), list[_Line](), None
    for _ in range(TITLE_LINES + 1):
        at = seen[-1].end if seen else 0
        line = next(head.lines(_LINE, at), None)
        if line is None:
            break
        if re.match(rb"\s*\{(?!\0)", line.text):
            # Whatever stood above the first object is refused line by line.
            return Opening(JsonScanner(hints), head.data[line.end - 1], 0, 1, [])
        seen.append(next(head.lines(_CSV_LINE, at)))
        # A first row in another encoding is refused alone; only the header must be readable.
        if found := search.offer(seen[-1].text.decode(errors="replace")):
            break
        if b"\0" in seen[0].text:
            break
    if not seen:
        return Opening(JsonScanner(hints), LF, 0, 1, [])
    place, heading = found or search.best()
    head.decode(seen[place])
    number = head.number(seen[place])
    warnings = [f"the header is taken from line {number}; the lines above it are skipped"] if place else []
    return head.opening(CsvScanner(hints, heading.names, heading.delimiter), seen[place], warnings)


def open_text(data: bytearray, ended: bool, hints: Hints) -> Opening | None:
    """How to read the input that starts with `data`; None if more of it is needed to tell."""
    if data.startswith((GZIP_MAGIC, *ZSTD_MAGICS, PARQUET_MAGIC)):
        raise StreamnbError(
            "the input is compressed or Parquet, not text; give its path to `streamnb replay`"
        )
    if data.startswith(b"PK\x03\x04"):
        raise StreamnbError("the input is a workbook or a zip file, not text; save it as CSV, or unpack it")
    head = _Head(bytes(data[: RECORD_BYTES + 1]), ended and len(data) <= RECORD_BYTES)
    try:
        start = _match(_BLANK, head.data, 0)
        if _SPREAD_JSON.match(head.data, start):
            return Opening(JsonScanner(hints, spread=True), LF, 0, 1, [])
        return _open_arff(head, hints) or _open_table_or_lines(head, hints)
    except _Incomplete:
        if len(data) <= RECORD_BYTES:
            return None
    if head.data.startswith(b"{", start):
        return Opening(JsonScanner(hints), LF, 0, 1, [])
    raise StreamnbError(f"no header ends within the limit of {RECORD_BYTES >> 20} MiB")
