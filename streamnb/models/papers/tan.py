"""Tree-augmented naive Bayes, with the tree that Weka's search builds from Bayesian scores."""

import math

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Axis, Section
from streamnb.core.state import Floats2, Longs
from streamnb.models.axes import COLUMNS
from streamnb.models.base import ModelOptions
from streamnb.models.papers.bayes_network import BayesNetwork, NetworkModel, count_in_context
from streamnb.models.shared.families import NONE

_STEP_CELLS = 1 << 14


class TreeAugmented(NetworkModel):
    """A round measures what each possible parent would gain each column, and then grows the tree."""

    smoothing = 0.5
    section = Section(
        "tan",
        1,
        parent=Array(np.int64, COLUMNS),
        gains=Array(np.float64, Axis("measured families"), COLUMNS),
    )

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.parent = np.zeros(0, np.int64)
        self.gains = np.zeros((0, 0))  # [family, child], for the families measured so far

    def rebuild(self) -> None:
        families, width = self.network.families, self.book.width
        self.counts.recount(self.window, self.class_room)
        members = families.every_pair()
        if self.gains.shape[1] != width or not np.array_equal(members, families.members):
            self.abandon_round()
        families.recount(self.window, members)
        self.network.used = np.ones(width, np.bool_)
        self.adopt(np.concatenate([self.parent, np.full(width - len(self.parent), NONE)]))

    def on_refit(self) -> None:
        if self.network.families.wants_other_parents():
            self.rebuild()

    def adopt(self, parent: Longs) -> None:
        """Give each column this parent, or `NONE`."""
        members, book = self.network.families.members, self.book
        family_of = np.full(book.width + 1, NONE)
        family_of[members[:, 0]] = np.arange(len(members))
        self.parent, self.network.family = parent, family_of[parent]
        self._choose_stand_ins()

    def _choose_stand_ins(self) -> None:
        """A column's commonest value stands in for a missing one."""
        book = self.book
        codes = np.arange(book.codes.max(initial=1))
        rows = self.counts.item_rows[book.item[:, codes]] * ((codes > 0) & (codes < book.codes[:, None]))
        self.network.stand_in = rows.argmax(axis=1).astype(np.uint8)

    def abandon_round(self) -> None:
        self.gains = np.zeros((0, self.book.width))

    def plan_step(self) -> bool:
        families = self.network.families
        if families.counted < len(families.members):
            return False
        parents, done = families.members[:, 0], len(self.gains)
        if not done:
            self._choose_stand_ins()
        cells = np.cumsum(self.book.codes[parents[done:]]) * self.book.items * self.classes
        gains = np.zeros((min(int(np.searchsorted(cells, _STEP_CELLS)) + 1, len(cells)), self.book.width))
        _measure_gains(self.network, done, self.classes, gains)
        self.gains = np.concatenate([self.gains, gains])
        if len(self.gains) < len(parents):
            return False
        self.adopt(self._grow_tree(parents))
        self.abandon_round()
        return True

    def _grow_tree(self, parents: Longs) -> Longs:
        parent = np.full(self.book.width, NONE)
        if not len(parents):
            return parent
        # A column that the budget leaves out of the tree can still be a leaf.
        leaves = np.setdiff1d(np.flatnonzero(self.gains.max(axis=0) > 0), parents)
        parent[leaves] = parents[self.gains[:, leaves].argmax(axis=0)]
        varying = self.counts.values[parents] > 1
        nodes = parents[varying]
        gains = self.gains[varying][:, nodes].T
        inside, open_pairs = np.zeros(len(nodes), np.bool_), ~np.eye(len(nodes), dtype=np.bool_)
        for _ in range(len(nodes) - 1):
            first, second = divmod(int(np.where(open_pairs, gains, -np.inf).argmax()), len(nodes))
            if parent[nodes[second]] == NONE:
                parent[nodes[second]] = nodes[first]
            else:
                parent[nodes[first]] = nodes[second]
            inside[first] = inside[second] = True
            open_pairs = inside[:, None] != inside
        return parent


@inner
def _bayes_score(network: BayesNetwork, family: int, column: int, classes: int) -> float:
    counts, total = network.families.counts, 0.0
    prior = counts.values[column] / 2
    for parent_code in range(
        1, 2 if family == NONE else counts.book.codes[network.families.members[family, 0]]
    ):
        for label in range(classes):
            rows = 0.0
            for code in range(1, counts.book.codes[column]):
                hits, rows = count_in_context(network, family, parent_code, 0, column, code, label)
                if rows == 0:
                    break
                if hits:
                    total += math.lgamma(hits + 0.5) - math.log(math.pi) / 2
            if rows and prior:
                total += math.lgamma(prior) - math.lgamma(rows + prior)
    return total


@kernel
def _measure_gains(network: BayesNetwork, first_family: int, classes: int, gains: Floats2) -> None:
    for column in range(gains.shape[1]):
        alone = _bayes_score(network, NONE, column, classes)
        for index in range(len(gains)):
            gains[index, column] = _bayes_score(network, first_family + index, column, classes) - alone
