"""Working out the scores from a copy of the running sums."""

import math
from typing import NamedTuple

import numpy as np

from streamnb.core.state import Longs2
from streamnb.engine.scores.measures import ClassCounts, average_precision_and_auc, share
from streamnb.engine.scores.running import (
    ACTUAL,
    CHANCE,
    CLAIMED,
    CORRECT,
    DELAY,
    GUESS,
    MAJORITY_HIT,
    NO_CHANGE_HIT,
    RECENT,
    SERVED,
    TRUTH,
    RunningScores,
)
from streamnb.engine.stats import ClassQuality, Quality, Ranking, Scores

# Classes are lopsided when one of them has at least this share of the rows.
_LOPSIDED_SHARE = 0.85


class _Totals(NamedTuple):
    majority_hits: float
    no_change_hits: float
    loss: float
    delay: float


class ScoreSheet:
    """Shares nothing with the running scores, so any thread may read it later."""

    def __init__(self, running: RunningScores) -> None:
        self.names, self.positive_slot = tuple(running.book.names), running.positive_slot
        self.served, self.scored = running.served, running.scored
        self.per_class = running.per_class[: len(self.names)].copy()
        self.totals = _Totals(
            running.majority_hits,
            running.no_change_hits,
            running.loss - math.log(running.chances),
            running.delay,
        )
        self.guesses = running.guesses[: self.served].copy()
        self.scored_before = int(running.scored_before[self.served % RECENT])
        self.outcomes = running.outcomes[: self.scored].copy()
        self.tracked = running.tracked.tolist()
        self.histograms = running.histograms.copy()

    def scores(self) -> Scores:
        overall = self._quality(self.per_class, self.totals, self.scored, self.served, self.scored)
        truth, guess = self.outcomes[:, [TRUTH, GUESS]].astype(np.int64).T
        columns = {ACTUAL: truth, CLAIMED: guess, CORRECT: truth[truth == guess], SERVED: self.guesses}
        per_class = np.zeros_like(self.per_class)
        for column, slots in columns.items():
            per_class[:, column] = np.bincount(slots[slots >= 0], minlength=len(self.names))
        sums = self.outcomes.sum(axis=0)
        recent = self._quality(
            per_class,
            _Totals(
                sums[MAJORITY_HIT], sums[NO_CHANGE_HIT], -np.log(self.outcomes[:, CHANCE]).sum(), sums[DELAY]
            ),
            len(self.outcomes),
            len(self.guesses),
            self.scored - self.scored_before,
        )
        ranking = self._ranking()
        lopsided = ranking is not None and self.per_class[:, ACTUAL].max() >= _LOPSIDED_SHARE * self.scored
        return Scores(overall, recent, ranking, bool(lopsided))

    def _quality(self, per_class: Longs2, totals: _Totals, rows: int, served: int, covered: int) -> Quality:
        counts = _class_counts(per_class)
        classes = [
            ClassQuality(
                self.names[slot], actual, counts.precision(slot), counts.recall(slot), shown / max(served, 1)
            )
            for slot, (actual, shown) in enumerate(per_class[:, [ACTUAL, SERVED]].tolist())
            if actual or shown
        ]
        return Quality(
            rows=rows,
            accuracy=counts.accuracy(rows),
            majority_accuracy=share(totals.majority_hits, rows),
            no_change_accuracy=share(totals.no_change_hits, rows),
            kappa=counts.kappa(rows),
            log_loss=share(totals.loss, rows),
            label_delay_rows=share(totals.delay, rows),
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
