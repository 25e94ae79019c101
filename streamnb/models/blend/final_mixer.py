"""The last layer: mixing the parts' votes into the prediction."""

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, At, Section
from streamnb.core.simd import LANES, largest, load, maximum, splat, store
from streamnb.core.state import Floats, Singles, Singles2, State
from streamnb.models.axes import CLASSES, WINDOW_ROWS
from streamnb.models.base import Work
from streamnb.models.blend.mixer import Mixer, combine, train
from streamnb.models.blend.vote_cache import FORGOTTEN, Served, recall
from streamnb.models.blend.workspace import (
    FAR_SHARP,
    FAR_SOFT,
    MIXED,
    MIXED_CALMLY,
    NETWORK,
    TREES_LATELY,
    VOTES,
    Board,
    pace_of,
    project,
    softmax_residual,
)
from streamnb.models.shared.window import push

# The votes whose own mistakes are counted.
JUDGED = (TREES_LATELY, FAR_SOFT, FAR_SHARP, NETWORK)
_LASTING_RATE, _EARLY_RATE, _EARLY_ROWS = 0.009, 0.02, 4000


class Verdict(State):
    board: Board
    mixer: Mixer
    served: Served

    projection: Singles2
    residual: Singles2  # [place in the window, lane]: what the prediction left unexplained
    mistakes: Floats  # of each of the `JUDGED`, then of the prediction
    scores: Singles

    section = Section(
        "blend.final_mixer",
        1,
        mixer=Mixer.fields(VOTES),
        cache=At("served", Served.fields(VOTES)),
        projection=Array(np.float32, CLASSES.at_least(3), LANES, optional=True),
        residual=Array(np.float32, WINDOW_ROWS, LANES),
        mistakes=Array(np.float64, len(JUDGED) + 1),
    )

    def __init__(self, board: Board) -> None:
        self.board, self.served = board, Served()
        self.mistakes = np.zeros(len(JUDGED) + 1)
        self.mixer = Mixer(_LASTING_RATE + _EARLY_RATE)
        weights = np.zeros(VOTES, np.float32)
        weights[[MIXED, MIXED_CALMLY, TREES_LATELY, NETWORK]] = 0.3, 0.3, 0.25, 0.15
        self.mixer.start(weights, np.zeros_like(weights))

    def reshape(self) -> None:
        if len(self.scores) != self.board.stride:
            self.served.clear(VOTES * self.board.stride)
        if len(self.residual) != self.board.window.capacity:
            self.residual = np.zeros((self.board.window.capacity, LANES), np.float32)
        self.restored()

    def restored(self) -> None:
        self.scores = np.zeros(self.board.stride, np.float32)


@inner
def _is_wrong(prior: Singles, scores: Singles, start: int, stride: int, label: int) -> bool:
    highest = splat(-1e30)
    for lane in range(0, stride, LANES):
        highest = maximum(highest, load(prior, lane) + load(scores, start + lane))
    return bool(largest(highest) > prior[label] + scores[start + label])


@kernel
def decide(verdict: Verdict, work: Work) -> None:
    """Fill in the slice's scores, and push its rows into the window."""
    board, mixer = verdict.board, verdict.mixer
    rows, window, stride = board.rows, board.window, board.stride
    for row in range(rows.count):
        slot, label = recall(verdict.served, work, rows, row, board.votes[row]), rows.label[row]
        votes = verdict.served.inputs[slot] if slot >= 0 else board.votes[row]
        combine(mixer.weight, votes, stride, verdict.scores, 0)
        for other in range(rows.classes):
            rows.scores[row, other] = votes[other] + verdict.scores[other]
        if label < 0:
            continue
        for index in range(len(JUDGED)):
            verdict.mistakes[index] += _is_wrong(votes, votes, JUDGED[index] * stride, stride, label)
        verdict.mistakes[len(JUDGED)] += _is_wrong(votes, verdict.scores, 0, stride, label)
        softmax_residual(board, votes, verdict.scores, 0, label)
        if slot != FORGOTTEN:
            mixer.rate = _LASTING_RATE + _EARLY_RATE / (1 + window.pushed / _EARLY_ROWS)
            train(mixer, board, votes, pace_of(board.impurity[row]), verdict.served.wait)
        if board.kept_for[row]:
            board.stands_for[window.head] = board.kept_for[row]
            residual = project(board, verdict.projection) * board.kept_for[row]
            store(verdict.residual, window.head * LANES, residual)
            push(window, rows, row)
