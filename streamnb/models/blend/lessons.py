"""Where blend's latest correctable rows are. Those that were thinned out of the window are kept here."""

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.key_index import UsedPart
from streamnb.core.sections import Array, At, Axis, Length, Section
from streamnb.core.state import Floats, Longs, State
from streamnb.models.base import CORRECTABLE_ROWS, Work
from streamnb.models.blend.workspace import Workspace
from streamnb.models.encoding.free_text import TextColumns
from streamnb.models.shared.window import advance, code_of

_SPARE_NUMBERS = 1 << 19
_LESSONS, _NUMBERS = Axis("lessons"), Axis("spare numbers")


class Lessons(State):
    workspace: Workspace
    text: TextColumns

    learned: int
    # A ring, by the rows learned: one more than a row's number in the window, or the negative of that among
    # the spare rows, or zero.
    where: Longs
    where_used: int
    # A ring of rows: each is its values, then its label.
    spare: Floats
    spare_used: int
    row_length: int
    spared: int
    first_spare: int  # those before it had other columns

    used_where, used_spare = UsedPart("where", "where_used"), UsedPart("spare", "spare_used")

    section = Section(
        "blend.lessons",
        1,
        learned=int,
        where_used=Length(_LESSONS),
        where=At("used_where", Array(np.int64, _LESSONS)),
        spare_used=Length(_NUMBERS),
        spare=At("used_spare", Array(np.float64, _NUMBERS)),
        row_length=int,
        spared=int,
        first_spare=int,
    )

    def __init__(self, workspace: Workspace, text: TextColumns) -> None:
        self.workspace, self.text = workspace, text
        self.where, self.spare = np.zeros(CORRECTABLE_ROWS, np.int64), np.zeros(_SPARE_NUMBERS)

    def reshape(self) -> None:
        if self.row_length != self.workspace.scales.book.width + 1:
            self.row_length = self.workspace.scales.book.width + 1
            self.drop_spare_rows()

    def drop_spare_rows(self) -> None:
        self.first_spare = self.spared

    def stores(self, age: int) -> bool:
        where, window = int(self.where[self._index(age)]), self.workspace.window
        if age >= CORRECTABLE_ROWS or where == 0:
            return False
        if where > 0:
            return window.pushed - where < window.size
        return -where > max(self.first_spare, self.spared - _SPARE_NUMBERS // self.row_length)

    def place(self, age: int) -> tuple[int, bool]:
        """A stored row's place in the window, and whether it had to be pushed there."""
        index, window = self._index(age), self.workspace.window
        where = int(self.where[index])
        if where < 0:
            _push_spare(self, -where - 1)
            self.where[index] = window.pushed
        return (int(self.where[index]) - 1) % window.capacity, where < 0

    def _index(self, age: int) -> int:
        return (self.learned - 1 - age) % CORRECTABLE_ROWS


@inner
def _spare_start(lessons: Lessons, number: int) -> int:
    return number % (_SPARE_NUMBERS // lessons.row_length) * lessons.row_length


@inner
def note_lesson(lessons: Lessons, work: Work, row: int) -> None:
    """Call for each row of the slice that is learned, once it has entered the window or not."""
    workspace, rows, index = lessons.workspace, lessons.workspace.rows, lessons.learned & CORRECTABLE_ROWS - 1
    lessons.learned += 1
    if not work.correctable[rows.step[row]]:
        return
    lessons.where_used = max(lessons.where_used, index + 1)
    if workspace.kept_for[row]:
        lessons.where[index] = workspace.window.pushed
        return
    values, start = rows.values[row], _spare_start(lessons, lessons.spared)
    for column in range(len(values)):
        lessons.spare[start + column] = values[column]
    lessons.spare[start + len(values)] = rows.label[row]
    lessons.spare_used = max(lessons.spare_used, start + lessons.row_length)
    lessons.spared += 1
    lessons.where[index] = -lessons.spared


@kernel
def _push_spare(lessons: Lessons, number: int) -> None:
    window, book, start = (
        lessons.workspace.window,
        lessons.workspace.scales.book,
        _spare_start(lessons, number),
    )
    values, codes = window.values[window.head], window.codes[window.head]
    for column in range(len(values)):
        values[column] = lessons.spare[start + column]
        codes[column] = 0 if lessons.text.is_text[column] else code_of(book, column, values[column])
    advance(window, int(lessons.spare[start + len(values)]))
