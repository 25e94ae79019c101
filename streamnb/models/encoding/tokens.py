"""The hashed keys of a row's text, arrays and many-valued codes."""

import functools
import unicodedata

import numpy as np

from streamnb.core import limits
from streamnb.core.batch import ELEMENT, Batch
from streamnb.core.cells import is_missing, is_number
from streamnb.core.hashing import mix
from streamnb.core.intrinsics import double_to_bits
from streamnb.core.kernel import inner
from streamnb.core.state import Bytes, Ints, Longs, State
from streamnb.models.encoding.encoded_rows import EncodedRows

# Kinds of key. An array's element or a code counts as a word.
WORD, WORD_PAIR, LETTERS = range(3)
KINDS = 3

# A pair is made of its words' beginnings, so that it recurs whatever their endings.
_STEM_LETTERS = 4
_BYTES_READ = 1 << 16
_TABLE_END = 0x2000
_UNSPACED = ((0x0E00, 0x0F00), (0x1000, 0x10A0), (0x1780, 0x1800))


@functools.cache
def _letter_table() -> Ints:
    """Per code point: a letter's lower case, a gap's 0, or the complement of a sign that is a word alone."""
    table = np.zeros(_TABLE_END, np.int32)
    for point in range(_TABLE_END):
        character = chr(point)
        category = unicodedata.category(character)
        if category[0] in "LMN":
            table[point] = ord(character.lower()[0])
        elif category in ("Sc", "So") or character in "!?%@":
            table[point] = ~point
    for first, end in _UNSPACED:
        table[first:end] = ~np.arange(first, end)
    return table


class Keys(State):
    """The keys of one row at a time."""

    # Whether to add pairs of neighbouring words, and runs of four letters. Scripts without spaces always
    # get pairs, since their words span characters.
    rich: bool
    letters: Ints
    count: int
    key: Longs
    kind: Bytes
    column: Ints
    start: Ints  # where the key lies in the batch's text
    end: Ints

    def __init__(self, rich: bool) -> None:
        self.rich = rich
        self.letters = _letter_table()
        self.key, self.kind = np.zeros(limits.KEYS_PER_ROW, np.int64), np.zeros(limits.KEYS_PER_ROW, np.uint8)
        self.column, self.start, self.end = (np.zeros(limits.KEYS_PER_ROW, np.int32) for _ in range(3))


@inner
def _emit(keys: Keys, key: int, kind: int, start: int, end: int) -> None:
    at = keys.count
    keys.key[at], keys.kind[at], keys.start[at], keys.end[at] = key | 1, kind, start, end
    keys.count += 1


@inner
def _next_letter(keys: Keys, text: Bytes, position: int) -> tuple[int, int]:
    """The entry of `_letter_table` for the character at `position`, and where the next one starts."""
    point: int = np.int64(text[position])  # type: ignore[assignment]
    end = position + 1
    if point >= 0xC0:
        end += 1 + (point >= 0xE0) + (point >= 0xF0)
        point &= 0x7F >> (end - position)
        for index in range(position + 1, end):
            point = point << 6 | text[index] & 0x3F
        # Full-width and mathematical letters, which spam is fond of, stand for the plain ones.
        if 0xFF01 <= point <= 0xFF5E:
            point -= 0xFEE0
        elif 0x1D400 <= point <= 0x1D6A3:
            point = 97 + (point - 0x1D400) % 26
    if point < _TABLE_END:
        return keys.letters[point], end
    if 0xAC00 <= point < 0xD7B0 or 0xFB00 <= point < 0xFE00 or 0xFE70 <= point < 0xFEFD:
        return point, end  # Korean, ligatures and Arabic's joined forms have spaces
    is_gap = point < 0x2070 or 0x3000 <= point < 0x3020 or 0xFE00 <= point < 0xFE10 or point == 0xFEFF
    return 0 if is_gap else ~point, end


