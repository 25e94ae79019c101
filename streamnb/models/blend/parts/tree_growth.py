"""Growing one tree on the other trees' residuals, in place of the oldest."""

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.simd import (
    LANES,
    WIDE_BYTES,
    Lanes,
    last,
    load,
    load_wide,
    maximum,
    minimum,
    single,
    splat,
    store,
    total,
)
from streamnb.core.state import Bytes2, Ints, Singles, Singles2, State
from streamnb.models.blend import tuning
from streamnb.models.blend.parts.trees import LEAVES, SIDES, Trees, descend, find_leaf, retire_oldest
from streamnb.models.blend.workspace import PROJECTED, draw_projection, fresh_rows, project, softmax_residual
from streamnb.models.shared.window import place_of

_WIDE = WIDE_BYTES // 4
_CURVATURE = np.array([0, 0, 0, 1], np.float32)
_SLOPES = 1 - _CURVATURE
_FRACTION_BITS = 16  # of the fixed-point sum of the rows' chances
_TAKES_ALL = 1e6  # a rate at which every chance is 1


class TreeGrower(State):
    trees: Trees
    columns: Ints  # that this tree may split on
    projection: Singles2
    penalty: float

    # The sample of rows.
    size: int
    place: Ints
    node: Ints
    weight: Singles
    codes: Bytes2  # [row, index in `columns`]
    summary: Singles2  # [row, lane]: the projected residual, then the curvature
    picked: Ints

    histogram: Singles2  # [node, (index * SIDES + code) * LANES + lane]
    node_rows: Ints
    order: Ints
    order_key: Singles
    leaf_sums: Singles2  # [leaf, class]: the residual, then the curvature

    def __init__(self, trees: Trees) -> None:
        self.trees = trees
        self.place, self.node, self.picked = (np.zeros(tuning.MOST_SAMPLE + 1, np.int32) for _ in range(3))
        self.weight, self.summary = (
            np.zeros(tuning.MOST_SAMPLE, np.float32),
            np.zeros((tuning.MOST_SAMPLE, LANES), np.float32),
        )
        self.node_rows = np.zeros(2 * LEAVES, np.int32)
        self.order, self.order_key = np.zeros(SIDES, np.int32), np.zeros(SIDES, np.float32)

    def renew_oldest(self, columns: Ints, random: np.random.Generator, resting: bool) -> None:
        """A resting ring shrinks, one tree at a time, and reads fewer rows."""
        trees, workspace = self.trees, self.trees.workspace
        fresh = workspace.fresh_rows()
        most_trees = tuning.RESTING_TREE_COUNT if resting else tuning.TREE_COUNT
        for _ in range(min(2, trees.grown - trees.retired + 1 - most_trees)):
            retire_oldest(trees)
        count = max(round(len(columns) * tuning.TREE_COLUMN_SHARE), tuning.LEAST_TREE_COLUMNS)
        self.columns = random.permutation(columns)[: min(count, tuning.MOST_TREE_COLUMNS)]
        rows_share = max(fresh / tuning.FULL_PENALTY_ROWS, tuning.LEAST_PENALTY_ROWS_SHARE)
        self.penalty = tuning.TREE_PENALTY * min(
            workspace.pace() ** tuning.PENALTY_PACE_POWER, rows_share**tuning.PENALTY_ROWS_POWER
        )
        self.projection = draw_projection(random, workspace.rows.classes)
        size = min(max(tuning.LEAST_SAMPLE, fresh // tuning.SAMPLE_DIVISOR), tuning.MOST_SAMPLE)
        self.size = size // tuning.RESTING_SAMPLE_DIVISOR if resting else size
        if (self.codes.shape[1], self.leaf_sums.shape[1]) != (len(self.columns), 2 * workspace.stride):
            self.codes = np.zeros((tuning.MOST_SAMPLE, len(self.columns)), np.uint8)
            self.histogram = np.zeros((LEAVES, len(self.columns) * SIDES * LANES), np.float32)
            self.leaf_sums = np.zeros((LEAVES, 2 * workspace.stride), np.float32)
        _sample(self, random.random())
        _grow(self)
        _plant(self)


@inner
def _curvature(residual: Lanes) -> Lanes:
    miss = maximum(residual, 0 - residual)
    return miss * (1 - miss)


@kernel
def _sample(grower: TreeGrower, offset: float) -> None:
    """Draw rows in proportion to their surprise, weighted so that sums stay unbiased."""
    trees, workspace = grower.trees, grower.trees.workspace
    window, stride, fresh = workspace.window, workspace.stride, fresh_rows(workspace)
    mass = 0.0
    for age in range(0, fresh, tuning.SURPRISE_SURVEY_STEP):
        mass += trees.surprise[place_of(window, age)] * tuning.SURPRISE_SURVEY_STEP
    floor = single(tuning.SURPRISE_FLOOR_SHARE * mass / fresh + tuning.LEAST_SURPRISE_FLOOR)
    rate = single(
        tuning.SAMPLE_FILL * grower.size / (mass + floor * fresh) if fresh > grower.size else _TAKES_ALL
    )
    size, due = 0, int(offset * (1 << _FRACTION_BITS))
    for age in range(fresh):
        place = place_of(window, age)
        due += int(min(single(1), (trees.surprise[place] + floor) * rate) * single(1 << _FRACTION_BITS))
        grower.place[size] = place
        size = min(due >> _FRACTION_BITS, grower.size)
    grower.size = size
    for row in range(size):
        place, stands_for = grower.place[row], workspace.stands_for[grower.place[row]]
        grower.weight[row] = stands_for / min(single(1), (trees.surprise[place] + floor) * rate)
        surprise = softmax_residual(
            workspace, workspace.latest_prior, trees.score[place], 0, window.label[place]
        )
        trees.surprise[place], bend = surprise * stands_for, splat(0)
        for lane in range(0, stride, LANES):
            bend += _curvature(load(workspace.residual, lane))
        summary = project(workspace, grower.projection) + load(_CURVATURE, 0) * total(bend)
        store(grower.summary, row * LANES, summary * grower.weight[row])
        for index in range(len(grower.columns)):
            grower.codes[row, index] = window.codes[place, grower.columns[index]] & SIDES - 1
        grower.node[row] = 1


@inner
def _worth(sums: Lanes, penalty: float) -> float:
    return total(sums * sums * load(_SLOPES, 0)) / (last(sums) + penalty)


@inner
def _order_codes(grower: TreeGrower, histogram: Singles, start: int, codes: int, lane: int) -> None:
    """Sort a category's codes by their mean residual, so that the best set of them is a prefix."""
    for code in range(codes):
        at = start + code * LANES
        key, slot = histogram[at + lane] / (histogram[at + LANES - 1] + single(grower.penalty)), code
        while slot and grower.order_key[slot - 1] > key:
            grower.order[slot], grower.order_key[slot] = grower.order[slot - 1], grower.order_key[slot - 1]
            slot -= 1
        grower.order[slot], grower.order_key[slot] = code, key


@inner
def _split(grower: TreeGrower, node: int, tree: int) -> None:
    workspace, histogram, whole = grower.trees.workspace, grower.histogram[node], splat(0)
    for code in range(SIDES):
        whole += load(histogram, code * LANES)
    penalty = single(grower.penalty)
    best, best_index, best_right = _worth(whole, penalty) + single(tuning.LEAST_SPLIT_GAIN), 0, 0
    for index in range(len(grower.columns) if grower.node_rows[node] >= tuning.LEAST_SPLIT_ROWS else 0):
        column, start = grower.columns[index], index * SIDES * LANES
        codes, ordered = (
            min(workspace.scales.book.codes[column], SIDES),
            workspace.scales.book.bins[column] > 0,
        )
        if not ordered:
            lane = (tree + node) % min(workspace.rows.classes, PROJECTED)
            _order_codes(grower, histogram, start, codes, lane)
        left, taken = splat(0), 0
        for rank in range(codes - 1):
            code = rank if ordered else grower.order[rank]
            left += load(histogram, start + code * LANES)
            taken |= 1 << code
            worth = _worth(left, penalty) + _worth(whole - left, penalty)
            if worth > best:
                best, best_index, best_right = worth, index, ~taken
    grower.trees.column[tree, node], grower.trees.right[tree, node] = best_index, best_right


@inner
def _is_smaller(node_rows: Ints, node: int) -> bool:
    """Than its sibling; of two that are equal, the left."""
    return bool(2 * node_rows[node] + (node & 1) <= 2 * node_rows[node ^ 1])


@kernel
def _grow(grower: TreeGrower) -> None:
    """Level by level. Only the smaller of two children is counted; the other is the parent's remainder."""
    trees, histogram, node_rows = grower.trees, grower.histogram, grower.node_rows
    tree, length = trees.grown % tuning.TREE_COUNT, histogram.shape[1]
    for node in range(2 * LEAVES):
        node_rows[node] = 0
    node_rows[0], node_rows[1] = grower.size + 1, grower.size
    for depth in range(tuning.TREE_DEPTH):
        first, picked = 1 << depth, 0
        for row in range(grower.size):
            grower.picked[picked] = row
            picked += _is_smaller(node_rows, grower.node[row])
        for node in range(first, 2 * first):
            for at in range(0, length if _is_smaller(node_rows, node) else 0, LANES):
                store(histogram[node], at, splat(0))
        for index in range(picked):
            row = grower.picked[index]
            summary, codes, start = load(grower.summary[row], 0), grower.codes[row], grower.node[row] * length
            for column in range(len(codes)):
                at = start + (column * SIDES + codes[column]) * LANES
                store(histogram, at, load(histogram, at) + summary)
        for node in range(first, 2 * first):
            for at in range(0, 0 if _is_smaller(node_rows, node) else length, _WIDE):
                store(
                    histogram[node],
                    at,
                    load_wide(histogram[node // 2], at) - load_wide(histogram[node ^ 1], at),
                )
            _split(grower, node, tree)
        for row in range(grower.size):
            grower.node[row] = node = descend(
                trees.column[tree], trees.right[tree], grower.codes[row], grower.node[row]
            )
            node_rows[node] += 1
    for node in range(1, LEAVES):
        trees.column[tree, node] = grower.columns[trees.column[tree, node]]


@kernel
def _plant(grower: TreeGrower) -> None:
    """Give the leaves their Newton steps, and add the tree to every fresh row's score."""
    trees, workspace, sums = grower.trees, grower.trees.workspace, grower.leaf_sums
    window, stride, tree = workspace.window, workspace.stride, trees.grown % tuning.TREE_COUNT
    weight, leaves = trees.weight[tree], trees.leaf[tree]
    for at in range(0, sums.size, LANES):
        store(sums, at, splat(0))
    for row in range(grower.size):
        place, at = grower.place[row], (grower.node[row] - LEAVES) * 2 * stride
        softmax_residual(workspace, workspace.latest_prior, trees.score[place], 0, window.label[place])
        for lane in range(at, at + stride, LANES):
            residual = load(workspace.residual, lane - at)
            store(sums, lane, load(sums, lane) + residual * grower.weight[row])
            store(sums, lane + stride, load(sums, lane + stride) + _curvature(residual) * grower.weight[row])
    for leaf in range(LEAVES):
        for lane in range(0, stride, LANES):
            step = load(sums[leaf], lane) / (load(sums[leaf], stride + lane) + grower.penalty)
            step = minimum(maximum(step, -tuning.LARGEST_NEWTON_STEP), tuning.LARGEST_NEWTON_STEP)
            store(weight[leaf], lane, step * tuning.TREE_RATE)
            store(trees.lately[tree, leaf], lane, splat(0))
    for age in range(fresh_rows(workspace)):
        place = place_of(window, age)
        leaves[place] = leaf = find_leaf(trees.column[tree], trees.right[tree], window.codes[place])
        for lane in range(0, stride, LANES):
            store(
                trees.score[place], lane, load(trees.score[place], lane) + load(weight, leaf * stride + lane)
            )
    trees.grown += 1
