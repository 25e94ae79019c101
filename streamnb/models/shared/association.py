"""How much each column says about the class, on the rows where it is present."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.core.kernel import kernel
from streamnb.core.state import Floats, Floats2, Longs
from streamnb.models.shared.counts import Counts


class Association(NamedTuple):
    information: Floats  # mutual information, in nats
    correlation: Floats  # Cramér's V
    evidence: Floats  # the information of all rows together, less what chance alone would give


def associate(counts: Counts) -> Association:
    measures = np.zeros((3, counts.book.width))
    _measure(counts, measures)
    return Association(*measures)


def ranked_columns(counts: Counts) -> Longs:
    """All columns, the most informative first, and those that do not vary last."""
    return np.lexsort((-associate(counts).evidence, counts.values < 2))


def informative_columns(counts: Counts, most: int) -> Longs:
    return ranked_columns(counts)[: min(most, np.count_nonzero(counts.values >= 2))]


@kernel
def _measure(counts: Counts, measures: Floats2) -> None:
    book = counts.book
    for column in range(len(book.codes)):
        items, rows = book.item[column], 0
        for code in range(1, book.codes[column]):
            rows += counts.item_rows[items[code]]
        information, chi_square, classes = 0.0, 0.0, 0
        for label in range(len(counts.classes)):
            present = counts.classes[label] - counts.single[items[0], label]
            classes += present > 0
            for code in range(1, book.codes[column]):
                seen = counts.single[items[code], label]
                if seen > 0:
                    lift = seen * rows / (present * counts.item_rows[items[code]])
                    information += seen * math.log(lift)
                    chi_square += seen * (lift - 1)
        if classes > 1 and counts.values[column] > 1:
            measures[0, column] = max(information, 0.0) / rows
            measures[1, column] = math.sqrt(
                max(chi_square, 0.0) / rows / (min(classes, counts.values[column]) - 1)
            )
            measures[2, column] = information - (classes - 1) * (counts.values[column] - 1) / 2
