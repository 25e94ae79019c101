"""Working out the scores from a copy of the tally."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamnb.core.state import Longs, Longs2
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
    Tally,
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
    """Shares nothing with the tally, so any thread may read it later."""

    def __init__(self, tally: Tally, names: Sequence[str], positive_slot: int) -> None:
        self.names, self.positive_slot = tuple(names), positive_slot
        self.served, self.scored = tally.served, tally.scored
        self.per_class = tally.per_class[: len(names)].copy()
        self.totals = _Totals(
            tally.majority_hits, tally.no_change_hits, tally.loss - math.log(tally.chances), tally.delay
        )
        self.guesses = tally.guesses[: self.served].copy()
        self.scored_before = int(tally.scored_before[self.served % RECENT])
        self.outcomes = tally.outcomes[: self.scored].copy()
        self.tracked = tally.tracked.tolist()
        self.histograms = tally.histograms.copy()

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
        classes = [
            ClassQuality(name, actual, _share(hits, claimed), _share(hits, actual), shown / max(served, 1))
            for name, (actual, claimed, hits, shown) in zip(self.names, per_class.tolist(), strict=True)
            if actual or shown
        ]
        hits = float(per_class[:, CORRECT].sum())
        by_chance = float(per_class[:, ACTUAL].astype(float) @ per_class[:, CLAIMED]) / max(rows, 1)
        return Quality(
            rows=rows,
            accuracy=_share(hits, rows),
            majority_accuracy=_share(totals.majority_hits, rows),
            no_change_accuracy=_share(totals.no_change_hits, rows),
            kappa=_share(hits - by_chance, rows - by_chance),
            log_loss=_share(totals.loss, rows),
            label_delay_rows=_share(totals.delay, rows),
            label_coverage=_share(min(covered, served), served),
            classes=tuple(sorted(classes, key=lambda quality: -quality.rows)),
        )

    def _ranking(self) -> Ranking | None:
        actual = self.per_class[:, ACTUAL].tolist()
        slots = [self.positive_slot] if self.positive_slot >= 0 else self.tracked
        pairs = dict(zip(self.tracked, self.histograms.reshape(len(self.tracked), 2, -1), strict=True))
        slots = [slot for slot in slots if pairs[slot].any(axis=1).all()]
        if not slots:
            return None
        # Beside the commonest class, the one that matters is the next: a rarer one may be a stray label.
        slot = sorted(slots, key=lambda slot: -actual[slot])[:2][-1]
        others, own = pairs[slot]
        _, claimed, hits, _ = self.per_class[slot].tolist()
        return Ranking(
            self.names[slot],
            actual[slot] / self.scored,
            *average_precision_and_auc(own[::-1], others[::-1]),
            _share(hits, claimed),
            _share(hits, actual[slot]),
        )


def average_precision_and_auc(own: Longs, others: Longs) -> tuple[float, float]:
    """From counts per bin, highest probability first. Rows in one bin are ties."""
    found, mistaken = np.cumsum(own, dtype=float), np.cumsum(others, dtype=float)
    average_precision = own @ (found / np.maximum(found + mistaken, 1)) / found[-1]
    auc = others @ (found - own / 2) / (found[-1] * mistaken[-1])
    return float(average_precision), float(auc)


def _share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None
