"""Which columns the rows have, so that a label with fields of its own does not pass for a row."""

from streamnb.core import limits
from streamnb.core.kernel import inner
from streamnb.core.key_index import KeyIndex, add, find
from streamnb.core.sections import Section
from streamnb.core.state import State
from streamnb.engine.roles.row_roles import RowRoles, is_feature

# Notes on a column: how many of the counted rows had it, and what else is known of it.
_ROWS, _CAME_WITH = range(2)
_UNKNOWN, _LATE_LABEL, _UNLABELLED_ROW = range(3)
# The counts are halved at so many rows, to follow a change of columns.
_MEMORY = 1_024
# What a record has that rows have not: nothing, a column never seen, or one that late labels have had.
NO_FIELD, NEW_FIELD, LABEL_FIELD = range(3)


class RowColumns(State):
    columns: KeyIndex
    rows: int
    squares: int  # the sum of the squared counts

    section = Section("row_columns", 1, columns=KeyIndex.fields(notes=2), rows=int, squares=int)

    def __init__(self) -> None:
        self.columns = KeyIndex(limits.COLUMNS, 2)


@inner
def _starts_feature(roles: RowRoles, row: int, cell: int) -> bool:
    """An array is one feature."""
    batch = roles.batch
    repeats = cell > batch.offsets[row] and batch.column[cell] == batch.column[cell - 1]
    return not repeats and is_feature(roles.columns, batch, cell)


@inner
def _entry_for(columns: KeyIndex, key: int) -> int:
    entry = find(columns, key)
    if entry < 0:
        entry = add(columns, key)
        columns.notes[entry, _ROWS], columns.notes[entry, _CAME_WITH] = 0, _UNKNOWN
    return entry


@inner
def _is_usual(known: RowColumns, entry: int) -> bool:
    return entry >= 0 and 4 * int(known.columns.notes[entry, _ROWS]) > known.rows


@inner
def forget_rows(known: RowColumns) -> None:
    for entry in range(known.columns.used):
        known.columns.notes[entry, _ROWS] = 0
    known.rows = known.squares = 0


@inner
def count_row(known: RowColumns, roles: RowRoles, row: int, labelled: bool) -> None:
    batch, notes = roles.batch, known.columns.notes
    if known.rows == _MEMORY:
        known.rows, known.squares = _MEMORY // 2, 0
        for entry in range(known.columns.used):
            notes[entry, _ROWS] = (notes[entry, _ROWS] + 1) >> 1
            known.squares += notes[entry, _ROWS] * notes[entry, _ROWS]
    known.rows += 1
    for cell in range(batch.offsets[row], batch.offsets[row + 1]):
        if _starts_feature(roles, row, cell):
            entry = _entry_for(known.columns, batch.column[cell])
            known.squares += 2 * notes[entry, _ROWS] + 1
            notes[entry, _ROWS] += 1
            if not labelled:
                notes[entry, _CAME_WITH] = _UNLABELLED_ROW


@inner
def note_label_fields(known: RowColumns, roles: RowRoles, row: int) -> None:
    """The record is a late label."""
    batch, notes = roles.batch, known.columns.notes
    for cell in range(batch.offsets[row], batch.offsets[row + 1]):
        if known.rows and _starts_feature(roles, row, cell):
            entry = _entry_for(known.columns, batch.column[cell])
            if notes[entry, _CAME_WITH] == _UNKNOWN and not _is_usual(known, entry):
                notes[entry, _CAME_WITH] = _LATE_LABEL


@inner
def compare_to_rows(known: RowColumns, roles: RowRoles, row: int) -> tuple[int, float]:
    """The kind of field that it has of its own, and what share of a typical row's columns it has."""
    batch, notes = roles.batch, known.columns.notes
    field, shared = NO_FIELD, 0
    for cell in range(batch.offsets[row], batch.offsets[row + 1]):
        if _starts_feature(roles, row, cell):
            entry = find(known.columns, batch.column[cell])
            if entry >= 0 and notes[entry, _CAME_WITH] == _LATE_LABEL and not _is_usual(known, entry):
                field = LABEL_FIELD
            elif entry < 0 or notes[entry, _ROWS] == 0:
                field = max(field, NEW_FIELD)
            else:
                shared += notes[entry, _ROWS]
    # Sparse rows, such as counts of words, have no typical columns.
    alike = 2 * known.squares > known.rows * known.rows
    return field, shared * known.rows / known.squares if alike else 1.0
