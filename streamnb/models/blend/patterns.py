"""The trees' strongest branches, as patterns that a user can read."""

import numpy as np

from streamnb.models.blend.trees import SIDES, Trees
from streamnb.models.reports import Pattern

_TREES_READ = 12
_LONGEST = 3


def branch_patterns(trees: Trees) -> list[Pattern]:
    """The paths of up to three splits, in the trees that weigh most."""
    live = np.arange(trees.retired, trees.grown) % len(trees.column)
    heaviest = live[np.argsort(-np.abs(trees.weight[live]).sum(axis=(1, 2)), kind="stable")[:_TREES_READ]]
    return [
        pattern
        for tree in heaviest.tolist()
        for node in range(2, 2 << _LONGEST)
        if (pattern := _path_to(trees, tree, node))
    ]


def count_leaves(trees: Trees) -> int:
    """Each split adds a leaf to its tree."""
    live = np.arange(trees.retired, trees.grown) % len(trees.column)
    return len(live) + int(np.count_nonzero(trees.right[live]))


def _path_to(trees: Trees, tree: int, node: int) -> Pattern:
    book, pattern = trees.board.scales.book, Pattern()
    while node > 1:
        node, side = divmod(node, 2)
        column, right = int(trees.column[tree, node]), int(trees.right[tree, node])
        if not right:
            return {}
        codes = pattern.get(column, range(book.codes[column]))
        pattern[column] = [code for code in codes if right >> code % SIDES & 1 == side]
    return pattern
