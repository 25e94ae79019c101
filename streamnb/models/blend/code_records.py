"""Learning what a code's record of outcomes is worth, such as "never seen" or "seen twice, once rare".

Count terms assume that an unseen code is average and that every sighting weighs alike. Here codes with the
same record share one learned vector.
"""

import math

import numpy as np

from streamnb.core.intrinsics import single_to_bits
from streamnb.core.kernel import inner
from streamnb.core.sections import Array, Section
from streamnb.core.simd import LANES, load, single, splat, store, total
from streamnb.core.state import Ints, Longs, Singles, Singles2, Singles3, State
from streamnb.models.axes import STRIDE
from streamnb.models.blend.keys import SLOW, RowKeys
from streamnb.models.blend.subsets import SUBSETS
from streamnb.models.blend.workspace import softmax_residual, widened

# Counts are told apart by their octave.
_OCTAVES = 10
_RECORDS = _OCTAVES * _OCTAVES
_RATE = 0.02


class History(State):
    keys: RowKeys
    enabled: bool
    weight: Singles3  # [subset, record, class]
    squares: Singles2
    record: Ints  # per subset, of the row at hand

    section = Section(
        "blend.code_records",
        1,
        enabled=bool,
        weight=Array(np.float32, SUBSETS, _RECORDS, STRIDE, optional=True),
        squares=Array(np.float32, SUBSETS, _RECORDS, optional=True),
    )

    def __init__(self, keys: RowKeys) -> None:
        self.keys = keys
        self.weight, self.squares = (
            np.zeros((0, _RECORDS, LANES), np.float32),
            np.zeros((0, _RECORDS), np.float32),
        )

    def restored(self) -> None:
        self.record = np.zeros(len(self.weight), np.int32)

    def forget_class(self, label: int) -> None:
        self.weight[..., label] = 0

    def rewire(self, former: Longs) -> None:
        """`former` gives each subset's earlier place, or -1."""
        known = np.flatnonzero((former >= 0) & (former < len(self.weight)))
        weight, squares, count = self.weight, self.squares, len(former) * self.enabled
        self.weight = np.zeros((count, _RECORDS, self.keys.board.stride), np.float32)
        self.squares, self.record = np.zeros((count, _RECORDS), np.float32), np.zeros(count, np.int32)
        if self.enabled:
            self.weight[known] = widened(weight[former[known]], self.keys.board.stride)
            self.squares[known] = squares[former[known]]


@inner
def _octave(count: float) -> int:
    return min((single_to_bits(single(1.42) * (count + single(1))) >> 23) - 127, _OCTAVES - 1)


@inner
def read_history(history: History, shares: Singles, inputs: Singles, start: int) -> None:
    """A record is how often the key came with the commonest class, and how often with any other."""
    keys, stride, commonest = history.keys, history.keys.board.stride, 0
    for label in range(keys.board.rows.classes if len(history.record) else 0):
        commonest = label if shares[label] > shares[commonest] else commonest
    for index in range(len(history.record)):
        cell, counted = keys.table.rows[keys.place[index]], splat(0)
        for lane in range(0, stride, LANES):
            counted += load(cell, LANES + SLOW * stride + lane)
        common = cell[LANES + SLOW * stride + commonest]
        history.record[index] = _octave(common) * _OCTAVES + _octave(max(total(counted) - common, single(0)))
    for lane in range(0, stride, LANES):
        summed = splat(0)
        for index in range(len(history.record)):
            summed += load(history.weight[index, history.record[index]], lane)
        store(inputs, start + lane, summed)


@inner
def learn_history(history: History, inputs: Singles, start: int, label: int) -> None:
    """`inputs` begin with the prior, and hold at `start` what `read_history` put there."""
    board = history.keys.board
    if len(history.record):
        surprise = softmax_residual(board, inputs, inputs, start, label)
        for index in range(len(history.record)):
            record = history.record[index]
            history.squares[index, record] += surprise * surprise
            weight, step = (
                history.weight[index, record],
                _RATE / math.sqrt(history.squares[index, record] + 1),
            )
            for lane in range(0, board.stride, LANES):
                store(weight, lane, load(weight, lane) + load(board.residual, lane) * step)
