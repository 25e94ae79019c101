"""Patterns found for each row as it comes: every class covers the row with blocks of its own choice."""

import math
import os
from dataclasses import replace
from typing import ClassVar

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Bytes, Floats, Ints2, Longs, State, Words
from streamnb.models.association import informative_columns
from streamnb.models.base import ModelOptions, ModelStats, PatternReport, Work
from streamnb.models.bayes import is_known, log_joint
from streamnb.models.bitsets import Bitsets, intersect, narrow, overlap, item_of, slide_bitsets
from streamnb.models.codebook import CODES
from streamnb.models.counts import Counts, slide
from streamnb.models.miner import LONGEST, as_pattern
from streamnb.models.papers.cover import MOST_BLOCKS, Cover, clear, estimate, locate
from streamnb.models.papers.planned import PlannedModel
from streamnb.models.parameters import Range
from streamnb.models.reports import strongest_patterns
from streamnb.models.rows import Rows
from streamnb.models.window import Window

# Classes times the square of the columns that may join blocks.
_ROW_WORK = 1 << 13
_FEWEST_ROWS = 2
_SURVEYED_ROWS = 8


class Search(State):
    cover: Cover
    emerging: bool
    variant: int
    support: float
    growth: float
    longest: int
    columns: Longs  # those that may join a block

    free: Longs
    merit: Floats
    # The rows that match the growing block, and those of them in the class.
    rows: Words
    own_rows: Words

    scratch = ("free", "merit", "rows", "own_rows")

    def __init__(self, cover: Cover) -> None:
        self.cover = cover
        self.variant = int(os.environ.get("V", 0))
        self.free, self.merit = np.zeros(2 * MOST_BLOCKS, np.int64), np.zeros(2 * MOST_BLOCKS)


