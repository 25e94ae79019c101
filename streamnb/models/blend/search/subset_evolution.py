"""The genetic search for subsets of columns that explain what the prediction still gets wrong."""

import itertools
from collections.abc import Iterable

import numpy as np

from streamnb.core.saved import Saved
from streamnb.core.sections import Axis, List, Section
from streamnb.core.state import Floats, Ints, Longs, Singles2
from streamnb.models.blend import tuning
from streamnb.models.blend.search.column_selection import ColumnSelection
from streamnb.models.blend.search.column_subsets import COARSE, FINE, GRAINS, MEDIUM, Subset, measure
from streamnb.models.shared.genetic import GeneticSearch

_CHOSEN = Axis("chosen subsets")


class SubsetEvolution(Saved):
    """Fitness is measured on residuals, so a subset that has been chosen leaves the field to others."""

    section = Section("blend.evolution", 1, chosen=List(_CHOSEN), merits=List(_CHOSEN))

    def __init__(self, selection: ColumnSelection, seed: int) -> None:
        self.selection = selection
        self.search = GeneticSearch(tuning.POPULATION, seed, tuning.MOST_MEMBERS)
        self.chosen: list[Subset] = []
        self.merits: list[float] = []  # the fitness with which each was chosen

    def pair_up(self, columns: Ints) -> None:
        """Start from the pairs of the most telling columns, as AODE would, and some triples of codes."""
        genes, codes = (columns[: tuning.PAIRED_COLUMNS] * GRAINS + MEDIUM).tolist(), self._codes
        count = tuning.FIRST_PAIRS + tuning.PAIRS_PER_CODE * codes
        pairs = sorted(itertools.combinations(range(len(genes)), 2), key=sum)[:count]
        tripled = genes[: tuning.TRIPLED_COLUMNS] if codes > tuning.FEW_CODES else []
        triples = list(itertools.combinations(tripled, 3))
        drawn = self.search.random.permutation(len(triples))[: tuning.TRIPLES_PER_CODE * codes]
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
        newcomers = np.zeros((tuning.NEWCOMERS, search.masks.shape[1]), np.bool_)
        for mask, subset in zip(newcomers, self._newcomers(residuals, usefulness), strict=False):
            mask[subset] = True
        search.inject(newcomers)
        population = [self._subset(mask.nonzero()[0].tolist()) for mask in search.masks]
        novel = [
            index
            for index, subset in enumerate(population)
            if len(subset) > 1 and subset not in self.chosen and subset not in population[:index]
        ]
        fitness = np.zeros(tuning.POPULATION)
        fitness[novel] = measure(selection.workspace, [population[index] for index in novel], residuals)
        search.advance(np.maximum(fitness, 0))
        best = np.argsort(-fitness, kind="stable")[: 1 + self._codes // tuning.CODES_PER_FURTHER_WINNER]
        # With many subsets in use, a weak newcomer is not worth what the one that it displaces has learned.
        least = tuning.LEAST_FITNESS_WITH_CODES if self._codes > tuning.FEW_CODES else tuning.LEAST_FITNESS
        best = best[fitness[best] > least].tolist()
        surplus = len(self.chosen) + len(best) - tuning.MOST_CHOSEN - tuning.CHOSEN_PER_CODE * self._codes
        least_useful = np.argsort(usefulness[: -tuning.SPARED_YOUNGEST], kind="stable")
        for weakest in sorted(least_useful[: max(surplus, 0)], reverse=True):
            del self.chosen[weakest], self.merits[weakest]
        self.chosen += [population[index] for index in best]
        self.merits += fitness[best].tolist()
        return bool(best or surplus > 0)

    @property
    def _codes(self) -> int:
        """Codes have no order for trees to use, so each such column earns further subsets."""
        return min(self.selection.codes, tuning.MOST_CODE_COLUMNS)

    def _subset(self, genes: Iterable[int]) -> Subset:
        """One sensible gene for each usable column among these."""
        grains = dict(divmod(gene, GRAINS) for gene in genes)
        # More columns take coarser ranges, or their cells would stay empty.
        finest = tuning.MOST_MEMBERS + COARSE - len(grains)
        return sorted(
            self.selection.gene(column, grain, min(finest, FINE))
            for column, grain in grains.items()
            if self.selection.usable[column]
        )

    def _newcomers(self, residuals: Singles2, usefulness: Floats) -> list[Subset]:
        """Parts of the subsets in use, joined with columns that tell something alone."""
        random, active = self.search.random, self.selection.workspace.active
        columns = _spin(
            self.selection.relevance[active] + 1, random.random((tuning.NEWCOMERS, tuning.MOST_MEMBERS))
        )
        fresh = (active[columns] * GRAINS + random.integers(GRAINS, size=columns.shape)).tolist()
        weights = usefulness + tuning.LEAST_PARENT_WEIGHT
        parents = _spin(weights, random.random((tuning.NEWCOMERS, 2))).tolist() if self.chosen else []
        newcomers = self._screen(residuals)
        for index, lots in enumerate(random.random((tuning.NEWCOMERS, 2 * tuning.MOST_MEMBERS + 2)).tolist()):
            inherited = [gene for parent in parents[index] for gene in self.chosen[parent]] if parents else []
            keeps = tuning.KEEP_GENE_CHANCE if lots[-1] < tuning.INHERIT_CHANCE else 0
            kept = [gene for gene, lot in zip(inherited, lots, strict=False) if lot < keeps]
            further = max(2 - len(kept), 0)
            further += (lots[-2] < tuning.FURTHER_GENE_CHANCE) + (lots[-2] < tuning.TWO_FURTHER_GENES_CHANCE)
            newcomers.append(self._subset((kept + fresh[index][:further])[-tuning.MOST_MEMBERS :]))
        return newcomers

    def _screen(self, residuals: Singles2) -> list[Subset]:
        """On wide data, the pair whose parity best follows the residual. Each may say nothing alone."""
        selection, workspace = self.selection, self.selection.workspace
        columns, rows = np.flatnonzero(selection.usable), len(residuals) // 64 * 64
        if len(columns) == len(workspace.active) or not rows:
            return []
        columns = self.search.random.permutation(columns)[: tuning.SCREENED_COLUMNS]
        codes = workspace.window.codes[workspace.window.places(rows)].T[columns]
        upper = codes > codes[:, : tuning.SCREEN_MEAN_ROWS].mean(axis=1, keepdims=True).astype(np.uint8)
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
