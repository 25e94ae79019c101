"""A row's features as bytes.

Each is a column number, a length with a kind, and then text or the leading bytes of a double. A column beyond
the table of numbers is spelled out.
"""

import numpy as np

from streamnb.core.batch import ELEMENT, NUMBER, Batch
from streamnb.core.cells import is_number, type_cell
from streamnb.core.intrinsics import bits_to_double, double_to_bits
from streamnb.core.kernel import inner
from streamnb.core.key_index import KeyIndex, add, find
from streamnb.core.state import Bytes
from streamnb.engine.roles.column_roles import ColumnRoles
from streamnb.engine.roles.row_roles import is_feature

# The most that a packed cell adds to its text.
CELL_BYTES = 24


@inner
def _put_count(data: Bytes, at: int, count: int) -> int:
    while count >= 0x80:
        data[at] = count | 0x80
        at, count = at + 1, count >> 7
    data[at] = count
    return at + 1


@inner
def _get_count(data: Bytes, at: int) -> tuple[int, int]:
    count = shift = 0
    while data[at] >= 0x80:
        count |= (data[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
    return count | (data[at] << shift), at + 1


@inner
def _put_word(data: Bytes, at: int, word: int, length: int) -> int:
    for place in range(length):
        data[at + place] = word >> (56 - 8 * place)
    return at + length


@inner
def _get_word(data: Bytes, at: int, length: int) -> int:
    word = 0
    for place in range(length):
        word |= np.int64(data[at + place]) << (56 - 8 * place)  # type: ignore[assignment]
    return word


@inner
def pack_row(batch: Batch, row: int, roles: ColumnRoles, numbers: KeyIndex, data: Bytes, at: int) -> int:
    """Returns where its bytes end. There must be room. `numbers` takes in the columns that are new."""
    for cell in range(batch.offsets[row], batch.offsets[row + 1]):
        if not is_feature(roles, batch, cell):
            continue
        column, kind = batch.column[cell], batch.kind[cell]
        number = find(numbers, column)
        if number < 0 and numbers.used < len(numbers.keys):
            number = add(numbers, column)
        at = _put_count(data, at, number + 1)
        if number < 0:
            at = _put_word(data, at, column, 8)
        if kind != ELEMENT and is_number(batch.value[cell]):
            word, length = double_to_bits(batch.value[cell]), 8
            while length > 0 and (word >> (64 - 8 * length)) & 0xFF == 0:
                length -= 1
            at = _put_word(data, _put_count(data, at, 4 * length + NUMBER), word, length)
        else:
            at = _put_count(data, at, 4 * (batch.end[cell] - batch.start[cell]) + kind)
            for position in range(batch.start[cell], batch.end[cell]):
                data[at] = batch.text[position]
                at += 1
    return at


@inner
def unpack_row(data: Bytes, at: int, stop: int, numbers: KeyIndex, batch: Batch, text_end: int) -> int:
    """Write a typed row after the last one of `batch`. Returns the new end of its text, or -1 for no room."""
    cell = batch.offsets[batch.rows]
    if cell + (stop - at) // 2 > len(batch.column) or text_end + stop - at > len(batch.text):
        return -1
    while at < stop:
        number, at = _get_count(data, at)
        if number:
            batch.column[cell] = numbers.keys[number - 1]
        else:
            batch.column[cell] = _get_word(data, at, 8)
            at += 8
        header, at = _get_count(data, at)
        batch.kind[cell], batch.start[cell] = header & 3, text_end
        if header & 3 == NUMBER:
            batch.value[cell] = bits_to_double(_get_word(data, at, header >> 2))
        else:
            for position in range(at, at + (header >> 2)):
                batch.text[text_end] = data[position]
                text_end += 1
        batch.end[cell] = text_end
        type_cell(batch, cell)
        at, cell = at + (header >> 2), cell + 1
    batch.offsets[batch.rows + 1] = cell
    return text_end
