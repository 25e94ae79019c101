"""Patterns found for each row as it comes: the likeliest classes each cover it with their own blocks."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, At, Axis, Section
from streamnb.core.state import Bytes, Floats, Ints2, Longs, State, Words
from streamnb.models.base import ModelOptions, ModelStats, PatternReport, Work
from streamnb.models.encoding.codebook import CODES
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.papers.cover import (
    MOST_BLOCKS,
    Cover,
    clear,
    estimate,
    explain_cover,
    keep_block,
    locate,
)
from streamnb.models.papers.planned import PlannedModel
from streamnb.models.parameters import Range
from streamnb.models.shared.association import informative_columns
from streamnb.models.shared.bayes import (
    is_known,
    likeliest,
    log_joint,
    score,
    two_likeliest,
    wants_evidence,
)
from streamnb.models.shared.bitsets import (
    Bitsets,
    intersect,
    item_of,
    narrow,
    overlap,
    relabel_bitsets,
    slide_bitsets,
)
from streamnb.models.shared.counts import Counts, relabel_counts, slide
from streamnb.models.shared.miner import LONGEST, as_pattern
from streamnb.models.shared.reports import strongest_patterns
from streamnb.models.shared.window import Window

# So many of the classes that naive Bayes finds likeliest cover a row.
_COVERS = 2
_FEWEST_ROWS = 2
_SURVEYED_ROWS = 8


class Search(State):
    cover: Cover
    emerging: bool
    support: float
    growth: float
    longest: int
    columns: Longs  # those that may join a block

    naive: Floats  # per class
    free: Longs
    merit: Floats
    # The rows that match the growing block, and those of them in the class.
    rows: Words
    own_rows: Words

    def __init__(self, cover: Cover) -> None:
        self.cover = cover
        self.free, self.merit = np.zeros(2 * MOST_BLOCKS, np.int64), np.zeros(2 * MOST_BLOCKS)


class FrequentPatterns(PlannedModel):
    """A block grows while an item depends on it, within the class, by more than a parameter costs."""

    default_window = 2_000
    explains_as_it_scores = True
    parameter_ranges: ClassVar = {
        "bins": Range(10, 2, 60),
        "support": Range(0.01, 0.0, 1.0),
        "length": Range(4, 2, LONGEST),
    }
    section = Section(
        "lazy_patterns",
        1,
        counts=Counts.fields(),
        bitsets=Bitsets.fields(),
        columns=At("search.columns", Array(np.int64, Axis("searched columns"))),
        recent=Array(np.int32, Axis("blocks"), LONGEST),
    )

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
        self._make_work_arrays()

    def restored(self) -> None:
        super().restored()
        self._make_work_arrays()

    def _make_work_arrays(self) -> None:
        self.cover.resize()
        self.search.naive = np.zeros(self.class_room)
        self.search.rows, self.search.own_rows = np.zeros((2, self.bitsets.words), np.uint64)

    def on_recoded(self) -> None:
        self.recent = self.recent[:0]

    def plan_step(self) -> bool:
        self.search.columns = informative_columns(self.counts, 2 * MOST_BLOCKS)
        cells = np.zeros((_SURVEYED_ROWS * MOST_BLOCKS, LONGEST), np.int32)
        found = _survey(self.search, self.window, self.window.places(_SURVEYED_ROWS), cells)
        self.recent = np.unique(np.sort(cells[:found], axis=1), axis=0)
        return True

    def relabel(self, place: int, label: int) -> None:
        relabel_bitsets(self.bitsets, self.window, place, label)
        relabel_counts(self.counts, self.window, place, label)

    def score_and_learn(self, work: Work) -> None:
        _score_and_learn(self.search, self.window, self.rows, self.encoder.columns.key, work)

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


@inner
def _list_free(search: Search, codes: Bytes, label: int, least: float, rows: float) -> int:
    """List the columns whose item is frequent in the class, with its merit as a seed. Returns how many."""
    counts, free = search.cover.bitsets.counts, 0
    for column in search.columns:
        item = counts.book.item[column, codes[column]]
        own = counts.single[item, label]
        if own >= least and is_known(counts, column, codes[column]):
            growth = _growth(own, counts.item_rows[item], counts.classes[label], rows)
            search.free[free] = column
            search.merit[free] = own * growth / (growth + 1) if search.emerging else own
            free += 1
    return free


@inner
def _best_addition(search: Search, codes: Bytes, label: int, free: int, least: float, rows: float) -> int:
    """Which of the free columns the growing block should take, or -1 for none."""
    bitsets, counts = search.cover.bitsets, search.cover.bitsets.counts
    class_rows, block_own = counts.classes[label], float(overlap(search.own_rows, search.own_rows))
    best, best_merit = -1, 0.0 if search.emerging else math.log(class_rows) / 2
    for index in range(free):
        item = item_of(bitsets, search.free[index], codes[search.free[index]])
        own = float(overlap(search.own_rows, bitsets.items[item]))
        if own < least:
            continue
        if search.emerging:
            growth = _growth(own, overlap(search.rows, bitsets.items[item]), class_rows, rows)
            merit = own * growth / (growth + 1) if growth >= search.growth else 0.0
        else:
            merit = _dependence(own, block_own, counts.single[item, label], class_rows)
        if merit > best_merit:
            best, best_merit = index, merit
    return best


@kernel
def _choose_blocks(search: Search, codes: Bytes, label: int) -> None:
    """Fill the cover with the class's blocks of two or more items."""
    cover, bitsets = search.cover, search.cover.bitsets
    rows = bitsets.counts.classes.sum()
    least = max(search.support * bitsets.counts.classes[label] - 1e-9, _FEWEST_ROWS)
    free = _list_free(search, codes, label, least, rows)
    clear(cover)
    while free > 1:
        block, size, chosen = cover.blocks[cover.count], 0, likeliest(search.merit, free)
        while chosen >= 0:
            block[size] = _take(search, chosen, free)
            matches = bitsets.items[item_of(bitsets, block[size], codes[block[size]])]
            if size:
                narrow(search.rows, matches)
            else:
                intersect(search.rows, matches, matches)
            intersect(search.own_rows, search.rows, bitsets.classes[label])
            size, free = size + 1, free - 1
            chosen = _best_addition(search, codes, label, free, least, rows) if size < search.longest else -1
        if size > 1:
            keep_block(cover, size)


