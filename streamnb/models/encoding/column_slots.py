"""Giving each feature column a slot, as columns come and go."""

import numpy as np

from streamnb.core import limits
from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Axis, List, Section, UpTo
from streamnb.core.state import Ints, Longs, State
from streamnb.models.axes import COLUMNS

# What the table holds for a column that has no slot.
EXCLUDED, UNKNOWN, SEEN_ONCE, SEEN_AGAIN = -1, -2, -3, -4
# Each admission recounts the window. After so many, new columns queue, and must appear twice.
PROMPT_ADMISSIONS = 32
_LONGEST_QUEUE = 2048
_PLACES = Axis("places")


class ColumnSlots(State):
    """A hash table from column keys to slots, with the queue of columns that wait for one."""

    table_key: Longs
    table_slot: Ints
    key: Longs  # per slot; zero marks a free one
    prompt_admissions: int
    queue_length: int

    section = Section(
        "column_slots",
        1,
        key=Array(np.int64, COLUMNS),
        names=List(COLUMNS),
        excluded=list,
        table_key=Array(np.int64, _PLACES),
        table_slot=Array(np.int32, _PLACES),
        prompt_admissions=int,
        queue_length=UpTo(_PLACES),
    )

    def __init__(self, prompt_admissions: int) -> None:
        self.prompt_admissions = prompt_admissions
        self.excluded: list[int] = []
        self.names: list[str] = []  # per slot; empty until a batch spells it
        self.index()

    def index(self) -> None:
        """Rebuild the table, which empties the queue."""
        self.queue_length = 0
        queue_room = 0 if self.prompt_admissions else _LONGEST_QUEUE
        size = 16 << (len(self.key) + len(self.excluded) + queue_room // 4).bit_length()
        self.table_key, self.table_slot = np.zeros(size, np.int64), np.full(size, UNKNOWN, np.int32)
        slots = np.concatenate([np.arange(len(self.key)), np.full(len(self.excluded), EXCLUDED)])
        _enter(self, np.concatenate([self.key, np.array(self.excluded, np.int64)]), slots)

    def name(self, slot: int) -> str:
        return self.names[slot] or f"column {slot + 1}"

    def queued(self, sightings: int) -> Longs:
        return np.extract(self.table_slot == sightings, self.table_key)

    def admit(self, keys: Longs) -> Longs:
        """Give slots to the new ones among `keys`, as far as the limit allows. Returns those slots."""
        # Sorted by key, so that the order of the input's columns makes no difference.
        new = np.setdiff1d(keys, np.concatenate([self.key, np.array(self.excluded, np.int64)]))
        further = min(max(0, len(new) - int(np.sum(self.key == 0))), limits.COLUMNS - len(self.key))
        self.key = np.concatenate([self.key, np.zeros(further, np.int64)])
        self.names += [""] * further
        slots = np.flatnonzero(self.key == 0)[: len(new)]
        self.key[slots] = new[: len(slots)]
        for slot in slots:
            self.names[slot] = ""
        self.prompt_admissions = max(0, self.prompt_admissions - 1)
        self.index()
        return slots


@inner
def find(columns: ColumnSlots, key: int) -> int:
    """The place in the table that holds `key`, or the empty one where it belongs."""
    mask = len(columns.table_key) - 1
    place = (key >> 1) & mask
    while columns.table_key[place] != key and columns.table_key[place] != 0:
        place = (place + 1) & mask
    return place


@inner
def enqueue(columns: ColumnSlots, place: int, key: int) -> None:
    if columns.table_key[place]:
        columns.table_slot[place] = SEEN_AGAIN
    elif columns.queue_length < _LONGEST_QUEUE:
        columns.queue_length += 1
        columns.table_key[place], columns.table_slot[place] = key, SEEN_ONCE


@kernel
def _enter(columns: ColumnSlots, keys: Longs, slots: Longs) -> None:
    for index in range(len(keys)):
        if keys[index]:
            place = find(columns, keys[index])
            columns.table_key[place], columns.table_slot[place] = keys[index], slots[index]
