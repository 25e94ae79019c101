"""Judging each column alone: how telling it is, whether its numbers are codes, and which get the costly work."""

import numpy as np

from streamnb.core.saved import Saved
from streamnb.core.state import Bools, Floats, Ints, Singles2
from streamnb.models.blend.board import Board, t
from streamnb.models.blend.subsets import EXACT, FINE, GRAINS, Subset, measure

MOST_ACTIVE = 48
_LEAST_ACTIVE = 4
_FEW_BINS, _MANY_BINS = 8, 30
# A z-score that noise seldom reaches.
_TELLING = 2.5


class Selection(Saved):
    def __init__(self, board: Board) -> None:
        self.board = board
        self.singles: list[Subset] = []
        # Per column.
        self.usable: Bools = np.zeros(0, np.bool_)
        self.whole: Bools = np.zeros(0, np.bool_)  # it holds no fractions, so its values may repeat
        self.relevance: Floats = np.zeros(0)

    def review(self, usable: Bools, projection: Singles2) -> None:
        """Measure the columns on the latest rows."""
        board, scales, window = self.board, self.board.scales, self.board.window
        places = window.places(min(int(t("selrows", 4096)), board.fresh))
        sample = window.values[places[-256:]]
        self.usable, self.whole = usable, ~(sample > np.floor(sample)).any(axis=0)
        ranged = scales.book.bins > _FEW_BINS
        grains = np.zeros((len(usable), GRAINS), np.bool_)
        grains[:, EXACT], grains[:, FINE] = usable & (self.whole | ~ranged), usable & ranged
        genes, scores = np.flatnonzero(grains), np.zeros(grains.shape)
        if len(places) > 8:
            targets = projection[window.label[places]]
            scores.flat[genes] = measure(board, genes[:, None].tolist(), targets - targets.mean(axis=0))
        self.relevance = scores.max(axis=1)
        scales.is_code = (scales.book.bins >= _MANY_BINS) & (scores[:, EXACT] > np.maximum(1.1 * scores[:, FINE], 2))
        if np.count_nonzero(usable) > MOST_ACTIVE:
            genes = np.argsort(-scores, axis=None, kind="stable")[: 4 * MOST_ACTIVE]
            genes = np.sort(genes[scores.flat[genes] > _TELLING])
        self.singles = genes[:, None].tolist()

    def ranked(self, standing: Floats) -> Ints:
        """The columns that deserve the costly work, by their standing: all, unless there are many."""
        columns = np.flatnonzero(self.usable)
        count = np.clip(np.count_nonzero(standing > _TELLING), _LEAST_ACTIVE, MOST_ACTIVE)
        order = columns[np.argsort(-standing[columns], kind="stable")]
        return order[: count if len(order) > MOST_ACTIVE else None].astype(np.int32)

    def gene(self, column: int, grain: int) -> int:
        """The gene nearest to this grain that makes sense for the column."""
        scales = self.board.scales
        if scales.is_code[column] or scales.book.bins[column] <= _FEW_BINS:
            grain = EXACT
        elif grain == EXACT and not self.whole[column]:
            grain = FINE
        return column * GRAINS + grain
