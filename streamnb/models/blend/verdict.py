"""The last layer: mixing the parts' votes into the prediction."""

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.lanes import LANES, load, store
from streamnb.core.state import Floats, Longs, Singles, Singles2, State
from streamnb.models.base import Work
from streamnb.models.blend.board import MIXED, NETWORK, TREES_LATELY, VOTES, Board, project, softmax_residual, FAR_SOFT
from streamnb.models.blend.mixer import Mixer, combine, train
from streamnb.models.window import push

_SERVED_NUMBERS = 1 << 20


class Verdict(State):
    """A late label trains the mixer on the votes as they were served, when recent rows knew less."""

    board: Board
    mixer: Mixer
    served: Singles2
    ticket: Longs
    projection: Singles2
    residual: Singles2  # [place in the window, lane]
    scores: Singles
    mistakes: Floats

    scratch = ("scores",)

    def __init__(self, board: Board, t) -> None:
        self.board = board
        self.mistakes = np.zeros(4)
        self.mixer = Mixer(t("vr", 0.02), t("vd", 0.999), t("vf", 1.0))
        weights = np.zeros(VOTES, np.float32)
        weights[[MIXED, TREES_LATELY, NETWORK]] = t("v0", 0.6), 0.25, 0.15
        self.mixer.start(weights, weights * 0)

    def reshape(self) -> None:
        length = self.board.votes.shape[1]
        if self.served.shape[1] != length:
            self.served = np.zeros((_SERVED_NUMBERS // length, length), np.float32)
            self.ticket = np.full(len(self.served), -1, np.int64)
        if len(self.residual) != self.board.window.capacity:
            self.residual = np.zeros((self.board.window.capacity, LANES), np.float32)
        self.scores = np.zeros(self.board.stride, np.float32)


@inner
def _is_wrong(prior: Singles, scores: Singles, start: int, classes: int, label: int) -> bool:
    wrong = False
    for other in range(classes):
        wrong |= prior[other] + scores[start + other] > prior[label] + scores[start + label]
    return wrong


@kernel
def decide(verdict: Verdict, work: Work) -> None:
    board, mixer = verdict.board, verdict.mixer
    rows, stride = board.rows, board.stride
    for row in range(rows.count):
        votes, label, ticket = board.votes[row], rows.label[row], work.ticket[rows.step[row]]
        memo = max(ticket, 0) % len(verdict.ticket)
        if ticket >= 0 and rows.serve[row]:
            verdict.ticket[memo] = ticket
            for at in range(0, len(votes), LANES):
                store(verdict.served[memo], at, load(votes, at))
        elif ticket >= 0 and verdict.ticket[memo] == ticket and verdict.served[memo, label] > -50:
            votes = verdict.served[memo]
        combine(mixer, votes, stride, verdict.scores, 0)
        for other in range(rows.classes):
            rows.scores[row, other] = votes[other] + verdict.scores[other]
        if label >= 0:
            verdict.mistakes[0] += _is_wrong(votes, verdict.scores, 0, rows.classes, label)
            verdict.mistakes[1] += _is_wrong(votes, votes, TREES_LATELY * stride, rows.classes, label)
            verdict.mistakes[2] += _is_wrong(votes, votes, FAR_SOFT * stride, rows.classes, label)
            verdict.mistakes[3] += _is_wrong(votes, votes, (FAR_SOFT + 1) * stride, rows.classes, label)
            softmax_residual(board, votes, verdict.scores, 0, label)
            train(mixer, board, votes, min(2 * board.impurity[row], 1.0))
            store(verdict.residual, board.window.head * LANES, project(board, verdict.projection))
            push(board.window, rows, row)
