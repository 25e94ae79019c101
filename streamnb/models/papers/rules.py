"""Structure from association rules: class rules select attributes, and rules between attributes add edges."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np

from streamnb.core.sections import Array, Axis, Section, UpTo
from streamnb.core.state import Ints, Ints2, Longs, Longs2
from streamnb.models.axes import COLUMNS
from streamnb.models.base import ModelOptions, ModelStats, PatternReport
from streamnb.models.encoding.codebook import CODES
from streamnb.models.papers.bayes_network import BayesNetwork, NetworkModel
from streamnb.models.papers.planned import clear_gain
from streamnb.models.parameters import Range
from streamnb.models.shared.association import informative_columns
from streamnb.models.shared.bitsets import Bitsets
from streamnb.models.shared.families import NONE
from streamnb.models.shared.miner import (
    ALL_ROWS,
    LENGTH,
    MINED_WORDS,
    OPPOSING,
    OWN,
    TARGET,
    Miner,
    as_pattern,
    least_rows,
)
from streamnb.models.shared.reports import PATTERNS_LISTED, strongest_patterns

_MINED_COLUMNS = 64
_FEWEST_ROWS = 3
# Support and confidence: unless they are set, each pair is tried in turn until there are enough rules.
_THRESHOLDS = ((0.1, 0.9), (0.05, 0.7), (0.025, 0.5), (0.0125, 0.3))
_MOST_PROPOSALS = 64
_IDLE, _CLASS_RULES, _ATTRIBUTE_RULES, _TRIALS = range(4)


class RuleSelectionAndEdges(NetworkModel):
    """A round mines the class rules, then the rules among the attributes left, and tries their edges."""

    parameter_ranges: ClassVar = {
        "bins": Range(10, 2, 60),
        "support": Range(math.nan, 0.0, 1.0),
        "confidence": Range(math.nan, 0.0, 1.0),
    }
    selects, adds_edges = True, True
    section = Section(
        "rules",
        1,
        bitsets=Bitsets.fields(Axis("mined items"), Axis("mined classes"), MINED_WORDS),
        parents=Array(np.int64, COLUMNS, 2),
        phase=UpTo(_TRIALS),
        level=UpTo(len(_THRESHOLDS) - 1),
        proposals=list,
        rules=Array(np.int32, Axis("rules"), 3),
        rule_count=int,
    )

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.challenger = BayesNetwork(self.counts, self.smoothing)
        # Mining is rare, so the index is a copy of the window as the search began.
        self.bitsets = Bitsets(self.counts)
        self.miner = Miner(self.bitsets)
        self.parents = np.zeros((0, 2), np.int64)
        self._thresholds = self.choices(("support", "confidence"), _THRESHOLDS)
        self.phase, self.level = _IDLE, 0
        self.proposals: list[list[int]] = []  # a child and its further parents; none, to drop those it has
        self.rules = np.zeros((0, 3), np.int32)  # the cells of the most confident
        self.rule_count = 0

    def rebuild(self) -> None:
        further = self.book.width - len(self.parents)
        self.counts.recount(self.window, self.class_room)
        self.network.used = np.concatenate([self.network.used, np.ones(further, np.bool_)])
        self.parents = np.concatenate([self.parents, np.full((further, 2), NONE)])
        self._wire(self.network, self.parents)
        if self.phase != _TRIALS:
            self.abandon_round()

    def restored(self) -> None:
        super().restored()
        self.miner.restored()

    def on_recoded(self) -> None:
        self.rules = self.rules[:0]

    def abandon_round(self) -> None:
        self.phase = _IDLE

    def plan_fully(self) -> None:
        super().plan_fully()
        # Warm-up ends here, perhaps with no edge tried. The first trial must not wait for the compiler.
        self.network.held_out_hits(self.window, self.window.places(0), self.classes)

    def plan_step(self) -> bool:
        if self.phase == _IDLE:
            self._mine(_CLASS_RULES if self.selects else _ATTRIBUTE_RULES, 0)
        if self.phase == _TRIALS:
            self._try_next()
        elif self.miner.advance():
            of_class = self.phase == _CLASS_RULES
            rules = self._class_rules() if of_class else self._attribute_rules()
            if len(rules) < (self.classes if of_class else _MOST_PROPOSALS) and self.level + 1 < len(
                self._thresholds
            ):
                self._mine(self.phase, self.level + 1)
            elif of_class:
                self._select(rules)
            else:
                self._propose(rules)
        return self.phase == _IDLE

    def _mine(self, phase: int, level: int) -> None:
        miner, of_class = self.miner, phase == _CLASS_RULES
        self.phase, self.level = phase, level
        if not level:
            columns = informative_columns(self.counts, self.book.width)
            self.bitsets.recount(self.window)
            miner.aim(
                self.window.places(),
                (columns if of_class else columns[self.network.used[columns]])[:_MINED_COLUMNS],
            )
        least = np.maximum(least_rows(self._thresholds[level][0], miner.target_rows), _FEWEST_ROWS)
        targets = np.arange(self.classes) if of_class else np.array([ALL_ROWS])
        miner.start(
            targets, least, np.full(len(least), self.window.size), 2 if of_class else 3, self.mining_work
        )

    def _strong(self, both: Ints, left: Longs, right: Longs) -> Longs:
        """The indices of the strong rules, best first, from the rows that match their sides."""
        confidence = both / left
        lift = confidence * self.miner.target_rows[ALL_ROWS] / right
        strong = np.flatnonzero(
            (both >= least_rows(self._thresholds[self.level][1], left.astype(np.float64))) & (lift > 1 + 1e-9)
        )
        return strong[np.lexsort((-both[strong], -lift[strong], -confidence[strong]))]

    def _class_rules(self) -> Ints2:
        """Left sides. A pair says nothing new if one of its items makes the rule alone."""
        found = self.miner.found
        class_rows = self.miner.target_rows[found[:, TARGET]].astype(np.int64)
        matching = found[:, OWN].astype(np.int64) + found[:, OPPOSING]
        rules = found[self._strong(found[:, OWN], matching, class_rows)]
        items = rules[:, :2].astype(np.int64) * self.class_room + rules[:, TARGET, None]
        single = rules[:, LENGTH] == 1
        return rules[single | ~np.isin(items, items[single, 0]).any(axis=1), :3]

    def _attribute_rules(self) -> Ints2:
        """The right side, and then the left. The most confident stands for all rules on its columns."""
        found = self.miner.found
        found = found[found[:, LENGTH] > 1]
        rules, both = found[:, [0, 1, 2, 1, 0, 2, 2, 0, 1]].reshape(-1, 3), found[:, OWN].repeat(3)
        rules, both = rules[rules[:, 0] > 0], both[rules[:, 0] > 0]
        rules = rules[
            self._strong(both, self.miner.supports(rules[:, 1:]), self.miner.supports(rules[:, :1]))
        ]
        edges = np.ravel_multi_index(tuple(_columns(rules).T + 1), (self.book.width + 1,) * 3)
        return rules[np.sort(np.unique(edges, return_index=True)[1])]

    def _select(self, rules: Ints2) -> None:
        self.rules, self.rule_count = rules[: 2 * PATTERNS_LISTED].copy(), len(rules)
        used = np.isin(np.arange(self.book.width), _columns(rules)) | (len(rules) < self.classes)
        self.network.used = used
        broken = ~used | ~np.append(used, True)[self.parents].all(axis=1)
        if (self.parents[broken] != NONE).any():
            self.parents[broken] = NONE
            self._wire(self.network, self.parents)
        self.phase = _IDLE
        if self.adds_edges:
            self._mine(_ATTRIBUTE_RULES, 0)

    def _propose(self, rules: Ints2) -> None:
        if not self.selects:
            self.rules, self.rule_count = rules[: 2 * PATTERNS_LISTED].copy(), len(rules)
        # Edges from earlier rounds must first show that they still help.
        self.proposals = [[child] for child in np.flatnonzero(self.parents[:, 0] != NONE).tolist()]
        for rule in _columns(rules[:_MOST_PROPOSALS]).tolist():
            self.proposals.append([column for column in rule if column != NONE])
        self.phase = _TRIALS if self.proposals else _IDLE

    def _try_next(self) -> None:
        parents = None
        while self.proposals and parents is None:
            child, *further = self.proposals.pop(0)
            parents = self._with_edges(child, further)
        if parents is not None:
            self.challenger.used = self.network.used
            self._wire(self.challenger, parents)
            places = self.window.places(self.trial_rows(2 * (self.book.width + 4) * self.classes))
            new, old = (
                network.held_out_hits(self.window, places, self.classes)
                for network in (self.challenger, self.network)
            )
            if clear_gain(new, old) if further else new.sum() >= old.sum():
                self.network, self.challenger, self.parents = self.challenger, self.network, parents
            self._wire(self.challenger, np.full_like(parents, NONE))
        self.phase = _TRIALS if self.proposals else _IDLE

    def _with_edges(self, child: int, further: list[int]) -> Longs2 | None:
        """None if the edges exist, close a cycle, or give the child more than two parents."""
        had = set(self.parents[child].tolist()) - {NONE}
        wanted = sorted(had.union(further)) if further else []
        ancestors, frontier = set[int](), set(further)
        while frontier:
            ancestors |= frontier
            frontier = set(self.parents[list(frontier)].ravel().tolist()) - ancestors - {NONE}
        if len(wanted) > 2 or had == set(wanted) or child in ancestors:
            return None
        parents = self.parents.copy()
        parents[child] = [*wanted, NONE, NONE][:2]
        return parents

    def _wire(self, network: BayesNetwork, parents: Longs2) -> None:
        families, children = network.families, np.flatnonzero(parents[:, 0] != NONE)
        members = np.column_stack([parents[children], children])
        families.recount(self.window, members)
        network.stand_in, network.family = np.zeros(len(parents), np.uint8), np.full(len(parents), NONE)
        network.family[members[:, 2]] = np.arange(len(members))

    def patterns(self) -> list[PatternReport]:
        return (
            strongest_patterns(self.encoder, self.window, map(as_pattern, self.rules)) or super().patterns()
        )

    def stats(self) -> ModelStats:
        return replace(super().stats(), patterns=self.rule_count)


class RuleEdges(RuleSelectionAndEdges):
    selects = False


class RuleSelection(RuleSelectionAndEdges):
    adds_edges = False


def _columns(cells: Ints2) -> Longs2:
    return np.where(cells > 0, cells // CODES, NONE).astype(np.int64)
