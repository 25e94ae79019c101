"""Waiting rows in memory, saved whole with each snapshot."""

import numpy as np

from streamnb.core import limits
from streamnb.core.kernel import kernel
from streamnb.core.key_index import KeyIndex, UsedPart
from streamnb.core.sections import Array, At, Axis, Length, Section, UpTo
from streamnb.engine.config import EngineConfig
from streamnb.engine.late_labels.store import WaitingStore
from streamnb.engine.late_labels.waiting_rows import GONE, LABEL, NOTES, ROW_BYTES, SIZE, START, WaitingRows
from streamnb.engine.roles.label_book import NO_LABEL

_SLACK_ROWS = 1 << 14
_ROWS, _BYTES = Axis("waiting rows"), Axis("packed bytes")


class _Table(WaitingRows):
    used_times = UsedPart("times", "timed_entries")
    used_data = UsedPart("data", "data_used")


class MemoryStore(WaitingStore):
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
        table.index = KeyIndex(capacity, NOTES)
        table.times = np.zeros(capacity)
        table.data = np.zeros(config.pending_bytes * 9 // 8, np.uint8)
        table.column_numbers = KeyIndex(limits.COLUMNS, 0)
        self.make_room(0)

    def make_room(self, size: int) -> None:
        table = self.table
        if table.rows < table.index.used:
            entries = np.flatnonzero(table.index.used_notes[:, LABEL] != GONE)
            table.oldest, table.matured = 0, int(np.searchsorted(entries, table.matured))
            if table.timed_entries:
                table.used_times, table.timed_entries = table.times[entries], len(entries)
            table.index.keep(entries)
            _close_gaps(table)
        # Memory is touched only as far as the rows reach, so the gaps stay in proportion to them.
        table.entry_room = min(len(table.times), table.rows * 9 // 8 + _SLACK_ROWS)
        if table.data_used + size > len(table.data):
            data, table.data = table.used_data, np.zeros(len(table.data) + size, np.uint8)
            table.used_data = data

    def forget_label(self, slot: int) -> None:
        labels = self.table.index.used_notes[:, LABEL]
        labels[labels == slot] = NO_LABEL

    def prepare_to_save(self) -> None:
        self.make_room(0)

    def restored(self, timed: bool) -> bool:
        table = self.table
        table.index.relink()
        table.column_numbers.relink()
        table.rows = table.index.used
        table.bytes = ROW_BYTES * table.rows + table.data_used
        self.make_room(0)
        had_times = table.timed_entries == table.rows
        table.timed_entries = table.rows if timed else 0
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
