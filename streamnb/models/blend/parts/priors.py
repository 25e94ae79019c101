"""How common each class is: in the long run, lately, and in the very last row."""

import math

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Section
from streamnb.core.simd import LANES, load, log, single, store, total, where_less
from streamnb.core.state import Singles2
from streamnb.models.axes import STRIDE
from streamnb.models.base import Work
from streamnb.models.blend import tuning
from streamnb.models.blend.part import Part
from streamnb.models.blend.workspace import (
    DENORMAL_GUARD,
    LAST_LABEL,
    PRIOR,
    RECENT_PRIOR,
    Workspace,
    indicator,
    pace_of,
    widened,
)

_LANE_NUMBERS = np.arange(LANES, dtype=np.float32)


class Priors(Part):
    counts: Singles2  # [memory, class]
    last_label: int
    kept: int  # rows that have entered the window
    passed_over: int  # rows of the dominant class since the last that did

    section = Section(
        "blend.priors",
        1,
        counts=Array(np.float32, len(tuning.PRIOR_MEMORIES), STRIDE),
        last_label=int,
        kept=int,
        passed_over=int,
    )

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace)
        self.counts = np.zeros((len(tuning.PRIOR_MEMORIES), LANES), np.float32)
        self.last_label = -1

    def reshape(self) -> None:
        self.counts = widened(self.counts, self.workspace.stride)

    def forget_class(self, label: int) -> None:
        self.counts[:, label] = 0

    def relabel(self, place: int, age: int, label: int) -> None:
        _relabel(self, age, int(self.workspace.window.label[place]), label)


@kernel
def _relabel(priors: Priors, age: int, former: int, label: int) -> None:
    workspace, counts, pace = priors.workspace, priors.counts, pace_of(priors.workspace.latest_impurity)
    for memory in range(len(tuning.PRIOR_MEMORIES)):
        moved = min((1 - pace / tuning.PRIOR_MEMORIES[memory]) ** age, counts[memory, former])
        counts[memory, former] -= moved
        counts[memory, label] += moved
    classes, seen = workspace.rows.classes, float(tuning.PRIOR_PSEUDO_ROWS)
    for other in range(classes):
        seen += counts[0, other]
    for other in range(classes):
        workspace.latest_prior[other] = math.log(
            (counts[0, other] + tuning.PRIOR_PSEUDO_ROWS / classes) / seen
        )
    if age == 0:
        priors.last_label = label


@inner
def _keep(priors: Priors, share: float) -> int:
    """How many rows a row stands for in the window. Thinning a dominant class leaves room for rare ones."""
    stands_for = 1
    if share > tuning.DOMINANT_SHARE and priors.kept >= len(priors.workspace.stands_for):
        priors.passed_over += 1
        if priors.passed_over + 1 <= min(share / ((1 - share) * tuning.DOMINANCE), tuning.THINNEST):
            return 0
        stands_for, priors.passed_over = priors.passed_over, 0
    priors.kept += 1
    return stands_for


@Priors.vote_kernel
def _vote(priors: Priors, work: Work) -> None:
    workspace, counts = priors.workspace, priors.counts
    rows, stride = workspace.rows, workspace.stride
    pseudo_count = single(tuning.PRIOR_PSEUDO_ROWS / max(rows.classes, 1))
    for row in range(rows.count):
        votes, label = workspace.votes[row], rows.label[row]
        seen, squares = single(tuning.PRIOR_PSEUDO_ROWS), single(0)
        for lane in range(0, stride, LANES):
            seen += total(load(counts, lane))
            squares += total(load(counts, lane) * load(counts, lane))
        impurity = max(single(1) - squares / (seen * seen), single(tuning.LEAST_IMPURITY))
        workspace.impurity[row], pace = impurity, pace_of(impurity)
        for lane in range(0, stride, LANES):
            prior = (load(counts, lane) + pseudo_count) / seen
            log_prior = where_less(
                load(_LANE_NUMBERS, 0) + lane, rows.classes, log(prior), tuning.UNOPENED_CLASS_VOTE
            )
            store(votes, PRIOR * stride + lane, log_prior)
            store(workspace.shares[row], lane, prior)
            store(votes, LAST_LABEL * stride + lane, indicator(priors.last_label, lane) * (pace + pace))
            for memory in range(1, len(tuning.PRIOR_MEMORIES)):
                smoothing = single(tuning.RECENT_PRIOR_SMOOTHING) / impurity
                lift = log(load(counts, memory * stride + lane) / prior + smoothing)
                store(votes, (RECENT_PRIOR + memory - 1) * stride + lane, lift)
            if label >= 0:
                store(workspace.latest_prior, lane, log_prior)
                for memory in range(len(tuning.PRIOR_MEMORIES)):
                    at = memory * stride + lane
                    faded = load(counts, at) * (1 - pace * (1 / tuning.PRIOR_MEMORIES[memory]))
                    store(counts, at, faded + (indicator(label, lane) + DENORMAL_GUARD))
        workspace.kept_for[row] = _keep(priors, workspace.shares[row, label]) if label >= 0 else 0
        if label >= 0:
            priors.last_label, workspace.latest_impurity = label, impurity
