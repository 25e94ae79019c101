"""The last layer: mixing the parts' votes into the prediction."""

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.lanes import LANES, largest, load, maximum, splat, store
from streamnb.core.state import Floats, Longs, Singles, Singles2, State
from streamnb.models.base import Work
from streamnb.models.blend.board import (
    FAR_SHARP,
    FAR_SOFT,
    MIXED,
    NETWORK,
    TREES_LATELY,
    VOTES,
    Board,
    pace_of,
    project,
    softmax_residual,
    t,
)
from streamnb.models.blend.mixer import Mixer, combine, train
from streamnb.models.blend.priors import NOT_OPEN
from streamnb.models.window import push

# The votes whose own mistakes are counted.
JUDGED = (TREES_LATELY, FAR_SOFT, FAR_SHARP, NETWORK)
_SERVED_NUMBERS = 1 << 18


class Verdict(State):
    """A late label trains the mixer on the votes as they were served, when recent rows knew less."""

    board: Board
    mixer: Mixer
    # A ring of the latest rows that were served without a label.
    served: Singles2
    ticket: Longs

    projection: Singles2
    residual: Singles2  # [place in the window, lane]: what the prediction left unexplained
    mistakes: Floats  # of each of the `JUDGED`, then of the prediction
    scores: Singles

    scratch = ("scores",)

    def __init__(self, board: Board) -> None:
        self.board = board
        self.mistakes = np.zeros(len(JUDGED) + 1)
        self.mixer = Mixer(t("vr", 0.02))
        weights = np.zeros(VOTES, np.float32)
        weights[[MIXED, TREES_LATELY, NETWORK]] = 0.6, 0.25, 0.15
        self.mixer.start(weights, np.zeros_like(weights))

    def reshape(self) -> None:
        length = self.board.votes.shape[1]
        if self.served.shape[1] != length:
            self.served = np.zeros((max(_SERVED_NUMBERS // length, 256), length), np.float32)
            self.ticket = np.full(len(self.served), -1, np.int64)
        if len(self.residual) != self.board.window.capacity:
            self.residual = np.zeros((self.board.window.capacity, LANES), np.float32)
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
        votes, label, ticket = board.votes[row], rows.label[row], work.ticket[rows.step[row]]
        if ticket >= 0:
            memo = ticket % len(verdict.ticket)
            if rows.serve[row]:
                verdict.ticket[memo] = ticket
                for at in range(0, len(votes), LANES):
                    store(verdict.served[memo], at, load(votes, at))
            elif verdict.ticket[memo] == ticket and verdict.served[memo, label] > NOT_OPEN:
                votes = verdict.served[memo]
        combine(mixer, votes, stride, verdict.scores, 0)
        for other in range(rows.classes):
            rows.scores[row, other] = votes[other] + verdict.scores[other]
        if label < 0:
            continue
        for index in range(len(JUDGED)):
            verdict.mistakes[index] += _is_wrong(votes, votes, JUDGED[index] * stride, stride, label)
        verdict.mistakes[len(JUDGED)] += _is_wrong(votes, verdict.scores, 0, stride, label)
        softmax_residual(board, votes, verdict.scores, 0, label)
        train(mixer, board, votes, pace_of(board.impurity[row]))
        if board.kept_for[row]:
            board.stands_for[window.head] = board.kept_for[row]
            residual = project(board, verdict.projection) * board.kept_for[row]
            store(verdict.residual, window.head * LANES, residual)
            push(window, rows, row)
