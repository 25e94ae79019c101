"""Keeping the waiting rows: in memory, and once they outgrow it, on disk."""

from collections.abc import Iterator

import numpy as np

from streamnb.core import limits
from streamnb.core.kernel import kernel
from streamnb.core.key_index import add
from streamnb.core.saved import Saved
from streamnb.core.sections import At, Section
from streamnb.core.state import Longs
from streamnb.engine.config import EngineConfig
from streamnb.engine.late_labels.memory_rows import LOADED_ROWS, MemoryRows
from streamnb.engine.late_labels.segments import ROW_BYTES_ON_DISK, NoRoomError, SegmentFiles
from streamnb.engine.late_labels.spilled_index import key_at, label_at
from streamnb.engine.late_labels.spilled_rows import SpilledRows
from streamnb.engine.late_labels.waiting_rows import LABEL, NOTES, SCORED, SIZE, WaitingRows
from streamnb.engine.roles.label_book import NO_LABEL

# While rows spill, memory holds this fraction of what it may, since all of that is written with each save.
_SPILLING_PARTS = 4
# The disk is freed a segment at a time, so the limit must hold several.
_LEAST_SEGMENTS = 8
# Rows are loaded ahead of need: as many as fit these bytes.
_LOADED_BYTES = 8 << 20
_LOOK_AHEAD = (LOADED_ROWS // 4, 512, 32, 1)


class WaitingStore(Saved):
    """Kernels work on `table`, through the functions beside it, and stop for the store when they need it.

    Where a row is kept changes no result. Without `files`, no row spills.
    """

    section = Section(
        "spilling",
        1,
        spilling=At("_spilling", bool),
        limit=At("_last_limit", int),
        disk_rows=At("table.disk_rows", int),
        next_spill=At("table.next_spill", int),
    )

    def __init__(self, config: EngineConfig, files: SegmentFiles | None) -> None:
        self.memory = MemoryRows(config)
        self.table: WaitingRows = self.memory.table
        self.disk = SpilledRows(self.table.spilled, files)
        asked = limits.SPILL_BYTES if config.spill_limit is None else config.spill_limit
        self.limit = self._last_limit = 0 if files is None else asked
        # Why the disk last took no more rows, unless that was the limit.
        self.failure: str | None = None
        self._most = config.pending_rows, config.pending_bytes
        self._segment_bytes = min(config.pending_bytes // _SPILLING_PARTS, self.limit // _LEAST_SEGMENTS)
        self._oldest = 0  # at the last load
        self.table.unswept = -1
        self._set_spilling(False)

    @property
    def limit_was_raised(self) -> bool:
        """Since the state was saved."""
        return self.limit > self._last_limit

    def spill(self) -> bool:
        """Call when memory is crowded. Returns False if that could not be helped."""
        table, was_spilling = self.table, self._spilling
        self.memory.make_room(0)
        self._unload()
        self.disk.drop_finished()
        # Under a long `--delay`, the few rows that may leave are not worth a file.
        worthwhile = self.limit and 64 * table.matured > self.memory.rows
        spilled = self._write_matured() if worthwhile else 0
        self._set_spilling(2 * spilled > self.memory.rows and spilled == table.matured)
        if spilled:
            self.memory.drop_spilled(spilled)
        if self._spilling and not was_spilling:
            self.memory.give_back_memory()
        return spilled > 0 or was_spilling

    def push_out_oldest_segment(self) -> None:
        self.table.pushed_out = self.disk.end_of_oldest_segment

    def look_ahead(self, keys: Longs) -> None:
        """Looking up the coming ids together brings what a kernel will need into the processor's cache."""
        if self.table.spilled.rows:
            self.table.spilled.positions_of(keys)

    def load(self, keys: Longs) -> None:
        """The row that a kernel missed, and those that it may ask for next. `keys` are the coming ids."""
        table, spilled = self.table, self.table.spilled
        # While few rows leave, few of the oldest are worth reading again with each label.
        leaving = (
            LOADED_ROWS if table.missed == spilled.oldest else 2 * abs(spilled.oldest - self._oldest) + 1
        )
        self._oldest = spilled.oldest
        for ahead in _LOOK_AHEAD:
            wanted = [
                np.array([table.missed]),
                spilled.next_waiting(spilled.oldest, min(ahead, leaving)),
                spilled.positions_of(keys[:ahead]),
            ]
            if table.unswept >= 0:
                wanted.append(spilled.next_labelled(table.unswept, ahead))
            elif table.unscored_on_disk:
                wanted.append(spilled.next_waiting(table.unscored_on_disk, ahead))
            positions = np.sort(np.concatenate(wanted), kind="stable")
            if self._load(positions[np.diff(positions, prepend=-1) > 0], needed=ahead == 1):
                return

    def portions(self) -> Iterator[tuple[int, int]]:
        """Ranges of entries that together hold every row. Each lasts until the next is asked for."""
        table, position = self.table, self.table.spilled.oldest
        # Rows on disk take no memory from a store that cannot write, so it leaves them be.
        while self.failure is None and len(positions := table.spilled.next_waiting(position, LOADED_ROWS)):
            while not self._load(positions, needed=len(positions) == 1):
                positions = positions[: len(positions) // 2]
            yield table.first_loaded, table.first_loaded + len(positions)
            position = int(positions[-1]) + 1
        yield table.oldest, table.index.used

    def forget_label(self, slot: int) -> None:
        """Take this label away from the rows that hold it."""
        labels = self.table.index.used_notes[:, LABEL]
        for flag in (0, SCORED):
            labels[labels == slot + flag] = NO_LABEL + flag
            self.table.spilled.replace_label(slot + flag, NO_LABEL + flag)
        self._unload()

    def prepare_to_save(self) -> None:
        self._last_limit = self.limit
        self.memory.make_room(0)
        self._unload()
        self.disk.prepare_to_save()
        self.table.unswept = min(self.table.unswept, 0)

    def restored(self, timed: bool) -> bool:
        """As `MemoryRows.restored`."""
        self.disk.restored()
        self._set_spilling(self._spilling)
        return self.memory.restored(timed)

    def _set_spilling(self, spilling: bool) -> None:
        self._spilling, parts = spilling, _SPILLING_PARTS if spilling else 1
        self.table.most_rows, self.table.most_bytes = (most // parts for most in self._most)

    def _write_matured(self) -> int:
        """Returns how many of the first entries the disk took."""
        table, disk = self.table, self.disk
        sizes = table.index.notes[: table.matured, SIZE] + ROW_BYTES_ON_DISK
        bounds = np.concatenate(([0], sizes.cumsum()))
        gone = disk.entries - table.spilled.rows
        # Rewriting takes a while, so it waits until it frees much, or the room is needed.
        full = disk.size + bounds[-1] > self.limit
        if gone > max(3 * table.spilled.rows, self._most[0]) or (full and 5 * gone > disk.entries):
            disk.compact(self._segment_bytes)
        fitting = int(bounds.searchsorted(self.limit - disk.size, "right")) - 1
        if fitting < table.matured and 2 * bounds[max(fitting, 0)] < self._segment_bytes:
            fitting = 0
        done, self.failure = 0, None
        try:
            while done < fitting:
                # The last segment takes what would be too little for another.
                stop = max(int(bounds.searchsorted(bounds[done] + self._segment_bytes)), done + 1)
                stop = fitting if 2 * (bounds[fitting] - bounds[done]) < 3 * self._segment_bytes else stop
                disk.append(self.memory.copy(done, stop))
                done = stop
        except NoRoomError as error:
            self.failure = str(error)
        table.disk_rows = 0 if self.failure else self.limit // int(sizes.mean())
        return done

    def _load(self, positions: Longs, needed: bool) -> bool:
        """In place of the rows loaded before. Unless they are `needed`, it refuses too many bytes."""
        table, records = self.table, self.disk.read_records(positions)
        if not needed and records[:, SIZE].sum() > _LOADED_BYTES:
            return False
        table.loaded_data = self.disk.read_features(positions, records)
        entries = slice(table.first_loaded, table.first_loaded + len(positions))
        table.index.notes[entries] = records[:, :NOTES]
        table.times[entries] = records[:, NOTES:].copy().view(np.float64)[:, 0]
        _take_loaded(table, positions)
        return True

    def _unload(self) -> None:
        """Call before positions change."""
        self.table.pushed_out = self.table.unscored_on_disk = 0
        if self.table.loaded.used:
            _take_loaded(self.table, np.zeros(0, np.int64))


@kernel
def _take_loaded(table: WaitingRows, positions: Longs) -> None:
    loaded = table.loaded
    for place in range(loaded.used):
        loaded.newest[loaded.keys[place] & (len(loaded.newest) - 1)] = 0
    loaded.used = loaded.following = 0
    for place in range(len(positions)):
        entry = table.first_loaded + add(loaded, positions[place] + 1)
        table.index.keys[entry] = key_at(table.spilled, positions[place])
        table.index.notes[entry, LABEL] = label_at(table.spilled, positions[place])
