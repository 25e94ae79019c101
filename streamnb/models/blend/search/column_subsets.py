"""Subsets of columns whose values are counted together, and how well such a subset predicts.

A gene is a column and the grain at which to read it. A subset is a sorted list of genes.
"""

from collections.abc import Sequence

import numpy as np

from streamnb.core.cells import is_number
from streamnb.core.hashing import mix
from streamnb.core.intrinsics import double_to_bits
from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Axis
from streamnb.core.simd import LANES, last, load, single, splat, store, total
from streamnb.core.state import Bytes, Floats, Ints, Ints2, Longs, Singles2, State
from streamnb.models.blend import tuning
from streamnb.models.blend.scales import Scales
from streamnb.models.blend.workspace import Workspace
from streamnb.models.shared.window import place_of

Subset = list[int]
SUBSETS = Axis("counted subsets")

# Gene `column * GRAINS + grain` puts a number in one of so many equally common ranges, or takes it exactly.
EXACT, COARSE, MEDIUM, FINE = range(4)
RANGES = np.array([0, tuning.COARSE_RANGES, tuning.MEDIUM_RANGES, tuning.FINE_RANGES], np.float32)
GRAINS = len(RANGES)

_COUNT = np.array([0, 0, 0, 1], np.float32)


class Subsets(State):
    genes: Ints  # each once
    members: Ints2  # [subset, member]: an index into `genes`, or one past their end
    hashes: Longs  # per gene, of the row at hand; then a zero

    def __init__(self, subsets: Sequence[Subset] = ()) -> None:
        self.assign(subsets)

    def assign(self, subsets: Sequence[Subset]) -> None:
        genes = sorted({gene for subset in subsets for gene in subset})
        index = {gene: place for place, gene in enumerate(genes)}
        padding = [len(genes)] * tuning.MOST_MEMBERS
        members = [([index[gene] for gene in subset] + padding)[: tuning.MOST_MEMBERS] for subset in subsets]
        self.genes, self.members = (
            np.array(genes, np.int32),
            np.array(members, np.int32).reshape(-1, tuning.MOST_MEMBERS),
        )
        self.hashes = np.zeros(len(genes) + 1, np.int64)


@inner
def hash_genes(subsets: Subsets, scales: Scales, values: Floats, codes: Bytes) -> None:
    for index in range(len(subsets.genes)):
        gene = subsets.genes[index]
        column, ranges = gene >> 2, RANGES[gene & 3]
        reading = double_to_bits(values[column])
        if ranges and is_number(values[column]) and scales.book.bins[column]:
            reading = int(scales.rank[column, codes[column]] * ranges)
        subsets.hashes[index] = mix(reading, gene)


@inner
def subset_key(subsets: Subsets, index: int) -> int:
    """The key of the values that `hash_genes` read."""
    key = 0
    for member in range(tuning.MOST_MEMBERS):
        key += subsets.hashes[subsets.members[index, member]]
    return key | 1


def measure(workspace: Workspace, candidates: Sequence[Subset], targets: Singles2) -> Floats:
    """How surely each subset's cells predict `targets`, one per latest row, from earlier rows: a z-score."""
    sums = np.zeros((len(candidates), 2))
    cells = np.empty(
        (min(len(candidates), tuning.MEASURED_AT_ONCE), LANES << len(targets).bit_length()), np.float32
    )
    for start in range(0, len(candidates), tuning.MEASURED_AT_ONCE):
        chunk = slice(start, start + tuning.MEASURED_AT_ONCE)
        _measure(workspace, Subsets(candidates[chunk]), targets, cells, sums[chunk])
    scores: Floats = sums[:, 0] / np.sqrt(sums[:, 1] + 1e-9)
    return scores


@kernel
def _measure(
    workspace: Workspace, subsets: Subsets, targets: Singles2, cells: Singles2, sums: Floats
) -> None:
    window, rows, mask = workspace.window, len(targets), cells.shape[1] - LANES
    for at in range(0, cells.size, LANES):
        store(cells, at, splat(0))
    for row in range(rows):
        place, target = place_of(window, rows - 1 - row), load(targets, row * LANES)
        hash_genes(subsets, workspace.scales, window.values[place], window.codes[place])
        for index in range(len(subsets.members)):
            at = index * cells.shape[1] + (subset_key(subsets, index) & mask)
            cell = load(cells, at)
            agreement = total(cell * target) / (last(cell) + single(tuning.FITNESS_SHRINKAGE))
            sums[index, 0] += agreement
            sums[index, 1] += agreement * agreement
            store(cells, at, cell + target + load(_COUNT, 0))
