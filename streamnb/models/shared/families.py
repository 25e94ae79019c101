"""The count table's extension to one or two parents: counts of items among the rows of a context."""

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Axis, Fields, UpTo
from streamnb.core.state import Bytes, Ints3, Longs, Longs2, Shorts, State
from streamnb.models.axes import CLASS_ROOM, ITEM_ROOM
from streamnb.models.encoding.codebook import CODES
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.shared.association import ranked_columns
from streamnb.models.shared.counts import Counts, relabel_counts, slide
from streamnb.models.shared.window import Window, is_full, place_of

NONE = -1
MOST_CELLS = 8 << 20
# Parents times columns: the counts that one row changes.
MOST_PAIRS = 1 << 14
# Counts that a recount makes at once. Further families follow one by one, with each learned row.
_RECOUNT_WORK = 1 << 22


class Families(State):
    """A family is one or two parent columns and a child. A context is one value for each of its parents.

    Contexts take a layer of `table` as they first occur. Layer 0 stays empty, and stands for none.
    Either every family has all columns as its children, or each has one child of its own. In that case they
    share the layers, and the child's missing item counts the rows that do have a value.
    """

    counts: Counts
    members: Longs2  # per family: parent, second parent or `NONE`, child or `NONE` for every column
    start: Longs  # per family: where its contexts begin in `layer_of`
    layer_of: Shorts
    layers: Longs  # the last one taken: per family with one child, else in the first place
    counted: int  # the families after so many are still empty
    # [layer, item, class]. With all columns as children, the parent's own item holds all the context's rows.
    table: Ints3
    items: Longs

    def __init__(self, counts: Counts) -> None:
        self.counts = counts

    @staticmethod
    def fields() -> Fields:
        families = Axis("families")
        return {
            "members": Array(np.int64, families, 3),
            "start": Array(np.int64, families),
            "layer_of": Array(np.int16, Axis("contexts")),
            "layers": Array(np.int64, families),
            "counted": UpTo(families),
            "table": Array(np.int32, Axis("layers"), ITEM_ROOM, CLASS_ROOM),
        }

    def restored(self) -> None:
        self.items = np.zeros(self.counts.book.width, np.int64)

    @property
    def most_layers(self) -> int:
        return min(MOST_CELLS // max(self.counts.single.size, 1), np.iinfo(np.int16).max)

    def every_pair(self) -> Longs2:
        """A family for each column as the parent of all: past the budget, for the most informative."""
        columns = ranked_columns(self.counts)[: MOST_PAIRS // max(self.counts.book.width, 1)]
        columns = columns[np.cumsum(self.counts.book.codes[columns]) < self.most_layers]
        members = np.full((len(columns), 3), NONE)
        members[:, 0] = np.sort(columns)
        return members

    def wants_other_parents(self) -> bool:
        """Whether `every_pair` would now choose differently."""
        limited = len(self.members) < self.counts.book.width
        return limited and not np.array_equal(self.every_pair(), self.members)

    def recount(self, window: Window, members: Longs2) -> None:
        """`counts` must be up to date."""
        book = self.counts.book
        self.members = np.ascontiguousarray(members)
        sizes = np.where(members[:, 1] == NONE, CODES, CODES * CODES)
        self.start, self.layer_of = np.cumsum(sizes) - sizes, np.zeros(sizes.sum(), np.int16)
        codes, one_child = np.append(book.codes, 1).astype(np.int64), (members[:, 2] != NONE).any()
        contexts = codes[members[:, 0]] * codes[members[:, 1]]
        wanted = (contexts.max() if one_child else contexts.sum()) + 1 + book.room - book.items
        layers = min(wanted, self.most_layers) if len(members) else 0
        self.table = np.zeros((layers, *self.counts.single.shape), np.int32)
        self.layers, self.items = np.zeros(len(members), np.int64), np.zeros(book.width, np.int64)
        self.counted = 0
        at_once = _RECOUNT_WORK // (window.size * (1 if one_child else book.width) + 1) + 1
        _count_more(self, window, at_once)

    def catch_up(self, window: Window) -> None:
        """Count the families that are still empty."""
        _count_more(self, window, len(self.members))


@inner
def context_of(families: Families, family: int, code: int, second_code: int) -> int:
    """Its place in `layer_of`. A family with one parent takes 0 as the second code."""
    return families.start[family] + code + second_code * CODES  # type: ignore[no-any-return]


@inner
def _layer(families: Families, family: int, codes: Bytes) -> int:
    """That of the row's context, or 0 if there is no room for it."""
    parent, second, child = (
        families.members[family, 0],
        families.members[family, 1],
        families.members[family, 2],
    )
    second_code = 0 if second == NONE else codes[second]
    context = context_of(families, family, codes[parent], second_code)
    if families.layer_of[context] == 0:
        owner = 0 if child == NONE else family
        if families.layers[owner] + 1 < len(families.table):
            families.layers[owner] += 1
            families.layer_of[context] = families.layers[owner]
    return families.layer_of[context]  # type: ignore[no-any-return]


@inner
def _add(families: Families, first: int, stop: int, codes: Bytes, label: int, change: int) -> None:
    item, items = families.counts.book.item, families.items
    if first < stop and families.members[first, 2] == NONE:
        for column in range(len(codes)):
            items[column] = item[column, codes[column]]
    for family in range(first, stop):
        index, child = _layer(families, family, codes), families.members[family, 2]
        if index == 0:
            continue
        layer = families.table[index]
        if child == NONE:
            for column in range(len(items)):
                layer[items[column], label] += change
        elif codes[child]:
            layer[item[child, 0], label] += change
            layer[item[child, codes[child]], label] += change


@inner
def add_to_families(families: Families, codes: Bytes, label: int, change: int) -> None:
    _add(families, 0, families.counted, codes, label, change)


@kernel
def _count_more(families: Families, window: Window, most: int) -> None:
    stop = min(families.counted + most, len(families.members))
    for age in range(window.size):
        place = place_of(window, age)
        _add(families, families.counted, stop, window.codes[place], window.label[place], 1)
    families.counted = stop


@inner
def slide_families(families: Families, window: Window, rows: EncodedRows, row: int) -> None:
    """`slide`, for the families too."""
    if is_full(window):
        add_to_families(families, window.codes[window.head], window.label[window.head], -1)
    add_to_families(families, rows.codes[row], rows.label[row], 1)
    slide(families.counts, window, rows, row)
    if families.counted < len(families.members):
        _count_more(families, window, 1)


@kernel
def relabel_families(families: Families, window: Window, place: int, label: int) -> None:
    """`relabel_counts`, for the families too."""
    add_to_families(families, window.codes[place], window.label[place], -1)
    add_to_families(families, window.codes[place], label, 1)
    relabel_counts(families.counts, window, place, label)
