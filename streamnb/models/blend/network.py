"""A small neural layer, for smooth boundaries that cut across columns."""

import numpy as np

from streamnb.core.hashing import mix
from streamnb.core.intrinsics import double_to_bits
from streamnb.core.kernel import inner, kernel
from streamnb.core.lanes import LANES, WIDE_BYTES, load, load_wide, maximum, minimum, padded, splat, store, total, where_less
from streamnb.core.state import Bytes, Floats, Ints, Singles, Singles2, State
from streamnb.models.blend.board import NETWORK, Board, is_binned, position, softmax_residual
from streamnb.models.window import place_of

_WIDE = WIDE_BYTES // 4
_EMBEDDINGS = 2048


class Network(State):
    board: Board
    # [input, unit]. Inputs are hashed: a number's column, or a category's column and value.
    incoming: Singles2
    outgoing: Singles2  # [class, unit]
    steps: int

    input_row: Ints
    input_size: Singles
    hidden: Singles
    scores: Singles
    t: Floats

    scratch = ("input_row", "input_size", "hidden", "scores")

    def __init__(self, board: Board, random: np.random.Generator, t) -> None:
        self.board = board
        self.t = np.array([t("nr", 0.02), t("nr2", 0.01), t("nrr", 0.5), t("nlin", 16), t("ncs", 1.0)], float)
        self.units = int(t("units", 64))
        self.incoming = ((random.random((_EMBEDDINGS, self.units), np.float32) - 0.5) * t("ni", 1.0)).astype(np.float32)
        self.outgoing = np.zeros((0, self.units), np.float32)
        self.hidden = np.zeros(self.units, np.float32)

    def reshape(self) -> None:
        stride = self.board.stride
        self.outgoing = np.concatenate([self.outgoing, np.zeros((stride - len(self.outgoing), self.units), np.float32)])
        self.scores = np.zeros(stride, np.float32)
        self.input_row = np.zeros(len(self.board.active) + 1, np.int32)
        self.input_size = np.ones(len(self.board.active) + 1, np.float32)


@inner
def _forward(network: Network, values: Floats, codes: Bytes) -> None:
    board, units, inputs = network.board, len(network.hidden), len(network.input_row)
    scale = min(1.0, (8 / inputs) ** 0.5)
    network.input_row[inputs - 1], network.input_size[inputs - 1] = 0, 1
    for index in range(inputs - 1):
        column = board.active[index]
        value = values[np.uint64(column)]
        if is_binned(board, column, value):
            source, size = column, position(board, column, value, codes[np.uint64(column)])
        else:
            source, size = mix(double_to_bits(value), column), network.t[4]
        network.input_row[index] = (1 + np.int64(np.uint64(source) % np.uint64(_EMBEDDINGS - 1))) * units
        network.input_size[index] = size * scale
    for unit in range(0, units, _WIDE):
        summed = load_wide(network.incoming, unit)
        for index in range(inputs - 1):
            summed += load_wide(network.incoming, network.input_row[index] + unit) * network.input_size[index]
        store(network.hidden, unit, minimum(maximum(summed, 0), 6))
    for label in range(board.rows.classes):
        summed = load_wide(network.outgoing, label * units) * load_wide(network.hidden, 0)
        for unit in range(_WIDE, units, _WIDE):
            summed += load_wide(network.outgoing, label * units + unit) * load_wide(network.hidden, unit)
        network.scores[label] = total(summed)


@inner
def _backward(network: Network, prior: Singles, label: int, pace: float) -> None:
    board, units = network.board, len(network.hidden)
    softmax_residual(board, prior, network.scores, 0, label)
    for unit in range(0, units, _WIDE):
        hidden = load_wide(network.hidden, unit)
        blame, step = hidden * 0, hidden * (network.t[1] * pace)
        for other in range(board.rows.classes):
            weights = load_wide(network.outgoing, other * units + unit)
            blame += weights * board.residual[other]
            store(network.outgoing, other * units + unit, weights + step * board.residual[other])
        blame = where_less(0, hidden, blame * (network.t[0] * pace), 0)
        for index in range(len(network.input_row)):
            at = network.input_row[index] + unit
            store(network.incoming, at, load_wide(network.incoming, at) + blame * network.input_size[index])


@kernel
def vote(network: Network, replays: int) -> None:
    """Vote on the slice's rows and learn them; or, given `replays`, learn so many rows of the window again."""
    board, rows, window = network.board, network.board.rows, network.board.window
    fresh = min(window.size, window.pushed - board.fresh_since)
    for row in range(replays or rows.count):
        if replays:
            network.steps += 1
            place = place_of(window, (mix(network.steps, 0) & 0xFFFFFFFF) * fresh >> 32)
            values, codes, label = window.values[place], window.codes[place], window.label[place]
        else:
            values, codes, label = rows.values[row], rows.codes[row], rows.label[row]
        _forward(network, values, codes)
        if not replays:
            for lane in range(0, board.stride, LANES):
                store(board.votes[row], NETWORK * board.stride + lane, load(network.scores, lane))
        if label >= 0:
            _backward(network, board.latest_prior if replays else board.votes[row], label, network.t[2] if replays else 1.0)
