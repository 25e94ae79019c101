"""The scores' side of each receipt: what it takes to score a served prediction against another label."""

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.key_index import UsedPart
from streamnb.core.sections import Array, At, Axis, Length, Section
from streamnb.core.state import Ints, Shorts2, Singles2, State
from streamnb.engine.roles.label_book import NO_LABEL
from streamnb.models.base import CORRECTABLE_ROWS

# So many classes have a histogram of their probabilities: the first ones seen, and `--positive`.
TRACKED = 4
# Columns of `slots`: the label that came first, the prediction, the present label and the two baselines.
# Then comes each tracked slot's bin. `chances` has the first two of these, and then the tracked slots'.
FIRST, CLAIM, PRESENT, MAJORITY, LAST_LABEL, BIN = range(6)
TRACKED_CHANCE = CLAIM + 1
UNCOUNTED = -1  # in place of a bin
_RECEIPTS = Axis("scored receipts")


class Served(State):
    slots: Shorts2
    chances: Singles2
    number: Ints  # the low half of how many rows had been scored before it
    used: int

    used_slots, used_chances, used_number = (
        UsedPart(name, "used") for name in ("slots", "chances", "number")
    )

    section = Section(
        "scores.served",
        1,
        used=Length(_RECEIPTS),
        slots=At("used_slots", Array(np.int16, _RECEIPTS, BIN + TRACKED)),
        chances=At("used_chances", Array(np.float32, _RECEIPTS, TRACKED_CHANCE + TRACKED)),
        number=At("used_number", Array(np.int32, _RECEIPTS)),
    )

    def __init__(self) -> None:
        self.slots = np.zeros((CORRECTABLE_ROWS, BIN + TRACKED), np.int16)
        self.chances = np.zeros((CORRECTABLE_ROWS, TRACKED_CHANCE + TRACKED), np.float32)
        self.number = np.zeros(CORRECTABLE_ROWS, np.int32)

    def restart_track(self, track: int, counted: bool) -> None:
        """Its histogram begins again: with the earlier rows at probability 0, or without them."""
        self.used_slots[:, BIN + track] = 0 if counted else UNCOUNTED
        self.used_chances[:, TRACKED_CHANCE + track] = 0


@inner
def open_receipt(served: Served, receipt: int, truth: int) -> None:
    """The row has met its label. It stands as a null prediction until `note_score`."""
    served.slots[receipt, PRESENT], served.slots[receipt, CLAIM] = truth, NO_LABEL
    served.used = max(served.used, receipt + 1)


@inner
def note_score(served: Served, receipt: int, number: int, guess: int, baselines: int) -> None:
    slots = served.slots[receipt]
    slots[FIRST], slots[CLAIM], served.number[receipt] = slots[PRESENT], guess, number
    slots[MAJORITY], slots[LAST_LABEL] = (baselines >> 16) - 1, (baselines & 0xFFFF) - 1
