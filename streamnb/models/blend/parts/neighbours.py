"""Votes from the most similar rows, among the latest ones and in the whole window."""

import numpy as np

from streamnb.core.hashing import mix
from streamnb.core.intrinsics import double_to_bits
from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Axis, Section
from streamnb.core.simd import (
    LANES,
    WIDE_BYTES,
    load,
    load_wide,
    log,
    maximum,
    minimum,
    single,
    smallest,
    splat,
    store,
    where_less,
)
from streamnb.core.state import Bytes, Floats, Ints, Shorts, Shorts2, Singles
from streamnb.models.base import Work
from streamnb.models.blend import tuning
from streamnb.models.blend.part import Part
from streamnb.models.blend.scales import is_quantity, position
from streamnb.models.blend.vote_cache import AS_IT_IS, VoteCache, recall, remember
from streamnb.models.blend.workspace import ENCLOSED, FAR_SOFT, NEAR_SOFT, Workspace
from streamnb.models.shared.window import place_of

# Rows lie side by side in blocks. Each lane keeps its own nearest row, so the search has no branches.
_BLOCK = WIDE_BYTES // 2
_FAR_VOTES = ENCLOSED + 1 - FAR_SOFT
# Scales are chosen so that no distance reaches this.
_UNREACHED = 30_000
_DIMENSIONS, _BLOCKS = Axis("dimensions"), Axis("blocks")


