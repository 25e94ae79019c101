"""How common each class is: in the long run, lately, and in the very last row."""

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.sections import Array, Section
from streamnb.core.simd import LANES, load, log, single, store, total, where_less
from streamnb.core.state import Singles2
from streamnb.models.axes import STRIDE
from streamnb.models.base import Work
from streamnb.models.blend.part import Part
from streamnb.models.blend.workspace import (
    LAST_LABEL,
    PRIOR,
    RECENT_PRIOR,
    Workspace,
    indicator,
    pace_of,
    widened,
)

_NOT_OPEN = -100.0  # the prior vote for a class that does not exist yet
# In rows, when the classes are even.
_MEMORIES = (2000.0, 60.0, 6.0)
_LANE_NUMBERS = np.arange(LANES, dtype=np.float32)
# A full window takes so many rows of a dominant class for each other row, but at least one in `_THINNEST`.
_DOMINANCE, _THINNEST = 16, 32


class Priors(Part):
    counts: Singles2  # [memory, class]
    last_label: int
    kept: int  # rows that have entered the window
    passed_over: int  # rows of the dominant class since the last that did

    section = Section(
        "blend.priors",
        1,
        counts=Array(np.float32, len(_MEMORIES), STRIDE),
        last_label=int,
        kept=int,
        passed_over=int,
    )

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.counts = np.zeros((len(_MEMORIES), LANES), np.float32)
        self.last_label = -1

    def reshape(self) -> None:
        self.counts = widened(self.counts, self.workspace.stride)

    def forget_class(self, label: int) -> None:
        self.counts[:, label] = 0


@inner
def _keep(priors: Priors, share: float) -> int:
    """How many rows a row stands for in the window. Thinning a dominant class leaves room for rare ones."""
    stands_for = 1
    if share > 0.5 and priors.kept >= len(priors.workspace.stands_for):
        priors.passed_over += 1
        if priors.passed_over + 1 <= min(share / ((1 - share) * _DOMINANCE), _THINNEST):
            return 0
        stands_for, priors.passed_over = priors.passed_over, 0
    priors.kept += 1
    return stands_for


@Priors.vote_kernel
def _vote(priors: Priors, work: Work) -> None:
    workspace, counts = priors.workspace, priors.counts
    rows, stride = workspace.rows, workspace.stride
    pseudo_count = single(2 / max(rows.classes, 1))
    for row in range(rows.count):
        votes, label, seen, squares = workspace.votes[row], rows.label[row], single(2), single(0)
        for lane in range(0, stride, LANES):
            seen += total(load(counts, lane))
            squares += total(load(counts, lane) * load(counts, lane))
        workspace.impurity[row] = impurity = max(single(1) - squares / (seen * seen), single(1e-5))
        pace = pace_of(impurity)
        for lane in range(0, stride, LANES):
            prior = (load(counts, lane) + pseudo_count) / seen
            log_prior = where_less(load(_LANE_NUMBERS, 0) + lane, rows.classes, log(prior), _NOT_OPEN)
            store(votes, PRIOR * stride + lane, log_prior)
            store(workspace.shares[row], lane, prior)
            store(votes, LAST_LABEL * stride + lane, indicator(priors.last_label, lane) * (pace + pace))
            for memory in range(1, len(_MEMORIES)):
                lift = log(load(counts, memory * stride + lane) / prior + single(0.75) / impurity)
                store(votes, (RECENT_PRIOR + memory - 1) * stride + lane, lift)
            if label >= 0:
                store(workspace.latest_prior, lane, log_prior)
                for memory in range(len(_MEMORIES)):
                    faded = load(counts, memory * stride + lane) * (1 - pace * (1 / _MEMORIES[memory]))
                    store(counts, memory * stride + lane, faded + (indicator(label, lane) + 1e-12))
        workspace.kept_for[row] = _keep(priors, workspace.shares[row, label]) if label >= 0 else 0
        if label >= 0:
            priors.last_label, workspace.latest_impurity = label, impurity
