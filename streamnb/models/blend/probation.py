"""While labels are often corrected, a mixer trains on each only once it has stood for a while.

A mixer that trained on first labels would learn to undo the corrections in the other parts.
"""

import math

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.saved import Saved
from streamnb.core.sections import Array, Axis, Fields, Section
from streamnb.core.simd import LANES, load, store
from streamnb.core.state import Ints, Longs, Singles, Singles2, State
from streamnb.models.axes import STRIDE
from streamnb.models.blend import tuning
from streamnb.models.blend.mixer import Mixer, combine, train
from streamnb.models.blend.workspace import Workspace, pace_of, softmax_residual


class Doubt(Saved):
    """How often corrections come, and how late."""

    section = Section("blend.doubt", 1, corrections=float, rows=float, mean_age=float, oldest=float)

    def __init__(self) -> None:
        # Fading sums.
        self.corrections = self.rows = 0.0
        self.mean_age = self.oldest = 0.0

    def add_correction(self, age: int) -> None:
        self.corrections += 1
        self.mean_age += (age - self.mean_age) / min(self.corrections, tuning.AGE_MEMORY)
        self.oldest = max(self.oldest * (1 - 1 / tuning.AGE_MEMORY), float(age))

    def add_rows(self, rows: int) -> None:
        kept = math.exp(-rows / max(tuning.DOUBT_MEMORY, self.oldest))
        self.corrections, self.rows = self.corrections * kept, self.rows * kept + rows

    def patience(self, impurity: float) -> int:
        """For how many rows a label must stand. Zero while corrections are too few to matter."""
        if self.corrections <= max(tuning.FEW_CORRECTIONS, tuning.DOUBTFUL_SHARE * impurity * self.rows):
            return 0
        return 2 + int(min(self.oldest, tuning.PATIENCE_PER_MEAN_AGE * self.mean_age))


class Probation(State):
    """When more rows wait than there are slots, those that hold one keep it, and form a sample."""

    patience: int
    inputs: Singles2  # [slot, input * stride + class]; it has slots only while there is patience
    lesson: Longs  # per slot: how many rows were learned before its own, or -1
    label: Ints
    scores: Singles

    @staticmethod
    def fields(inputs: Axis | int) -> Fields:
        slots = Axis("slots")
        return {
            "patience": int,
            "inputs": Array(np.float32, slots, STRIDE * inputs, optional=True),
            "lesson": Array(np.int64, slots),
            "label": Array(np.int32, slots),
        }

    def set_patience(self, patience: int, length: int) -> None:
        """`length` is that of a row's inputs."""
        changes, self.patience = bool(patience) != bool(self.patience), patience
        if changes:
            self.clear(length)

    def clear(self, length: int) -> None:
        slots = max(tuning.PROBATION_NUMBERS // length, 1) if self.patience else 0
        self.inputs = np.zeros((slots, length), np.float32)
        self.lesson, self.label = np.full(slots, -1, np.int64), np.zeros(slots, np.int32)


@kernel
def relabel_lesson(probation: Probation, lesson: int, label: int) -> None:
    for slot in range(len(probation.lesson)):
        if probation.lesson[slot] == lesson:
            probation.label[slot] = label


@inner
def train_later(
    probation: Probation, mixer: Mixer, workspace: Workspace, inputs: Singles, lesson: int, row: int
) -> None:
    """Keep the inputs of a row of the slice, in place of an earlier row's that are now trained on."""
    slot = lesson % min(probation.patience, len(probation.lesson))
    kept, label = probation.inputs[slot], probation.label[slot]
    if probation.lesson[slot] >= 0:
        if lesson - probation.lesson[slot] < probation.patience:
            return
        # The inputs begin with the prior, and say nothing of a class that came after them.
        if kept[label] > tuning.UNOPENED_CLASS_VOTE:
            combine(mixer.weight, kept, workspace.stride, probation.scores, 0)
            softmax_residual(workspace, kept, probation.scores, 0, label)
            train(mixer, workspace, kept, pace_of(workspace.impurity[row]), probation.patience)
    probation.lesson[slot], probation.label[slot] = lesson, workspace.rows.label[row]
    for at in range(0, len(kept), LANES):
        store(kept, at, load(inputs, at))
