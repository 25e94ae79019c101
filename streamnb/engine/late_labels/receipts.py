"""What is kept of the latest labelled rows that have an id, so that a later label can correct theirs."""

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.key_index import NO_KEY, UsedPart
from streamnb.core.sections import Array, At, Axis, Length, Section
from streamnb.core.state import Ints, Ints2, State
from streamnb.engine.steps import NO_RECEIPT, Steps, attach_receipt
from streamnb.models.base import CORRECTABLE_ROWS

# Notes on a receipt. The join writes all but the last, which is the learner's: how many rows had been
# learned with this one, or `NOT_LEARNED`. Keys and counts are cut to `LOW_BITS`.
_KEY, SLOT, STAGE, LESSON = range(4)
LOW_BITS = 0x7FFF_FFFF
NOT_LEARNED = _REVOKED = -1
# The stage is the row's ticket while its label waits out `--delay`. An outdated label was corrected in a
# frozen run, and so only in the scores.
USED, OUTDATED = -1, -2
_RECEIPTS, _TICKETS = Axis("receipts"), Axis("tickets of receipts")


class Receipts(State):
    """A ring. The running scores keep their side of each receipt at the same place."""

    notes: Ints2
    issued: int
    used: int
    by_ticket: Ints  # a delayed row waits without its id
    tickets_used: int

    used_notes, used_tickets = UsedPart("notes", "used"), UsedPart("by_ticket", "tickets_used")

    section = Section(
        "receipts",
        1,
        issued=int,
        used=Length(_RECEIPTS),
        notes=At("used_notes", Array(np.int32, _RECEIPTS, LESSON + 1)),
        tickets_used=Length(_TICKETS),
        by_ticket=At("used_tickets", Array(np.int32, _TICKETS)),
    )

    def __init__(self) -> None:
        self.notes = np.zeros((CORRECTABLE_ROWS, LESSON + 1), np.int32)
        self.by_ticket = np.zeros(CORRECTABLE_ROWS, np.int32)

    def forget_label(self, slot: int) -> None:
        notes = self.used_notes
        stale = notes[:, SLOT] == slot
        notes[stale, _KEY], notes[stale, STAGE] = _REVOKED, USED


@inner
def issue(receipts: Receipts, steps: Steps, step: int, key: int, slot: int) -> int:
    """For a row that has this label. If the step does not use it, it waits under the step's ticket."""
    if key == NO_KEY or slot < 0:
        return NO_RECEIPT
    receipt = receipts.issued & CORRECTABLE_ROWS - 1
    receipts.issued += 1
    receipts.used = max(receipts.used, receipt + 1)
    notes = receipts.notes[receipt]
    notes[_KEY], notes[SLOT], notes[STAGE] = key & LOW_BITS, slot, USED
    if steps.slot[step] >= 0:
        attach_receipt(steps, step, receipt)
    else:
        place = steps.work.ticket[step] & CORRECTABLE_ROWS - 1
        notes[STAGE], receipts.by_ticket[place] = steps.work.ticket[step] & LOW_BITS, receipt
        receipts.tickets_used = max(receipts.tickets_used, place + 1)
    return receipt


@inner
def belongs_to(receipts: Receipts, receipt: int, key: int) -> bool:
    return bool(receipts.notes[receipt, _KEY] == key & LOW_BITS)


@inner
def delayed_receipt(receipts: Receipts, ticket: int) -> int:
    if receipts.tickets_used == 0:
        return NO_RECEIPT
    receipt = int(receipts.by_ticket[ticket & CORRECTABLE_ROWS - 1])
    return receipt if receipts.notes[receipt, STAGE] == ticket & LOW_BITS else NO_RECEIPT
