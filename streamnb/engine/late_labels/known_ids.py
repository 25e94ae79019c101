"""The ids that no row waits under: those whose row has left, and those whose label came first."""

import numpy as np

from streamnb.core import limits
from streamnb.core.kernel import inner
from streamnb.core.key_index import NO_KEY, KeyIndex, add, find
from streamnb.core.sections import Section
from streamnb.core.state import State
from streamnb.engine.counters import Counters
from streamnb.engine.late_labels.receipts import Receipts, issue
from streamnb.engine.roles.label_book import NO_LABEL
from streamnb.engine.steps import NO_RECEIPT, Steps

# How a row ended.
LABELLED, EXPIRED, SAMPLED_OUT = range(3)
# The note on a finished id holds that, then its label's slot plus one, then its receipt.
_OUTCOME_BITS, _SLOT_BITS = 2, limits.CLASSES.bit_length()
# Notes on an early label.
EARLY_SLOT, EARLY_ROW = range(2)
# Early labels are looked over each time so many rows have been predicted, and get at least as long to join.
SWEEP_ROWS = 100_000
# Labels at the start of a source are taken for old reports only once so many rows have claimed none of them.
TRIAL_ROWS = 8_192
TRIAL_WAITS = 0.5


class KnownIds(State):
    counters: Counters
    finished: KeyIndex  # the latest ids that no longer wait, each with how it ended
    receipts: Receipts
    early: KeyIndex  # labels that wait for their row
    # The early labels before this entry were overtaken: a label that came after them has met its row.
    overtaken: int
    # Where that mark stood at an earlier sweep, and when, in waits.
    overtaken_earlier: int
    marked_at: float
    # The early labels before this entry came before any that has met its row. -1 until one has.
    first_met: int
    last_early_join: int
    next_sweep: int
    most_early: int

    section = Section(
        "known_ids",
        2,
        finished=KeyIndex.fields(notes=1),
        early=KeyIndex.fields(notes=2),
        overtaken=int,
        overtaken_earlier=int,
        marked_at=float,
        first_met=int,
        last_early_join=int,
        next_sweep=int,
    )

    def __init__(self, counters: Counters, receipts: Receipts) -> None:
        self.counters = counters
        self.finished = KeyIndex(limits.REMEMBERED_IDS, 1)
        self.receipts = receipts
        self.most_early = limits.EARLY_LABELS
        self.early = KeyIndex(self.most_early * 9 // 8, 2)
        self.next_sweep = SWEEP_ROWS
        self.first_met = -1

    def restored(self) -> None:
        self.finished.relink()
        self.early.relink()

    def forget_label(self, slot: int) -> None:
        self.receipts.forget_label(slot)
        labels = self.early.used_notes[:, EARLY_SLOT]
        labels[labels == slot] = NO_LABEL

    def early_room(self, waits_passed: float) -> int:
        """How many more labels can come before one is given up that may yet meet its row.

        A source may begin with more reports for rows before our time than there is room for. That none at all
        has met its row counts only where silence is a label: elsewhere `waits_passed` is zero.
        """
        room, eighth = self.most_early - self.counters.early_waiting, self.most_early // 8
        old_reports = self.first_met > eighth or (self.first_met < 0 and waits_passed >= TRIAL_WAITS)
        return max(room + eighth * (old_reports and self.counters.predictions >= TRIAL_ROWS), 0)

    def tidy_early(self) -> None:
        """Close the gaps that joined labels left, and past the limit give up the oldest eighth."""
        entries = np.flatnonzero(self.early.used_keys)
        self._keep_early(entries[len(entries) // 8 :] if len(entries) > self.most_early else entries)

    def sweep_early(self, waits: float) -> None:
        """Give up labels whose rows will not come, but only once they keep a source of labels waiting.

        Age alone does not tell: a file of rare labels runs millions of rows ahead of the input. Nor does
        being overtaken, until a whole wait later. `waits` is the time in waits, or NaN without one.
        """
        now = self.counters.predictions
        self.next_sweep = now + SWEEP_ROWS
        given_up = self.first_met if self.first_met > self.most_early // 8 else 0
        if not abs(waits - self.marked_at) < 1:
            given_up = max(given_up, self.overtaken_earlier)
            self.overtaken_earlier, self.marked_at = self.overtaken, waits
        if self.counters.early_waiting < self.most_early * 0.9:
            return
        entries = np.flatnonzero(self.early.used_keys)
        age = (now - self.early.notes[entries, EARLY_ROW].astype(np.int64)) & 0xFFFF_FFFF
        stuck = now - self.last_early_join >= 2 * SWEEP_ROWS
        self._keep_early(entries[(age < SWEEP_ROWS) | ((entries >= given_up) & (not stuck))])

    def _keep_early(self, entries: np.typing.NDArray[np.intp]) -> None:
        self.counters.unmatched_labels += self.counters.early_waiting - len(entries)
        self.counters.early_waiting = len(entries)
        self.overtaken = int(np.searchsorted(entries, self.overtaken))
        self.overtaken_earlier = int(np.searchsorted(entries, self.overtaken_earlier))
        if self.first_met > 0:
            self.first_met = int(np.searchsorted(entries, self.first_met))
        self.early.keep(entries)


@inner
def note_met(ids: KnownIds, entry: int) -> None:
    """A label has met its row. `entry` is its place among the early labels, or would have been."""
    if ids.first_met < 0 or entry < ids.first_met:
        ids.first_met = entry


@inner
def pack_ending(outcome: int, slot: int, receipt: int) -> int:
    return outcome | (slot + 1 | receipt << _SLOT_BITS) << _OUTCOME_BITS


@inner
def unpack_ending(note: int) -> tuple[int, int, int]:
    """The slot is `NO_LABEL` for a row that took none, and then there is no receipt."""
    rest = note >> _OUTCOME_BITS
    return note & (1 << _OUTCOME_BITS) - 1, (rest & (1 << _SLOT_BITS) - 1) - 1, rest >> _SLOT_BITS


@inner
def finish(ids: KnownIds, steps: Steps, step: int, key: int, outcome: int, slot: int) -> None:
    """`remember`, for a row that may have a label to correct."""
    receipt = issue(ids.receipts, steps, step, key, slot)
    remember(ids, key, outcome if receipt == NO_RECEIPT else pack_ending(outcome, slot, receipt))


@inner
def remember(ids: KnownIds, key: int, outcome: int) -> None:
    if key != NO_KEY:
        entry = find(ids.finished, key)
        if entry < 0:
            entry = add(ids.finished, key)
        else:
            ids.counters.reused_ids += 1
        ids.finished.notes[entry, 0] = outcome
