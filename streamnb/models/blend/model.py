"""Blend: running the parts on each slice of rows, and scheduling their periodic work."""

import dataclasses
from collections.abc import Mapping
from typing import ClassVar

import numpy as np

from streamnb.core.sections import RANDOM_STATE, Section
from streamnb.core.state import Bools, Ints, Longs
from streamnb.models.base import ModelOptions, ModelReport, ModelStats, PatternReport, Work
from streamnb.models.blend import tuning
from streamnb.models.blend.attribution import Explainer, explain_row
from streamnb.models.blend.budget import Budget
from streamnb.models.blend.inspection import branch_patterns, count_leaves, telling_codes
from streamnb.models.blend.lessons import Lessons
from streamnb.models.blend.part import Part
from streamnb.models.blend.parts.count_terms import CountTerms
from streamnb.models.blend.parts.final_mixer import FinalMixer
from streamnb.models.blend.parts.neighbours import Neighbours
from streamnb.models.blend.parts.network import Network
from streamnb.models.blend.parts.priors import Priors
from streamnb.models.blend.parts.tree_growth import TreeGrower
from streamnb.models.blend.parts.trees import Trees, retire_oldest
from streamnb.models.blend.parts.trend import Trend
from streamnb.models.blend.probation import Doubt
from streamnb.models.blend.scales import Scales
from streamnb.models.blend.search.column_selection import ColumnSelection
from streamnb.models.blend.search.column_subsets import GRAINS
from streamnb.models.blend.search.subset_evolution import SubsetEvolution
from streamnb.models.blend.workspace import Workspace, draw_projection
from streamnb.models.encoding.binning import Binning
from streamnb.models.parameters import Range
from streamnb.models.shared.reports import strongest_patterns
from streamnb.models.window_model import WindowModel

# Each is a parameter: 0 leaves the part out.
PARTS = ("counts", "pairs", "ga", "trees", "neighbours", "network", "trend", "rehearsal", "drift")


