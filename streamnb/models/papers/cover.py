"""Covering a row with blocks of its items, whose probabilities are counted on the window as wholes."""

import math

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Bytes, Floats, Longs, Longs2, State, Words
from streamnb.models.base import Work
from streamnb.models.evidence import VALUES, claim
from streamnb.models.shared.bayes import explain_score, probability
from streamnb.models.shared.bitsets import Bitsets, intersect, item_of, narrow, overlap, remove
from streamnb.models.shared.miner import LONGEST

MOST_BLOCKS = 16
# A block's probability is drawn towards naive Bayes as if by so many rows.
_PRIOR_ROWS = 2.0


class Cover(State):
    bitsets: Bitsets
    count: int
    blocks: Longs2  # the columns of each
    sizes: Longs
    single: Floats  # per column: 1 unless it is in a block

    # For the block that was last given to `locate`.
    matching: Words
    complete: Words  # the rows that lack none of its columns

    def __init__(self, bitsets: Bitsets) -> None:
        self.bitsets = bitsets
        self.blocks, self.sizes = np.zeros((MOST_BLOCKS, LONGEST), np.int64), np.zeros(MOST_BLOCKS, np.int64)

    def resize(self) -> None:
        self.single = np.zeros(self.bitsets.counts.book.width)
        self.matching, self.complete = np.zeros((2, self.bitsets.words), np.uint64)


@inner
def clear(cover: Cover) -> None:
    cover.count = 0
    for column in range(len(cover.single)):
        cover.single[column] = 1.0


@inner
def keep_block(cover: Cover, size: int) -> None:
    """Add the block whose columns have been written after the last one's."""
    for column in cover.blocks[cover.count, :size]:
        cover.single[column] = 0.0
    cover.sizes[cover.count] = size
    cover.count += 1


@kernel
def locate(cover: Cover, codes: Bytes, columns: Longs) -> None:
    bitsets, counts = cover.bitsets, cover.bitsets.counts
    first = bitsets.items[item_of(bitsets, columns[0], codes[columns[0]])]
    intersect(cover.matching, first, first)
    for word in range(len(cover.complete)):
        cover.complete[word] = ~np.uint64(0)
    for column in columns:
        narrow(cover.matching, bitsets.items[item_of(bitsets, column, codes[column])])
        if counts.item_rows[counts.book.item[column, 0]]:
            remove(cover.complete, bitsets.items[item_of(bitsets, column, 0)])


@inner
def if_independent(cover: Cover, codes: Bytes, columns: Longs, label: int) -> float:
    product = 1.0
    for column in columns:
        product *= probability(cover.bitsets.counts, column, codes[column], label)
    return product


@kernel
def estimate(cover: Cover, codes: Bytes, columns: Longs, label: int) -> float:
    """P(block | class) for the located block: an m-estimate, drawn towards naive Bayes."""
    class_rows = cover.bitsets.classes[label]
    hits = overlap(cover.matching, class_rows) + _PRIOR_ROWS * if_independent(cover, codes, columns, label)
    return hits / (overlap(cover.complete, class_rows) + _PRIOR_ROWS)


@kernel
def explain_cover(
    cover: Cover, codes: Bytes, keys: Longs, work: Work, step: int, best: int, second: int
) -> None:
    """Enter the blocks and the items outside them as evidence."""
    explain_score(cover.bitsets.counts, cover.single, codes, keys, work, step, best, second)
    for block in range(cover.count):
        columns = cover.blocks[block, : cover.sizes[block]]
        locate(cover, codes, columns)
        odds = estimate(cover, codes, columns, best) / estimate(cover, codes, columns, second)
        term = claim(work.evidence, step, math.log(odds), VALUES)
        if term >= 0:
            for position in range(len(columns)):
                work.evidence.columns[term, position] = keys[columns[position]]
