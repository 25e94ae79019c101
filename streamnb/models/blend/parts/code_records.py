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
from streamnb.models.blend import tuning
from streamnb.models.blend.parts.key_weights import SLOW, KeyWeights
from streamnb.models.blend.search.column_subsets import SUBSETS
from streamnb.models.blend.workspace import softmax_residual, widened

_RECORDS = tuning.RECORD_OCTAVES * tuning.RECORD_OCTAVES


class CodeRecords(State):
    keys: KeyWeights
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

    def __init__(self, keys: KeyWeights) -> None:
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
        self.weight = np.zeros((count, _RECORDS, self.keys.workspace.stride), np.float32)
        self.squares, self.record = np.zeros((count, _RECORDS), np.float32), np.zeros(count, np.int32)
        if self.enabled:
            self.weight[known] = widened(weight[former[known]], self.keys.workspace.stride)
            self.squares[known] = squares[former[known]]


@inner
def _octave(count: float) -> int:
    exponent = (single_to_bits(single(tuning.OCTAVE_SHIFT) * (count + single(1))) >> 23) - 127
    return min(exponent, tuning.RECORD_OCTAVES - 1)


@inner
def read_records(records: CodeRecords, shares: Singles, inputs: Singles, start: int) -> None:
    """A record is how often the key came with the commonest class, and how often with any other."""
    keys, stride, commonest = records.keys, records.keys.workspace.stride, 0
    for label in range(keys.workspace.rows.classes if len(records.record) else 0):
        commonest = label if shares[label] > shares[commonest] else commonest
    for index in range(len(records.record)):
        cell, counted = keys.table.rows[keys.place[index]], splat(0)
        for lane in range(0, stride, LANES):
            counted += load(cell, LANES + SLOW * stride + lane)
        common = cell[LANES + SLOW * stride + commonest]
        others = max(total(counted) - common, single(0))
        records.record[index] = _octave(common) * tuning.RECORD_OCTAVES + _octave(others)
    for lane in range(0, stride, LANES):
        summed = splat(0)
        for index in range(len(records.record)):
            summed += load(records.weight[index, records.record[index]], lane)
        store(inputs, start + lane, summed)


@inner
def learn_records(records: CodeRecords, inputs: Singles, start: int, label: int) -> None:
    """`inputs` begin with the prior, and hold at `start` what `read_records` put there."""
    workspace = records.keys.workspace
    if len(records.record):
        surprise = softmax_residual(workspace, inputs, inputs, start, label)
        for index in range(len(records.record)):
            record = records.record[index]
            records.squares[index, record] += surprise * surprise
            weight = records.weight[index, record]
            step = tuning.RECORD_RATE / math.sqrt(records.squares[index, record] + 1)
            for lane in range(0, workspace.stride, LANES):
                store(weight, lane, load(weight, lane) + load(workspace.residual, lane) * step)
