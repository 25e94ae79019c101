"""Telling a column of free text from one of categories, ids or timestamps."""

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.kernel import inner
from streamnb.core.sections import Array, Section
from streamnb.core.state import Bools, Floats2, Longs, State
from streamnb.models.axes import COLUMNS

_SEEN, _NOVEL, _PHRASES, _SENTENCES, _LONG = range(5)
_MANY_VALUES = 48
_MEMORY = 2048
_BYTES_READ = 200


class TextColumns(State):
    """A column is text if its values are sentences and seldom repeat, or are phrases and many."""

    enabled: bool
    # Per column.
    is_text: Bools
    # It has been text since the last refit, so rows in the window may lack their codes.
    was_text: Bools
    decided: Bools  # by the user
    counters: Floats2

    section = Section(
        "text_columns",
        1,
        is_text=Array(np.bool_, COLUMNS),
        was_text=Array(np.bool_, COLUMNS),
        decided=Array(np.bool_, COLUMNS),
        counters=Array(np.float64, COLUMNS, _LONG + 1),
    )

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled

    def open_columns(self, width: int, slots: Longs, categorical: Bools, text: Bools) -> None:
        self.is_text, self.decided = np.resize(self.is_text, width), np.resize(self.decided, width)
        self.counters = np.resize(self.counters, (width, _LONG + 1))
        self.is_text[slots], self.decided[slots] = text & self.enabled, categorical | text
        self.was_text = np.resize(self.was_text, width)
        self.counters[slots], self.was_text[slots] = 0, False

    def take_reverted(self) -> Bools:
        """The columns that looked like text for a while, and have proved to be categories."""
        reverted = self.was_text & ~self.is_text
        self.was_text &= self.is_text
        return reverted


@inner
def _count_words(batch: Batch, cell: int) -> int:
    """Runs of letters, and pairs of characters from scripts without spaces. Dates and ids count as none."""
    start = batch.start[cell]
    end = min(batch.end[cell], start + _BYTES_READ)
    words, long_words, wide, digits, run, in_code = 0, 0, 0, 0, 0, False
    for position in range(start, end):
        byte = batch.text[position]
        digit = 48 <= byte <= 57
        run = run + 1 if byte >= 128 or 97 <= (byte | 32) <= 122 else 0
        # Letters that touch digits, as in a hexadecimal id, are no word.
        in_code = digit or (in_code and run > 0)
        words += run == 2 and not in_code
        long_words += run == 4 and not in_code
        wide += byte >= 0xE0
        digits += digit
    words = max(words, (wide + 1) // 2)
    # A date spells out at most a day and a month.
    return words if words >= 5 or long_words >= 3 or digits * 5 < end - start else 0


@inner
def observe_value(text: TextColumns, column: int, batch: Batch, cell: int, novel: bool) -> None:
    """Count a learned value; `novel` says that the column's dictionary did not hold it."""
    if text.decided[column] or not text.enabled:
        return
    counters = text.counters[column]
    counters[_SEEN] += 1
    if novel:
        words = _count_words(batch, cell)
        counters[_NOVEL] += 1
        counters[_PHRASES] += words >= 2
        counters[_SENTENCES] += words >= 3
        counters[_LONG] += words >= 5
        if counters[_NOVEL] >= _MEMORY:
            for index in range(len(counters)):
                counters[index] /= 2
    elif not text.is_text[column]:
        return
    distinct = counters[_NOVEL]
    text.is_text[column] = (
        counters[_LONG] * 2 > distinct
        or (counters[_SENTENCES] * 3 > distinct and counters[_SEEN] <= 2 * distinct)
        or (counters[_SENTENCES] * 3 > distinct and distinct > _MANY_VALUES / 4)
        or (counters[_PHRASES] * 2 > distinct and distinct > _MANY_VALUES)
    )
    text.was_text[column] |= text.is_text[column]
