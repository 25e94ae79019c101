"""What became of each record and each id."""

import numpy as np

from streamnb.core import limits
from streamnb.core.kernel import inner
from streamnb.core.key_index import NO_KEY, KeyIndex, add, find
from streamnb.core.state import State

# How a row ended.
LABELLED, EXPIRED, SAMPLED_OUT = range(3)
# Notes on an early label.
EARLY_SLOT, EARLY_ROW = range(2)
# Early labels are looked over each time so many rows have been predicted, and get at least as long to join.
SWEEP_ROWS = 100_000


@inner
def rows_since(now: int, then: int) -> int:
    """Notes hold only the low half of a count, which is enough to tell how far it has moved on."""
    return (now - then) & 0xFFFF_FFFF


class Ledger(State):
    """The counters are those of `stats.Counts`."""

    predictions: int
    late_labels: int
    refused: int
    unserved: int  # rows that were only learned, as in cross-validation
    learned: int
    default_labels: int
    expired_labels: int
    repeated_labels: int
    corrected_labels: int
    early_labels: int
    unmatched_labels: int
    sampled_out_labels: int
    early_waiting: int
    expired_rows: int
    replaced_rows: int
    sampled_out: int
    reused_ids: int
    resent: int  # late labels that came as the whole row

    finished: KeyIndex  # the latest ids that no longer wait, each with how it ended
    early: KeyIndex  # labels that wait for their row
    # The early labels before this entry were overtaken: a label that came after them has met its row.
    overtaken: int
    last_early_join: int
    next_sweep: int
    most_early: int

    unsaved = ("most_early",)

    def __init__(self) -> None:
        self.finished = KeyIndex(limits.REMEMBERED_IDS, 1)
        self.most_early = limits.EARLY_LABELS
        self.early = KeyIndex(self.most_early * 9 // 8, 2)
        self.next_sweep = SWEEP_ROWS

    @property
    def rows(self) -> int:
        return self.predictions + self.late_labels + self.refused + self.unserved

    def tidy_early(self) -> None:
        """Close the gaps that joined labels left, and past the limit give up the oldest eighth."""
        entries = np.flatnonzero(self.early.used_keys)
        self._keep_early(entries[len(entries) // 8 :] if len(entries) > self.most_early else entries)

    def sweep_early(self) -> None:
        """Give up labels whose rows will not come, but only once they keep a source of labels waiting.

        Age alone does not tell: a file of rare labels runs millions of rows ahead of the input.
        """
        self.next_sweep = self.predictions + SWEEP_ROWS
        if self.early_waiting < self.most_early * 0.9:
            return
        entries = np.flatnonzero(self.early.used_keys)
        age = (self.predictions - self.early.notes[entries, EARLY_ROW].astype(np.int64)) & 0xFFFF_FFFF
        stuck = self.predictions - self.last_early_join >= 2 * SWEEP_ROWS
        self._keep_early(entries[(age < SWEEP_ROWS) | ((entries >= self.overtaken) & (not stuck))])

    def _keep_early(self, entries: np.typing.NDArray[np.intp]) -> None:
        self.unmatched_labels += self.early_waiting - len(entries)
        self.early_waiting = len(entries)
        self.overtaken = int(np.searchsorted(entries, self.overtaken))
        self.early.keep(entries)


@inner
def remember(ledger: Ledger, key: int, outcome: int) -> None:
    if key != NO_KEY:
        entry = find(ledger.finished, key)
        if entry < 0:
            entry = add(ledger.finished, key)
        else:
            ledger.reused_ids += 1
        ledger.finished.notes[entry, 0] = outcome
