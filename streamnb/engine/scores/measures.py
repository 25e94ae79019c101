"""The formulas of the scores, for a running job and for `evaluate` alike. None stands for undefined."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamnb.core.state import Longs

# Probabilities are published with six decimals, so none counts as less than one part in so many.
CERTAIN = 1_000_000


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


class ClassCounts(NamedTuple):
    """Per class: its rows, the rows that were predicted as it, and those that are both."""

    actual: Longs
    claimed: Longs
    correct: Longs

    def accuracy(self, rows: int) -> float | None:
        return share(self.correct.sum(), rows)

    def kappa(self, rows: int) -> float | None:
        by_chance = float(self.actual.astype(float) @ self.claimed) / max(rows, 1)
        return share(self.correct.sum() - by_chance, rows - by_chance)

    def macro_f1(self) -> float | None:
        either = self.actual + self.claimed
        return share((2 * self.correct[either > 0] / either[either > 0]).sum(), int((either > 0).sum()))

    def precision(self, label: int) -> float | None:
        return share(self.correct[label], self.claimed[label])

    def recall(self, label: int) -> float | None:
        return share(self.correct[label], self.actual[label])

    def rare_class(self, labels: Sequence[int]) -> int:
        """Beside the commonest of these, the one that matters is the next: a rarer may be a stray label."""
        return sorted(labels, key=lambda label: -self.actual[label])[:2][-1]


def average_precision_and_auc(own: Longs, others: Longs) -> tuple[float, float]:
    """From counts per bin, highest probability first. Rows in one bin are ties."""
    found, mistaken = np.cumsum(own, dtype=float), np.cumsum(others, dtype=float)
    average_precision = own @ (found / np.maximum(found + mistaken, 1)) / found[-1]
    auc = others @ (found - own / 2) / (found[-1] * mistaken[-1])
    return float(average_precision), float(auc)
