"""Looking after the columns: learning their names, freeing dead ones, and warning of odd ones."""

import re

import numpy as np

from streamnb.core import limits
from streamnb.core.batch import Batch
from streamnb.core.saved import Saved
from streamnb.core.sections import Section
from streamnb.models.encoding.codebook import CODES
from streamnb.models.encoding.column_slots import SEEN_ONCE
from streamnb.models.encoding.encoder import Encoder
from streamnb.models.shared.window import Window

_LOOK_STEPS = 256
_VANISHED_STEPS = 100
_MOST_WARNINGS = 20
_SAMPLE_ROWS = 2048
_ONE_OFF_COLUMNS = 100
_MANY_DATES = 16
_DATE = re.compile(rb"\d{1,2}[-/. ](\d{1,2}|[A-Za-z]{3,9})[-/. ]\d{4}")


class ColumnWatch(Saved):
    section = Section("column_watch", 1, told=list)

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder
        self.told: list[str] = []
        self.untold: list[str] = []

    def take_warnings(self) -> list[str]:
        if not self.untold:
            return []
        warnings, self.untold = self.untold, []
        return warnings

    def look(self, batch: Batch) -> None:
        """Nothing here may reach a prediction: when it runs depends on how the input was cut."""
        encoder, columns = self.encoder, self.encoder.columns
        if "" in columns.names:
            keys = columns.key.tolist()
            columns.names = [
                name or batch.names.get(key, "") for name, key in zip(columns.names, keys, strict=True)
            ]
        if encoder.steps < encoder.next_look:
            return
        encoder.next_look = encoder.steps + max(_LOOK_STEPS, min(encoder.steps // 8, 16 * _LOOK_STEPS))
        gone = np.flatnonzero(encoder.last_seen < encoder.steps - _VANISHED_STEPS)
        # Only a column that nearly every row had can be said to vanish.
        for slot in gone[encoder.sightings[gone] > 0.9 * encoder.last_seen[gone]]:
            if encoder.sightings[slot] >= _VANISHED_STEPS // 2 and columns.key[slot] not in (
                0,
                *columns.excluded,
            ):
                self._warn(f"column {columns.name(slot)!r} has vanished from the input; was it renamed?")
        if columns.queue_length >= _ONE_OFF_COLUMNS and "one-off" not in self.told:
            once = [batch.names[key] for key in columns.queued(SEEN_ONCE).tolist() if key in batch.names]
            if once:
                self._warn(
                    f"many columns appear only once, such as {once[0]!r}, and are left out. "
                    "Is a value being sent as a column name?",
                    "one-off",
                )

    def review(self, window: Window) -> None:
        """At each refit: free the slots of columns that have left the window, and check the others."""
        encoder, columns = self.encoder, self.encoder.columns
        if np.count_nonzero(columns.key) >= limits.COLUMNS:
            self._warn(f"the model holds {limits.COLUMNS:,} columns, its limit; further ones are left out")
        if window.size == window.capacity and not columns.prompt_admissions:
            absent = window.code_counts()[:, 0] == window.size
            columns.key[absent & ~encoder.text.is_text & ~encoder.has_arrays] = 0
        self._look_for_dates()
        full = (encoder.book.codes == CODES) & ~encoder.text.is_text
        encoder.overflowed |= full
        for slot in np.flatnonzero(full).tolist():
            values = window.values[window.places(_SAMPLE_ROWS), slot].view(np.int64)
            if len(values) > CODES and len(np.unique(values)) > 0.99 * len(values):
                self._warn(
                    f"column {columns.name(slot)!r} has a new value in nearly every row; "
                    "if it is an id or a time, name it with --id, --time or --ignore"
                )

    def _look_for_dates(self) -> None:
        """With the year last, day and month cannot be told apart, so such dates stay categories."""
        book = self.encoder.book
        for slot in np.flatnonzero((book.codes - book.bins > _MANY_DATES) & ~book.categorical).tolist():
            newest = book.item_name[book.item[slot, book.codes[slot] - 1]].tobytes().rstrip(b"\0")
            if _DATE.fullmatch(newest):
                name = self.encoder.columns.name(slot)
                self._warn(
                    f"column {name!r} has dates such as {newest.decode()!r}, which are read as text; "
                    "write them as 2024-01-31, or leave the column out with --ignore",
                    f"dates in {name}",
                )

    def _warn(self, message: str, topic: str | None = None) -> None:
        if (topic or message) not in self.told and len(self.told) < _MOST_WARNINGS:
            self.told.append(topic or message)
            self.untold.append(message)
