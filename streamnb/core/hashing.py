"""Hashes that are the same on every run and machine. They are signed 64-bit integers."""

import functools
import hashlib

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.state import Bytes


@inner
def mix(first: int, second: int) -> int:
    """One well-spread hash of two integers."""
    word = (np.uint64(first) ^ (np.uint64(first) >> np.uint64(29))) * np.uint64(0x9E3779B97F4A7C15)
    word = (word + np.uint64(second)) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(32))) * np.uint64(0x94D049BB133111EB)
    return np.int64(word ^ (word >> np.uint64(29)))  # type: ignore[return-value]


@inner
def hash_text(text: Bytes, start: int, end: int) -> int:
    word = np.uint64(0xCBF29CE484222325)
    for position in range(start, end):
        word = (word ^ np.uint64(text[position])) * np.uint64(0x100000001B3)
    return mix(np.int64(word), end - start)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=1 << 15)
def column_key(name: str) -> int:
    """What identifies a column: its name, whatever the letter case and padding. Never zero."""
    folded = name.strip().casefold().encode(errors="replace")
    return int.from_bytes(hashlib.blake2b(folded, digest_size=8).digest(), "little", signed=True) | 1