class Blend(WindowModel):
    default_window = tuning.WINDOW_LENGTH
    parameter_ranges: ClassVar[Mapping[str, Range]] = dict.fromkeys(PARTS, Range(1, 0, 1))
    period = tuning.PLAN_PERIOD
    uses_keys = True

    section = Section(
        "blend",
        2,
        planned=int,
        reviewed=int,
        next_selection=int,
        next_generation=int,
        next_review=int,
        trees_due=float,
        relearned=int,
        relearning_due=float,
        random=RANDOM_STATE,
    )

    def __init__(self, options: ModelOptions) -> None:
        # Most parts learn only row by row, so cross-validation streams its rows too.
        super().__init__(dataclasses.replace(options, offline=False))
        self.random = np.random.default_rng(options.seed % 2**64)
        self.budget, self.doubt = Budget(), Doubt()
        self.workspace = workspace = Workspace(self.rows, self.window, Scales(self.book), self.budget)
        self.priors = Priors(workspace)
        self.neighbours = Neighbours(workspace)
        self.network = Network(workspace, self.random)
        self.trend = Trend(workspace)
        self.trees = Trees(workspace)
        self.terms = CountTerms(workspace)
        self.lessons = Lessons(workspace, self.encoder.text)
        self.final_mixer = FinalMixer(workspace, self.lessons)
        # They vote in the order above, and each may read the votes of those before it.
        self.parts = tuple(part for part in vars(self).values() if isinstance(part, Part))
        self._voters = tuple(
            part for part in self.parts if part.parameter is None or self.parameters[part.parameter]
        )
        self.grower = TreeGrower(self.trees)
        self.selection = ColumnSelection(workspace)
        self.evolution = SubsetEvolution(self.selection, options.seed)
        self.explainer = Explainer(self.terms, self.trees, self.trend, self.network, self.final_mixer)
        # The schedule, in rows pushed into the window.
        self.planned = self.reviewed = self.next_selection = 0
        self.next_generation, self.next_review = tuning.PAIRING_ROWS + 1, tuning.REVIEW_GAP
        self.trees_due = self.relearning_due = 0.0
        self.relearned = 0

    def make_binning(self) -> Binning:
        return Binning(tuning.BINS, every_number=True, fine_tails=tuning.FINE_TAILS)

    def open_class(self, label: int) -> None:
        self.final_mixer.projection = draw_projection(self.random, max(self.classes, label + 1))
        super().open_class(label)

    def forget_class(self, label: int) -> None:
        super().forget_class(label)
        self.lessons.drop_spare_rows()
        for part in self.parts:
            part.forget_class(label)

    def rebuild(self) -> None:
        while self.window.length * self.class_room > tuning.MOST_WINDOW_SCORES:
            self.window.length //= 2
            self.window.widen(self.book.width)
        self.workspace.reshape(self.class_room)
        if len(self.workspace.scales.centre) != self.book.width:
            self.workspace.scales.measure(self.window)
        for part in self.parts:
            part.reshape()
        self.lessons.reshape()
        self._select()

    def restored(self) -> None:
        super().restored()
        self.workspace.reshape(self.class_room)
        self.lessons.reshape()
        for part in self.parts:
            part.restored()

    def on_recoded(self) -> None:
        for part in self.parts:
            part.on_recoded()
        self.workspace.scales.measure(self.window)

    def on_drift(self, fresh_rows: int) -> None:
        if self.parameters["drift"]:
            pushed = self.window.pushed
            since = pushed - max(fresh_rows, tuning.SHORTEST_CONCEPT)
            self.workspace.fresh_since = max(self.workspace.fresh_since, since)
            self.trees_due += tuning.RESTING_DRIFT_TREES if self.budget.trees.is_poor else tuning.DRIFT_TREES
            self.next_selection = min(self.next_selection, pushed + tuning.DRIFT_SELECTION_GAP)
            self.next_generation = min(self.next_generation, pushed + tuning.DRIFT_GENERATION_GAP)
            self.next_review = min(self.next_review, pushed + tuning.DRIFT_REVIEW_GAP)
            self.final_mixer.mistakes[:], self.reviewed = 0, self.encoder.learned

    def score_and_learn(self, work: Work) -> None:
        for part in self._voters:
            part.vote(part, work)

    def stores(self, age: int) -> bool:
        return self.lessons.stores(age)

    def correct(self, age: int, label: int) -> None:
        workspace, (place, pushed) = self.workspace, self.lessons.place(age)
        if pushed:
            workspace.stands_for[place] = 1
            for part in self._voters:
                part.adopt(place)
        for part in self._voters:
            part.relabel(place, age, label)
        workspace.stands_for[place] = 1
        self._correct_at(place, label)
        self.doubt.add_correction(age)
        self._set_patience()
        self._relearn()

    def explain(self, work: Work, row: int, best: int, second: int) -> None:
        explain_row(self.explainer, work, row, best, second, self.encoder.columns.key)

    def plan(self) -> None:
        pushed = self.window.pushed
        rows, self.planned = pushed - self.planned, pushed
        self.terms.make_room()
        self.doubt.add_rows(min(self.encoder.learned, self.period))
        if self.doubt.corrections:
            self._set_patience()
        if pushed >= self.next_selection:
            self._select()
        elif pushed >= self.next_generation:
            self._evolve()
        if pushed >= self.next_review:
            self._review()
        if self.parameters["rehearsal"] and rows:
            self._rehearse(rows)
        # Young concepts and rare classes get trees more often.
        effort = min(self.workspace.pace() ** tuning.TREE_EFFORT_POWER, tuning.MOST_TREE_EFFORT)
        effort /= tuning.RESTING_TREE_SLOWDOWN if self.budget.trees.is_poor else 1
        gap = tuning.SHORTEST_TREE_GAP + self.workspace.fresh_rows() / tuning.TREE_BACKOFF
        self.trees_due += rows * effort / gap
        self._grow_due_trees()

    def _set_patience(self) -> None:
        patience = self.doubt.patience(self.workspace.latest_impurity)
        for part in self._voters:
            part.set_patience(patience)

    def _relearn(self) -> None:
        """Counts can be moved, but weights and trees must be worn down. A rare class's row matters more."""
        effort = min(1 / self.workspace.pace(), tuning.MOST_RELEARNING_EFFORT)
        self.relearning_due += effort * tuning.RELEARNED_ROWS
        self.trees_due += (
            effort * tuning.RELEARNED_TREES / max(self.workspace.fresh_rows(), tuning.LEAST_RELEARNED)
        )
        if self.relearning_due >= tuning.RELEARNING_LUMP:
            rows, self.relearning_due = int(self.relearning_due), 0.0
            for part in self._voters:
                part.relearn(self.relearned, rows)
            self.relearned += rows
        self._grow_due_trees()

    def _grow_due_trees(self) -> None:
        while self.trees_due >= 1:
            self.trees_due -= 1
            self._grow_tree()

    def plan_fully(self) -> None:
        self._select()
        self._evolve()
        self._rehearse(self.workspace.fresh_rows())
        for _ in range(tuning.TREE_COUNT + 1):
            self._grow_tree()

    def selected_columns(self) -> Longs:
        return np.union1d(self.workspace.active, np.flatnonzero(self._holds_tokens()))

    def patterns(self) -> list[PatternReport]:
        branches = strongest_patterns(self.encoder, self.window, branch_patterns(self.trees))
        return telling_codes(self.encoder, self.workspace) + (branches or super().patterns())

    def stats(self) -> ModelStats:
        search = self.evolution.search
        return dataclasses.replace(
            super().stats(),
            patterns=count_leaves(self.trees),
            generations=search.generations,
            best_fitness=search.best_merits[-1] if search.best_merits else 0.0,
        )

    def report(self) -> ModelReport:
        report, name = super().report(), self.encoder.columns.name
        codes = {name(column): "code" for column in np.flatnonzero(self.workspace.scales.is_code).tolist()}
        subsets = {tuple(sorted(name(gene // GRAINS) for gene in genes)) for genes in self.evolution.chosen}
        return dataclasses.replace(
            report,
            columns=report.columns | codes,
            fitness=list(self.evolution.search.best_merits),
            details={"subsets": [list(subset) for subset in sorted(subsets)]},
        )

    def _holds_tokens(self) -> Bools:
        return self.encoder.text.is_text | self.encoder.has_arrays

    def _select(self) -> None:
        workspace, selection, pushed = self.workspace, self.selection, self.window.pushed
        backoff = min(pushed // tuning.SELECTION_BACKOFF, tuning.LONGEST_SELECTION_BACKOFF)
        gap = max(workspace.fresh_rows(), tuning.SHORTEST_SELECTION_GAP, backoff)
        self.next_selection = pushed + min(gap, tuning.LONGEST_GAP)
        has_tokens = self._holds_tokens()
        selection.review(~has_tokens & (self.encoder.columns.key != 0), self.final_mixer.projection)
        if has_tokens.any():
            self.terms.keys.keep_tokens()
        if pushed <= tuning.PAIRING_ROWS and self.parameters["pairs"]:
            self.evolution.pair_up(selection.ranked(selection.relevance))
        self.evolution.reread()
        self._install()
        self._focus()

    def _install(self) -> None:
        subsets = self.selection.singles + self.evolution.chosen if self.parameters["counts"] else []
        has_codes = self.selection.codes > 0
        rows = tuning.FIRST_COUNT_ROWS_WITH_CODES if has_codes else tuning.FIRST_COUNT_ROWS
        self.terms.install(subsets, min(rows, self.workspace.fresh_rows()), has_codes)

    def _focus(self) -> None:
        """Point the costly parts at the columns that stand highest."""
        standing = self.evolution.standing()
        self.workspace.active = self.selection.ranked(standing)
        self.workspace.votes[:] = 0
        columns = self._geometric_columns()
        for part in self.parts:
            part.refocus(columns, standing)

    def _geometric_columns(self) -> Ints:
        """Those for trees and neighbours. Bare codes are left to the count terms, which tell all apart."""
        return self.workspace.active[~self.selection.orderless[self.workspace.active]]

    def _evolve(self) -> None:
        workspace, pushed = self.workspace, self.window.pushed
        gap = tuning.SHORTEST_GENERATION_GAP + pushed // tuning.GENERATION_BACKOFF
        self.next_generation = pushed + min(gap, tuning.LONGEST_GAP)
        if len(workspace.active) < 2 or not (self.parameters["ga"] and self.parameters["counts"]):
            return
        rows = tuning.FITNESS_ROWS_WITH_CODES if self.selection.codes else tuning.FITNESS_ROWS
        places = self.window.places(min(rows, workspace.fresh_rows()))
        usefulness = self.terms.usefulness()[len(self.selection.singles) :]
        if self.evolution.breed(self.final_mixer.residual[places], usefulness):
            self._install()
            ranked = self.selection.ranked(self.evolution.standing())
            if set(ranked.tolist()) != set(workspace.active.tolist()):
                self._focus()

    def _review(self) -> None:
        rows, self.reviewed = self.encoder.learned - self.reviewed, self.encoder.learned
        self.next_review = self.window.pushed + tuning.REVIEW_GAP
        rested = self.budget.neighbours_rest_for > 0
        self.budget.review(self.final_mixer.mistakes, rows)
        self.final_mixer.mistakes[:] = 0
        if rested != (self.budget.neighbours_rest_for > 0):
            self._focus()

    def _rehearse(self, rows: int) -> None:
        for part in self._voters:
            part.rehearse(rows)

    def _grow_tree(self) -> None:
        columns = self._geometric_columns()
        if self.parameters["trees"] and self.classes > 1 and len(columns) and self.workspace.fresh_rows():
            self.grower.renew_oldest(columns, self.random, self.budget.trees.is_poor)
        while not len(columns) and self.trees.retired < self.trees.grown:
            retire_oldest(self.trees)
