"""What kernels can do with the rows that wait for a label. Only a store knows how a row is held."""

from streamnb.core import limits
from streamnb.core.batch import Batch
from streamnb.core.kernel import inner
from streamnb.core.key_index import NO_KEY, KeyIndex, add, find, unlink
from streamnb.core.state import Bytes, Floats, State
from streamnb.engine.counters import rows_since
from streamnb.engine.late_labels.packing import pack_row, unpack_row
from streamnb.engine.late_labels.spilled_index import (
    GONE,
    NAMELESS,
    SpilledIndex,
    find_position,
    label_at,
    set_label_at,
)
from streamnb.engine.roles.column_roles import ColumnRoles

# Notes on a row. The last few belong to the running scores, which keep the row's prediction there.
LABEL, _FINGERPRINT, _ROW, _TICKET, START, SIZE, _PREDICTION = range(7)
PREDICTION_NOTES = 8
NOTES = _PREDICTION + PREDICTION_NOTES
# In place of an entry: the row is on disk. Stop for the store to load it, and ask again.
NOT_LOADED = -2
# Added to the label of a row that a frozen run has scored.
SCORED = 2 * limits.CLASSES
# What a row is charged for its notes, key and links.
ROW_BYTES = 4 * NOTES + 16


class WaitingRows(State):
    """Entries are numbered in order of arrival. One that has gone leaves a gap until the store closes it.

    The oldest rows may have spilled to disk. A few of those are copied to the entries from `first_loaded` on.
    """

    index: KeyIndex
    times: Floats  # per entry, if waits are durations
    timed_entries: int
    data: Bytes
    data_used: int
    column_numbers: KeyIndex
    entry_room: int  # the store is asked for room once so many entries are taken

    rows: int  # in memory and on disk
    bytes: int  # in memory
    tickets: int
    oldest: int  # every entry before it has gone
    matured: int  # every entry before it has sat out `--delay`, as has every row on disk
    # More than this in memory is too much.
    most_rows: int
    most_bytes: int

    spilled: SpilledIndex
    first_loaded: int
    loaded: KeyIndex  # per loaded entry, its position on disk plus one
    loaded_data: Bytes
    missed: int  # the position of the row that was last asked for in vain
    unswept: int  # where to look on disk for rows that hold a label, or -1
    # Every entry, and every position on disk, before these has gone or been scored.
    unscored: int
    unscored_on_disk: int
    pushed_out: int  # the rows on disk before this position must leave
    disk_rows: int  # about how many the disk may hold
    next_spill: int  # the store will not try again until so many rows have been predicted


@inner
def entries(waiting: WaitingRows) -> int:
    return waiting.index.used


@inner
def has_room(waiting: WaitingRows, size: int) -> bool:
    """For one more row of so many bytes."""
    return waiting.index.used < waiting.entry_room and waiting.data_used + size <= len(waiting.data)


@inner
def hold(
    waiting: WaitingRows, batch: Batch, row: int, roles: ColumnRoles, key: int, fingerprint: int, now: int
) -> int:
    """Keep a row's features under a new entry, with the next ticket. `now` counts the rows predicted."""
    start = waiting.data_used
    waiting.data_used = pack_row(batch, row, roles, waiting.column_numbers, waiting.data, start)
    entry = add(waiting.index, key)
    notes = waiting.index.notes[entry]
    notes[START], notes[SIZE] = start, waiting.data_used - start
    notes[_FINGERPRINT], notes[_ROW], notes[_TICKET] = fingerprint, now, waiting.tickets
    waiting.tickets += 1
    waiting.rows += 1
    waiting.bytes += ROW_BYTES + notes[SIZE]
    return entry


@inner
def unpack(waiting: WaitingRows, entry: int, batch: Batch, text_end: int) -> int:
    """As `unpack_row`."""
    start, size = waiting.index.notes[entry, START], waiting.index.notes[entry, SIZE]
    data = waiting.data if entry < waiting.first_loaded else waiting.loaded_data
    return unpack_row(data, start, start + size, waiting.column_numbers, batch, text_end)


@inner
def discard(waiting: WaitingRows, entry: int) -> None:
    """Its prediction can still be read until the store next makes room."""
    give_up_id(waiting, entry)
    set_label(waiting, entry, GONE)
    waiting.rows -= 1
    if entry < waiting.first_loaded:
        waiting.bytes -= ROW_BYTES + waiting.index.notes[entry, SIZE]


@inner
def is_crowded(waiting: WaitingRows) -> bool:
    return waiting.rows - waiting.spilled.rows > waiting.most_rows or waiting.bytes > waiting.most_bytes


@inner
def is_nearly_crowded(waiting: WaitingRows) -> bool:
    rows = waiting.rows - waiting.spilled.rows
    return rows >= waiting.most_rows or 64 * waiting.bytes > 63 * waiting.most_bytes


@inner
def has_matured(waiting: WaitingRows, entry: int) -> bool:
    return entry < waiting.matured or entry >= waiting.first_loaded


