"""What kernels can do with the rows that wait for a label. Only a store knows how a row is held."""

from streamnb.core.batch import Batch
from streamnb.core.kernel import inner
from streamnb.core.key_index import KeyIndex, add, find, unlink
from streamnb.core.state import Bytes, Floats, State
from streamnb.engine.counters import rows_since
from streamnb.engine.late_labels.packing import pack_row, unpack_row
from streamnb.engine.roles.column_roles import ColumnRoles

# Notes on a row. The last few belong to the running scores, which keep the row's prediction there.
LABEL, _FINGERPRINT, _ROW, _TICKET, START, SIZE, _PREDICTION = range(7)
PREDICTION_NOTES = 8
NOTES = _PREDICTION + PREDICTION_NOTES
GONE = -2  # in place of a label
# What a row is charged for its notes, key and links.
ROW_BYTES = 4 * NOTES + 16


class WaitingRows(State):
    """Entries are numbered in order of arrival. One that has gone leaves a gap until the store closes it."""

    index: KeyIndex
    times: Floats  # per entry, if waits are durations
    timed_entries: int
    data: Bytes
    data_used: int
    column_numbers: KeyIndex
    entry_room: int  # the store is asked for room once so many entries are taken

    rows: int
    bytes: int
    tickets: int
    oldest: int  # every entry before it has gone
    matured: int  # every entry before it has sat out `--delay`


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
    return unpack_row(waiting.data, start, start + size, waiting.column_numbers, batch, text_end)


@inner
def discard(waiting: WaitingRows, entry: int) -> None:
    """Its prediction can still be read until the store next makes room."""
    unlink(waiting.index, entry)
    waiting.index.notes[entry, LABEL] = GONE
    waiting.rows -= 1
    waiting.bytes -= ROW_BYTES + waiting.index.notes[entry, SIZE]


@inner
def find_row(waiting: WaitingRows, key: int) -> int:
    """The entry that waits under an id, or -1."""
    return find(waiting.index, key)


@inner
def give_up_id(waiting: WaitingRows, entry: int) -> None:
    unlink(waiting.index, entry)


@inner
def key_of(waiting: WaitingRows, entry: int) -> int:
    return int(waiting.index.keys[entry])


@inner
def label_of(waiting: WaitingRows, entry: int) -> int:
    """A slot, `NO_LABEL` or `GONE`."""
    return int(waiting.index.notes[entry, LABEL])


@inner
def set_label(waiting: WaitingRows, entry: int, slot: int) -> None:
    waiting.index.notes[entry, LABEL] = slot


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
