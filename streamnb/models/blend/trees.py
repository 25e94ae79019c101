"""Mined patterns: a ring of boosted trees, whose leaves are conjunctions with a weight per class."""

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.lanes import LANES, load, splat, store, total
from streamnb.core.state import Bytes, Bytes2, Floats, Ints, Ints2, Singles, Singles2, Singles3, State, Words2
from streamnb.models.blend.board import TREES, TREES_LATELY, Board, softmax_residual, widened

DEPTH = 6
LEAVES = 1 << DEPTH
# A split is a set of codes in one word, so codes this far apart share their side.
SIDES = 64


class Trees(State):
    """Node `n` has the children `2n` and `2n + 1`; the root is node 1."""

    board: Board
    # The live trees are those numbered from `retired` up to `grown`; each lies at its number modulo the ring's length.
    retired: int
    grown: int
    column: Ints2  # [tree, node]
    right: Words2  # [tree, node]: the codes that go right
    weight: Singles3  # [tree, leaf, class], as it was mined
    lately: Singles3  # a correction that follows every row

    # Per place in the window.
    leaf: Bytes2  # [tree, place]
    score: Singles2
    surprise: Singles  # the size of its residual when last seen

    reached: Ints
    t: Floats
    scratch = ("reached",)

    def __init__(self, board: Board, count: int, t) -> None:
        self.board = board
        self.t = np.array([t("tl", 0.004)], float)
        self.column, self.right = np.zeros((count, LEAVES), np.int32), np.zeros((count, LEAVES), np.uint64)
        self.weight, self.lately = (np.zeros((count, LEAVES, LANES), np.float32) for _ in range(2))
        self.reached = np.zeros(count, np.int32)

    def reshape(self) -> None:
        stride, capacity = self.board.stride, self.board.window.capacity
        if len(self.score) != capacity:
            # The window's rows have moved, so the trees start again.
            self.retired = self.grown
            self.leaf = np.zeros((len(self.column), capacity + 64), np.uint8)
            self.score, self.surprise = np.zeros((capacity, stride), np.float32), np.ones(capacity, np.float32)
        self.weight, self.lately = widened(self.weight, stride), widened(self.lately, stride)
        self.score = widened(self.score, stride)

    def translate(self, former_code: Bytes2) -> None:
        """Keep the splits' meaning after the codes have changed."""
        _translate(self, former_code)


@kernel
def _translate(trees: Trees, former_code: Bytes2) -> None:
    for tree in range(min(trees.grown, len(trees.column))):
        for node in range(1, LEAVES):
            former, old, new = former_code[trees.column[tree, node]], trees.right[tree, node], np.uint64(0)
            for code in range(SIDES):
                new |= (old >> np.uint64(former[code] % SIDES) & np.uint64(1)) << np.uint64(code)
            trees.right[tree, node] = new


@inner
def descend(column: Ints, right: Words2, codes: Bytes, node: int) -> int:
    at = np.uint64(node)
    side = right[at] >> np.uint64(codes[np.uint64(np.uint32(column[at]))] & 63) & np.uint64(1)
    return np.int64(at + at + side)  # type: ignore[return-value]


@inner
def find_leaf(column: Ints, right: Words2, codes: Bytes) -> int:
    node = 1
    for _ in range(DEPTH):
        node = descend(column, right, codes, node)
    return node - LEAVES


@inner
def find_leaves(trees: Trees, codes: Bytes) -> None:
    """Fill `reached` with the row's leaf in each live tree, numbered across the ring."""
    tree = trees.retired % len(trees.reached)
    for index in range(trees.grown - trees.retired):
        at = np.uint64(tree)
        trees.reached[index] = tree * LEAVES + find_leaf(trees.column[at], trees.right[at], codes)
        tree = tree + 1 if tree + 1 < len(trees.reached) else 0


@kernel
def retire_oldest(trees: Trees) -> None:
    board, tree = trees.board, trees.retired % len(trees.column)
    weight, leaves, stride = trees.weight[tree], trees.leaf[tree], board.stride
    for lane in range(0, stride, LANES):
        for place in range(min(board.window.pushed, len(trees.score))):
            at = place * stride + lane
            store(trees.score, at, load(trees.score, at) - load(weight, leaves[place] * stride + lane))
    trees.retired += 1


@kernel
def vote(trees: Trees) -> None:
    board, reached = trees.board, trees.reached
    rows, stride, place, count = board.rows, board.stride, board.window.head, trees.grown - trees.retired
    for row in range(rows.count):
        votes, codes, label = board.votes[row], rows.codes[row], rows.label[row]
        find_leaves(trees, codes)
        for lane in range(0, stride, LANES):
            mined, lately = splat(0), splat(0)
            for tree in range(count):
                mined += load(trees.weight, reached[tree] * stride + lane)
                lately += load(trees.lately, reached[tree] * stride + lane)
            store(votes, TREES * stride + lane, mined)
            store(votes, TREES_LATELY * stride + lane, mined + lately)
        if label < 0:
            continue
        softmax_residual(board, votes, votes, TREES_LATELY * stride, label)
        for lane in range(0, stride, LANES):
            store(trees.score[place], lane, load(votes, TREES * stride + lane))
            step = load(board.residual, lane) * trees.t[0]
            for tree in range(count):
                at = reached[tree] * stride + lane
                store(trees.lately, at, load(trees.lately, at) + step)
        for tree in range(count):
            trees.leaf[np.uint64(reached[tree] >> DEPTH), np.uint64(place)] = reached[tree] & (LEAVES - 1)
        softmax_residual(board, votes, votes, TREES * stride, label)
        trees.surprise[place] = board.residual[label]
        place = place + 1 if place + 1 < len(trees.surprise) else 0