@kernel
def _score_and_learn(search: Search, window: Window, rows: EncodedRows, keys: Longs, work: Work) -> None:
    """Scores under different covers are not comparable, so each cover scores every class."""
    cover, bitsets, naive = search.cover, search.cover.bitsets, search.naive
    covers = min(_COVERS, rows.classes)
    for row in range(rows.count):
        codes, scores = rows.codes[row], rows.scores[row]
        clear(cover)
        score(bitsets.counts, cover.single, codes, rows.classes, naive)
        for label in range(rows.classes):
            scores[label] = 0.0
        for _ in range(covers):
            chooser = likeliest(naive, rows.classes)
            naive[chooser] = -np.inf
            _choose_blocks(search, codes, chooser)
            for label in range(rows.classes):
                scores[label] += log_joint(bitsets.counts, cover.single, codes, label) / covers
            for block in range(cover.count):
                columns = cover.blocks[block, : cover.sizes[block]]
                locate(cover, codes, columns)
                for label in range(rows.classes):
                    scores[label] += math.log(estimate(cover, codes, columns, label)) / covers
        if wants_evidence(work, rows, row):
            best, second = two_likeliest(rows.scores[row], rows.classes)
            _choose_blocks(search, codes, best)
            explain_cover(cover, codes, keys, work, rows.step[row], best, second)
        if rows.label[row] >= 0:
            slide_bitsets(bitsets, window, rows, row)
            slide(bitsets.counts, window, rows, row)


@kernel
def _survey(search: Search, window: Window, places: Longs, cells: Ints2) -> int:
    """List the blocks that these rows have for their own classes. Returns how many."""
    found = 0
    for place in places:
        codes = window.codes[place]
        _choose_blocks(search, codes, window.label[place])
        for block in range(search.cover.count):
            columns = search.cover.blocks[block, : search.cover.sizes[block]]
            for position in range(len(columns)):
                cells[found, position] = columns[position] * CODES + codes[columns[position]]
            found += 1
    return found
