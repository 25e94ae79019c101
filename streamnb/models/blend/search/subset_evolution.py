"""The genetic search for subsets of columns that explain what the prediction still gets wrong."""

import itertools
from collections.abc import Iterable

import numpy as np

from streamnb.core.saved import Saved
from streamnb.core.sections import Axis, List, Section
from streamnb.core.state import Floats, Ints, Longs, Singles2
from streamnb.models.blend.search.column_selection import ColumnSelection
from streamnb.models.blend.search.column_subsets import (
    COARSE,
    FINE,
    GRAINS,
    MEDIUM,
    MOST_MEMBERS,
    Subset,
    measure,
)
from streamnb.models.shared.genetic import GeneticSearch

_POPULATION, _NEWCOMERS = 20, 14
_FIRST_PAIRS, _MOST_CHOSEN = 12, 20
_TRIPLES_PER_CODE, _CHOSEN_PER_CODE = 4, 6
_LEAST_FITNESS = 1.5
_SCREENED_COLUMNS = 128
_CHOSEN = Axis("chosen subsets")


class SubsetEvolution(Saved):
    """Fitness is measured on residuals, so a subset that has been chosen leaves the field to others."""

    section = Section("blend.evolution", 1, chosen=List(_CHOSEN), merits=List(_CHOSEN))

    def __init__(self, selection: ColumnSelection, seed: int) -> None:
        self.selection = selection
        self.search = GeneticSearch(_POPULATION, seed, MOST_MEMBERS)
        self.chosen: list[Subset] = []
        self.merits: list[float] = []  # the fitness with which each was chosen

    def pair_up(self, columns: Ints) -> None:
        """Start from the pairs of the most telling columns, as AODE would, and some triples of codes."""
        genes, codes = (columns[:12] * GRAINS + MEDIUM).tolist(), self._codes
        pairs = sorted(itertools.combinations(range(len(genes)), 2), key=sum)[: _FIRST_PAIRS + 3 * codes]
        triples = list(itertools.combinations(genes[:9], 3)) if codes > 2 else []
        drawn = self.search.random.permutation(len(triples))[: _TRIPLES_PER_CODE * codes]
        self.chosen = [self._subset([genes[first], genes[second]]) for first, second in pairs]
        self.chosen += [self._subset(triples[index]) for index in drawn]
        self.merits = [0.0] * len(self.chosen)

    def reread(self) -> None:
        """Follow what the selection now says of the columns."""
        merits = {
            tuple(self._subset(old)): merit for old, merit in zip(self.chosen, self.merits, strict=True)
        }
        self.chosen = [list(subset) for subset in merits if len(subset) > 1]
        self.merits = [merits[tuple(subset)] for subset in self.chosen]

    def standing(self) -> Floats:
        """Per column: its relevance alone, or its share in a chosen subset's if that is more."""
        standing = self.selection.relevance.copy()
        for subset, merit in zip(self.chosen, self.merits, strict=True):
            columns = np.array(subset) // GRAINS
            standing[columns] = np.maximum(standing[columns], merit / len(subset))
        return standing

    def breed(self, residuals: Singles2, usefulness: Floats) -> bool:
        """One generation, on the latest rows' residuals. Returns whether the choice has changed."""
        search, selection = self.search, self.selection
        search.widen(len(selection.usable) * GRAINS)
        newcomers = np.zeros((_NEWCOMERS, search.masks.shape[1]), np.bool_)
        for mask, subset in zip(newcomers, self._newcomers(residuals, usefulness), strict=False):
            mask[subset] = True
        search.inject(newcomers)
        population = [self._subset(mask.nonzero()[0].tolist()) for mask in search.masks]
        novel = [
            index
            for index, subset in enumerate(population)
            if len(subset) > 1 and subset not in self.chosen and subset not in population[:index]
        ]
        fitness = np.zeros(_POPULATION)
        fitness[novel] = measure(selection.workspace, [population[index] for index in novel], residuals)
        search.advance(np.maximum(fitness, 0))
        best = np.argsort(-fitness, kind="stable")[: 1 + self._codes // 2]
        # With many subsets in use, a weak newcomer is not worth what the one that it displaces has learned.
        best = best[fitness[best] > _LEAST_FITNESS * (1 + (self._codes > 2))].tolist()
        surplus = len(self.chosen) + len(best) - _MOST_CHOSEN - _CHOSEN_PER_CODE * self._codes
        # The two youngest have not had time to gain weight.
        for weakest in sorted(np.argsort(usefulness[:-2], kind="stable")[: max(surplus, 0)], reverse=True):
            del self.chosen[weakest], self.merits[weakest]
        self.chosen += [population[index] for index in best]
        self.merits += fitness[best].tolist()
        return bool(best or surplus > 0)

    @property
    def _codes(self) -> int:
        """Codes have no order for trees to use, so each such column earns further subsets."""
        return min(self.selection.codes, 8)

    def _subset(self, genes: Iterable[int]) -> Subset:
        """One sensible gene for each usable column among these."""
        grains = dict(divmod(gene, GRAINS) for gene in genes)
        # More columns take coarser ranges, or their cells would stay empty.
        finest = MOST_MEMBERS + COARSE - len(grains)
        return sorted(
            self.selection.gene(column, grain, min(finest, FINE))
            for column, grain in grains.items()
            if self.selection.usable[column]
        )

    def _newcomers(self, residuals: Singles2, usefulness: Floats) -> list[Subset]:
        """Parts of the subsets in use, joined with columns that tell something alone."""
        random, active = self.search.random, self.selection.workspace.active
        columns = _spin(self.selection.relevance[active] + 1, random.random((_NEWCOMERS, MOST_MEMBERS)))
        fresh = (active[columns] * GRAINS + random.integers(GRAINS, size=columns.shape)).tolist()
        parents = _spin(usefulness + 1e-3, random.random((_NEWCOMERS, 2))).tolist() if self.chosen else []
        newcomers = self._screen(residuals)
        for index, lots in enumerate(random.random((_NEWCOMERS, 2 * MOST_MEMBERS + 2)).tolist()):
            inherited = [gene for parent in parents[index] for gene in self.chosen[parent]] if parents else []
            kept = [gene for gene, lot in zip(inherited, lots, strict=False) if lot < 0.6 and lots[-1] < 0.7]
            further = max(2 - len(kept), 0) + (lots[-2] < 0.5) + (lots[-2] < 0.1)
            newcomers.append(self._subset((kept + fresh[index][:further])[-MOST_MEMBERS:]))
        return newcomers

    def _screen(self, residuals: Singles2) -> list[Subset]:
        """On wide data, the pair whose parity best follows the residual. Each may say nothing alone."""
        selection, workspace = self.selection, self.selection.workspace
        columns, rows = np.flatnonzero(selection.usable), len(residuals) // 64 * 64
        if len(columns) == len(workspace.active) or not rows:
            return []
        columns = self.search.random.permutation(columns)[:_SCREENED_COLUMNS]
        codes = workspace.window.codes[workspace.window.places(rows)].T[columns]
        upper = codes > codes[:, :256].mean(axis=1, keepdims=True).astype(np.uint8)
        bits = np.packbits(np.vstack([upper, residuals[-rows:, 0] > 0]), axis=1).copy().view(np.uint64)
        parity = bits[:-1, None] ^ bits[None, :-1]
        odd, both = (np.bitwise_count(words).sum(axis=2) for words in (parity, parity & bits[-1]))
        lift = np.abs(both - odd * (np.bitwise_count(bits[-1]).sum() / rows))
        pair = columns[list(divmod(int(lift.argmax()), len(columns)))]
        return [self._subset((pair * GRAINS + MEDIUM).tolist())]


def _spin(weights: Floats, lots: Floats) -> Longs:
    """A roulette wheel."""
    wheel = np.cumsum(weights)
    picks: Longs = np.searchsorted(wheel, lots * wheel[-1])
    return picks
