"""Bayesian classifiers on selective patterns: minimal itemsets common in one class and rare in the others."""

import itertools
import math
from dataclasses import replace
from typing import ClassVar

import numpy as np

from streamnb.core.kernel import kernel
from streamnb.core.sections import Array, At, Axis, Section, UpTo
from streamnb.core.state import Bools, Ints2, Longs, Words2
from streamnb.models.axes import CLASS_ROOM
from streamnb.models.base import ModelOptions, ModelReport, ModelStats, PatternReport, Work
from streamnb.models.encoding.codebook import CODES
from streamnb.models.papers.cover import Cover
from streamnb.models.papers.one_dependence import Estimators
from streamnb.models.papers.pattern_scoring import Scorer, score_and_learn
from streamnb.models.papers.planned import PlannedModel, clear_gain, lots
from streamnb.models.parameters import Range
from streamnb.models.shared.association import informative_columns
from streamnb.models.shared.bitsets import Bitsets, overlap, relabel_bitsets, remove
from streamnb.models.shared.counts import Counts
from streamnb.models.shared.families import Families, relabel_families
from streamnb.models.shared.miner import (
    LENGTH,
    LONGEST,
    OPPOSING,
    OWN,
    SUBSET_OPPOSING,
    TARGET,
    Miner,
    as_pattern,
    gather,
    least_rows,
    most_rows,
)
from streamnb.models.shared.reports import strongest_patterns

MOST_PATTERNS = 256
_MINED_COLUMNS = 48
_FEWEST_ROWS = 2
_HELD_OUT = 1 / 3
# The best of several choices would often pass one standard error by chance.
_STANDARD_ERRORS = 1.5
_THRESHOLDS = ("support", "opposing_support")
_CHOICES = tuple(itertools.product((0.2, 0.05, 0.01), (0.0, 0.01, 0.05)))
_IDLE, _TRIAL_MINING, _TRIALS, _MINING = range(4)