@inner
def _tokenise(keys: Keys, text: Bytes, position: int, end: int, seed: int, most: int) -> None:
    word, length, digits, start, recent = seed, 0, 0, position, 0
    stem, previous, previous_start, previous_single = seed, seed, position, False
    # One character can emit five keys. A last round, past the end, closes the final word.
    while position <= end and keys.count + 5 <= most:
        letter, after = _next_letter(keys, text, position) if position < end else (0, end + 1)
        single = letter < 0 and length == 0
        if letter > 0 or single:
            start = position if length == 0 else start
            word = (word ^ letter) * 0x100000001B3
            length += 1
            stem = word if length <= _STEM_LETTERS else stem
            digits += 48 <= letter <= 57
        if length and not single:
            # The last four characters, with the word's ends counting as characters.
            recent = recent << 16 | (letter & 0xFFFF if letter > 0 else 0)
            if keys.rich and length + (letter <= 0) >= 3:
                _emit(keys, mix(recent, seed), LETTERS, start, after if letter > 0 else position)
        if length and letter <= 0:
            # A sign that ends a word is read again, as a word of its own.
            after = position if letter < 0 and not single else after
            stop = after if single else position
            word = mix(word, 0)
            _emit(keys, word, WORD, start, stop)
            if keys.rich or (single and previous_single):
                _emit(keys, mix(previous, stem), WORD_PAIR, previous_start, stop)
            if digits >= 3:
                # Long numbers seldom repeat, but their lengths do.
                _emit(keys, mix(seed, digits), WORD, start, stop)
            previous, previous_start, previous_single = stem, start, single
            word, length, digits, recent = seed, 0, 0, 0
        position = after


@inner
def _add_elements(keys: Keys, batch: Batch, cell: int, first_cell: int, seed: int, most: int) -> None:
    """An array is a set: its keys are sorted, and each is taken once. `cell` is its last element."""
    first, column = keys.count, batch.column[cell]
    while cell >= first_cell and keys.count < most:
        if batch.column[cell] == column and not is_missing(batch.value[cell]):
            key = mix(double_to_bits(batch.value[cell]), seed) | 1
            at = keys.count
            while at > first and keys.key[at - 1] > key:
                at -= 1
            if at == first or keys.key[at - 1] != key:
                for moved in range(keys.count, at, -1):
                    keys.key[moved], keys.start[moved] = keys.key[moved - 1], keys.start[moved - 1]
                    keys.end[moved] = keys.end[moved - 1]
                keys.kind[keys.count] = WORD
                keys.key[at], keys.start[at], keys.end[at] = key, batch.start[cell], batch.end[cell]
                keys.count += 1
        cell -= 1


@inner
def extract(keys: Keys, batch: Batch, rows: EncodedRows, row: int, with_codes: bool) -> None:
    """Fill `keys` for one row. Each cell gets an equal share of the room that is left."""
    keys.count = 0
    cells = rows.keyed_count[row]
    for index in range(cells):
        cell, first = rows.keyed_cell[row, index], keys.count
        most = first + (len(keys.key) - first) // (cells - index)
        is_code = cell < 0
        if is_code and not with_codes:
            continue
        cell = ~cell if is_code else cell
        seed, start, end = batch.column[cell], batch.start[cell], batch.end[cell]
        if batch.kind[cell] == ELEMENT:
            _add_elements(keys, batch, cell, batch.offsets[rows.step[row]], seed, most)
        elif not is_code and not is_number(batch.value[cell]):
            _tokenise(keys, batch.text, start, _readable_end(batch.text, start, end), seed, most)
        elif first < most:
            _emit(keys, mix(double_to_bits(batch.value[cell]), seed), WORD, start, end)
        for key in range(first, keys.count):
            keys.column[key] = rows.keyed_column[row, index]


@inner
def _readable_end(text: Bytes, start: int, end: int) -> int:
    if end - start <= _BYTES_READ:
        return end
    end = start + _BYTES_READ
    while text[end] & 0xC0 == 0x80:
        end -= 1
    return end
