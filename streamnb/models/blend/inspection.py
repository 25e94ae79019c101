"""The trees' strongest branches and the most telling codes, as patterns that a user can read."""

import numpy as np

from streamnb.core.batch import number_text
from streamnb.models.base import PatternReport
from streamnb.models.blend import tuning
from streamnb.models.blend.parts.trees import SIDES, Trees
from streamnb.models.blend.workspace import Workspace
from streamnb.models.encoding.encoder import Encoder
from streamnb.models.shared.reports import Pattern


def branch_patterns(trees: Trees) -> list[Pattern]:
    """The short paths from the root, in the trees that weigh most."""
    live = np.arange(trees.retired, trees.grown) % len(trees.column)
    mass = np.abs(trees.weight[live]).sum(axis=(1, 2))
    heaviest = live[np.argsort(-mass, kind="stable")[: tuning.INSPECTED_TREES]]
    return [
        pattern
        for tree in heaviest.tolist()
        for node in range(2, 2 << tuning.LONGEST_PATTERN)
        if (pattern := _path_to(trees, tree, node))
    ]


def telling_codes(encoder: Encoder, workspace: Workspace) -> list[PatternReport]:
    """The numeric codes whose rows lean furthest towards one class. No tree can single them out."""
    places = workspace.window.places()
    labels, found = workspace.window.label[places].astype(np.int64), []
    class_rows = np.bincount(labels)
    for column in np.flatnonzero(workspace.scales.is_code).tolist():
        values, code, rows = np.unique(
            workspace.window.values[places, column], return_inverse=True, return_counts=True
        )
        cells, hits = np.unique(code * len(class_rows) + labels, return_counts=True)
        code, label = np.divmod(cells, len(class_rows))
        expected = rows[code] * class_rows[label] / len(places)
        # How unlikely so many hits are by chance, as a Poisson log-likelihood ratio.
        surprise = (
            (hits * np.log(hits / expected) - hits + expected) * (hits > expected) * ~np.isnan(values[code])
        )
        for cell in np.argsort(-surprise, kind="stable")[: tuning.LISTED_CODES].tolist():
            if surprise[cell] > np.log(len(cells)):
                support = hits[cell] / class_rows[label[cell]]
                others = (rows[code[cell]] - hits[cell]) / (len(places) - class_rows[label[cell]])
                condition = f"{encoder.columns.name(column)} = {number_text(float(values[code[cell]]))}"
                growth = float(support / others) if others else None
                found.append(
                    (surprise[cell], PatternReport([condition], int(label[cell]), float(support), growth))
                )
    return [report for _, report in sorted(found, key=lambda entry: -entry[0])[: tuning.LISTED_CODES]]


def count_leaves(trees: Trees) -> int:
    """Each split adds a leaf to its tree."""
    live = np.arange(trees.retired, trees.grown) % len(trees.column)
    return len(live) + int(np.count_nonzero(trees.right[live]))


def _path_to(trees: Trees, tree: int, node: int) -> Pattern:
    book, pattern = trees.workspace.scales.book, Pattern()
    while node > 1:
        node, side = divmod(node, 2)
        column, right = int(trees.column[tree, node]), int(trees.right[tree, node])
        if not right:
            return {}
        codes = pattern.get(column, range(book.codes[column]))
        pattern[column] = [code for code in codes if right >> code % SIDES & 1 == side]
    return pattern
