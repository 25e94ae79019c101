"""Finding the records and cells of CSV."""

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.kernel import inner, kernel
from streamnb.core.limits import QUOTED_LINES
from streamnb.core.state import Bools, Longs, State
from streamnb.formats.characters import MINUS, NINE, QUOTE, SPACE, ZERO, byte_at
from streamnb.formats.decoders.scan import BAD_BYTES, FAULT, PAUSED, Scan, add_row, past_byte_order_mark
from streamnb.formats.mending.number_marks import may_be_marked
from streamnb.formats.swar import (
    before_first,
    bytes_below,
    bytes_beyond_ascii,
    bytes_equal,
    count_before_first,
    put_word,
    word_at,
)

RAGGED, OPEN_QUOTE, LIKE_HEADER = range(FAULT, FAULT + 3)
SIGNATURES = 1 << 14
UNDECIDED = -1


class Table(State):
    delimiter: int
    keys: Longs  # per column; zero for one that is left out
    least: int  # cells in a row that leaves out the unnamed columns at the end
    spare: int  # 1 if rows end in a delimiter that the header lacks; the first row decides

    # A row is like the header if its cells' signatures have this sum, or `enough` of them are `named`.
    signature_sum: int
    named: Bools
    enough: int
    vetted: int  # the line of a row that is like the header and yet is data

    cells: int  # out: how many a ragged record has
    points_matter: bool  # see `Marks`


def signature(first: int, last: int, length: int) -> int:
    """A hash of a cell's first byte, last byte and length, blind to ASCII letter case. Never zero."""
    word = (first | 0x20) << 16 | (last | 0x20) << 8 | length & 0xFF
    return (word * word >> 13 ^ word) * 40_503 >> 7 | 1 << 44


_signature = inner(signature)


@kernel
def scan_csv(scan: Scan, table: Table, batch: Batch) -> int:
    raw, text, keys = scan.raw, batch.text, table.keys
    delimiter, newline, size = table.delimiter, scan.newline, scan.size
    least_plain = ZERO if table.points_matter else MINUS
    while scan.at < size and batch.rows < len(scan.places):
        cell = np.int64(batch.offsets[batch.rows])
        if cell + len(keys) > len(batch.column):
            break
        at, used = past_byte_order_mark(raw, scan.at), scan.used
        cells, breaks, signature_sum, named = 0, 0, 0, 0
        while True:
            start, unusual = used, 0
            byte = byte_at(raw, at)
            while byte <= SPACE and byte != delimiter and byte != newline:
                at += 1
                byte = byte_at(raw, at)
            if byte == QUOTE:
                cursor, lines, unusual = at + 1, 0, 1
                while True:
                    if cursor >= size:
                        return PAUSED
                    byte = byte_at(raw, cursor)
                    cursor += 1
                    if byte == QUOTE:
                        if byte_at(raw, cursor) != QUOTE:
                            break
                        cursor += 1
                    elif byte == newline:
                        lines += 1
                        if lines >= QUOTED_LINES:
                            return OPEN_QUOTE
                    text[used] = byte
                    used += 1
                byte = byte_at(raw, cursor)
                while byte <= SPACE and byte != delimiter and byte != newline:
                    cursor += 1
                    byte = byte_at(raw, cursor)
                if byte == delimiter or byte == newline:
                    at = cursor
                    breaks += lines
                elif lines:
                    return OPEN_QUOTE
                else:
                    # Text that merely begins with a quotation, as in files that never quote.
                    used, byte = start, QUOTE
            # Numbers tend to keep their length, and then a byte at a time is quicker than a word.
            while least_plain <= byte <= NINE:
                text[used] = byte
                at, used = at + 1, used + 1
                byte = byte_at(raw, at)
            while byte != delimiter and byte != newline:
                word = word_at(raw, at)
                put_word(text, used, word)
                stops = bytes_equal(word, delimiter) | bytes_equal(word, newline)
                unusual |= (bytes_below(word, least_plain) | bytes_beyond_ascii(word)) & before_first(stops)
                taken = count_before_first(stops)
                at, used = at + taken, used + taken
                byte = byte_at(raw, at)
            while used > start and byte_at(text, used - 1) <= SPACE:
                used -= 1
            if used > start:
                mark = _signature(byte_at(text, start), byte_at(text, used - 1), used - start)
                signature_sum += mark
                if (unusual or byte_at(text, used - 1) == MINUS) and may_be_marked(
                    text, start, used, table.points_matter
                ):
                    scan.marked_numbers = True
                named += table.named[mark & (SIGNATURES - 1)]
            if cells < len(keys) and keys[cells]:
                batch.column[cell], batch.start[cell], batch.end[cell] = keys[cells], start, used
                cell += 1
            cells += 1
            at += 1
            if byte == newline:
                break
        if at > size:
            break
        if used > scan.used:
            scan.stop = at
            surplus = cells == len(keys) + 1 and used == start
            if table.spare == UNDECIDED:
                table.spare = surplus
            if not (table.least <= cells <= len(keys) or (surplus and table.spare)):
                table.cells = cells
                return OPEN_QUOTE if breaks else RAGGED
            if at > scan.valid:
                return BAD_BYTES
            if (signature_sum == table.signature_sum or named >= table.enough) and table.vetted != scan.line:
                return LIKE_HEADER
            add_row(scan, batch, cell, at)  # type: ignore[arg-type]
        scan.at, scan.used = at, used
        scan.line += 1 + breaks
    return PAUSED
