"""JSON objects: one a line, or pretty-printed, or in one array."""

import json
import re
from typing import Any

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.hashing import column_key
from streamnb.core.limits import CELLS, COLUMNS, NAME_BYTES, NESTING
from streamnb.formats.decoders.json_kernel import (
    LONG_NAME,
    NAME_END,
    NO_ROOM,
    REPEATED_KEY,
    TOO_DEEP,
    TOO_WIDE,
    Walk,
    scan_json,
)
from streamnb.formats.decoders.scan import PAUSED, Scan
from streamnb.formats.decoders.scanner import BAD_ENCODING, Fault, Scanner
from streamnb.formats.mending.mender import Mender
from streamnb.formats.parsed import Hints

_LIMITS = {
    TOO_DEEP: f"values are nested deeper than the limit of {NESTING}",
    TOO_WIDE: f"the record has more than the limit of {COLUMNS:,} columns",
    LONG_NAME: f"a column name passes the limit of {NAME_BYTES:,} bytes",
    NO_ROOM: f"the record has more than the limit of {CELLS:,} values",
}
_OUTLINE = re.compile(rb'"(?:[^"\\\r\n]++|\\.)*+"?|:\s*+\{|[\r\n][ \t]*+\{|[][{}]')
_OUTLINE_TOKENS = 4 * CELLS
# As Python objects, JSON can take thirty times its size.
_DESCRIBED_BYTES = 1 << 20
_LEAD = re.compile(rb"(?:\xef\xbb\xbf)?[ \t\v\f\r]*+([^{\n]*+)(?=[{\n])")


def _spread_end(scan: Scan) -> int:
    """Where a broken record ends, going by its brackets; 0 if that has yet to arrive."""
    lead = _LEAD.match(scan.window, scan.at, scan.size)
    if lead is None or lead[1]:
        # Stray text between objects.
        return lead.end() if lead else 0
    opened = bytearray()
    for count, token in enumerate(_OUTLINE.finditer(scan.window, lead.end(), scan.size)):
        mark = token[0]
        if count == _OUTLINE_TOKENS:
            return token.start()
        if mark[:1] in b"\r\n" and token.end() > scan.stop and (len(mark) == 2 or opened.endswith(b"{")):
            # An object cannot open here, so the record was cut short and this is the next.
            return token.start()
        if mark in (b"}", b"]"):
            del opened[-1:]
            if not opened:
                return token.end()
        elif mark[:1] != b'"':
            opened += mark[-1:]
    return 0


def _describe(record: bytes) -> tuple[str, str]:
    if len(record) > _DESCRIBED_BYTES:
        return "syntax", "the record is not a valid JSON object"
    try:
        json.loads(record.decode("utf-8-sig", "replace"), parse_int=str)
    except json.JSONDecodeError as error:
        return (
            "syntax",
            f"the record is not valid JSON: {error.msg.removesuffix(' at')} at character {error.pos + 1}",
        )
    except RecursionError:
        return "limit", _LIMITS[TOO_DEEP]
    return "not_object", 'the record is JSON, but not an object such as {"size": 3}'


class JsonScanner(Scanner):
    format = "json"

    def __init__(self, hints: Hints, spread: bool = False, warned: bool = False) -> None:
        super().__init__(Mender(hints))
        self.mender.marks.warned = warned
        self._walk = Walk(spread)
        if spread:
            self.closers = b"\r\n}"
        self._spellings = b""
        self._keys = np.empty(0, np.int64)
        self._names: dict[int, str] = {}

    def room(self, size: int, rows: int) -> int:
        return size // 2 + 1

    def advance(self, scan: Scan, batch: Batch) -> Fault | None:
        walk = self._walk
        status = scan_json(scan, walk, batch)
        if walk.count > walk.kept_count:
            walk.forget(walk.kept_count, walk.kept_spelled)
        if status == PAUSED:
            return None
        end = _spread_end(scan) if walk.spread else scan.line_end()
        if not end or (status == NO_ROOM and batch.rows):
            return None
        if end > scan.valid:
            return Fault(end, *BAD_ENCODING)
        if status in _LIMITS:
            return Fault(end, "limit", _LIMITS[status])
        if status == REPEATED_KEY:
            name = walk.path[: walk.path_length].tobytes().decode(errors="replace")
            message = f"the key {name!r} occurs twice (letter case makes no difference); rename or remove one"
            return Fault(end, "duplicate_key", message)
        return Fault(end, *_describe(scan.record(scan.at, end)))

    def unfinished(self, scan: Scan) -> Fault:
        return Fault(scan.size, "syntax", "the record is not valid JSON: an object is never closed")

    def complete(self, batch: Batch) -> list[str]:
        walk = self._walk
        spellings = walk.spellings[: walk.spelled].tobytes()
        walk.forget(0, 0)
        if spellings != self._spellings:
            names = [name.decode().strip() for name in spellings.split(bytes([NAME_END]))[:-1]]
            keys = list(map(column_key, names))
            self._spellings, self._keys = spellings, np.array(keys, np.int64)
            self._names = dict(zip(keys, names, strict=True))
        columns = batch.column[: batch.offsets[batch.rows]]
        columns[:] = self._keys[columns]
        batch.names = self._names
        return []

    def saved(self) -> dict[str, Any]:
        return {"spread": self._walk.spread, "warned": self.mender.marks.warned}
