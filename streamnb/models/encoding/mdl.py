"""Fayyad and Irani's bins: split where the classes part, while the split pays for its own description."""

import math

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Floats, Floats2, Longs, Longs2
from streamnb.models.encoding.binning import Binning
from streamnb.models.encoding.codebook import MOST_BINS


class MdlBinning(Binning):
    def __init__(self) -> None:
        super().__init__(MOST_BINS, every_number=True)

    def cut(self, numbers: Floats2, labels: Longs) -> Floats2:
        edges = np.full((len(numbers), MOST_BINS), np.inf)
        sizes = np.arange(len(labels) + 1.0)
        bits = sizes * np.log2(np.maximum(sizes, 1))
        sides = np.zeros((2, labels.max() + 1), np.int64)
        for column, values in enumerate(numbers):
            order = np.argsort(values)[: np.count_nonzero(~np.isnan(values))]
            values, classes = values[order], labels[order]
            parts, cuts = [(0, len(order))], list[int]()
            while parts and len(cuts) < MOST_BINS - 1:
                low, high = parts.pop(0)
                if split := _best_split(values[low:high], classes[low:high], bits, sides):
                    cuts.append(low + split)
                    parts += [(low, low + split), (low + split, high)]
            edges[column, : len(cuts)] = [values[cut - 1] / 2 + values[cut] / 2 for cut in sorted(cuts)]
        return edges


@inner
def _entropy(counts: Longs, bits: Floats) -> tuple[float, int]:
    """In bits per row, with the number of classes that occur."""
    rows, spent, classes = 0, 0.0, 0
    for count in counts:
        rows, spent, classes = rows + count, spent + bits[count], classes + (count > 0)
    return (bits[rows] - spent) / rows, classes


@kernel
def _best_split(values: Floats, labels: Longs, bits: Floats, sides: Longs2) -> int:
    """How many of the sorted values go left, or 0 if no split is accepted. `bits[n]` is n log2 n."""
    rows, left, right = len(values), sides[0], sides[1]
    for label in range(len(left)):
        left[label] = right[label] = 0
    for label in labels:
        right[label] += 1
    whole, classes = _entropy(right, bits)
    split, best, moved = 0, 0.0, 0.0
    for row in range(1, rows):
        before, after = left[labels[row - 1]], right[labels[row - 1]]
        left[labels[row - 1]], right[labels[row - 1]] = before + 1, after - 1
        moved += bits[before + 1] - bits[before] + bits[after - 1] - bits[after]
        gain = (bits[rows] - bits[row] - bits[rows - row] + moved) / rows
        if values[row - 1] < values[row] and gain > best + 1e-11:
            split, best = row, gain
    if split == 0:
        return 0
    for row in range(split, rows):
        left[labels[row]] -= 1
        right[labels[row]] += 1
    left[labels[rows - 1]] += 1
    right[labels[rows - 1]] -= 1
    (on_left, left_classes), (on_right, right_classes) = _entropy(left, bits), _entropy(right, bits)
    # log2(3^k - 2), in a form that a thousand classes do not overflow.
    partitions = classes * math.log2(3.0) + math.log2(1 - 2 * math.exp(-classes * math.log(3.0)))
    cost = (
        math.log2(rows - 1) + partitions - classes * whole + left_classes * on_left + right_classes * on_right
    )
    return split if best > cost / rows else 0
