"""The steps that a stretch of records turns into."""

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.cells import is_number
from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Ints, State
from streamnb.engine.counters import LABELLED, Ledger, remember
from streamnb.engine.roles.label_book import NO_LABEL, LabelBook
from streamnb.engine.roles.row_roles import RowRoles
from streamnb.models.base import Work


class Steps(State):
    """The model's `Work`, and what the engine needs beside it."""

    work: Work
    slot: Ints  # the label to score and learn
    row: Ints  # for a served step, its row in the input's batch
    entry: Ints  # its place in the pending store, or -1
    predicted: Ints  # out, for a served step

    def __init__(self, batch: Batch, steps: int, explain: bool) -> None:
        self.work = Work(batch, steps, 0, explain)
        self.slot, self.row, self.entry, self.predicted = np.full((4, steps), -1, np.int32)

    def make_room(self, classes: int) -> None:
        if self.work.probabilities.shape[1] != classes:
            self.work.probabilities = np.empty((len(self.slot), classes))


@kernel
def plan_inline(steps: Steps, rows: RowRoles, ledger: Ledger, start: int, stop: int, serve: bool) -> None:
    """One step per row, on the input's own batch: for rows of which none waits."""
    for row in range(start, stop):
        steps.slot[row], steps.row[row] = rows.label[row], row
        steps.work.serve[row] = serve and not rows.label_only[row]
        if rows.label_only[row]:
            ledger.late_labels += 1
        elif serve:
            ledger.predictions += 1
            remember(ledger, rows.id_key[row], LABELLED)
        else:
            ledger.unserved += 1


@kernel
def assign_classes(steps: Steps, book: LabelBook, ledger: Ledger, start: int, stop: int, learn: bool) -> int:
    """Turn slots into classes. Returns the first step whose label has no class yet, or else `stop`."""
    for step in range(start, stop):
        slot = steps.slot[step] if learn else NO_LABEL
        steps.work.label[step] = -1
        if slot != NO_LABEL:
            ledger.learned += 1
            if book.class_of[slot] < 0:
                return step
            steps.work.label[step] = book.class_of[slot]
    return stop


@inner
def add_step(steps: Steps, row: int, slot: int, entry: int, ticket: int) -> None:
    step = steps.work.batch.rows
    steps.row[step], steps.slot[step], steps.entry[step] = row, slot, entry
    steps.work.serve[step], steps.work.ticket[step] = row >= 0, ticket
    steps.work.batch.rows += 1


@inner
def copy_row(source: Batch, row: int, work: Work, text_end: int) -> int:
    """Write a row after the last one of `work`. Returns the new end of its text, or -1 for no room."""
    # Only an explanation needs a number's spelling.
    batch, spells_numbers = work.batch, len(work.evidence.weight) > 0
    first, last = source.offsets[row], source.offsets[row + 1]
    place = batch.offsets[batch.rows]
    if place + last - first > len(batch.column):
        return -1
    for cell in range(first, last):
        batch.column[place], batch.kind[place] = source.column[cell], source.kind[cell]
        batch.value[place], batch.start[place] = source.value[cell], text_end
        if spells_numbers or not is_number(source.value[cell]):
            if text_end + source.end[cell] - source.start[cell] > len(batch.text):
                return -1
            for position in range(source.start[cell], source.end[cell]):
                batch.text[text_end] = source.text[position]
                text_end += 1
        batch.end[place] = text_end
        place += 1
    batch.offsets[batch.rows + 1] = place
    return text_end
