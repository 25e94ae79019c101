"""JSON's strings, numbers and words."""

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.state import Bytes
from streamnb.formats.characters import BACKSLASH, LOWER_U, QUOTE, SPACE, byte_at
from streamnb.formats.swar import bytes_below, bytes_equal, count_before_first, put_word, word_at

_UNESCAPED = np.zeros(256, np.uint8)
_UNESCAPED[list(b'"\\/bfnrt')] = list(b'"\\/\b\f\n\r\t')
_HEX = np.full(256, -1, np.int8)
_HEX[list(b"0123456789abcdefABCDEF")] = [*range(16), *range(10, 16)]

_REFUSED, _START, _MINUS, _NULL, _ZERO, _WHOLE, _FRACTION, _POWER, _WORD = range(9)


def _bare_value_automaton() -> Bytes:
    """The next state, at `state << 8 | byte`. A value is whole in a state from _NULL to _WORD."""
    point, exponent, sign = range(_WORD + 1, _WORD + 4)
    moves = np.zeros((48, 256), np.uint8)
    for states, characters, target in (
        ([_START], b"-", _MINUS),
        ([_START, _MINUS], b"0", _ZERO),
        ([_START, _MINUS], b"123456789", _WHOLE),
        ([_WHOLE], b"0123456789", _WHOLE),
        ([_ZERO, _WHOLE], b".", point),
        ([point, _FRACTION], b"0123456789", _FRACTION),
        ([_ZERO, _WHOLE, _FRACTION], b"eE", exponent),
        ([exponent], b"+-", sign),
        ([exponent, sign, _POWER], b"0123456789", _POWER),
    ):
        moves[np.ix_(states, list(characters))] = target
    fresh = sign + 1
    # Python writes NaN and Infinity, although they are not JSON.
    for word in (b"null", b"true", b"false", b"NaN", b"Infinity"):
        state = _START
        for byte in word[:-1]:
            moves[state, byte], state, fresh = fresh, fresh, fresh + 1
        moves[state, word[-1]] = _NULL if word == b"null" else _WORD
    moves[_MINUS, ord("I")] = moves[_START, ord("I")]
    return moves.ravel()


_MOVES = _bare_value_automaton()


@inner
def _hex_escape(raw: Bytes, at: int) -> int:
    """The number in a `\\uXXXX` at `at`, or -1."""
    if raw[at] != BACKSLASH or raw[at + 1] != LOWER_U:
        return -1
    code = 0
    for place in range(at + 2, at + 6):
        digit = np.int64(_HEX[raw[place]])
        if digit < 0:
            return -1
        code = code * 16 + digit  # type: ignore[assignment]
    return code


@inner
def read_string(raw: Bytes, at: int, text: Bytes, used: int) -> tuple[int, int]:
    """Copy a string's content from `at`. Returns the index past it, or -1, and the text used."""
    while True:
        word = word_at(raw, at)
        put_word(text, used, word)
        stops = bytes_equal(word, QUOTE) | bytes_equal(word, BACKSLASH) | bytes_below(word, SPACE)
        plain = count_before_first(stops)
        at, used = at + plain, used + plain
        if not stops:
            continue
        byte = byte_at(raw, at)
        if byte == QUOTE:
            return at + 1, used
        if byte < SPACE:
            return -1, used
        byte = byte_at(_UNESCAPED, byte_at(raw, at + 1))
        if not byte:
            code = _hex_escape(raw, at)
            if code < 0:
                return -1, used
            at += 6
            if code >> 11 == 0x1B:
                low = _hex_escape(raw, at)
                paired = code < 0xDC00 and low >> 10 == 0x37
                # Half a pair, as left by cutting text inside an emoji, becomes the replacement mark.
                code = 0x10000 + ((code & 0x3FF) << 10 | low & 0x3FF) if paired else 0xFFFD
                at += 6 * paired
            tail = 0 if code < 0x80 else 1 if code < 0x800 else 2 if code < 0x10000 else 3
            text[used] = (0xFF80 >> tail & 0xFF | code >> 6 * tail) if tail else code
            for place in range(1, tail + 1):
                text[used + place] = 0x80 | code >> 6 * (tail - place) & 0x3F
            used += tail + 1
            continue
        text[used] = byte
        at, used = at + 2, used + 1


@inner
def read_bare(raw: Bytes, at: int, text: Bytes, used: int) -> tuple[int, int]:
    """Copy a number or a word, but nothing of `null`. Returns what `read_string` does."""
    state, start, byte = _START, used, byte_at(raw, at)
    while byte_at(_MOVES, state << 8 | byte):
        state = byte_at(_MOVES, state << 8 | byte)
        text[used] = byte
        used, at = used + 1, at + 1
        byte = byte_at(raw, at)
    return at if _NULL <= state <= _WORD else -1, start if state == _NULL else used
