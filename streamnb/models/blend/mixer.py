"""The online logistic mixer: one weight per input, shared by the classes."""

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.sections import Array, Axis, Fields
from streamnb.core.simd import LANES, load, padded, single, splat, sqrt, store, totals
from streamnb.core.state import Singles, State
from streamnb.models.blend import tuning
from streamnb.models.blend.workspace import DENORMAL_GUARD, Workspace


class Mixer(State):
    """Trained by AdaGrad with a fading memory, so that it never stops adapting."""

    weight: Singles  # padded to `LANES`, as the inputs must be
    squares: Singles
    drive: Singles  # a fading sum of the latest gradients
    rate: float

    def __init__(self, rate: float) -> None:
        self.rate = rate

    @staticmethod
    def fields(inputs: Axis | int) -> Fields:
        """`inputs` includes the padding."""
        return dict.fromkeys(("weight", "squares", "drive"), Array(np.float32, inputs))

    def start(self, weight: Singles, squares: Singles) -> None:
        self.weight, self.squares, self.drive = (np.zeros(padded(len(weight)), np.float32) for _ in range(3))
        self.weight[: len(weight)], self.squares[: len(weight)] = weight, squares


@inner
def combine(weight: Singles, inputs: Singles, stride: int, scores: Singles, start: int) -> None:
    for lane in range(0, stride, LANES):
        # Two sums, so that neither waits for the other.
        even, odd = splat(0), splat(0)
        for pair in range(len(weight) // 2):
            at = 2 * pair * stride + lane
            even += load(inputs, at) * weight[2 * pair]
            odd += load(inputs, at + stride) * weight[2 * pair + 1]
        store(scores, start + lane, even + odd)


@inner
def train(mixer: Mixer, workspace: Workspace, inputs: Singles, pace: float, wait: int) -> None:
    """One step, given in `workspace.residual` the error of what `combine` made of these inputs.

    With labels `wait` rows late, one mistake repeats that long before a step can show. Squaring sums of
    gradients keeps such a run from overshooting, and changes nothing where they are independent.
    """
    carry = single(1 - 1 / min(wait + 1, tuning.LONGEST_DRIVE))
    stride, decay, rate = workspace.stride, single(1 - tuning.MIXER_FADING * pace), single(mixer.rate)
    for index in range(0, len(mixer.weight), LANES):
        first, second, third, fourth = splat(0), splat(0), splat(0), splat(0)
        for lane in range(0, stride, LANES):
            residual, at = load(workspace.residual, lane), index * stride + lane
            first += load(inputs, at) * residual
            second += load(inputs, at + stride) * residual
            third += load(inputs, at + 2 * stride) * residual
            fourth += load(inputs, at + 3 * stride) * residual
        gradient = totals(first, second, third, fourth)
        drive = load(mixer.drive, index) * carry + (gradient + DENORMAL_GUARD)
        squares = load(mixer.squares, index) * decay + drive * drive * (1 - carry * carry)
        store(mixer.drive, index, drive)
        store(mixer.squares, index, squares)
        store(mixer.weight, index, load(mixer.weight, index) + gradient * rate / sqrt(squares + 1))