@inner
def _position_of(waiting: WaitingRows, entry: int) -> int:
    return int(waiting.loaded.keys[entry - waiting.first_loaded]) - 1


@inner
def _entry_at(waiting: WaitingRows, position: int) -> int:
    place = find(waiting.loaded, position + 1)
    if place < 0:
        waiting.missed = position
        return NOT_LOADED
    return waiting.first_loaded + place


@inner
def oldest_row(waiting: WaitingRows) -> int:
    """Its entry if it has sat out `--delay`, else -1; or `NOT_LOADED`."""
    spilled = waiting.spilled
    if spilled.rows:
        while label_at(spilled, spilled.oldest) == GONE:
            spilled.oldest += 1
        return _entry_at(waiting, spilled.oldest)
    while waiting.oldest < waiting.matured and label_of(waiting, waiting.oldest) == GONE:
        waiting.oldest += 1
    return waiting.oldest if waiting.oldest < waiting.matured else -1


@inner
def is_pushed_out(waiting: WaitingRows, entry: int) -> bool:
    return entry >= waiting.first_loaded and _position_of(waiting, entry) < waiting.pushed_out


@inner
def next_labelled_on_disk(waiting: WaitingRows) -> int:
    """An entry that holds a label from an earlier run, -1 or `NOT_LOADED`."""
    while 0 <= waiting.unswept < waiting.spilled.used:
        if label_at(waiting.spilled, waiting.unswept) >= 0:
            return _entry_at(waiting, waiting.unswept)
        waiting.unswept += 1
    waiting.unswept = -1
    return -1


@inner
def find_row(waiting: WaitingRows, key: int) -> int:
    """The entry that waits under an id, -1 or `NOT_LOADED`."""
    entry = find(waiting.index, key)
    if entry >= 0 or not waiting.spilled.rows:
        return entry
    position = find_position(waiting.spilled, key)
    return -1 if position < 0 else _entry_at(waiting, position)


@inner
def give_up_id(waiting: WaitingRows, entry: int) -> None:
    if entry < waiting.first_loaded:
        unlink(waiting.index, entry)
    else:
        waiting.index.keys[entry] = NO_KEY
        waiting.spilled.marks[_position_of(waiting, entry)] |= NAMELESS


@inner
def key_of(waiting: WaitingRows, entry: int) -> int:
    return int(waiting.index.keys[entry])


@inner
def label_of(waiting: WaitingRows, entry: int) -> int:
    """A slot, `NO_LABEL` or `GONE`."""
    return int(waiting.index.notes[entry, LABEL] - SCORED * is_scored(waiting, entry))


@inner
def set_label(waiting: WaitingRows, entry: int, slot: int) -> None:
    waiting.index.notes[entry, LABEL] = slot
    if entry >= waiting.first_loaded:
        set_label_at(waiting.spilled, _position_of(waiting, entry), slot)


@inner
def is_scored(waiting: WaitingRows, entry: int) -> bool:
    return bool(waiting.index.notes[entry, LABEL] >= limits.CLASSES)


@inner
def mark_scored(waiting: WaitingRows, entry: int) -> None:
    """Until its label is set again."""
    set_label(waiting, entry, label_of(waiting, entry) + SCORED)


@inner
def oldest_unscored(waiting: WaitingRows) -> int:
    """As `oldest_row`."""
    while waiting.unscored_on_disk < waiting.spilled.used:
        label = label_at(waiting.spilled, waiting.unscored_on_disk)
        if label != GONE and label < limits.CLASSES:
            return _entry_at(waiting, waiting.unscored_on_disk)
        waiting.unscored_on_disk += 1
    while waiting.unscored < waiting.matured:
        if label_of(waiting, waiting.unscored) != GONE and not is_scored(waiting, waiting.unscored):
            return waiting.unscored
        waiting.unscored += 1
    return -1


@inner
def fingerprint_of(waiting: WaitingRows, entry: int) -> int:
    return int(waiting.index.notes[entry, _FINGERPRINT])


@inner
def age_of(waiting: WaitingRows, entry: int, now: int) -> int:
    """The rows predicted since it came, itself included."""
    return rows_since(now, waiting.index.notes[entry, _ROW])


@inner
def ticket_of(waiting: WaitingRows, entry: int) -> int:
    return waiting.tickets - rows_since(waiting.tickets, waiting.index.notes[entry, _TICKET])


@inner
def time_of(waiting: WaitingRows, entry: int) -> float:
    return float(waiting.times[entry])


@inner
def set_time(waiting: WaitingRows, entry: int, time: float) -> None:
    waiting.times[entry], waiting.timed_entries = time, max(waiting.timed_entries, entry + 1)


@inner
def prediction_note(waiting: WaitingRows, entry: int, place: int) -> int:
    return int(waiting.index.notes[entry, _PREDICTION + place])


@inner
def set_prediction_note(waiting: WaitingRows, entry: int, place: int, note: int) -> None:
    waiting.index.notes[entry, _PREDICTION + place] = note