class PatternBayes(PlannedModel):
    """A round mines part of the window, tries thresholds on the rest, and mines it all with the best."""

    parameter_ranges: ClassVar = {
        "bins": Range(10, 2, 60),
        "support": Range(math.nan, 0.0, 1.0),
        "opposing_support": Range(math.nan, 0.0, 1.0),
        "length": Range(4, 1, LONGEST),
    }
    explains_as_it_scores = True
    one_dependence, chained = False, False
    section = Section(
        "selective_patterns",
        1,
        counts=Counts.fields(),
        families=Families.fields(),
        bitsets=Bitsets.fields(),
        unmatched=At("scorer.unmatched", Array(np.float64, CLASS_ROOM)),
        phase=UpTo(_MINING),
        stale=bool,
        tried=UpTo(len(_CHOICES)),
        best=UpTo(len(_CHOICES) - 1),
        best_gain=int,
        best_unmatched=Array(np.float64, Axis("classes at the best trial")),
        thresholds=list,
        cells=Array(np.int32, Axis("patterns"), LONGEST),
    )

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.counts = Counts(self.book)
        self.families, self.bitsets = Families(self.counts), Bitsets(self.counts)
        self.miner = Miner(self.bitsets)
        self.scorer = Scorer(Cover(self.bitsets), Estimators(self.families), self.chained)
        self._choices = self.choices(_THRESHOLDS, _CHOICES)
        self.phase = _IDLE
        self.stale = False  # what the miner has found is in codes or tables that have since changed
        # In this round: how many choices have been tried, and the one that gained most over the base model.
        self.tried, self.best, self.best_gain, self.best_unmatched = 0, 0, 0, np.zeros(0)
        self.thresholds: list[float] = []  # those in force; none while the base model serves
        self.cells = np.zeros((0, LONGEST), np.int32)  # of the patterns, strongest first

    def rebuild(self) -> None:
        shape = self.bitsets.classes.shape
        self.counts.recount(self.window, self.class_room)
        parents = self.families.every_pair() if self.one_dependence else np.zeros((0, 3), np.int64)
        self.families.recount(self.window, parents)
        self.bitsets.recount(self.window)
        self.scorer.resize()
        self.stale |= shape != self.bitsets.classes.shape

    def restored(self) -> None:
        super().restored()
        self.families.restored()
        self.miner.restored()
        self.scorer.resize()

    def on_refit(self) -> None:
        if self.one_dependence and self.families.wants_other_parents():
            self.rebuild()

    def on_recoded(self) -> None:
        """Each pattern moves to the codes that its rows have now, until the next round replaces it."""
        self.stale = True
        columns, codes = np.divmod(self.cells, CODES)
        heirs = self.window.former_code[columns] == codes[..., None]
        heirs &= np.arange(CODES) < self.book.codes[columns][..., None]
        moved = np.where(self.cells > 0, columns * CODES + heirs.argmax(axis=2), 0).astype(np.int32)
        self.cells = moved[((moved % CODES > 0) == (self.cells > 0)).all(axis=1)]

    def abandon_round(self) -> None:
        self.phase = _IDLE

    def plan_fully(self) -> None:
        self.families.catch_up(self.window)
        super().plan_fully()

    def plan_step(self) -> bool:
        if self.phase == _IDLE:
            self.tried, self.best, self.best_gain, self.best_unmatched = 0, 0, 0, np.zeros(0)
            self._mine(_TRIAL_MINING if len(self._choices) > 1 else _MINING)
        elif self.stale:
            # The trials so far stand: on a stream whose bins keep moving, no round would end otherwise.
            self._mine(_MINING if self.phase == _MINING else _TRIAL_MINING)
        if self.phase == _TRIALS:
            self._try_next()
        elif self.miner.advance():
            if self.phase == _MINING:
                self._adopt(list(self._choices[self.best]))
            self.phase = _IDLE if self.phase == _MINING else _TRIALS
        return self.phase == _IDLE

    def _mine(self, phase: int) -> None:
        """Find the candidates for the best pair of thresholds, or for all untried pairs at once."""
        choices = [self._choices[self.best]] if phase == _MINING else self._choices[self.tried :]
        miner, places = self.miner, self.window.places()
        self.phase, self.stale = phase, False
        miner.aim(
            places if phase == _MINING else places[lots(places) >= _HELD_OUT],
            informative_columns(self.counts, _MINED_COLUMNS),
        )
        supports, opposing = zip(*choices, strict=True)
        least, most = self._limits(min(supports), max(opposing))
        miner.start(np.arange(self.classes), least, most, self.parameters["length"], self.mining_work)

    def _limits(self, support: float, opposing: float) -> tuple[Longs, Longs]:
        least = np.maximum(least_rows(support, self.miner.target_rows), _FEWEST_ROWS)
        return least, most_rows(opposing, self.miner.opposing_rows)

    def _select(self, support: float, opposing: float) -> Ints2:
        """The minimal patterns, strongest first, that each cover a further row of their class."""
        miner, found = self.miner, self.miner.queue[: self.miner.size]
        least, most = (limit[found[:, TARGET]] for limit in self._limits(support, opposing))
        found = found[
            (found[:, OWN] >= least) & (found[:, OPPOSING] <= most) & (found[:, SUBSET_OPPOSING] > most)
        ]
        own = found[:, OWN] / np.maximum(miner.target_rows[found[:, TARGET]], 1)
        others = found[:, OPPOSING] / np.maximum(miner.opposing_rows[found[:, TARGET]], 1)
        found = found[np.lexsort((found[:, LENGTH], -own * own / (own + others)))]
        keep = np.zeros(len(found), np.bool_)
        _prune(miner, found, self.bitsets.classes.copy(), keep)
        return np.ascontiguousarray(found[keep, :LONGEST])

    def _try_next(self) -> None:
        cells, places = self._select(*self._choices[self.tried]), self.window.places()
        work = (self.book.width + 16) * (len(self.families.members) // 8 + 1) * self.classes
        places = places[lots(places) < _HELD_OUT][-self.trial_rows(work) :]
        outcome = self.scorer.try_out(cells, self.window, places, self.classes)
        gain = clear_gain(outcome.hits, outcome.base_hits, _STANDARD_ERRORS)
        if gain > self.best_gain:
            self.best, self.best_gain, self.best_unmatched = self.tried, gain, outcome.unmatched
            if not self.thresholds:
                self._adopt(list(self._choices[self.best]))
        self.tried += 1
        if self.tried < len(self._choices):
            return
        if self.best_gain:
            self._mine(_MINING)
        else:
            self._adopt([])
            self.phase = _IDLE

    def _adopt(self, thresholds: list[float]) -> None:
        self.thresholds = thresholds
        self.cells = self._select(*thresholds) if thresholds else self.cells[:0]
        self.scorer.set_unmatched(self.best_unmatched)

    def relabel(self, place: int, label: int) -> None:
        relabel_bitsets(self.bitsets, self.window, place, label)
        relabel_families(self.families, self.window, place, label)

    def score_and_learn(self, work: Work) -> None:
        score_and_learn(self.scorer, self.cells, self.window, self.rows, self.encoder.columns.key, work)

    def patterns(self) -> list[PatternReport]:
        return (
            strongest_patterns(self.encoder, self.window, map(as_pattern, self.cells)) or super().patterns()
        )

    def stats(self) -> ModelStats:
        return replace(super().stats(), patterns=len(self.cells))

    def report(self) -> ModelReport:
        return replace(
            super().report(), details=dict(zip(_THRESHOLDS, self.thresholds or (None, None), strict=True))
        )


class PatternAode(PatternBayes):
    one_dependence = True


class PatternChain(PatternBayes):
    chained = True


@kernel
def _prune(miner: Miner, patterns: Ints2, uncovered: Words2, keep: Bools) -> None:
    rows, kept = miner.spare[0], 0
    for index in range(len(patterns)):
        gather(miner, patterns[index], LONGEST, rows)
        if overlap(rows, uncovered[patterns[index, TARGET]]):
            remove(uncovered[patterns[index, TARGET]], rows)
            keep[index], kept = True, kept + 1
            if kept == MOST_PATTERNS:
                return
