"""Finding the cells of ARFF rows, dense or sparse."""

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Ints, Longs, State
from streamnb.formats.characters import (
    APOSTROPHE,
    BACKSLASH,
    COMMA,
    CR,
    LF,
    NINE,
    QUOTE,
    SPACE,
    TAB,
    ZERO,
    byte_at,
)
from streamnb.formats.decoders.scan import BAD_BYTES, FAULT, PAUSED, Scan, add_row

RAGGED, OPEN_QUOTE, BAD_SPARSE = range(FAULT, FAULT + 3)
_COMMENT, _OPEN, _CLOSE, _MISSING = b"%{}?"
_UNESCAPED = np.arange(256, dtype=np.uint8)
_UNESCAPED[list(b"nrt")] = LF, CR, TAB


class Attributes(State):
    keys: Longs
    # A value that a sparse row leaves out is `batch.text[omitted[column]:omitted[column + 1]]`.
    omitted: Ints


@inner
def _past_blanks(scan: Scan, at: int) -> int:
    while scan.raw[at] <= SPACE and scan.raw[at] != scan.newline:
        at += 1
    return at


@inner
def _read_row(scan: Scan, attributes: Attributes, batch: Batch, at: int) -> int:
    raw, text, width = scan.raw, batch.text, len(attributes.keys)
    first, column = batch.offsets[batch.rows], 0
    for place in range(width):
        batch.column[first + place] = attributes.keys[place]
        batch.start[first + place] = attributes.omitted[place]
        batch.end[first + place] = attributes.omitted[place + 1]
    sparse = raw[at] == _OPEN
    closer = _CLOSE if sparse else scan.newline
    at = _past_blanks(scan, at + sparse)
    while raw[at] != closer and raw[at] != scan.newline and raw[at] != _COMMENT:
        if sparse:
            column, digits = 0, at
            while ZERO <= raw[at] <= NINE and column < width:
                column = column * 10 + byte_at(raw, at) - ZERO
                at += 1
            if at == digits or raw[at] > SPACE or column >= width:
                return BAD_SPARSE
            at = _past_blanks(scan, at)
        start = used = scan.used
        byte = quote = byte_at(raw, at)
        if quote == QUOTE or quote == APOSTROPHE:
            at += 1
            while raw[at] != quote:
                escaped = raw[at] == BACKSLASH
                at += escaped
                if raw[at] == scan.newline:
                    return OPEN_QUOTE
                text[used] = _UNESCAPED[raw[at]] if escaped else raw[at]
                used, at = used + 1, at + 1
            at += 1
        else:
            while byte != COMMA and byte != closer and byte != scan.newline and byte != TAB:
                if byte == _COMMENT and raw[at - 1] <= SPACE:
                    break
                text[used] = byte
                used, at = used + 1, at + 1
                byte = byte_at(raw, at)
            while used > start and text[used - 1] <= SPACE:
                used -= 1
            if used == start + 1 and quote == _MISSING:
                used = start
        if column == width:
            return RAGGED
        batch.start[first + column], batch.end[first + column], scan.used = start, used, used
        column += 1
        at = _past_blanks(scan, at)
        at = _past_blanks(scan, at + (raw[at] == COMMA))
    if sparse:
        return PAUSED if raw[at] == _CLOSE else BAD_SPARSE
    return PAUSED if column == width else RAGGED


@kernel
def scan_arff(scan: Scan, attributes: Attributes, batch: Batch) -> int:
    while scan.at < scan.size and batch.rows < len(scan.places):
        cells = batch.offsets[batch.rows] + len(attributes.keys)
        at = end = _past_blanks(scan, scan.at)
        while byte_at(scan.raw, end) != scan.newline:
            end += 1
        if end >= scan.size or cells > len(batch.column):
            break
        if at < end and scan.raw[at] != _COMMENT:
            status = BAD_BYTES if end > scan.valid else _read_row(scan, attributes, batch, at)
            if status != PAUSED:
                return status
            add_row(scan, batch, cells, end)
        scan.at = end + 1
        scan.line += 1
    return PAUSED
