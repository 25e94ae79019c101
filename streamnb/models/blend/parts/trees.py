"""A ring of boosted trees, whose leaves are conjunctions with a weight per class."""

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Section
from streamnb.core.simd import LANES, load, splat, store
from streamnb.core.state import Bytes, Bytes2, Ints, Ints2, Longs, Longs2, Singles, Singles2, Singles3
from streamnb.models.axes import STRIDE, WINDOW_ROWS
from streamnb.models.base import Work
from streamnb.models.blend import tuning
from streamnb.models.blend.part import Part
from streamnb.models.blend.workspace import (
    TREES,
    TREES_LATELY,
    Workspace,
    fresh_rows,
    softmax_residual,
    widened,
)
from streamnb.models.shared.window import place_of

LEAVES = 1 << tuning.TREE_DEPTH
# A split is a set of codes in one word, so codes this far apart share their side.
SIDES = 64
# It keeps a row's leaves from competing for one set of the processor's cache.
_PADDING = 64


class Trees(Part):
    """Node `n` has the children `2n` and `2n + 1`; the root is node 1."""

    # The live trees are numbered from `retired` up to `grown`, and lie at their number modulo `TREE_COUNT`.
    retired: int
    grown: int
    column: Ints2  # [tree, node]
    right: Longs2  # [tree, node]: the codes that go right
    weight: Singles3  # [tree, leaf, class], as it was grown
    lately: Singles3  # a correction that follows every row

    # Per place in the window.
    leaf: Bytes2  # [tree, place]
    score: Singles2
    surprise: Singles  # the size of its residual when last seen

    reached: Ints  # the latest row's leaf in each live tree, numbered across the ring

    section = Section(
        "blend.trees",
        1,
        retired=int,
        grown=int,
        column=Array(np.int32, tuning.TREE_COUNT, LEAVES),
        right=Array(np.int64, tuning.TREE_COUNT, LEAVES),
        weight=Array(np.float32, tuning.TREE_COUNT, LEAVES, STRIDE),
        lately=Array(np.float32, tuning.TREE_COUNT, LEAVES, STRIDE),
        leaf=Array(np.uint8, tuning.TREE_COUNT, WINDOW_ROWS + _PADDING),
        score=Array(np.float32, WINDOW_ROWS, STRIDE),
        surprise=Array(np.float32, WINDOW_ROWS),
    )

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        shape = (tuning.TREE_COUNT, LEAVES)
        self.column, self.right = np.zeros(shape, np.int32), np.zeros(shape, np.int64)
        self.weight, self.lately = (np.zeros((*shape, LANES), np.float32) for _ in range(2))
        self.reached = np.zeros(tuning.TREE_COUNT, np.int32)

    def reshape(self) -> None:
        stride, capacity = self.workspace.stride, self.workspace.window.capacity
        if len(self.score) != capacity:
            # The window's rows have moved, so the trees start again.
            self.retired = self.grown
            self.leaf = np.zeros((tuning.TREE_COUNT, capacity + _PADDING), np.uint8)
            self.score, self.surprise = (
                np.zeros((capacity, stride), np.float32),
                np.ones(capacity, np.float32),
            )
        self.weight, self.lately = widened(self.weight, stride), widened(self.lately, stride)
        self.score = widened(self.score, stride)

    def forget_class(self, label: int) -> None:
        self.weight[..., label] = self.lately[..., label] = self.score[:, label] = 0

    def on_recoded(self) -> None:
        _translate(self, self.workspace.window.former_code)

    def adopt(self, place: int) -> None:
        _score_place(self, place)

    def relabel(self, place: int, age: int, label: int) -> None:
        self.surprise[place] = 1


@kernel
def _translate(trees: Trees, former_code: Bytes2) -> None:
    """Keep the splits' meaning after the codes have changed."""
    for number in range(trees.retired, trees.grown):
        tree = number % tuning.TREE_COUNT
        for node in range(1, LEAVES):
            former, old, new = former_code[trees.column[tree, node]], trees.right[tree, node], 0
            for code in range(SIDES if old else 0):
                new |= (old >> former[code] % SIDES & 1) << code
            trees.right[tree, node] = new


@inner
def descend(column: Ints, right: Longs, codes: Bytes, node: int) -> int:
    return int(2 * node + (right[node] >> (codes[column[node]] & SIDES - 1) & 1))


@inner
def find_leaf(column: Ints, right: Longs, codes: Bytes) -> int:
    node = 1
    for _ in range(tuning.TREE_DEPTH):
        node = descend(column, right, codes, node)
    return node - LEAVES


@kernel
def _score_place(trees: Trees, place: int) -> None:
    score, codes = trees.score[place], trees.workspace.window.codes[place]
    for label in range(len(score)):
        score[label] = 0
    for number in range(trees.retired, trees.grown):
        tree = number % tuning.TREE_COUNT
        trees.leaf[tree, place] = leaf = find_leaf(trees.column[tree], trees.right[tree], codes)
        for label in range(len(score)):
            score[label] += trees.weight[tree, leaf, label]


@kernel
def retire_oldest(trees: Trees) -> None:
    workspace, tree = trees.workspace, trees.retired % tuning.TREE_COUNT
    weight, leaves, stride = trees.weight[tree], trees.leaf[tree], workspace.stride
    for lane in range(0, stride, LANES):
        for age in range(fresh_rows(workspace)):
            place = place_of(workspace.window, age)
            at, leaf = place * stride + lane, leaves[place]
            store(trees.score, at, load(trees.score, at) - load(weight, leaf * stride + lane))
    trees.retired += 1


@Trees.vote_kernel
def _vote(trees: Trees, work: Work) -> None:
    workspace, reached = trees.workspace, trees.reached
    rows, stride, place, count = (
        workspace.rows,
        workspace.stride,
        workspace.window.head,
        trees.grown - trees.retired,
    )
    for row in range(rows.count):
        votes, label, tree = workspace.votes[row], rows.label[row], trees.retired % tuning.TREE_COUNT
        for index in range(count):
            leaf = find_leaf(trees.column[tree], trees.right[tree], rows.codes[row])
            reached[index], tree = tree * LEAVES + leaf, tree + 1 if tree + 1 < tuning.TREE_COUNT else 0
        for lane in range(0, stride, LANES):
            planted, lately = splat(0), splat(0)
            for index in range(count):
                planted += load(trees.weight, reached[index] * stride + lane)
                lately += load(trees.lately, reached[index] * stride + lane)
            store(votes, TREES * stride + lane, planted)
            store(votes, TREES_LATELY * stride + lane, planted + lately)
        if label < 0:
            continue
        softmax_residual(workspace, votes, votes, TREES_LATELY * stride, label)
        for lane in range(0, stride, LANES):
            step = load(workspace.residual, lane) * tuning.LATELY_RATE
            for index in range(count):
                at = reached[index] * stride + lane
                store(trees.lately, at, load(trees.lately, at) + step)
        if workspace.kept_for[row]:
            for lane in range(0, stride, LANES):
                store(trees.score[place], lane, load(votes, TREES * stride + lane))
            for index in range(count):
                trees.leaf[reached[index] >> tuning.TREE_DEPTH, place] = reached[index] & LEAVES - 1
            surprise = softmax_residual(workspace, votes, votes, TREES * stride, label)
            trees.surprise[place] = surprise * workspace.kept_for[row]
            place = place + 1 if place + 1 < len(trees.surprise) else 0
