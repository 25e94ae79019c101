"""Votes from the most similar rows, among the latest ones and in the whole window."""

import numpy as np

from streamnb.core.cells import is_missing
from streamnb.core.hashing import mix
from streamnb.core.intrinsics import double_to_bits
from streamnb.core.kernel import inner, kernel
from streamnb.core.lanes import LANES, WIDE_BYTES, load, load_wide, log, maximum, minimum, splat, store, total, where_less
from streamnb.core.state import Bytes, Floats, Ints, Shorts, Shorts2, Singles, State
from streamnb.models.blend.board import BOX, FAR_SOFT, NEAR_SOFT, Board, is_binned, position
from streamnb.models.window import place_of

# Rows lie side by side in blocks. Each lane keeps its own nearest row, so the search has no branches.
_BLOCK = WIDE_BYTES // 2
_UNREACHED = 30_000
_MOST_CELLS = 1 << 18


class Neighbours(State):
    board: Board
    columns: Ints
    scale: Floats
    mismatch: Shorts
    reach: Shorts
    points: Shorts2  # [block, (1 + dimension) * _BLOCK + lane]; the first entry is far for an empty lane
    label: Shorts
    stored: int
    own_least: int
    ratio: float
    low: Ints
    high: Ints
    near_blocks: int
    far_blocks: int

    query: Shorts
    best: Shorts
    best_block: Shorts
    t: Floats

    scratch = ("query", "best", "best_block")

    def __init__(self, board: Board, t) -> None:
        self.board = board
        self.t = np.array([t("neps", 0.01), t("nprior", 0.5), t("nage", 0), t("ncat", 1.5), t("nsharp", 10), t("brad", 100)], float)
        self.low, self.high = np.zeros(1024, np.int32), np.zeros(1024, np.int32)
        self.near_blocks = int(t("near", 8))
        self.far_blocks = int(t("far", 1024))
        self.best, self.best_block = np.zeros(_BLOCK, np.int16), np.zeros(_BLOCK, np.int16)

    def rebuild(self, columns: Ints, weights: Floats) -> None:
        self.columns = columns
        # Distances stay within a 16-bit lane.
        self.scale = np.minimum(weights / max(weights.sum(), 1e-9) * 4500, 1500)
        self.mismatch = np.minimum(self.scale * self.t[3], 120).astype(np.int16)
        binned = (self.board.book.bins[columns] > 0) & ~self.board.is_code[columns]
        if not binned.all():
            self.scale *= min(1, 120 / (self.scale[~binned].max() * self.t[3] + 1e-9))
        self.mismatch = (self.scale * self.t[3]).astype(np.int16)
        self.reach = np.where(binned, self.scale * 5, self.mismatch).astype(np.int16)
        self.mismatch[binned] = 0
        rows = min(self.board.window.capacity, _MOST_CELLS // max(len(columns), 1))
        self.points = np.zeros((max(rows // _BLOCK, 1), (1 + len(columns)) * _BLOCK), np.int16)
        self.points[:, :_BLOCK] = _UNREACHED
        self.label = np.zeros(len(self.points) * _BLOCK, np.int16)
        self.query = np.zeros(len(columns), np.int16)
        self.stored = 0
        _store_window(self)


@inner
def _locate(near: Neighbours, values: Floats, codes: Bytes) -> None:
    for index in range(len(near.columns)):
        column = near.columns[index]
        value, code = values[np.uint64(column)], codes[np.uint64(column)]
        if is_binned(near.board, column, value):
            near.query[index] = position(near.board, column, value, code) * near.scale[index]
        elif near.mismatch[index] == 0:
            near.query[index] = -3 * near.scale[index]
        else:
            near.query[index] = (mix(double_to_bits(value), 0) & 0xFFFFFFFF) * 251 // 2**32 * near.mismatch[index] if near.board.is_code[column] or code == 0 else code * near.mismatch[index]


@inner
def _store(near: Neighbours, label: int) -> None:
    at = np.uint64(near.stored % len(near.label))
    block, lane = near.points[at // np.uint64(_BLOCK)], at % np.uint64(_BLOCK)
    block[lane], near.label[at] = 0, label
    for index in range(len(near.query)):
        block[np.uint64((1 + index) * _BLOCK) + lane] = near.query[index]
    near.stored += 1


@kernel
def _store_window(near: Neighbours) -> None:
    window = near.board.window
    for age in range(min(window.size, len(near.label)) - 1, -1, -1):
        place = place_of(window, age)
        _locate(near, window.values[place], window.codes[place])
        _store(near, window.label[place])


@inner
def _search(near: Neighbours, first: int, end: int) -> None:
    """Improve each lane's nearest row from the blocks of these ages."""
    points, query, reach, blocks = near.points, near.query, near.reach, len(near.points)
    best, best_block = load_wide(near.best, 0), load_wide(near.best_block, 0)
    block = ((near.stored - 1) // _BLOCK - first) % blocks
    for _ in range(first, end):
        start = block * points.shape[1]
        empty = load_wide(points, start)
        distance = empty * 0
        for index in range(len(query)):
            gap = load_wide(points, start + (1 + index) * _BLOCK) - query[index]
            distance += minimum(maximum(gap, 0 - gap), reach[index])
        distance = maximum(distance, empty)
        best_block = where_less(distance, best, block, best_block)
        best = minimum(distance, best)
        block = block - 1 if block else blocks - 1
    store(near.best, 0, best)
    store(near.best_block, 0, best_block)


@inner
def _tally(near: Neighbours, row: int, start: int) -> None:
    """Two votes: each lane's row counts by a low and by a high power of its closeness."""
    votes, stride, least = near.board.votes[row], near.board.stride, _UNREACHED
    for lane in range(0, 2 * stride, LANES):
        store(votes, start + lane, splat(0))
    for lane in range(_BLOCK):
        least = min(least, near.best[lane])
    softening = np.float32(near.t[0] * near.scale[0] * len(near.scale) + 1)
    near.ratio = (least + softening) / (near.own_least + softening)
    near.own_least = least
    for lane in range(_BLOCK):
        if near.best[lane] < _UNREACHED:
            closeness = (np.float32(least) + softening) / (np.float32(near.best[lane]) + softening)
            soft = closeness * closeness
            sharp = soft * soft
            at = np.uint64(start + near.label[np.uint64(near.best_block[lane] * _BLOCK + lane)])
            votes[at] += soft
            votes[at + np.uint64(stride)] += sharp * sharp * sharp
    for lane in range(0, stride, LANES):
        per_prior = near.board.impurity[row] / (load(near.board.shares[row], lane) * near.t[1])
        store(votes, start + lane, log(load(votes, start + lane) * per_prior + 1))
        store(votes, start + stride + lane, log(load(votes, start + stride + lane) * per_prior * near.t[4] + 1))


@kernel
def vote(near: Neighbours) -> None:
    rows, stride = near.board.rows, near.board.stride
    if len(near.columns) == 0:
        return
    for row in range(rows.count):
        _locate(near, rows.values[row], rows.codes[row])
        for lane in range(_BLOCK):
            near.best[lane] = _UNREACHED
        filled = min((near.stored + _BLOCK - 1) // _BLOCK, len(near.points))
        searched = 0
        near.own_least = 0
        for far in range(2):
            end = min(near.far_blocks if far else near.near_blocks, filled)
            _search(near, searched, end)
            _tally(near, row, (FAR_SOFT if far else NEAR_SOFT) * stride)
            searched = end
        if near.t[2]:
            votes = near.board.votes[row]
            for lane in range(0, stride, LANES):
                store(votes, BOX * stride + lane, splat(0))
            for index in range(len(near.query)):
                for label in range(rows.classes):
                    near.low[label], near.high[label] = 30000, -30000
                for lane in range(_BLOCK):
                    if near.best[lane] < min(_UNREACHED, near.t[5] * (near.own_least + 20)):
                        label, gap = near.label[near.best_block[lane] * _BLOCK + lane], near.points[near.best_block[lane], (1 + index) * _BLOCK + lane] - near.query[index]
                        near.low[label], near.high[label] = min(near.low[label], gap), max(near.high[label], gap)
                for label in range(rows.classes):
                    votes[BOX * stride + label] += max(0, near.low[label], -near.high[label])
            for label in range(rows.classes):
                votes[BOX * stride + label] = 4 / (1 + near.t[2] * votes[BOX * stride + label] / (near.own_least + 2))
        if rows.label[row] >= 0:
            _store(near, rows.label[row])
