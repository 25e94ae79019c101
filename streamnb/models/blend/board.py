"""What blend's parts share: where they put their votes, and how they read a column."""

import numpy as np

from streamnb.core.cells import is_number
from streamnb.core.hashing import mix
from streamnb.core.intrinsics import double_to_bits
from streamnb.core.kernel import inner
from streamnb.core.lanes import LANES, Lanes, exp, largest, load, maximum, padded, splat, store, total
from streamnb.core.state import Bools, Bytes, Floats, Floats2, Ints, Singles, Singles2, State
from streamnb.models.codebook import CODES, MOST_BINS, Codebook
from streamnb.models.rows import Rows
from streamnb.models.window import Window

# A row's votes. The first is the log of the classes' long-run shares; each other is log-odds to add to it.
PRIOR, KEYS, TREND, FAR_SOFT, FAR_SHARP = range(5)
# These follow the latest rows closely, which misleads when labels come late.
RECENT_PRIOR, LATEST_PRIOR, LAST_LABEL, NEAR_SOFT, NEAR_SHARP = range(5, 10)
TREES, TREES_LATELY, NETWORK, MIXED, MIXED_STEADY, BOX = range(10, 16)
VOTES = 16


class Board(State):
    rows: Rows
    window: Window
    book: Codebook

    stride: int  # numbers per class vector
    shares: Singles2  # [row, class]: the long-run prior
    # Per row: the chance that two rows differ in class. Where it is low, rows teach little, and memories stretch.
    impurity: Singles
    latest_prior: Singles  # the vote and the impurity of the last row learned
    latest_impurity: float
    votes: Singles2  # [row, vote * stride + class]
    residual: Singles  # the work vector of `softmax_residual`
    # The columns that the costly parts read.
    active: Ints
    is_code: Bools
    # The latest so many rows of the window follow the present concept.
    fresh_since: int

    rank: Singles2  # [column, code]: the share of a column's numbers that lie below the middle of a bin
    middle: Floats2  # [column, code]
    density: Floats2  # [column, code]: how fast the rank rises within a bin
    centre: Floats
    inverse_spread: Floats
    t: Floats

    scratch = ("votes", "residual", "shares", "impurity")

    def __init__(self, rows: Rows, window: Window, book: Codebook) -> None:
        self.rows, self.window, self.book = rows, window, book

    def reshape(self, class_room: int) -> None:
        self.stride = padded(class_room)
        self.votes = np.zeros((len(self.rows.step), VOTES * self.stride), np.float32)
        self.residual = np.zeros(self.stride, np.float32)
        self.shares = np.zeros((len(self.rows.step), self.stride), np.float32)
        self.impurity = np.zeros(len(self.rows.step), np.float32)
        self.latest_prior = widened(self.latest_prior, self.stride)
        if len(self.centre) != self.book.width:
            self.measure_columns()


    def measure_columns(self) -> None:
        book, window = self.book, self.window
        counts = window.code_counts()[:, 1 : MOST_BINS + 1] * (np.arange(MOST_BINS) < book.bins[:, None])
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        self.rank = np.zeros((book.width, CODES), np.float32)
        self.rank[:, 1 : MOST_BINS + 1] = np.minimum(np.cumsum(shares, axis=1) - shares / 2, 0.999)
        # Mean and spread are taken from the edges, which no outlier moves.
        last_edge = np.maximum(book.bins[:, None] - 2, 0)
        above = np.take_along_axis(book.edges, np.minimum(np.arange(MOST_BINS), last_edge), axis=1)
        above = np.clip(np.nan_to_num(above, posinf=0), -1e150, 1e150)
        below = np.concatenate([above[:, :1], above[:, :-1]], axis=1)
        middle = (above + below) / 2
        density = np.divide(shares, above - below, out=np.zeros_like(shares), where=above - below > 1e-150)
        self.middle, self.density = np.pad(middle, ((0, 0), (1, 0))), np.pad(density, ((0, 0), (1, 0)))
        self.centre = (shares * middle).sum(axis=1)
        spread = np.sqrt((shares * (middle - self.centre[:, None]) ** 2).sum(axis=1))
        self.inverse_spread = np.divide(1, spread, out=np.zeros(book.width), where=spread > 1e-150)


