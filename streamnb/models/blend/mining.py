"""Growing one tree on the other trees' residuals, in place of the oldest."""

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.lanes import LANES, Lanes, last, load, maximum, minimum, splat, store, total
from streamnb.core.state import Bytes2, Floats, Ints, Singles, Singles2, State
from streamnb.models.blend.board import draw_projection, project, softmax_residual
from streamnb.models.blend.trees import DEPTH, LEAVES, SIDES, Trees, descend, find_leaf
from streamnb.models.window import place_of

_CURVATURE = np.array([0, 0, 0, 1], np.float32)
_SLOPES = 1 - _CURVATURE


class Miner(State):
    trees: Trees
    columns: Ints  # that this tree may split on
    projection: Singles2
    gain: Floats  # per column, fading

    # The sample of rows.
    size: int
    place: Ints
    node: Ints
    codes: Bytes2  # [row, index in `columns`]
    residual: Singles2  # [row, class], weighted
    curvature: Singles2
    summary: Singles2  # [row, lane]: the projected residual, then the curvature
    picked: Ints

    histogram: Singles2  # [node, (index * SIDES + code) * LANES + lane]
    node_rows: Ints
    order: Ints
    order_key: Singles
    leaf_sums: Singles2
    t: Floats

    scratch = ("columns", "projection", "place", "node", "codes", "residual", "curvature", "summary", "picked", "histogram", "node_rows", "order", "order_key", "leaf_sums")

    def __init__(self, trees: Trees, t) -> None:
        self.trees = trees
        self.t = np.array([t("step", 0.2), t("l2", 10), t("floor", 0.1), t("mingain", 0.0), t("clip", 3), t("l2leaf", 10), t("stale", 0.0)], float)
        rows = int(t("sample", 8192))
        self.place, self.node, self.picked = (np.zeros(rows + 1, np.int32) for _ in range(3))
        self.summary = np.zeros((rows, LANES), np.float32)
        self.node_rows = np.zeros(2 * LEAVES, np.int32)
        self.order, self.order_key = np.zeros(SIDES, np.int32), np.zeros(SIDES, np.float32)

    def reshape(self, most_columns: int) -> None:
        board, rows = self.trees.board, len(self.summary)
        self.residual, self.curvature = (np.zeros((rows, board.stride), np.float32) for _ in range(2))
        self.codes = np.zeros((rows, most_columns), np.uint8)
        self.histogram = np.zeros((LEAVES, most_columns * SIDES * LANES), np.float32)
        self.leaf_sums = np.zeros((LEAVES, 2 * board.stride), np.float32)
        self.gain = np.concatenate([self.gain, np.zeros(board.book.width - len(self.gain))])

    def mine(self, columns: Ints, most_rows: int, random: np.random.Generator) -> None:
        self.columns = columns
        self.size = int(min(len(self.summary), most_rows))
        self.projection = draw_projection(random, self.trees.board.rows.classes)
        _sample(self, random.random())
        _grow(self)
        _plant(self)


@kernel
def _sample(miner: Miner, offset: float) -> None:
    """Draw rows in proportion to their surprise, weighted so that sums stay unbiased. The oldest tree is out."""
    trees, board = miner.trees, miner.trees.board
    window, stride, tree = board.window, board.stride, trees.grown % len(trees.column)
    fresh = min(window.size, window.pushed - board.fresh_since)
    mass = 0.0
    for age in range(0, fresh, 8):
        mass += trees.surprise[np.uint64(place_of(window, age))] * 8
    floor = np.float32(miner.t[2] * mass / fresh + 1e-4)
    rate = np.float32(0.95 * miner.size / (mass + floor * fresh) if fresh > miner.size else 1e6)
    size, due = 0, int(offset * 65536)
    for age in range(fresh):
        place = place_of(window, age)
        due += int(min(np.float32(1), (trees.surprise[np.uint64(place)] + floor) * rate) * np.float32(65536))
        miner.place[np.uint64(size)] = place
        size = min(due >> 16, miner.size)
    miner.size = size
    for row in range(size):
        place, residual = miner.place[row], miner.residual[row]
        label = window.label[place]
        weight = np.float32(1) / min(np.float32(1), (trees.surprise[place] + floor) * rate)
        softmax_residual(board, board.latest_prior, trees.score, place * stride, label)
        trees.surprise[place] = board.residual[label]
        bend = splat(0)
        for lane in range(0, stride, LANES):
            slope = load(board.residual, lane)
            miss = maximum(slope, 0 - slope)
            store(residual, lane, slope * weight)
            store(miner.curvature[row], lane, miss * (1 - miss) * weight)
            bend += miss * (1 - miss)
        summary = project(board, miner.projection) + load(_CURVATURE, 0) * total(bend)
        store(miner.summary, row * LANES, summary * weight)
        for index in range(len(miner.columns)):
            miner.codes[row, index] = window.codes[place, np.uint64(miner.columns[index])] % SIDES
        miner.node[row] = 1


@inner
def _worth(sums: Lanes, penalty: float) -> float:
    return total(sums * sums * load(_SLOPES, 0)) / (last(sums) + penalty)


