"""Working out the scores from a copy of the running sums."""

import math

import numpy as np

from streamnb.core.state import Floats, Ints, Longs, Longs2
from streamnb.engine.scores.marks import (
    ACTUAL,
    CLAIMED,
    CORRECT,
    DELAYS,
    LOSS,
    MAJORITY_HITS,
    NO_CHANGE_HITS,
    ROWS,
)
from streamnb.engine.scores.measures import ClassCounts, average_precision_and_auc, share
from streamnb.engine.scores.running import (
    CHANCE,
    DELAY,
    GUESS,
    MAJORITY_HIT,
    NO_CHANGE_HIT,
    RECENT,
    SERVED,
    TRUTH,
    RunningScores,
    recent_mark,
)
from streamnb.engine.stats import ClassQuality, Quality, Ranking, Scores

# Classes are lopsided when one of them has at least this share of the rows.
_LOPSIDED_SHARE = 0.85


class ScoreSheet:
    """Shares nothing with the running scores, so any thread may read it later."""

    def __init__(self, running: RunningScores) -> None:
        marks, mark = running.marks, recent_mark(running)
        self.names, self.positive_slot = tuple(running.book.names), marks.positive_slot
        self.served, self.labelled, self.scored = running.served, running.labelled, running.scored
        self.per_class = running.per_class[: len(self.names)].copy()
        loss = running.loss - math.log(running.chances)
        self.sums = np.array(
            [self.scored, running.majority_hits, running.no_change_hits, loss, running.delay]
        )
        self.guesses = running.guesses[: self.served].copy()
        self.labelled_before = int(running.labelled_before[self.served % RECENT])
        self.outcomes = running.outcomes[: self.scored].copy()
        self.marked_counts, self.marked_sums = marks.counts_at(mark).copy(), marks.sums[mark].copy()
        self.tracked = running.tracked.tolist()
        self.histograms = running.histograms.copy()

    def scores(self) -> Scores:
        overall = self._quality(
            self.per_class, self.sums, self.per_class[:, SERVED], self.served, self.labelled
        )
        recent = self._quality(
            *self._recent(),
            self._tally(self.guesses),
            len(self.guesses),
            self.labelled - self.labelled_before,
        )
        ranking = self._ranking()
        lopsided = ranking is not None and self.per_class[:, ACTUAL].max() >= _LOPSIDED_SHARE * self.scored
        return Scores(overall, recent, ranking, bool(lopsided))

    def _recent(self) -> tuple[Longs2, Floats]:
        """The counts per class and the sums: since the mark, or of the ring if that reaches further."""
        if self.scored - self.marked_sums[ROWS] > RECENT:
            return self.per_class[:, : CORRECT + 1] - self.marked_counts, self.sums - self.marked_sums
        truth, guess = self.outcomes[:, [TRUTH, GUESS]].astype(np.int64).T
        per_class = np.column_stack([self._tally(slots) for slots in (truth, guess, truth[truth == guess])])
        sums, loss = self.outcomes.sum(axis=0), -np.log(self.outcomes[:, CHANCE]).sum()
        return per_class, np.array([len(truth), sums[MAJORITY_HIT], sums[NO_CHANGE_HIT], loss, sums[DELAY]])

    def _tally(self, slots: Ints | Longs) -> Longs:
        return np.bincount(slots[slots >= 0], minlength=len(self.names))

    def _quality(self, per_class: Longs2, sums: Floats, guessed: Longs, served: int, covered: int) -> Quality:
        counts, rows = _class_counts(per_class), int(sums[ROWS])
        classes = [
            ClassQuality(
                self.names[slot], actual, counts.precision(slot), counts.recall(slot), shown / max(served, 1)
            )
            for slot, (actual, shown) in enumerate(zip(counts.actual.tolist(), guessed.tolist(), strict=True))
            if actual or shown
        ]
        return Quality(
            rows=rows,
            accuracy=counts.accuracy(rows),
            majority_accuracy=share(sums[MAJORITY_HITS], rows),
            no_change_accuracy=share(sums[NO_CHANGE_HITS], rows),
            kappa=counts.kappa(rows),
            log_loss=share(sums[LOSS], rows),
            label_delay_rows=share(sums[DELAYS], rows),
            label_coverage=share(min(covered, served), served),
            classes=tuple(sorted(classes, key=lambda quality: -quality.rows)),
        )

    def _ranking(self) -> Ranking | None:
        counts = _class_counts(self.per_class)
        slots = [self.positive_slot] if self.positive_slot >= 0 else self.tracked
        pairs = dict(zip(self.tracked, self.histograms.reshape(len(self.tracked), 2, -1), strict=True))
        slots = [slot for slot in slots if pairs[slot].any(axis=1).all()]
        if not slots:
            return None
        slot = counts.rare_class(slots)
        others, own = pairs[slot]
        return Ranking(
            self.names[slot],
            int(counts.actual[slot]) / self.scored,
            *average_precision_and_auc(own[::-1], others[::-1]),
            counts.precision(slot),
            counts.recall(slot),
        )


def _class_counts(per_class: Longs2) -> ClassCounts:
    return ClassCounts(per_class[:, ACTUAL], per_class[:, CLAIMED], per_class[:, CORRECT])