class FrequentPatterns(PlannedModel):
    """A block grows while an item depends on it, within the class, by more than a parameter costs."""

    default_window = 2_000
    parameter_ranges: ClassVar = {
        "bins": Range(10, 2, 60),
        "support": Range(0.01, 0.0, 1.0),
        "length": Range(4, 2, LONGEST),
    }

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.counts = Counts(self.book)
        self.bitsets = Bitsets(self.counts)
        self.cover = Cover(self.bitsets)
        self.search = Search(self.cover)
        self.search.support, self.search.longest = self.parameters["support"], self.parameters["length"]
        self.recent = np.zeros((0, LONGEST), np.int32)  # the cells of the newest rows' blocks

    def rebuild(self) -> None:
        self.counts.recount(self.window, self.class_room)
        self.bitsets.recount(self.window)
        self.cover.resize()
        self.search.rows, self.search.own_rows = np.zeros((2, self.bitsets.words), np.uint64)

    def on_recoded(self) -> None:
        self.recent = self.recent[:0]

    def plan_step(self) -> bool:
        most = min(math.isqrt(_ROW_WORK // self.classes), 2 * MOST_BLOCKS)
        self.search.columns = informative_columns(self.counts, most)
        cells = np.zeros((_SURVEYED_ROWS * MOST_BLOCKS, LONGEST), np.int32)
        found = _survey(self.search, self.window, self.window.places(_SURVEYED_ROWS), cells)
        self.recent = np.unique(np.sort(cells[:found], axis=1), axis=0)
        return True

    def score_and_learn(self, work: Work) -> None:
        _score_and_learn(self.search, self.window, self.rows)

    def explain(self, work: Work, row: int, best: int, second: int) -> None:
        codes = self.rows.codes[row]
        choose_blocks(self.search, codes, best)
        self.cover.explain(codes, self.encoder.columns.key, work, int(self.rows.step[row]), best, second)

    def patterns(self) -> list[PatternReport]:
        blocks = strongest_patterns(self.encoder, self.window, map(as_pattern, self.recent))
        return blocks or super().patterns()

    def stats(self) -> ModelStats:
        return replace(super().stats(), patterns=len(self.recent))


class EmergingPatterns(FrequentPatterns):
    """A block grows towards rows of the class and away from the others, and must be commoner in the class."""

    parameter_ranges: ClassVar = {**FrequentPatterns.parameter_ranges, "growth": Range(2.0, 1.0, 1000.0)}

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.search.emerging, self.search.growth = True, self.parameters["growth"]


@inner
def _growth(own: float, matching: float, class_rows: float, rows: float) -> float:
    return (own + 0.5) / (class_rows + 1) * (rows - class_rows + 1) / (matching - own + 0.5)


@inner
def _dependence(both: float, block: float, item: float, rows: float) -> float:
    """Rows times the mutual information between having the block and having the item."""
    total = 0.0
    for seen, expected in (
        (both, block * item),
        (block - both, block * (rows - item)),
        (item - both, (rows - block) * item),
        (rows - block - item + both, (rows - block) * (rows - item)),
    ):
        if seen > 0:
            total += seen * math.log(seen * rows / expected)
    return total


@inner
def _take(search: Search, index: int, free: int) -> int:
    column = search.free[index]
    search.free[index], search.merit[index] = search.free[free - 1], search.merit[free - 1]
    return column  # type: ignore[no-any-return]


@kernel
def choose_blocks(search: Search, codes: Bytes, label: int) -> None:
    """Fill the cover with the class's blocks of two or more items."""
    cover, bitsets, counts = search.cover, search.cover.bitsets, search.cover.bitsets.counts
    class_rows, rows, free = counts.classes[label], 0.0, 0
    for other in counts.classes:
        rows += other
    least = max(search.support * class_rows - 1e-9, _FEWEST_ROWS)
    cost = math.log(class_rows + 1e-9) / 2
    clear(cover)
    for column in search.columns:
        if is_known(counts, column, codes[column]):
            item = counts.book.item[column, codes[column]]
            own = counts.single[item, label]
            if own >= least:
                growth = _growth(own, counts.item_rows[item], class_rows, rows)
                search.free[free] = column
                search.merit[free] = own * growth / (growth + 1) if search.emerging else own
                if search.variant & 1 and search.emerging:
                    search.merit[free] = growth
                free += 1
    while free > 1:
        seed = 0
        for index in range(free):
            seed = index if search.merit[index] > search.merit[seed] else seed
        block, size = cover.blocks[cover.count], 1
        block[0] = _take(search, seed, free)
        free -= 1
        matches = bitsets.items[item_of(bitsets, block[0], codes[block[0]])]
        intersect(search.rows, matches, matches)
        intersect(search.own_rows, matches, bitsets.classes[label])
        item = counts.book.item[block[0], codes[block[0]]]
        block_own = counts.single[item, label]
        block_growth = _growth(block_own, counts.item_rows[item], class_rows, rows)
        while size < search.longest:
            best, best_merit, best_own, best_growth = -1, 0.0, 0.0, 0.0
            for index in range(free):
                column = search.free[index]
                matches = bitsets.items[item_of(bitsets, column, codes[column])]
                own, growth = float(overlap(search.own_rows, matches)), 0.0
                if own < least and not search.variant & 4:
                    continue
                if search.emerging:
                    growth = _growth(own, overlap(search.rows, matches), class_rows, rows)
                    merit = own * growth / (growth + 1) if growth >= search.growth else 0.0
                    if search.variant & 2:
                        merit = merit if growth > block_growth else 0.0
                    if search.variant & 8:
                        merit = growth if growth > block_growth and growth >= search.growth else 0.0
                    if search.variant & 16 and merit > 0:
                        merit = _dependence(own, block_own, counts.single[counts.book.item[column, codes[column]], label], class_rows) - cost
                else:
                    item_own = counts.single[counts.book.item[column, codes[column]], label]
                    merit = _dependence(own, block_own, item_own, class_rows) - cost
                if merit > best_merit:
                    best, best_merit, best_own, best_growth = index, merit, own, growth
            if best < 0:
                break
            block[size] = _take(search, best, free)
            matches = bitsets.items[item_of(bitsets, block[size], codes[block[size]])]
            narrow(search.rows, matches)
            narrow(search.own_rows, matches)
            size, free, block_own, block_growth = size + 1, free - 1, best_own, best_growth
        if size > 1:
            cover.sizes[cover.count] = size
            cover.count += 1
            for position in range(size):
                cover.single[block[position]] = 0.0


@kernel
def _score_and_learn(search: Search, window: Window, rows: Rows) -> None:
    cover, bitsets = search.cover, search.cover.bitsets
    for row in range(rows.count):
        codes = rows.codes[row]
        if search.variant & 32:
            clear(cover)
            best, second, sc = 0, 1, rows.scores[row]
            for label in range(rows.classes):
                sc[label] = log_joint(bitsets.counts, cover.single, codes, label)
            for label in range(rows.classes):
                if sc[label] > sc[best]:
                    best = label
            second = 1 if best == 0 else 0
            for label in range(rows.classes):
                if sc[label] > sc[second] and label != best:
                    second = label
            for label in range(rows.classes):
                sc[label] = 0
            for who in (best, second):
                choose_blocks(search, codes, who)
                for label in range(rows.classes):
                    sc[label] += log_joint(bitsets.counts, cover.single, codes, label) / 2
                for block in range(cover.count):
                    locate(cover, codes, cover.blocks[block, : cover.sizes[block]])
                    for label in range(rows.classes):
                        sc[label] += math.log(estimate(cover, codes, cover.blocks[block, : cover.sizes[block]], label)) / 2
        for label in range(0 if search.variant & 32 else rows.classes):
            choose_blocks(search, codes, label)
            total = log_joint(bitsets.counts, cover.single, codes, label)
            for block in range(cover.count):
                locate(cover, codes, cover.blocks[block, : cover.sizes[block]])
                total += math.log(estimate(cover, codes, cover.blocks[block, : cover.sizes[block]], label))
            rows.scores[row, label] = total
        if rows.label[row] >= 0:
            slide_bitsets(bitsets, window, rows, row)
            slide(bitsets.counts, window, rows, row)


@kernel
def _survey(search: Search, window: Window, places: Longs, cells: Ints2) -> int:
    """List the blocks that these rows have for their own classes. Returns how many."""
    found = 0
    for place in places:
        codes = window.codes[place]
        choose_blocks(search, codes, np.int64(window.label[place]))  # type: ignore[arg-type]
        for block in range(search.cover.count):
            columns = search.cover.blocks[block, : search.cover.sizes[block]]
            for position in range(len(columns)):
                cells[found, position] = columns[position] * CODES + codes[columns[position]]
            found += 1
    return found