@inner
def _order_codes(miner: Miner, histogram: Singles, start: int, codes: int, lane: int) -> None:
    """Sort a category's codes by their mean residual, so that the best set of them is a prefix."""
    for code in range(codes):
        at = start + code * LANES
        key = histogram[at + lane] / (histogram[at + LANES - 1] + np.float32(miner.t[1]))
        slot = code
        while slot and miner.order_key[slot - 1] > key:
            miner.order[slot], miner.order_key[slot] = miner.order[slot - 1], miner.order_key[slot - 1]
            slot -= 1
        miner.order[slot], miner.order_key[slot] = code, key


@inner
def _split(miner: Miner, node: int, tree: int) -> None:
    book, histogram, penalty = miner.trees.board.book, miner.histogram[node], np.float32(miner.t[1])
    whole = splat(0)
    for code in range(SIDES):
        whole += load(histogram, code * LANES)
    unsplit = _worth(whole, penalty)
    best, best_index, best_right = unsplit + np.float32(miner.t[3] + 1e-4), 0, np.uint64(0)
    for index in range(len(miner.columns) if miner.node_rows[node] >= 4 else 0):
        column, start = miner.columns[index], index * SIDES * LANES
        codes, ordered = min(book.codes[column], SIDES), book.bins[column] > 0
        if not ordered:
            _order_codes(miner, histogram, start, codes, (tree + node) % min(max(miner.trees.board.rows.classes, 1), 3))
        left, taken = splat(0), np.uint64(0)
        for rank in range(codes - 1):
            code = rank if ordered else miner.order[rank]
            left += load(histogram, start + code * LANES)
            taken |= np.uint64(1) << np.uint64(code)
            worth = _worth(left, penalty) + _worth(whole - left, penalty)
            if worth > best:
                best, best_index, best_right = worth, index, ~taken
    miner.trees.column[tree, node], miner.trees.right[tree, node] = best_index, best_right
    if best_right:
        miner.gain[miner.columns[best_index]] += best - unsplit


@kernel
def _grow(miner: Miner) -> None:
    """Level by level. Only the smaller of two children is counted; the other is the parent's remainder."""
    trees, histogram, node_rows = miner.trees, miner.histogram, miner.node_rows
    tree, columns, length = trees.grown % len(trees.column), len(miner.columns), miner.histogram.shape[1]
    used = columns * SIDES * LANES
    for node in range(2 * LEAVES):
        node_rows[node] = 0
    node_rows[0], node_rows[1] = miner.size + 1, miner.size
    for depth in range(DEPTH):
        first = 1 << depth
        picked = 0
        for row in range(miner.size):
            node = np.uint64(miner.node[row])
            miner.picked[np.uint64(picked)] = row
            picked += 2 * node_rows[node] + (np.int64(node) & 1) <= 2 * node_rows[node ^ np.uint64(1)]
        for node in range(first, 2 * first):
            if 2 * node_rows[node] + (node & 1) <= 2 * node_rows[node ^ 1]:
                for at in range(node * length, node * length + used, LANES):
                    store(histogram, at, splat(0))
        for index in range(picked):
            row = np.uint64(miner.picked[index])
            summary, codes, start = load(miner.summary[row], 0), miner.codes[row], miner.node[row] * length
            for column in range(columns):
                at = start + (column * SIDES + codes[column]) * LANES
                store(histogram, at, load(histogram, at) + summary)
        for node in range(first, 2 * first):
            if 2 * node_rows[node] + (node & 1) > 2 * node_rows[node ^ 1]:
                for at in range(0, used, LANES):
                    rest = load(histogram, node // 2 * length + at) - load(histogram, (node ^ 1) * length + at)
                    store(histogram, node * length + at, rest)
            _split(miner, node, tree)
        for row in range(miner.size):
            node = descend(trees.column[tree], trees.right[tree], miner.codes[row], miner.node[row])
            miner.node[row] = node
            node_rows[np.uint64(node)] += 1
    for node in range(1, LEAVES):
        trees.column[tree, node] = miner.columns[trees.column[tree, node]]


@kernel
def _plant(miner: Miner) -> None:
    """Give the leaves their Newton steps, and swap the tree into every row's score."""
    trees, sums = miner.trees, miner.leaf_sums
    window, stride, tree = trees.board.window, trees.board.stride, trees.grown % len(trees.column)
    weight, leaves, column, right = trees.weight[tree], trees.leaf[tree], trees.column[tree], trees.right[tree]
    for at in range(0, sums.size, LANES):
        store(sums, at, splat(0))
    for row in range(miner.size):
        at = (miner.node[row] - LEAVES) * 2 * stride
        for lane in range(0, stride, LANES):
            store(sums, at + lane, load(sums, at + lane) + load(miner.residual[row], lane))
            store(sums, at + stride + lane, load(sums, at + stride + lane) + load(miner.curvature[row], lane))
    for leaf in range(LEAVES):
        for lane in range(0, stride, LANES):
            step = load(sums[leaf], lane) / (load(sums[leaf], stride + lane) + miner.t[5])
            store(weight[leaf], lane, minimum(maximum(step, -miner.t[4]), miner.t[4]) * miner.t[0])
            store(trees.lately[tree, leaf], lane, splat(0))
    for age in range(min(window.size, window.pushed - trees.board.fresh_since)):
        place = np.uint64(place_of(window, age))
        leaf, score = find_leaf(column, right, window.codes[place]), trees.score[place]
        for lane in range(0, stride, LANES):
            store(score, lane, load(score, lane) + load(weight, leaf * stride + lane))
        leaves[place] = leaf
    trees.grown += 1
