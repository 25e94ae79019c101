"""Blend: running the parts on each slice, and their periodic work."""

import hashlib, json, os, itertools
import numpy as np

from streamnb.models.base import ModelOptions, Work
from streamnb.models.binning import Binning
from streamnb.models.blend import neighbours, network, priors, terms, trees, trend
from streamnb.models.blend.board import Board, draw_projection
from streamnb.models.blend.mining import Miner
from streamnb.models.blend.search import measure
from streamnb.models.blend.verdict import Verdict, decide
from streamnb.models.windowed import WindowModel

TUNE = {}
def t(name, default):
    return TUNE.get(name, default)


class Blend(WindowModel):
    default_window = 32_768
    period = 64
    uses_keys = True

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.random = np.random.default_rng(options.seed)
        self.board = Board(self.rows, self.window, self.book)
        self.board.t = np.array([t("rank", 0.5)], float)
        self.terms = terms.Terms(self.board, t)
        self.neighbours = neighbours.Neighbours(self.board, t)
        self.network = network.Network(self.board, self.random, t)
        self.trees = trees.Trees(self.board, int(t("trees", 96)), t)
        self.miner = Miner(self.trees, t)
        self.priors = priors.Priors(self.board)
        self.next_review = 2048
        self.trees_rest = False
        self.rest_left = 0
        self.trend = trend.Trend(self.board, t)
        self.verdict = Verdict(self.board, t)
        self.tree_credit = 0.0
        self.planned = 0
        self.next_selection = 0
        self.subsets = []
        self.relevance = np.zeros(0)
        self.next_generation = 0

    def make_binning(self) -> Binning:
        return Binning(60, every_number=True, fine_tails=t("tails", 0.5))

    def open_class(self, label: int) -> None:
        super().open_class(label)
        self.verdict.projection = draw_projection(self.random, self.classes)

    def rebuild(self) -> None:
        self.board.reshape(self.class_room)
        self.terms.reshape(self.class_room)
        self.trees.reshape()
        self.trend.reshape()
        self.priors.reshape()
        self.miner.reshape(40)
        self.verdict.reshape()
        self._select()

    def on_recoded(self) -> None:
        self.trees.translate(self.window.former_code)
        self.board.measure_columns()

    def on_drift(self, fresh_rows: int) -> None:
        if t("cut", 1):
            self.board.fresh_since = max(self.board.fresh_since, self.window.pushed - max(fresh_rows, 32))
            self.tree_credit += t("burst", 4)
            self.rest_left = min(self.rest_left, 1)
            self.next_selection = min(self.next_selection, self.window.pushed + 128)

    def _members(self, subsets):
        members = np.full((len(subsets), 8), -1, np.int32)
        for row, subset in zip(members, subsets):
            row[: len(subset)] = subset
        return members

    def _measure(self, subsets, targets):
        fitness = np.zeros(len(subsets))
        measure(self.board, self._members(subsets), targets, np.zeros((1 << len(targets).bit_length(), 4), np.float32), fitness)
        return fitness

    def _select(self):
        book, window, board = self.book, self.window, self.board
        self.next_selection = window.pushed + min(max(window.pushed - board.fresh_since, 16), 4096)
        columns = np.flatnonzero(~self.encoder.text.is_text & ~self.encoder.has_arrays)
        places = window.places(min(int(t("selrows", 4096)), window.pushed - board.fresh_since))
        sample = window.values[places[-256:, None], columns]
        whole = ~((sample != np.round(sample)) & (sample == sample)).any(axis=0)
        self.exact = np.zeros(book.width, bool); self.exact[columns] = whole
        self.few = book.bins <= 8
        singles = [[c, 0] for c in columns.tolist() if self.exact[c]] + [[c, int(t("g1", 16))] for c in columns.tolist() if not self.few[c]]
        self.relevance = np.zeros(book.width)
        board.is_code = np.zeros(book.width, bool)
        if len(places) > 8:
            targets = self.verdict.projection[window.label[places]]
            targets = targets - targets.mean(axis=0)
            z = self._measure(singles, targets)
            np.maximum.at(self.relevance, [s[0] for s in singles], z)
            ex = np.zeros(book.width); bi = np.zeros(book.width)
            for (c, g), v in zip(singles, z):
                (bi if g else ex)[c] = v
            board.is_code = (book.bins >= 30) & (ex > np.maximum(bi * t("codez", 1.1), 2))
            if len(columns) > 48:
                singles = [s for s, v in zip(singles, z) if v > t("zmin", 2.5)]
        order = columns[np.argsort(-self.relevance[columns], kind="stable")]
        if len(order) > 48:
            order = order[: int(np.clip((self.relevance > 2.5).sum(), 4, 48))]
        board.active = np.sort(order).astype(np.int32)
        self.singles = singles
        n = int(t("subsets", 16))
        if window.pushed <= 256:
            pairs = sorted(itertools.combinations(range(min(len(order), 12)), 2), key=sum)[:n]
            self.subsets = [sum(sorted([self._gene(int(order[i]), 2) for i in p]), []) for p in pairs]
        self._install()
        self.network.reshape()
        gain = self.miner.gain[board.active]
        w = self.relevance[board.active] + 1
        w = (w / w.mean()) ** t("kw", 0.5) if len(w) else w
        self.neighbours.rebuild(board.active if t("knn", 1) else board.active[:0], w if t("knn", 1) else w[:0])

    def _gene(self, column, size):
        if self.few[column] or self.board.is_code[column]:
            return [column, 0]
        if self.exact[column] and self.window.pushed > 256 and self.random.random() < 0.5:
            return [column, 0]
        return [column, int(t("g2", 6)) if self.window.pushed <= 256 else int(self.random.choice([3, 6, 12]))]

    def _install(self):
        groups = self.singles + self.subsets
        seeds = np.array([int.from_bytes(hashlib.blake2b(repr(g).encode(), digest_size=8).digest(), "little", signed=True) for g in groups], np.int64)
        self.terms.install(self._members(groups), seeds, min(int(t("replay", 4096)) * (8 if self.board.is_code.any() else 1), self.window.pushed - self.board.fresh_since))

    def _generation(self):
        active, r = self.board.active, self.random
        if len(active) < 2:
            return
        weight = self.terms.mixer.weight
        g, s = len(self.singles) + len(self.subsets), len(self.singles)
        E, R = terms.STEADY_EXTRA, terms.RECENT_EXTRA
        use = np.abs(weight[E + s : E + g]) + np.abs(weight[E + g + R + s : E + 2 * g + R])
        p = self.relevance[active] + 1; p = p / p.sum()
        kids = []
        for _ in range(int(t("kids", 12))):
            genes = {}
            if self.subsets and r.random() < 0.7:
                for k in r.choice(len(use), 2, p=(use + 1e-3) / (use + 1e-3).sum()):
                    a = self.subsets[k]
                    genes.update((c, q) for c, q in zip(a[::2], a[1::2]) if r.random() < 0.6)
            while len(genes) < 2 or r.random() < 0.3:
                genes.update([self._gene(int(r.choice(active, p=p)), 2)])
            kid = sum(sorted([list(x) for x in list(genes.items())[-4:]]), [])
            if kid not in self.subsets:
                kids.append(kid)
        if not kids:
            return
        places = self.window.places(min(int(t("garows", 2048)) * (4 if self.board.is_code.any() else 1), self.window.pushed - self.board.fresh_since))
        z = self._measure(kids, self.verdict.residual[places])
        if z.max() > t("zga", 2.0):
            if len(self.subsets) >= t("most", 24):
                del self.subsets[int(use[:-2].argmin())]
            self.subsets.append(kids[int(z.argmax())])
            self._install()

    def score_and_learn(self, work: Work) -> None:
        priors.vote(self.priors)
        neighbours.vote(self.neighbours)
        if t("net", 1):
            network.vote(self.network, 0)
        trees.vote(self.trees)
        if t("trend", 1):
            trend.vote(self.trend)
        terms.vote(self.terms, work)
        decide(self.verdict, work)

    def explain(self, work: Work, row: int, best: int, second: int) -> None:
        pass

    def plan(self) -> None:
        window, board = self.window, self.board
        rows, self.planned = window.pushed - self.planned, window.pushed
        self.terms.table.fit(self.class_room)
        if window.pushed >= self.next_selection:
            self._select()
        if not len(board.active):
            return
        if window.pushed >= self.next_generation and window.pushed > 256 and t("ga", 1):
            self.next_generation = window.pushed + t("gen", 512)
            self._generation()
        if t("net", 1) and t("replays", 2):
            network.vote(self.network, int(rows * t("replays", 2)))
        fresh = min(window.size, window.pushed - board.fresh_since)
        self.tree_credit += rows / (t("i0", 16) + fresh * t("i1", 0.01)) * t("tree", 1) * (0.25 if self.trees_rest else 1)
        if window.pushed >= self.next_review:
            self.next_review = window.pushed + 512
            final, of_trees, *of_far = self.verdict.mistakes
            of_far = min(of_far)
            self.verdict.mistakes *= 0.75
            self.trees_rest = bool(fresh >= 2048 and of_trees > t("rest", 1.5) * final + 10)
            if self.rest_left:
                self.rest_left -= 1
                self.verdict.mistakes[2:] = self.verdict.mistakes[0]
            elif of_far > t("restk", 1.3) * final + 60:
                self.rest_left = 16
            self.neighbours.far_blocks = self.neighbours.near_blocks if self.rest_left else 1024
        while self.tree_credit >= 1 and self.classes > 1:
            self.tree_credit -= 1
            count = min(max(int(len(board.active) * t("cols", 0.8) + 0.5), min(3, len(board.active))), 40)
            for _ in range(min(2, self.trees.grown - self.trees.retired + 1 - (len(self.trees.column) // (4 if self.trees_rest else 1)))):
                trees.retire_oldest(self.trees)
            self.miner.mine(self.random.permutation(board.active)[:count], max(2048, fresh // t("part", 4)) // (2 if self.trees_rest else 1), self.random)
