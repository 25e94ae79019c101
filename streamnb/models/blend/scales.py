"""Putting the numbers of every column on one scale."""

import numpy as np

from streamnb.core.cells import is_number
from streamnb.core.kernel import inner
from streamnb.core.sections import Array, Section
from streamnb.core.state import Bools, Floats, Floats2, Singles2, State
from streamnb.models.axes import COLUMNS
from streamnb.models.blend import tuning
from streamnb.models.encoding.codebook import MOST_BINS, Codebook
from streamnb.models.shared.window import Window

_TINY, _HUGE = 1e-150, 1e150
_RANK_SPREAD = 12**-0.5


class Scales(State):
    book: Codebook
    is_code: Bools  # per column: its numbers name things, and their order means nothing

    # [column, code], for the codes that are bins.
    rank: Singles2  # the share of the column's numbers that lie below the middle of the bin
    middle: Floats2
    density: Floats2  # how fast the rank rises within the bin

    centre: Floats
    inverse_spread: Floats

    section = Section(
        "blend.scales",
        1,
        is_code=Array(np.bool_, COLUMNS),
        rank=Array(np.float32, COLUMNS, MOST_BINS, optional=True),
        middle=Array(np.float64, COLUMNS, MOST_BINS, optional=True),
        density=Array(np.float64, COLUMNS, MOST_BINS, optional=True),
        centre=Array(np.float64, COLUMNS),
        inverse_spread=Array(np.float64, COLUMNS),
    )

    def __init__(self, book: Codebook) -> None:
        self.book = book

    def measure(self, window: Window) -> None:
        book = self.book
        self.is_code = np.concatenate([self.is_code, np.zeros(book.width - len(self.is_code), np.bool_)])
        codes = np.arange(MOST_BINS)
        counts = window.code_counts()[:, :MOST_BINS] * ((codes > 0) & (codes <= book.bins[:, None]))
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        self.rank = np.minimum(np.cumsum(shares, axis=1) - shares / 2, tuning.HIGHEST_RANK).astype(np.float32)
        # Mean and spread are taken from the edges, which no outlier moves.
        last_edge = np.maximum(book.bins[:, None] - 2, 0)
        above = np.take_along_axis(book.edges, np.clip(codes - 1, 0, last_edge), axis=1)
        above = np.where(above == np.inf, 0, np.clip(above, -_HUGE, _HUGE))
        span = np.diff(above, axis=1, prepend=above[:, :1])
        self.middle = above - span / 2
        self.density = np.divide(shares, span, out=np.zeros_like(shares), where=span > _TINY)
        self.centre = (shares * self.middle).sum(axis=1)
        spread = np.sqrt((shares * (self.middle - self.centre[:, None]) ** 2).sum(axis=1))
        self.inverse_spread = np.divide(1, spread, out=np.zeros(book.width), where=spread > _TINY)


@inner
def is_quantity(scales: Scales, column: int, value: float) -> bool:
    return is_number(value) and scales.book.bins[column] > 0 and not scales.is_code[column]


@inner
def position(scales: Scales, column: int, value: float, code: int) -> float:
    """A quantity on a scale with a spread near 1: partly its rank, partly its distance from the mean."""
    value = min(max(value, -_HUGE), _HUGE)
    deviation: float = (value - scales.centre[column]) * scales.inverse_spread[column]
    within_bin = (value - scales.middle[column, code]) * scales.density[column, code]
    rank: float = scales.rank[column, code] + within_bin
    rank = min(max(rank, 0.0), 1.0)
    deviation = min(max(deviation, -tuning.LARGEST_DEVIATION), tuning.LARGEST_DEVIATION)
    return (rank - 0.5) * (tuning.RANK_WEIGHT / _RANK_SPREAD) + deviation * tuning.DEVIATION_WEIGHT