def widened(array: Singles2, stride: int) -> Singles2:
    """The array with its last axis, which runs over classes, padded to `stride`."""
    if array.shape[-1] == stride:
        return array
    wider = np.zeros((*array.shape[:-1], stride), array.dtype)
    wider[..., : array.shape[-1]] = array
    return wider


@inner
def is_binned(board: Board, column: int, value: float) -> bool:
    return is_number(value) and board.book.bins[np.uint64(column)] > 0 and not board.is_code[np.uint64(column)]


@inner
def position(board: Board, column: int, value: float, code: int) -> float:
    """A binned number on a scale with a spread near 1: half its rank, half its distance from the mean."""
    at = np.uint64(column)
    deviation = min(max((value - board.centre[at]) * board.inverse_spread[at], -3.0), 3.0)
    rank = board.rank[at, code] + (value - board.middle[at, code]) * board.density[at, code]
    return (min(max(rank, 0.0), 1.0) - 0.5) * 3.46 * board.t[0] + deviation * (1 - board.t[0])  # type: ignore[no-any-return]


@inner
def subset_key(board: Board, members: Ints, values: Floats, codes: Bytes, seed: int) -> int:
    """A hash of a row's values in a subset of columns.

    `members` alternates columns and grains, and ends early at column -1. A number falls in one of `grain`
    equally common ranges; at grain 0 it is taken exactly, as a code.
    """
    key = seed
    for index in range(0, len(members), 2):
        column, grain = members[index], members[index + 1]
        if column < 0:
            break
        value = values[np.uint64(column)]
        part = double_to_bits(value)
        part ^= part >> 32
        if grain and is_number(value) and board.book.bins[np.uint64(column)]:
            part = int(board.rank[np.uint64(column), codes[np.uint64(column)]] * np.float32(grain)) + 1
        key = (key + part) * 0x2545F4914F6CDD1D
    return mix(key, 0) | 1


@inner
def softmax_residual(board: Board, prior: Singles, scores: Singles, start: int, label: int) -> None:
    """Set `board.residual` to the label's indicator minus the softmax of the vector at `start`."""
    residual, highest, sums = board.residual, splat(-1e30), splat(0)
    for lane in range(0, board.stride, LANES):
        highest = maximum(highest, load(scores, start + lane) + load(prior, lane))
    peak = largest(highest)
    for lane in range(0, board.stride, LANES):
        weights = exp(load(scores, start + lane) + load(prior, lane) - peak)
        store(residual, lane, weights)
        sums += weights
    scale = np.float32(-1) / total(sums)
    for lane in range(0, board.stride, LANES):
        store(residual, lane, load(residual, lane) * scale + indicator(label, lane))


_UNIT = np.array([0, 0, 0, 0, 1, 0, 0, 0, 0], np.float32)


@inner
def indicator(label: int, lane: int) -> Lanes:
    """The part of a label's one-hot vector that starts at `lane`. Adding it beats storing one number."""
    return load(_UNIT, min(max(LANES + lane - label, 0), LANES + 1))


@inner
def project(board: Board, projection: Singles2) -> Lanes:
    """`board.residual` in three lanes; the fourth is zero."""
    projected = splat(0)
    for label in range(board.rows.classes):
        projected += load(projection, label * LANES) * board.residual[label]
    return projected


def draw_projection(random: np.random.Generator, classes: int) -> Singles2:
    """[class, lane]: exact for up to three classes, else random signs."""
    projection = np.zeros((max(classes, 3), LANES), np.float32)
    projection[:, :3] = np.eye(3) if classes <= 3 else np.sign(random.random((classes, 3)) - 0.5) / 3**0.5
    return projection
