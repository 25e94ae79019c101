"""Whether models differ over several data sets: the Friedman test and Nemenyi's critical difference."""

from typing import NamedTuple

import numpy as np
from scipy import stats

from streamnb.core.state import Floats, Floats2

LEVEL = 0.05


class Friedman(NamedTuple):
    mean_ranks: Floats  # 1 is best
    statistic: float
    p_value: float
    critical_difference: float

    def groups(self) -> list[tuple[float, float]]:
        """The widest spans of mean rank within which no two models can be told apart."""
        ranks = np.sort(self.mean_ranks)
        reach = np.searchsorted(ranks, ranks + self.critical_difference, side="right") - 1
        widest = np.flatnonzero((np.diff(reach, prepend=-1) > 0) & (reach > np.arange(len(ranks))))
        return [(float(ranks[first]), float(ranks[reach[first]])) for first in widest]


def friedman(scores: Floats2) -> Friedman:
    """`scores` has a row for each data set and a column for each model. Higher is better."""
    sets, models = scores.shape
    ranks = stats.rankdata(-scores, axis=1)
    centred = ranks - (models + 1) / 2
    # This form allows for ties.
    spread = float((centred**2).sum())
    statistic = (models - 1) * float((centred.sum(axis=0) ** 2).sum()) / spread if spread else 0.0
    quantile = stats.studentized_range.ppf(1 - LEVEL, models, np.inf) / np.sqrt(2)
    return Friedman(
        ranks.mean(axis=0),
        statistic,
        float(stats.chi2.sf(statistic, models - 1)),
        float(quantile * np.sqrt(models * (models + 1) / (6 * sets))),
    )
