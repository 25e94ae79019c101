"""Mining the window's frequent itemsets level by level, in slices, within limits on work and memory."""

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Axis, Section, UpTo
from streamnb.core.state import Floats, Ints, Ints2, Longs, State, Words, Words2
from streamnb.models.encoding.codebook import CODES
from streamnb.models.shared.bitsets import Bitsets, intersect, item_of, narrow, overlap
from streamnb.models.shared.reports import Pattern

LONGEST = 5
MOST_ITEMSETS = 1 << 17
# Work is counted in words of bitset read.
SLICE_WORK = 1 << 20
_CALL_WORK = 16

# A row of `Miner.found` is an itemset's cells, padded with zeros, and then these.
TARGET = LONGEST  # the class in which it is frequent, or `ALL_ROWS`
OWN = LONGEST + 1  # the target's rows that match
OPPOSING = LONGEST + 2  # the other rows that match
SUBSET_OPPOSING = LONGEST + 3  # the least `OPPOSING` of its subsets; known if its own is within the limit
LENGTH = LONGEST + 4
_NEXT = LONGEST + 5  # the first of `Miner.cells` that may extend it
ALL_ROWS = -1
_ENDLESS = np.iinfo(np.int32).max

# As they were when the search began.
MINED_WORDS, _TARGETS = Axis("mined words"), Axis("targets")
_QUEUE_ROOM = Axis("queue room")


def least_rows(share: float, rows: Floats) -> Longs:
    """The fewest rows that make up this share, although 0.55 * 100 exceeds 55 in floating point."""
    return np.ceil(share * rows - 1e-9).astype(np.int64)


def most_rows(share: float, rows: Floats) -> Longs:
    return np.floor(share * rows + 1e-9).astype(np.int64)


