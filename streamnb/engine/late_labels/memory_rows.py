"""The waiting rows that are in memory, which are saved whole with each snapshot."""

import numpy as np

from streamnb.core import limits
from streamnb.core.kernel import kernel
from streamnb.core.key_index import KeyIndex, UsedPart
from streamnb.core.saved import Saved
from streamnb.core.sections import Array, At, Axis, Length, Section, UpTo
from streamnb.engine.config import EngineConfig
from streamnb.engine.late_labels.segments import SegmentRows
from streamnb.engine.late_labels.spilled_index import GONE, SpilledIndex
from streamnb.engine.late_labels.waiting_rows import LABEL, NOTES, ROW_BYTES, SIZE, START, WaitingRows

_SLACK_ROWS = 1 << 14
# The entries for rows that are loaded from disk.
LOADED_ROWS = 1 << 15
_ROWS, _BYTES = Axis("waiting rows"), Axis("packed bytes")


class _Table(WaitingRows):
    used_times = UsedPart("times", "timed_entries")
    used_data = UsedPart("data", "data_used")


class MemoryRows(Saved):
    """Rows are appended, and the room of those that have gone is reclaimed from time to time."""

    table: _Table

    section = Section(
        "waiting_rows",
        1,
        index=At("table.index", KeyIndex.fields(NOTES, _ROWS)),
        column_numbers=At("table.column_numbers", KeyIndex.fields(notes=0)),
        timed_entries=At("table.timed_entries", UpTo(_ROWS)),
        times=At("table.used_times", Array(np.float64, _ROWS, optional=True)),
        data_used=At("table.data_used", Length(_BYTES)),
        data=At("table.used_data", Array(np.uint8, _BYTES)),
        tickets=At("table.tickets", int),
    )

    def __init__(self, config: EngineConfig) -> None:
        capacity = min(config.pending_rows, config.pending_bytes // ROW_BYTES) * 9 // 8 + 2
        self.table = table = _Table()
        table.index = KeyIndex(capacity + LOADED_ROWS, NOTES)
        table.times = np.zeros(capacity + LOADED_ROWS)
        table.first_loaded, table.loaded, table.spilled = capacity, KeyIndex(LOADED_ROWS, 0), SpilledIndex()
        table.data = np.zeros(config.pending_bytes * 9 // 8, np.uint8)
        table.column_numbers = KeyIndex(limits.COLUMNS, 0)
        self.make_room(0)

    @property
    def rows(self) -> int:
        return self.table.rows - self.table.spilled.rows

    def make_room(self, size: int) -> None:
        """For one more row of so many bytes. Entries may change their numbers, but not their order."""
        table = self.table
        if self.rows < table.index.used:
            entries = np.flatnonzero(table.index.used_notes[:, LABEL] != GONE)
            table.oldest, table.matured = 0, int(np.searchsorted(entries, table.matured))
            table.unscored = 0
            if table.timed_entries:
                table.used_times, table.timed_entries = table.times[entries], len(entries)
            table.index.keep(entries)
            _close_gaps(table)
        # Memory is touched only as far as the rows reach, so the gaps stay in proportion to them.
        table.entry_room = min(table.first_loaded, self.rows * 9 // 8 + _SLACK_ROWS)
        if table.data_used + size > len(table.data):
            data, table.data = table.used_data, np.zeros(len(table.data) + size, np.uint8)
            table.used_data = data

    def copy(self, start: int, stop: int) -> SegmentRows:
        """These entries must have no gaps between them."""
        table = self.table
        notes, times = table.index.notes[start:stop], table.times[start:stop]
        data = table.data[notes[0, START] : notes[-1, START] + notes[-1, SIZE]]
        records = np.hstack((notes, times.view(np.int32).reshape(-1, 2)))
        return SegmentRows(table.index.keys[start:stop], records, data)

    def drop_spilled(self, entries: int) -> None:
        """The first so many are now on disk."""
        notes = self.table.index.notes[:entries]
        self.table.bytes -= ROW_BYTES * entries + int(notes[:, SIZE].sum())
        notes[:, LABEL] = GONE
        self.make_room(0)

    def give_back_memory(self) -> None:
        """Fresh arrays take memory only as far as rows reach. There must be no gaps."""
        table, index = self.table, self.table.index
        keys, notes, times, data = index.used_keys, index.used_notes, table.used_times, table.used_data
        for owner, names in ((index, ("keys", "notes", "older")), (table, ("times", "data"))):
            for name in names:
                setattr(owner, name, np.zeros(getattr(owner, name).shape, getattr(owner, name).dtype))
        index.used_keys, index.used_notes, table.used_times, table.used_data = keys, notes, times, data
        index.newest[:] = 0
        index.relink()

    def restored(self, timed: bool) -> bool:
        """`timed` says whether waits are now durations. Returns whether each row has the time for that."""
        table = self.table
        table.index.relink()
        table.column_numbers.relink()
        rows = table.index.used
        table.rows, table.bytes = rows + table.spilled.rows, ROW_BYTES * rows + table.data_used
        self.make_room(0)
        had_times = table.timed_entries == rows
        table.timed_entries = rows if timed else 0
        return timed and had_times


@kernel
def _close_gaps(table: WaitingRows) -> None:
    notes, data, end = table.index.notes, table.data, 0
    for entry in range(table.index.used):
        start, notes[entry, START] = notes[entry, START], end
        for position in range(start, start + notes[entry, SIZE]):
            data[end] = data[position]
            end += 1
    table.data_used = end
