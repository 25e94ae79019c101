"""The online logistic mixer: one weight per input, shared by the classes."""

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.lanes import LANES, load, padded, splat, sqrt, store, total
from streamnb.core.state import Singles, State
from streamnb.models.blend.board import Board, softmax_residual


class Mixer(State):
    """Trained by AdaGrad with a fading memory, so that it never stops adapting."""

    inputs: int
    weight: Singles
    squares: Singles
    gradient: Singles
    rate: float
    decay: float
    floor: float

    scratch = ("gradient",)

    def __init__(self, rate: float, decay: float, floor: float) -> None:
        self.rate, self.decay, self.floor = rate, decay, floor

    def start(self, weight: Singles, squares: Singles) -> None:
        self.inputs = len(weight)
        self.weight, self.squares, self.gradient = (np.zeros(padded(len(weight)), np.float32) for _ in range(3))
        self.weight[: len(weight)], self.squares[: len(weight)] = weight, squares


@inner
def combine(mixer: Mixer, inputs: Singles, stride: int, scores: Singles, start: int) -> None:
    weight = mixer.weight
    for lane in range(0, stride, LANES):
        mixed = splat(0)
        for index in range(mixer.inputs):
            mixed += load(inputs, index * stride + lane) * weight[index]
        store(scores, start + lane, mixed)


@inner
def train(mixer: Mixer, board: Board, inputs: Singles, pace: float) -> None:
    """One step, given in `board.residual` the error of what `combine` made of these inputs."""
    gradient, residual, stride = mixer.gradient, board.residual, board.stride
    for index in range(mixer.inputs):
        agreement = load(inputs, index * stride) * load(residual, 0)
        for lane in range(LANES, stride, LANES):
            agreement += load(inputs, index * stride + lane) * load(residual, lane)
        gradient[index] = total(agreement)
    rate, decay, floor = np.float32(mixer.rate), np.float32(1 - (1 - mixer.decay) * pace), np.float32(mixer.floor)
    for index in range(0, mixer.inputs, LANES):
        # The tiny term keeps an idle input's sum from fading into the slow denormal range.
        step = load(gradient, index)
        squares = load(mixer.squares, index) * decay + (step * step + 1e-12)
        store(mixer.squares, index, squares)
        store(mixer.weight, index, load(mixer.weight, index) + step * rate / sqrt(squares + floor))
