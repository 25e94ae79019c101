"""Detecting that a model's error has risen: ADWIN's test, on sums over blocks of rows."""

import math

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.sections import Array, Section, UpTo
from streamnb.core.state import Floats, State

BLOCK_ROWS = 16
_BLOCKS = 512
_DELTA = 0.002


class Drift(State):
    """Watches errors of 0 or 1. Like ADWIN it forgets its past whenever their mean changes either way."""

    cumulative: Floats  # a ring: the errors before each block's end
    blocks: int  # finished so far
    first_block: int  # of the span since the last change
    errors: float
    rows_in_block: int
    # Set when the error rises, to the number of rows that had been observed before the rise.
    risen_at: int

    section = Section(
        "drift",
        1,
        cumulative=Array(np.float64, _BLOCKS),
        blocks=int,
        first_block=int,
        errors=float,
        rows_in_block=UpTo(BLOCK_ROWS),
        risen_at=int,
    )

    def __init__(self) -> None:
        self.cumulative = np.zeros(_BLOCKS)


@inner
def observe(drift: Drift, error: bool) -> None:
    drift.errors += error
    drift.rows_in_block += 1
    if drift.rows_in_block == BLOCK_ROWS:
        drift.rows_in_block = 0
        drift.blocks += 1
        drift.cumulative[drift.blocks % _BLOCKS] = drift.errors
        drift.first_block = max(drift.first_block, drift.blocks - _BLOCKS + 1)
        _test_splits(drift)


@inner
def _test_splits(drift: Drift) -> None:
    span = drift.blocks - drift.first_block
    rows = span * BLOCK_ROWS
    errors = drift.errors - drift.cumulative[drift.first_block % _BLOCKS]
    variance = errors / rows * (1 - errors / rows)
    confidence = math.log(2 * math.log(rows) / _DELTA)
    strongest, split, rose = 1.0, 0, False
    recent = 1
    while recent < span:
        new_rows = recent * BLOCK_ROWS
        new_errors = drift.errors - drift.cumulative[(drift.blocks - recent) % _BLOCKS]
        excess, sizes = new_errors * rows - errors * new_rows, new_rows * (rows - new_rows)
        # Nearly every split falls short of the bound's first term, which takes no division to see.
        if excess * excess > 2 * confidence * rows * variance * sizes:
            spread = confidence * rows / sizes
            strength = abs(excess / sizes) / (math.sqrt(2 * spread * variance) + 2 / 3 * spread)
            if strength > strongest:
                strongest, split, rose = strength, recent, excess > 0
        recent += 1 + recent // 3
    if split:
        drift.first_block = drift.blocks - split
        if rose:
            drift.risen_at = drift.first_block * BLOCK_ROWS
