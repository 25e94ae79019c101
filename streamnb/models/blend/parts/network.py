"""A small neural layer, for smooth boundaries that cut across columns."""

import math

import numpy as np

from streamnb.core.hashing import mix
from streamnb.core.intrinsics import double_to_bits
from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Section
from streamnb.core.simd import (
    LANES,
    WIDE_BYTES,
    load,
    load_wide,
    maximum,
    minimum,
    single,
    store,
    total,
    where_less,
)
from streamnb.core.state import Bytes, Floats, Ints, Singles, Singles2
from streamnb.models.axes import STRIDE
from streamnb.models.base import Work
from streamnb.models.blend import tuning
from streamnb.models.blend.part import Part
from streamnb.models.blend.scales import is_quantity, position
from streamnb.models.blend.workspace import NETWORK, Workspace, draw_fresh_age, softmax_residual
from streamnb.models.shared.window import place_of

_WIDE = WIDE_BYTES // 4
_BIAS_START = tuning.EMBEDDINGS * tuning.HIDDEN_UNITS


class Network(Part):
    parameter = "network"

    # [input, unit]. Inputs are hashed: a quantity's column, or a category's column and value.
    incoming: Singles2
    outgoing: Singles2  # [class, unit]
    rehearsed: int

    input_start: Ints
    input_size: Singles
    hidden: Singles
    scores: Singles

    section = Section(
        "blend.network",
        1,
        incoming=Array(np.float32, tuning.EMBEDDINGS + 1, tuning.HIDDEN_UNITS),
        outgoing=Array(np.float32, STRIDE, tuning.HIDDEN_UNITS),
        rehearsed=int,
    )

    def __init__(self, workspace: Workspace, random: np.random.Generator) -> None:
        super().__init__(workspace)
        shape = tuning.EMBEDDINGS + 1, tuning.HIDDEN_UNITS
        self.incoming = random.random(shape, np.float32) - np.float32(0.5)
        self.outgoing = np.zeros((0, tuning.HIDDEN_UNITS), np.float32)
        self.hidden = np.zeros(tuning.HIDDEN_UNITS, np.float32)

    def reshape(self) -> None:
        further = np.zeros((self.workspace.stride - len(self.outgoing), tuning.HIDDEN_UNITS), np.float32)
        self.outgoing = np.concatenate([self.outgoing, further])

    def refocus(self, columns: Ints, standing: Floats) -> None:
        self.restored()

    def restored(self) -> None:
        inputs = len(self.workspace.active) + 1
        self.scores = np.zeros(self.workspace.stride, np.float32)
        self.input_start, self.input_size = np.zeros(inputs, np.int32), np.zeros(inputs, np.float32)

    def forget_class(self, label: int) -> None:
        self.outgoing[label] = 0

    def rehearse(self, rows: int) -> None:
        if len(self.workspace.active) and not self.workspace.budget.network.is_poor:
            _rehearse(self, tuning.NETWORK_REHEARSALS * rows)

    def relearn(self, first_draw: int, rows: int) -> None:
        if len(self.workspace.active):
            _rehearse(self, rows)


@inner
def _forward(network: Network, values: Floats, codes: Bytes) -> None:
    workspace, inputs = network.workspace, len(network.input_start)
    scale = min(1.0, math.sqrt(tuning.FULL_SIZE_INPUTS / inputs))
    for index in range(inputs - 1):
        column = workspace.active[index]
        if is_quantity(workspace.scales, column, values[column]):
            source, size = column, position(workspace.scales, column, values[column], codes[column])
        else:
            source, size = mix(double_to_bits(values[column]), column), 1.0
        network.input_start[index] = (source & tuning.EMBEDDINGS - 1) * tuning.HIDDEN_UNITS
        network.input_size[index] = size * scale
    network.input_start[inputs - 1], network.input_size[inputs - 1] = _BIAS_START, 1
    for unit in range(0, tuning.HIDDEN_UNITS, _WIDE):
        summed = load_wide(network.incoming, _BIAS_START + unit)
        for index in range(inputs - 1):
            summed += (
                load_wide(network.incoming, network.input_start[index] + unit) * network.input_size[index]
            )
        store(network.hidden, unit, minimum(maximum(summed, 0), tuning.SATURATION))
    for label in range(workspace.rows.classes):
        start = label * tuning.HIDDEN_UNITS
        summed = load_wide(network.outgoing, start) * load_wide(network.hidden, 0)
        for unit in range(_WIDE, tuning.HIDDEN_UNITS, _WIDE):
            summed += load_wide(network.outgoing, start + unit) * load_wide(network.hidden, unit)
        network.scores[label] = total(summed)


@inner
def _backward(network: Network, prior: Singles, label: int, pace: float) -> None:
    workspace = network.workspace
    surprise = softmax_residual(workspace, prior, network.scores, 0, label)
    pace = min(pace, single(1) / max(surprise, single(tuning.LEAST_NETWORK_SURPRISE)))
    for unit in range(0, tuning.HIDDEN_UNITS, _WIDE):
        hidden = load_wide(network.hidden, unit)
        blame, step = hidden * 0, hidden * (single(tuning.OUTGOING_RATE) * pace)
        for other in range(workspace.rows.classes):
            at = other * tuning.HIDDEN_UNITS + unit
            weights = load_wide(network.outgoing, at)
            blame += weights * workspace.residual[other]
            store(network.outgoing, at, weights + step * workspace.residual[other])
        blame = where_less(0, hidden, blame * (single(tuning.INCOMING_RATE) * pace), 0)
        for index in range(len(network.input_start)):
            at = network.input_start[index] + unit
            store(network.incoming, at, load_wide(network.incoming, at) + blame * network.input_size[index])


@inner
def input_lead(network: Network, index: int, best: int, second: int) -> float:
    """What one input of the latest row added to the lead of one class over another."""
    lead, incoming = 0.0, network.incoming[network.input_start[index] // tuning.HIDDEN_UNITS]
    for unit in range(tuning.HIDDEN_UNITS):
        if 0 < network.hidden[unit] < tuning.SATURATION:
            lead += incoming[unit] * (network.outgoing[best, unit] - network.outgoing[second, unit])
    return lead * float(network.input_size[index])


@Network.vote_kernel
def _vote(network: Network, work: Work) -> None:
    workspace, rows = network.workspace, network.workspace.rows
    for row in range(rows.count):
        votes = workspace.votes[row]
        _forward(network, rows.values[row], rows.codes[row])
        for lane in range(0, workspace.stride, LANES):
            store(votes, NETWORK * workspace.stride + lane, load(network.scores, lane))
        if rows.label[row] >= 0:
            _backward(network, votes, rows.label[row], single(1))


@kernel
def _rehearse(network: Network, rows: int) -> None:
    workspace, window = network.workspace, network.workspace.window
    for _ in range(rows):
        network.rehearsed += 1
        place = place_of(window, draw_fresh_age(workspace, network.rehearsed))
        _forward(network, window.values[place], window.codes[place])
        pace = single(tuning.NETWORK_REHEARSAL_PACE) * workspace.stands_for[place]
        _backward(network, workspace.latest_prior, window.label[place], pace)
