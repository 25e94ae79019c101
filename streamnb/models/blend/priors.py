"""How common each class is: in the long run, lately, and in the very last row."""

import numpy as np

from streamnb.core.kernel import kernel
from streamnb.core.lanes import LANES, load, log, store, total, where_less
from streamnb.core.state import Singles2, State
from streamnb.models.blend.board import LAST_LABEL, PRIOR, RECENT_PRIOR, Board, indicator, widened

# In rows, when the classes are even.
_MEMORIES = (2000.0, 60.0, 6.0)
_LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
_NOT_OPEN = -100.0


class Priors(State):
    board: Board
    counts: Singles2  # [memory, class]
    last_label: int

    def __init__(self, board: Board) -> None:
        self.board = board
        self.counts = np.zeros((len(_MEMORIES), LANES), np.float32)
        self.last_label = -1

    def reshape(self) -> None:
        self.counts = widened(self.counts, self.board.stride)


@kernel
def vote(priors: Priors) -> None:
    board, counts = priors.board, priors.counts
    rows, stride = board.rows, board.stride
    share = np.float32(2 / max(rows.classes, 1))
    for row in range(rows.count):
        votes, seen, squares = board.votes[row], np.float32(2), np.float32(0)
        for lane in range(0, stride, LANES):
            seen += total(load(counts, lane))
            squares += total(load(counts, lane) * load(counts, lane))
        board.impurity[row] = impurity = max(1 - squares / (seen * seen), 1e-5)
        pace = min(2 * impurity, 1.0)
        for lane in range(0, stride, LANES):
            prior = (load(counts, lane) + share) / seen
            log_prior = where_less(load(_LANE_NUMBERS, 0) + lane, rows.classes, log(prior), _NOT_OPEN)
            store(votes, PRIOR * stride + lane, log_prior)
            store(board.shares[row], lane, prior)
            store(votes, LAST_LABEL * stride + lane, indicator(priors.last_label, lane) * (2 * pace))
            for memory in range(1, len(_MEMORIES)):
                lift = log(load(counts, memory * stride + lane) / prior + 0.75 / impurity)
                store(votes, (RECENT_PRIOR + memory - 1) * stride + lane, lift)
            if rows.label[row] >= 0:
                store(board.latest_prior, lane, log_prior)
                for memory in range(len(_MEMORIES)):
                    faded = load(counts, memory * stride + lane) * (1 - pace / _MEMORIES[memory])
                    store(counts, memory * stride + lane, faded + indicator(rows.label[row], lane) + 1e-12)
        if rows.label[row] >= 0:
            priors.last_label, board.latest_impurity = rows.label[row], impurity
