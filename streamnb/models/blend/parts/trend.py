"""A linear model on every column, for evidence that is spread thinly over many."""

import math

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Section
from streamnb.core.simd import LANES, load, splat, store
from streamnb.core.state import Bytes, Floats, Ints, Singles, Singles2
from streamnb.models.axes import COLUMNS, STRIDE
from streamnb.models.base import Work
from streamnb.models.blend import tuning
from streamnb.models.blend.part import Part
from streamnb.models.blend.scales import is_quantity, position
from streamnb.models.blend.workspace import TREND, draw_fresh_age, pace_of, softmax_residual, widened
from streamnb.models.shared.window import place_of


class Trend(Part):
    parameter = "trend"

    weight: Singles2  # [1 + column * TREND_ROWS_PER_COLUMN + row, class]; row 0 is the bias
    squares: float

    # Of the latest row.
    inputs: int
    input_row: Ints
    input_size: Singles
    scores: Singles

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
        self.scores = np.zeros(self.workspace.stride, np.float32)

    def forget_class(self, label: int) -> None:
        self.weight[:, label] = 0

    def relearn(self, first_draw: int, rows: int) -> None:
        _relearn(self, first_draw, rows)


@inner
def _forward(trend: Trend, values: Floats, codes: Bytes, scores: Singles, start: int) -> None:
    scales, stride = trend.workspace.scales, trend.workspace.stride
    input_row, input_size = trend.input_row, trend.input_size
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
        store(scores, start + lane, summed)


@inner
def _backward(trend: Trend, surprise: float, impurity: float, weight: float) -> None:
    workspace, stride, inputs = trend.workspace, trend.workspace.stride, trend.inputs
    decay = 1 - tuning.TREND_FADING * pace_of(impurity)
    trend.squares = trend.squares * decay + surprise * surprise
    rate = weight * tuning.TREND_RATE / math.sqrt((trend.squares + 1) * math.sqrt(inputs))
    for lane in range(0, stride, LANES):
        step = load(workspace.residual, lane) * rate
        for index in range(inputs):
            at = trend.input_row[index] * stride + lane
            store(trend.weight, at, load(trend.weight, at) + step * trend.input_size[index])


@Trend.vote_kernel
def _vote(trend: Trend, work: Work) -> None:
    workspace, rows, start = trend.workspace, trend.workspace.rows, TREND * trend.workspace.stride
    for row in range(rows.count):
        votes = workspace.votes[row]
        _forward(trend, rows.values[row], rows.codes[row], votes, start)
        if rows.label[row] >= 0:
            surprise = softmax_residual(workspace, votes, votes, start, rows.label[row])
            _backward(trend, surprise, workspace.impurity[row], 1.0)


@kernel
def _relearn(trend: Trend, first_draw: int, rows: int) -> None:
    workspace, window = trend.workspace, trend.workspace.window
    for draw in range(first_draw, first_draw + rows):
        place = place_of(window, draw_fresh_age(workspace, draw))
        _forward(trend, window.values[place], window.codes[place], trend.scores, 0)
        surprise = softmax_residual(workspace, workspace.latest_prior, trend.scores, 0, window.label[place])
        weight = min(workspace.stands_for[place], 1 / max(surprise, tuning.LEAST_NETWORK_SURPRISE))
        _backward(trend, surprise, workspace.latest_impurity, weight)
