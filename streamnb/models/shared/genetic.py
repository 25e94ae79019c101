"""A genetic search over bit masks, with the adaptive rates of Srinivas and Patnaik (1994)."""

import numpy as np

from streamnb.core.saved import Saved
from streamnb.core.sections import RANDOM_STATE, Array, At, Axis, Section
from streamnb.core.state import Bools, Floats

_GENERATIONS_LISTED = 200
_LEAST_MUTATION = 0.005


class GeneticSearch(Saved):
    """The caller scores each row of `masks` as it likes, and `advance` breeds the next generation.

    The population lives on between calls, so the search follows a fitness function that changes.
    No mask is empty or has more than `most_bits` bits. The first is the best of the last generation.
    """

    section = Section(
        "genetic_search",
        1,
        masks=Array(np.bool_, Axis("population"), Axis("genes")),
        generations=int,
        history=At("best_merits", list),
        random=RANDOM_STATE,
    )

    def __init__(self, population: int, seed: int, most_bits: int | None = None) -> None:
        self.random = np.random.default_rng(seed % 2**64)
        self.most_bits = most_bits
        self.masks: Bools = np.zeros((population, 0), np.bool_)
        self.generations = 0
        self.best_merits: list[float] = []  # of each of the latest generations

    @property
    def best(self) -> Bools:
        mask: Bools = self.masks[0]
        return mask

    def widen(self, width: int) -> None:
        """Add bits at the end: set in the best mask as far as the cap allows, and at random in the others."""
        population, known = self.masks.shape
        if width > known:
            further = self.random.random((population, width - known)) < 0.5
            further[0] = True
            self.masks = self._repair(np.hstack([self.masks, further]))

    def scatter(self) -> None:
        """Replace the later half of the population by random masks, as the fitness function has changed."""
        later = self.masks[(len(self.masks) + 1) // 2 :]
        later[:] = self._repair(self.random.random(later.shape) < 0.5)

    def inject(self, masks: Bools) -> None:
        """Put these candidates in the population's last places."""
        masks = masks[: len(self.masks) - 1]
        self.masks[len(self.masks) - len(masks) :] = self._repair(masks.copy())

    def advance(self, fitness: Floats, merit: Floats | None = None) -> None:
        """Parents are drawn by `fitness`. The first mask of highest `merit` survives as it is."""
        merit = fitness if merit is None else merit
        elite = int(merit.argmax())
        self.generations += 1
        self.best_merits = [*self.best_merits[1 - _GENERATIONS_LISTED :], float(merit[elite])]
        population, width = self.masks.shape
        draws = self.random.random((4, population))
        wheel = np.cumsum(fitness - fitness.min() + 1e-9)
        first, second = np.searchsorted(wheel, draws[:2] * wheel[-1])

        # Above the mean, both rates fall to zero as fitness nears the best: good masks are disturbed least.
        lead = fitness.max() - fitness.mean()
        rate = np.minimum((fitness.max() - fitness) / lead, 1.0) if lead > 1e-12 else np.ones(population)
        crossing = draws[2] < np.minimum(rate[first], rate[second])
        point = np.where(crossing, 1 + draws[3] * (width - 1), width).astype(np.int64)
        children = np.where(np.arange(width) < point[:, None], self.masks[first], self.masks[second])
        mutation = np.maximum(rate[first] * min(0.5, 2 / width), min(_LEAST_MUTATION, 1 / width))
        children ^= self.random.random(children.shape, np.float32) < mutation[:, None]
        children[0] = self.masks[elite]
        self.masks = self._repair(children)

    def _repair(self, masks: Bools) -> Bools:
        sizes, width = masks.sum(axis=1), masks.shape[1]
        if not sizes.all():
            empty = np.flatnonzero(sizes == 0)
            masks[empty, self.random.integers(width, size=len(empty))] = True
        if self.most_bits is not None and sizes.max(initial=0) > self.most_bits:
            lots = self.random.random(masks.shape) * masks
            masks &= lots >= np.partition(lots, -self.most_bits, axis=1)[:, -self.most_bits, None]
        return masks
