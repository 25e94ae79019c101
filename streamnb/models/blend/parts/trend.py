"""A linear model on every column, for evidence that is spread thinly over many."""

import math

import numpy as np

from streamnb.core.sections import Array, Section
from streamnb.core.simd import LANES, load, splat, store
from streamnb.core.state import Ints, Singles, Singles2
from streamnb.models.axes import COLUMNS, STRIDE
from streamnb.models.base import Work
from streamnb.models.blend import tuning
from streamnb.models.blend.part import Part
from streamnb.models.blend.scales import is_quantity, position
from streamnb.models.blend.workspace import TREND, pace_of, softmax_residual, widened


class Trend(Part):
    parameter = "trend"

    weight: Singles2  # [1 + column * TREND_ROWS_PER_COLUMN + row, class]; row 0 is the bias
    squares: float

    # Of the latest row.
    inputs: int
    input_row: Ints
    input_size: Singles

    section = Section(
        "blend.trend",
        1,
        weight=Array(np.float32, COLUMNS * tuning.TREND_ROWS_PER_COLUMN + 1, STRIDE),
        squares=float,
    )

    def reshape(self) -> None:
        width, stride = self.workspace.scales.book.width, self.workspace.stride
        weight = np.zeros((1 + width * tuning.TREND_ROWS_PER_COLUMN, stride), np.float32)
        weight[: len(self.weight)] = widened(self.weight, stride)
        self.weight = weight
        self.restored()

    def restored(self) -> None:
        inputs = 1 + self.workspace.scales.book.width
        self.input_row, self.input_size = np.zeros(inputs, np.int32), np.zeros(inputs, np.float32)

    def forget_class(self, label: int) -> None:
        self.weight[:, label] = 0


@Trend.vote_kernel
def _vote(trend: Trend, work: Work) -> None:
    workspace, input_row, input_size = trend.workspace, trend.input_row, trend.input_size
    rows, scales, stride = workspace.rows, workspace.scales, workspace.stride
    for row in range(rows.count):
        values, codes, votes = rows.values[row], rows.codes[row], workspace.votes[row]
        input_row[0], input_size[0], inputs = 0, 1, 1
        for column in range(len(values)):
            entry = codes[column] - scales.book.bins[column]
            if is_quantity(scales, column, values[column]):
                input_row[inputs] = 1 + column * tuning.TREND_ROWS_PER_COLUMN
                input_size[inputs] = position(scales, column, values[column], codes[column])
                inputs += 1
            elif 0 < entry < tuning.TREND_ROWS_PER_COLUMN:
                input_row[inputs], input_size[inputs] = 1 + column * tuning.TREND_ROWS_PER_COLUMN + entry, 1
                inputs += 1
        trend.inputs = inputs
        for lane in range(0, stride, LANES):
            summed = splat(0)
            for index in range(inputs):
                summed += load(trend.weight, input_row[index] * stride + lane) * input_size[index]
            store(votes, TREND * stride + lane, summed)
        if rows.label[row] < 0:
            continue
        surprise = softmax_residual(workspace, votes, votes, TREND * stride, rows.label[row])
        decay = 1 - tuning.TREND_FADING * pace_of(workspace.impurity[row])
        trend.squares = trend.squares * decay + surprise * surprise
        rate = tuning.TREND_RATE / math.sqrt((trend.squares + 1) * math.sqrt(inputs))
        for lane in range(0, stride, LANES):
            step = load(workspace.residual, lane) * rate
            for index in range(inputs):
                at = input_row[index] * stride + lane
                store(trend.weight, at, load(trend.weight, at) + step * input_size[index])
