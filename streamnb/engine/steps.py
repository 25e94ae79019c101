"""What the model is to do: each step predicts a row, learns one, does both, or corrects a label."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamnb.core.batch import Batch
from streamnb.core.cells import is_number
from streamnb.core.kernel import inner
from streamnb.core.state import Floats2, Ints, State
from streamnb.engine.roles.label_book import NO_LABEL
from streamnb.models.base import Work

NO_RECEIPT = -1


class Steps(State):
    """The model's `Work`, and what the engine needs beside it."""

    work: Work
    slot: Ints  # the label to score and learn
    row: Ints  # for a served step, its row in the input's batch
    entry: Ints  # its place among the waiting rows, or -1
    predicted: Ints  # out, for a served step
    receipt: Ints  # under which the step's label can be corrected, or is
    correction: Ints  # the slot to put in its place, for a step that does nothing else

    def __init__(self, batch: Batch, steps: int, explain: bool) -> None:
        self.work = Work(batch, steps, 0, explain)
        self.slot, self.row, self.entry, self.predicted = np.full((4, steps), -1, np.int32)
        self.receipt, self.correction = np.full((2, steps), -1, np.int32)
        # The first step's probabilities, which are quicker to read this way.
        self.first_answer = np.zeros(0).data

    def make_room(self, classes: int) -> None:
        if self.work.probabilities.shape[1] != classes:
            self.work.probabilities = np.empty((len(self.slot), classes))
            self.first_answer = self.work.probabilities[:1].ravel().data

    def probabilities(self, steps: NDArray[np.intp], classes: int) -> Floats2:
        """A copy of those of some served steps."""
        return np.ascontiguousarray(self.work.probabilities.take(steps, axis=0)[:, :classes])


class Span(NamedTuple):
    """The steps from `start` up to `stop`."""

    steps: Steps
    start: int
    stop: int

    def served(self) -> NDArray[np.intp]:
        served = self.steps.work.serve[self.start : self.stop].nonzero()[0]
        if self.start:
            served += self.start
        return served


@inner
def add_step(steps: Steps, row: int, slot: int, entry: int, ticket: int) -> None:
    step = steps.work.batch.rows
    steps.row[step], steps.slot[step], steps.entry[step] = row, slot, entry
    steps.work.serve[step], steps.work.ticket[step] = row >= 0, ticket
    steps.correction[step] = NO_LABEL
    attach_receipt(steps, step, NO_RECEIPT)
    steps.work.batch.rows += 1


@inner
def attach_receipt(steps: Steps, step: int, receipt: int) -> None:
    steps.receipt[step], steps.work.correctable[step] = receipt, receipt != NO_RECEIPT


@inner
def add_correction(steps: Steps, receipt: int, slot: int) -> None:
    batch = steps.work.batch
    step = batch.rows
    batch.offsets[step + 1] = batch.offsets[step]
    add_step(steps, -1, NO_LABEL, -1, -1)
    steps.receipt[step], steps.correction[step] = receipt, slot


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
