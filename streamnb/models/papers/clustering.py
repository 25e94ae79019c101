"""Bayesian clustering of an unlabelled stream."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np

from streamnb.core.sections import RANDOM_STATE, Array, Section
from streamnb.core.state import Longs
from streamnb.models.base import ModelOptions, ModelReport, Work
from streamnb.models.encoding.binning import Binning
from streamnb.models.papers.mixture import Mixture, score_and_learn
from streamnb.models.papers.planned import PlannedModel, lots
from streamnb.models.parameters import Range

_NAMES = 64
_SAMPLE_ROWS = 400
_SAMPLE_CELLS = 1 << 17
_SMALLEST_CLUSTER = 8
_REFITS = 4
_PATIENCE = 16
_MOST_STEPS = 200


class Clustering(PlannedModel):
    """A step refits the clusters on a sample of the window, and tries one more or one fewer.

    A cluster keeps its name while it moves, and a name is used again only when all others have been.
    """

    supervised = False
    parameter_ranges: ClassVar = {"clusters": Range(16, 1, _NAMES), "threshold": Range(math.nan, 0.0, 10.0)}
    period = 512
    explains_as_it_scores = True
    section = Section(
        "clustering", 1, last_used=Array(np.int64, _NAMES), steps=int, last_change=int, random=RANDOM_STATE
    )

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.mixture = Mixture(self.book)
        self.random = np.random.default_rng(options.seed % 2**64)
        self.last_used = np.full(_NAMES, -1)
        self.steps, self.last_change = 0, 0
        self.class_room, self.rows.classes = _NAMES, 1
        self.rows.resize(0, _NAMES)
        self._by_component = np.zeros(_NAMES)

    def make_binning(self) -> Binning:
        return Binning(16)

    def _sample(self) -> Longs:
        """It changes slowly, so that its rows carry the clusters from step to step."""
        places = self.window.places()
        return places[
            lots(places) * len(places) < min(_SAMPLE_ROWS, _SAMPLE_CELLS // max(self.book.width, 1))
        ]

    def rebuild(self) -> None:
        places = self._sample()
        self.mixture.measure_columns()
        self.mixture.fit(self.window, places, self.window.label[places].astype(np.int64))

    def restored(self) -> None:
        super().restored()
        self.mixture.restored()

    def abandon_round(self) -> None:
        self.steps = self.last_change = 0

    def plan_step(self) -> bool:
        places = self._sample()
        if not len(places):
            return True
        names, merit = self._refine(places, self.window.label[places].astype(np.int64), 1)
        self.steps += 1
        proposal = self._open(places, names) if self.steps % 3 else self._close(places, names)
        if proposal is not None:
            proposal, new_merit = self._refine(places, proposal, _REFITS)
            if new_merit > merit:
                self.last_change = self.steps if set(proposal) != set(names) else self.last_change
                names = _inherit_names(names, proposal)
        self.window.label[places] = names
        self.mixture.fit(self.window, places, names)
        self.last_used[self.mixture.names] = self.window.pushed
        self.rows.classes = max(self.classes, int(self.mixture.names[-1]) + 1)
        if self.steps - self.last_change == _PATIENCE or self.steps == _MOST_STEPS:
            self.abandon_round()
        return self.steps == 0

    def _refine(self, places: Longs, names: Longs, refits: int) -> tuple[Longs, float]:
        """Fit and reassign in turn. The merit is the joint log-likelihood, less BIC's penalty."""
        mixture = self.mixture
        for _ in range(refits):
            mixture.fit(self.window, places, names)
            scores = mixture.scores(self.window, places)
            sizes = mixture.counts.classes
            scores[:, sizes < min(_SMALLEST_CLUSTER, sizes.max())] = -np.inf
            best = scores.argmax(axis=1)
            before, names = names, mixture.names[best]
            if (before == names).all():
                break
        free_values = np.maximum(mixture.counts.values - 1, 0) @ mixture.counted
        parameters = np.count_nonzero(np.bincount(best)) * (1 + 2 * len(mixture.numeric) + free_values)
        return names, float(scores[np.arange(len(best)), best].sum() - parameters * math.log(len(places)) / 2)

    def _open(self, places: Longs, names: Longs) -> Longs | None:
        """A row becomes a centre, and gathers the rows within the threshold."""
        if len(self.mixture.names) >= self.parameters["clusters"] or len(places) < 4 * _SMALLEST_CLUSTER:
            return None
        centre = int(self.random.integers(len(places)))
        distances = self.mixture.distances(self.window, places, centre)
        threshold = self.parameters["threshold"]
        if math.isnan(threshold):
            fellows = np.sort(distances[names == names[centre]])
            threshold = fellows[
                min(max(len(fellows) >> int(self.random.integers(1, 4)), _SMALLEST_CLUSTER), len(fellows) - 1)
            ]
        self.last_used[self.mixture.names] = self.window.pushed
        return np.where(distances <= threshold, self.last_used.argmin(), names)

    def _close(self, places: Longs, names: Longs) -> Longs | None:
        """The rows of one cluster go to their next likeliest."""
        mixture = self.mixture
        if len(mixture.names) == 1:
            return None
        scores = mixture.scores(self.window, places)
        scores[:, self.steps // 3 % len(mixture.names)] = -np.inf
        heirs: Longs = mixture.names[scores.argmax(axis=1)]
        return heirs

    def score_and_learn(self, work: Work) -> None:
        score_and_learn(
            self.mixture, self.window, self.rows, self.encoder.columns.key, work, self._by_component
        )

    def report(self) -> ModelReport:
        sizes = self.mixture.counts.classes
        shares = zip(self.mixture.names.tolist(), (sizes / max(sizes.sum(), 1)).tolist(), strict=True)
        return replace(
            super().report(), details={"shares": {f"cluster-{name}": share for name, share in shares}}
        )


def _inherit_names(old: Longs, new: Longs) -> Longs:
    """Each new cluster takes the old name with which it shares most rows, if no other shares more."""
    shared = np.bincount(new * _NAMES + old, minlength=_NAMES * _NAMES)
    heirs: dict[int, int] = {}
    pairs = np.flatnonzero(shared)
    for pair in pairs[np.argsort(-shared[pairs], kind="stable")].tolist():
        cluster, name = divmod(pair, _NAMES)
        if cluster not in heirs and name not in heirs.values():
            heirs[cluster] = name
    clusters = np.unique(new).tolist()
    spare = [name for name in clusters if name not in heirs.values()]
    renamed = np.zeros(_NAMES, np.int64)
    renamed[clusters] = [heirs[cluster] if cluster in heirs else spare.pop() for cluster in clusters]
    return renamed[new]
