"""The genetic search for the subsets of columns that are worth counting together."""

import numpy as np

from streamnb.core.kernel import kernel
from streamnb.core.lanes import LANES, last, load, splat, store, total
from streamnb.core.state import Floats, Ints2, Singles2
from streamnb.models.blend.board import Board, subset_key
from streamnb.models.window import place_of

_COUNT = np.array([0, 0, 0, 1], np.float32)


@kernel
def measure(board: Board, subsets: Ints2, targets: Singles2, cells: Singles2, fitness: Floats) -> None:
    """How surely each subset's cells predict `targets`, one per latest row, from earlier rows: a z-score."""
    window, rows = board.window, len(targets)
    for index in range(len(subsets)):
        for at in range(0, cells.size, LANES):
            store(cells, at, splat(0))
        agreement, squares = 0.0, 1e-9
        for row in range(rows):
            place = np.uint64(place_of(window, rows - 1 - row))
            key = subset_key(board, subsets[index], window.values[place], window.codes[place], 0)
            at = (key >> 8 & len(cells) - 1) * LANES
            cell, target = load(cells, at), load(targets, row * LANES)
            hit = total(cell * target) / (last(cell) + np.float32(4))
            agreement += hit
            squares += hit * hit
            store(cells, at, cell + target + load(_COUNT, 0))
        fitness[index] = agreement / squares**0.5
