"""A linear model on every column, for evidence that is spread thinly over many."""

import numpy as np

from streamnb.core.cells import is_missing
from streamnb.core.kernel import kernel
from streamnb.core.lanes import LANES, load, splat, store, total
from streamnb.core.state import Floats, Ints, Singles, Singles2, State
from streamnb.models.blend.board import TREND, Board, is_binned, position, softmax_residual, widened

# Rows of weights per column: one for its numbers, the others shared among its dictionary's codes.
_ROWS = 8


class Trend(State):
    board: Board
    weight: Singles2  # [column * _ROWS + row, class]; the last row is the bias
    squares: float
    input_row: Ints
    input_size: Singles
    t: Floats

    scratch = ("input_row", "input_size")

    def __init__(self, board: Board, t) -> None:
        self.board = board
        self.t = np.array([t("rr", 0.3), t("rd", 0.999), t("rf", 1), t("rp", 0.25)], float)

    def reshape(self) -> None:
        width, stride = self.board.book.width, self.board.stride
        weight = np.zeros((1 + width * _ROWS, stride), np.float32)
        weight[: len(self.weight)] = widened(self.weight, stride)
        self.weight = weight
        self.input_row, self.input_size = np.zeros(1 + width, np.int32), np.zeros(1 + width, np.float32)


@kernel
def vote(trend: Trend) -> None:
    board, input_row, input_size = trend.board, trend.input_row, trend.input_size
    rows, stride = board.rows, board.stride
    for row in range(rows.count):
        values, codes, votes = rows.values[row], rows.codes[row], board.votes[row]
        input_row[0], input_size[0], inputs = 0, 1, 1
        for column in range(len(values)):
            if is_binned(board, column, values[column]):
                input_row[inputs] = (1 + column * _ROWS) * stride
                input_size[inputs] = position(board, column, values[column], codes[column])
                inputs += 1
            elif 0 < codes[column] - board.book.bins[column] < _ROWS:
                input_row[inputs] = (1 + column * _ROWS + codes[column] - board.book.bins[column]) * stride
                input_size[inputs] = 1
                inputs += 1
        for lane in range(0, stride, LANES):
            summed = splat(0)
            for index in range(inputs):
                summed += load(trend.weight, input_row[index] + lane) * input_size[index]
            store(votes, TREND * stride + lane, summed)
        if rows.label[row] < 0:
            continue
        softmax_residual(board, votes, votes, TREND * stride, rows.label[row])
        trend.squares = trend.squares * (1 - (1 - trend.t[1]) * min(2 * board.impurity[row], 1.0)) + board.residual[rows.label[row]] ** 2
        rate = trend.t[0] / np.sqrt((trend.squares + trend.t[2]) * np.sqrt(inputs))
        for lane in range(0, stride, LANES):
            step = load(board.residual, lane) * rate
            for index in range(inputs):
                at = input_row[index] + lane
                store(trend.weight, at, load(trend.weight, at) + step * input_size[index])