def as_pattern(cells: Ints) -> Pattern:
    return {cell // CODES: [cell % CODES] for cell in cells.tolist() if cell}


class Miner(State):
    """Items are written as cells, `column * CODES + code`, which outlast a renumbering of the items.

    For a class it finds the candidates for minimal patterns: itemsets in which each item shuts out some
    opposing row. For `ALL_ROWS` it finds every frequent itemset.
    """

    bitsets: Bitsets
    mask: Words  # the rows that are mined
    cells: Ints
    # Per class, and last for `ALL_ROWS`.
    target_rows: Floats
    least_own: Longs
    most_opposing: Longs  # an itemset with more is only a step towards a longer one
    longest: int

    queue: Ints2
    size: int
    cursor: int  # the next itemset to extend
    level_end: int
    work_left: int
    spare: Words2

    section = Section(
        "miner",
        1,
        mask=Array(np.uint64, MINED_WORDS),
        cells=Array(np.int32, Axis("mined cells")),
        target_rows=Array(np.float64, _TARGETS),
        least_own=Array(np.int64, _TARGETS),
        most_opposing=Array(np.int64, _TARGETS),
        longest=UpTo(LONGEST),
        queue=Array(np.int32, _QUEUE_ROOM, _NEXT + 1),
        size=UpTo(_QUEUE_ROOM),
        cursor=UpTo(_QUEUE_ROOM),
        level_end=UpTo(_QUEUE_ROOM),
        work_left=int,
    )

    def __init__(self, bitsets: Bitsets) -> None:
        self.bitsets = bitsets
        self.queue = np.zeros((0, _NEXT + 1), np.int32)

    def restored(self) -> None:
        self.spare = np.zeros((3, len(self.mask)), np.uint64)

    @property
    def found(self) -> Ints2:
        found = self.queue[: self.size]
        return found[(found[:, LENGTH] > 0) & (found[:, OPPOSING] <= self.most_opposing[found[:, TARGET]])]

    @property
    def opposing_rows(self) -> Floats:
        return self.target_rows[-1] - self.target_rows  # type: ignore[no-any-return]

    def aim(self, places: Longs, columns: Longs) -> None:
        """Choose the rows and columns to mine."""
        bitsets, book = self.bitsets, self.bitsets.counts.book
        self.mask, self.spare = bitsets.mask(places), np.zeros((3, bitsets.words), np.uint64)
        self.target_rows = np.append(
            np.bitwise_count(bitsets.classes & self.mask).sum(axis=1), float(len(places))
        )
        which, codes = np.nonzero(np.arange(1, CODES) < book.codes[columns, None])
        self.cells = (columns[which] * CODES + codes + 1).astype(np.int32)

    def start(self, targets: Longs, least_own: Longs, most_opposing: Longs, longest: int, work: int) -> None:
        self.least_own, self.most_opposing = least_own, most_opposing
        self.longest, self.work_left = longest, work
        self.queue = np.zeros((len(targets), _NEXT + 1), np.int32)
        self.queue[:, TARGET], self.queue[:, OPPOSING] = targets, _ENDLESS
        self.cursor, self.size, self.level_end = 0, len(targets), len(targets)

    def advance(self) -> bool:
        """Mine one slice. Returns whether the search is over."""
        until = max(self.work_left - SLICE_WORK, 0)
        while self.work_left > until:
            if self.cursor == self.level_end:
                level = self.queue[self.cursor : self.size]
                if not len(level) or level[0, LENGTH] == self.longest:
                    return True
                # The most telling go first, in case the work runs out.
                own, opposing = self.target_rows[level[:, TARGET]], self.opposing_rows[level[:, TARGET]]
                level[:] = level[
                    np.argsort(level[:, OPPOSING] / (opposing + 1) - level[:, OWN] / (own + 1), kind="stable")
                ]
                self.level_end = self.size
            if self.size + len(self.cells) > len(self.queue):
                if self.size >= MOST_ITEMSETS:
                    return True
                further = min(self.size, MOST_ITEMSETS - self.size) + 4 * len(self.cells)
                self.queue = np.concatenate([self.queue, np.zeros((further, _NEXT + 1), np.int32)])
            _extend(self, until)
        return self.work_left <= 0

    def supports(self, itemsets: Ints2) -> Longs:
        """How many of the mined rows match each itemset."""
        supports = np.zeros(len(itemsets), np.int64)
        _count(self, np.ascontiguousarray(itemsets), supports)
        return supports


@inner
def gather(miner: Miner, itemset: Ints, left_out: int, rows: Words) -> None:
    """Set `rows` to the mined rows that match the itemset, bar the cell at one position."""
    intersect(rows, miner.mask, miner.mask)
    for position in range(min(len(itemset), LONGEST)):
        if itemset[position] and position != left_out:
            narrow(
                rows,
                miner.bitsets.items[
                    item_of(miner.bitsets, itemset[position] // CODES, itemset[position] % CODES)
                ],
            )


@kernel
def _count(miner: Miner, itemsets: Ints2, supports: Longs) -> None:
    rows = miner.spare[0]
    for index in range(len(itemsets)):
        gather(miner, itemsets[index], LONGEST, rows)
        supports[index] = overlap(rows, rows)


@inner
def _least_subset_opposing(miner: Miner, itemset: Ints) -> int:
    rows, least = miner.spare[2], itemset[SUBSET_OPPOSING]
    for left_out in range(itemset[LENGTH] - 1):
        gather(miner, itemset, left_out, rows)
        least = min(least, overlap(rows, rows) - overlap(rows, miner.bitsets.classes[itemset[TARGET]]))
        miner.work_left -= (itemset[LENGTH] + 2) * (len(rows) + _CALL_WORK)
    return least  # type: ignore[no-any-return]


@kernel
def _extend(miner: Miner, until: int) -> None:
    bitsets, rows, own_rows = miner.bitsets, miner.spare[0], miner.spare[1]
    cost = len(rows) + _CALL_WORK
    while (
        miner.cursor < miner.level_end
        and miner.work_left > until
        and miner.size + len(miner.cells) <= len(miner.queue)
    ):
        parent = miner.queue[miner.cursor]
        miner.cursor += 1
        target, length = parent[TARGET], parent[LENGTH]
        if target != ALL_ROWS and parent[OPPOSING] == 0:
            continue
        limits = len(miner.least_own) - 1 if target == ALL_ROWS else target
        gather(miner, parent, LONGEST, rows)
        intersect(own_rows, rows, rows if target == ALL_ROWS else bitsets.classes[target])
        miner.work_left -= (length + 2 + len(miner.cells) - parent[_NEXT]) * cost
        for index in range(parent[_NEXT], len(miner.cells)):
            cell = miner.cells[index]
            matches = bitsets.items[item_of(bitsets, cell // CODES, cell % CODES)]
            own = overlap(own_rows, matches)
            if own < miner.least_own[limits]:
                continue
            opposing = overlap(rows, matches) - own
            miner.work_left -= cost
            within = opposing <= miner.most_opposing[limits]
            if not within and length + 1 == miner.longest:
                continue
            child = miner.queue[miner.size]
            for position in range(LONGEST):
                child[position] = cell if position == length else parent[position]
            child[TARGET], child[OWN], child[OPPOSING], child[LENGTH] = target, own, opposing, length + 1
            child[SUBSET_OPPOSING], child[_NEXT] = parent[OPPOSING], index + 1
            if target != ALL_ROWS and within and opposing < parent[OPPOSING]:
                child[SUBSET_OPPOSING] = _least_subset_opposing(miner, child)
            miner.size += target == ALL_ROWS or opposing < child[SUBSET_OPPOSING]
