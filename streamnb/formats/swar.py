"""SIMD within a register: eight bytes of text at a time, as one machine word.

A test flags each byte that passes it by that byte's high bit. The compiler turns each of the loops here into
one load or store.
"""

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.state import Bytes

WORD = 8
ONES = 0x0101_0101_0101_0101
_HIGH_BITS = ~(0x7F * ONES)


@inner
def word_at(data: Bytes, index: int) -> int:
    word = np.int64(0)
    for place in range(WORD):
        word |= np.int64(data[index + place]) << 8 * place
    return word  # type: ignore[return-value]


@inner
def put_word(data: Bytes, index: int, word: int) -> None:
    for place in range(WORD):
        data[index + place] = word >> 8 * place & 0xFF


@inner
def bytes_below(word: int, byte: int) -> int:
    """Flags the bytes that are less than an ASCII `byte`. Only the first flag is certain."""
    return (word - byte * ONES) & ~word & _HIGH_BITS


@inner
def bytes_equal(word: int, byte: int) -> int:
    return bytes_below(word ^ byte * ONES, 1)


@inner
def bytes_beyond_ascii(word: int) -> int:
    return word & _HIGH_BITS


@inner
def before_first(flags: int) -> int:
    """A mask of all that precedes the first flag."""
    return (flags - 1) & ~flags


@inner
def count_before_first(flags: int) -> int:
    return (before_first(flags) >> 7 & ONES) * ONES >> 56


@inner
def same_bytes(data: Bytes, first: int, second: int, length: int) -> bool:
    """It may read a word past the end of each."""
    while length >= WORD:
        if word_at(data, first) != word_at(data, second):
            return False
        first, second, length = first + WORD, second + WORD, length - WORD
    return not (word_at(data, first) ^ word_at(data, second)) & (1 << 8 * length) - 1