class Neighbours(Part):
    parameter = "neighbours"

    cache: VoteCache
    # Per dimension.
    columns: Ints
    scale: Floats
    mismatch: Shorts  # zero for a quantity
    reach: Shorts  # the most that it adds to a distance
    softening: float

    # A ring of rows. A block's first entries are zero, or `_UNREACHED` for a lane that is still empty.
    points: Shorts2  # [block, (1 + dimension) * _BLOCK + lane]
    label: Shorts
    stands_for: Singles
    stored: int

    # Of the row at hand.
    query: Shorts
    distance: Shorts  # per lane
    block: Shorts
    low: Ints  # per class
    high: Ints

    section = Section(
        "blend.neighbours",
        1,
        cache=VoteCache.fields(_FAR_VOTES),
        columns=Array(np.int32, _DIMENSIONS),
        scale=Array(np.float64, _DIMENSIONS),
        mismatch=Array(np.int16, _DIMENSIONS),
        reach=Array(np.int16, _DIMENSIONS),
        softening=float,
        points=Array(np.int16, _BLOCKS, (_DIMENSIONS + 1) * _BLOCK),
        label=Array(np.int16, _BLOCKS * _BLOCK),
        stands_for=Array(np.float32, _BLOCKS * _BLOCK),
        stored=int,
    )

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.cache = VoteCache()
        self.distance, self.block = np.zeros(_BLOCK, np.int16), np.zeros(_BLOCK, np.int16)

    def reshape(self) -> None:
        if len(self.low) != self.workspace.stride:
            self.cache.clear(_FAR_VOTES * self.workspace.stride)

    def refocus(self, columns: Ints, standing: Floats) -> None:
        """Store the window's rows afresh, as points in these columns."""
        workspace, scales = self.workspace, self.workspace.scales
        self.columns, weights = columns, (standing[columns] + 1) ** tuning.STANDING_POWER
        near_only = workspace.budget.neighbours_rest_for > 0
        ordered = (scales.book.bins[columns] > 0) & ~scales.is_code[columns]
        shares = weights / max(weights.sum(), 1e-9)
        scale = np.minimum(shares * tuning.TOTAL_DISTANCE_SCALE, tuning.LARGEST_DISTANCE_SCALE)
        # A category's coordinate is a multiple of its mismatch, and must fit in 16 bits.
        widest = scale[~ordered].max(initial=1) * tuning.CATEGORY_MISMATCH
        self.scale = scale * min(1, _UNREACHED / tuning.HASHED_CATEGORIES / widest)
        mismatch = np.maximum(self.scale * tuning.CATEGORY_MISMATCH, 1)
        self.mismatch = np.where(ordered, 0, mismatch).astype(np.int16)
        self.reach = np.where(ordered, self.scale * tuning.QUANTITY_REACH, self.mismatch).astype(np.int16)
        self.softening = tuning.CLOSENESS_SOFTENING * self.scale.sum() + 1
        rows = min(workspace.window.capacity, tuning.NEIGHBOUR_CELLS // max(len(columns), 1))
        blocks = max(min(rows // _BLOCK, tuning.NEAR_BLOCKS) if near_only else rows // _BLOCK, 1)
        self.points = np.zeros((blocks, (1 + len(columns)) * _BLOCK), np.int16)
        self.points[:, :_BLOCK] = _UNREACHED
        self.label, self.stands_for = (
            np.zeros(blocks * _BLOCK, np.int16),
            np.zeros(blocks * _BLOCK, np.float32),
        )
        self.restored()
        self.stored = 0
        _store_window(self, len(self.label))

    def restored(self) -> None:
        self.query = np.zeros(len(self.columns), np.int16)
        self.low, self.high = np.zeros((2, self.workspace.stride), np.int32)

    def adopt(self, place: int) -> None:
        if len(self.columns):
            _store_window(self, 1)

    def relabel(self, place: int, age: int, label: int) -> None:
        window = self.workspace.window
        back = (window.head - 1 - place) % window.capacity
        if back < min(self.stored, len(self.label)):
            at = (self.stored - 1 - back) % len(self.label)
            self.label[at], self.stands_for[at] = label, 1


@inner
def _locate(near: Neighbours, values: Floats, codes: Bytes) -> None:
    scales = near.workspace.scales
    for index in range(len(near.columns)):
        column = near.columns[index]
        value, code = values[column], codes[column]
        if near.mismatch[index]:
            if scales.is_code[column] or code == 0:
                code = (mix(double_to_bits(value), 0) & 0xFFFFFFFF) * tuning.HASHED_CATEGORIES >> 32
            near.query[index] = code * near.mismatch[index]
        else:
            is_known = is_quantity(scales, column, value)
            spreads = position(scales, column, value, code) if is_known else tuning.MISSING_POSITION
            near.query[index] = spreads * near.scale[index]


@inner
def _store(near: Neighbours, label: int, stands_for: float) -> None:
    at = near.stored % len(near.label)
    block, lane = near.points[at // _BLOCK], at % _BLOCK
    block[lane], near.label[at], near.stands_for[at] = 0, label, stands_for
    for index in range(len(near.query)):
        block[((1 + index) * _BLOCK) + lane] = near.query[index]
    near.stored += 1


@kernel
def _store_window(near: Neighbours, newest: int) -> None:
    window = near.workspace.window
    for age in range(min(window.size, newest) - 1, -1, -1):
        place = place_of(window, age)
        _locate(near, window.values[place], window.codes[place])
        _store(near, window.label[place], near.workspace.stands_for[place])


@inner
def _search(near: Neighbours, first: int, end: int) -> None:
    """Improve each lane's nearest row from the blocks of these ages."""
    points, query, reach, blocks = near.points, near.query, near.reach, len(near.points)
    best, best_block = load_wide(near.distance, 0), load_wide(near.block, 0)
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
    store(near.distance, 0, best)
    store(near.block, 0, best_block)


@inner
def _vote_by_closeness(near: Neighbours, row: int, start: int) -> None:
    """Two votes: each lane's row counts by a low and by a high power of its closeness."""
    workspace, softening = near.workspace, single(near.softening)
    votes, stride, least = (
        workspace.votes[row],
        workspace.stride,
        single(smallest(load_wide(near.distance, 0))),
    )
    for lane in range(0, 2 * stride, LANES):
        store(votes, start + lane, splat(0))
    for lane in range(_BLOCK):
        if near.distance[lane] < _UNREACHED:
            closeness = (least + softening) / (single(near.distance[lane]) + softening)
            stored, soft = near.block[lane] * _BLOCK + lane, closeness * closeness
            at, weight = start + near.label[stored], near.stands_for[stored]
            votes[at] += soft * weight
            votes[at + stride] += soft**tuning.SHARP_POWER * weight
    for lane in range(0, stride, LANES):
        per_prior = workspace.impurity[row] / (load(workspace.shares[row], lane) * tuning.NEIGHBOUR_SMOOTHING)
        store(votes, start + lane, log(load(votes, start + lane) * per_prior + 1))
        store(
            votes,
            start + stride + lane,
            log(load(votes, start + stride + lane) * per_prior * tuning.SHARP_WEIGHT + 1),
        )


@inner
def _enclose(near: Neighbours, row: int) -> None:
    """A vote for the classes whose neighbours lie on both sides of the row, which finds straight borders."""
    votes, classes, start = (
        near.workspace.votes[row],
        near.workspace.rows.classes,
        ENCLOSED * near.workspace.stride,
    )
    for label in range(classes):
        votes[start + label] = 0
    for index in range(min(len(near.query), tuning.ENCLOSING_COLUMNS)):
        for label in range(classes):
            near.low[label], near.high[label] = _UNREACHED, -_UNREACHED
        for lane in range(_BLOCK):
            if near.distance[lane] < _UNREACHED:
                block = near.block[lane]
                label = near.label[near.block[lane] * _BLOCK + lane]
                gap = near.points[block, (1 + index) * _BLOCK + lane] - near.query[index]
                near.low[label], near.high[label] = min(near.low[label], gap), max(near.high[label], gap)
        for label in range(classes):
            votes[start + label] += max(0, near.low[label], -near.high[label])
    least = smallest(load_wide(near.distance, 0))
    steepness = tuning.ENCLOSED_STEEPNESS / (least + tuning.ENCLOSED_SOFTENING)
    for label in range(classes):
        votes[start + label] = tuning.ENCLOSED_VOTE / (1 + steepness * votes[start + label])


@Neighbours.vote_kernel
def _vote(near: Neighbours, work: Work) -> None:
    workspace, rows, stride = near.workspace, near.workspace.rows, near.workspace.stride
    # With a late label, a row that has been through a costly far search is spared a second.
    reuses = len(near.columns) >= tuning.COSTLY_SEARCH_COLUMNS
    for row in range(rows.count if len(near.columns) else 0):
        votes = workspace.votes[row]
        far_votes = votes[FAR_SOFT * stride : (FAR_SOFT + _FAR_VOTES) * stride]
        slot = recall(near.cache, work, rows, row) if reuses and not rows.serve[row] else AS_IT_IS
        _locate(near, rows.values[row], rows.codes[row])
        store(near.distance, 0, load_wide(near.distance, 0) * 0 + _UNREACHED)
        filled = min((near.stored + _BLOCK - 1) // _BLOCK, len(near.points))
        searched, goes_far = 0, len(near.points) > tuning.NEAR_BLOCKS and slot < 0
        for far in range(1 + goes_far):
            end = filled if far else min(tuning.NEAR_BLOCKS, filled)
            _search(near, searched, end)
            _vote_by_closeness(near, row, (FAR_SOFT if far else NEAR_SOFT) * stride)
            searched = end
        if goes_far:
            _enclose(near, row)
        elif slot >= 0:
            for at in range(0, len(far_votes), LANES):
                store(far_votes, at, load(near.cache.inputs[slot], at))
        else:
            for lane in range(0, stride, LANES):
                store(votes, ENCLOSED * stride + lane, splat(0))
            for lane in range(0, 2 * stride, LANES):
                store(far_votes, lane, load(votes, NEAR_SOFT * stride + lane))
        if reuses and rows.serve[row]:
            remember(near.cache, work, rows, row, far_votes)
        if workspace.kept_for[row]:
            _store(near, rows.label[row], workspace.kept_for[row])
