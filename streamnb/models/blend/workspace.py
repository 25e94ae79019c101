"""What blend's parts share: the votes that they cast, and the rows that they read."""

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.sections import Array, Axis, Length, Section
from streamnb.core.simd import LANES, Lanes, exp, largest, load, maximum, padded, single, splat, store, total
from streamnb.core.state import Ints, Singles, Singles2, State
from streamnb.models.axes import STRIDE, WINDOW_ROWS
from streamnb.models.blend import tuning
from streamnb.models.blend.budget import Budget
from streamnb.models.blend.scales import Scales
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.shared.window import Window

# A row's votes. The first is the log of the classes' long-run shares; each other is log-odds to add to it.
PRIOR, KEYS, TREND, FAR_SOFT, FAR_SHARP, ENCLOSED = range(6)
# These follow the latest rows closely, which misleads when labels come late.
RECENT_PRIOR, LATEST_PRIOR, LAST_LABEL, NEAR_SOFT, NEAR_SHARP = range(6, 11)
# These skip the first mixer, or come from it.
TREES, TREES_LATELY, NETWORK, MIXED, MIXED_CALMLY = range(11, 16)
VOTES = 16

PROJECTED = 3  # lanes that a residual is projected onto; the last lane is left for a count or a curvature
LOWEST_SCORE = -1e30
# Added to fading sums, it keeps an idle one out of the slow denormal range.
DENORMAL_GUARD = 1e-12
_UNIT = np.array([0, 0, 0, 0, 1, 0, 0, 0, 0], np.float32)


def _pace_of(impurity: float) -> float:
    """How fast memories fade: 1 when the classes are even."""
    return min(impurity + impurity, single(1))


class Workspace(State):
    """Each part runs through a slice of rows in turn, so nothing here may depend on where slices end."""

    rows: EncodedRows
    window: Window
    scales: Scales
    budget: Budget
    stride: int  # numbers per class vector
    active: Ints  # the columns that the costly parts read, the most telling first
    fresh_since: int  # the rows pushed from this one on follow the present concept

    # Per row of the slice.
    votes: Singles2  # [row, vote * stride + class]
    shares: Singles2  # [row, class]: the long-run prior
    # The chance that two rows differ in class. Where it is low, rows teach little, and memories lengthen.
    impurity: Singles
    kept_for: Singles  # how many rows it will stand for in the window; zero if it stays out

    # Of the last row learned.
    latest_prior: Singles
    latest_impurity: float

    stands_for: Singles  # per place in the window
    residual: Singles  # the result of `softmax_residual`

    section = Section(
        "blend.workspace",
        1,
        stride=Length(STRIDE),
        active=Array(np.int32, Axis("active columns")),
        fresh_since=int,
        latest_prior=Array(np.float32, STRIDE),
        latest_impurity=float,
        stands_for=Array(np.float32, WINDOW_ROWS),
    )

    def __init__(self, rows: EncodedRows, window: Window, scales: Scales, budget: Budget) -> None:
        self.rows, self.window, self.scales, self.budget = rows, window, scales, budget

    def fresh_rows(self) -> int:
        """How many of the window's latest rows follow the present concept."""
        return min(self.window.size, self.window.pushed - self.fresh_since)

    def pace(self) -> float:
        """That of the last row learned, kept away from zero."""
        return max(float(_pace_of(self.latest_impurity)), tuning.LEAST_PACE)

    def reshape(self, class_room: int) -> None:
        length, self.stride = len(self.rows.step), padded(class_room)
        self.votes = np.zeros((length, VOTES * self.stride), np.float32)
        self.shares = np.zeros((length, self.stride), np.float32)
        self.impurity, self.kept_for = np.zeros(length, np.float32), np.zeros(length, np.float32)
        self.residual = np.zeros(self.stride, np.float32)
        self.latest_prior = widened(self.latest_prior, self.stride)
        if len(self.stands_for) != self.window.capacity:
            self.stands_for = np.ones(self.window.capacity, np.float32)


# The same formulas, for kernels.
fresh_rows, pace_of = inner(Workspace.fresh_rows), inner(_pace_of)


def widened(array: Singles2, stride: int) -> Singles2:
    """The array with its last axis, which runs over classes, padded to `stride`."""
    if array.shape[-1] == stride:
        return array
    wider = np.zeros((*array.shape[:-1], stride), array.dtype)
    wider[..., : array.shape[-1]] = array
    return wider


def draw_projection(random: np.random.Generator, classes: int) -> Singles2:
    """[class, lane], to score splits and subsets in three lanes: exact up to three classes, else random."""
    projection = np.zeros((max(classes, PROJECTED), LANES), np.float32)
    if classes <= PROJECTED:
        projection[:, :PROJECTED] = np.eye(PROJECTED)
    else:
        projection[:, :PROJECTED] = np.sign(random.random((classes, PROJECTED)) - 0.5) / PROJECTED**0.5
    return projection


@inner
def project(workspace: Workspace, projection: Singles2) -> Lanes:
    """`workspace.residual` in three lanes; the fourth is zero."""
    projected = splat(0)
    for label in range(workspace.rows.classes):
        projected += load(projection, label * LANES) * workspace.residual[label]
    return projected


@inner
def indicator(label: int, lane: int) -> Lanes:
    """The part of a label's one-hot vector that starts at `lane`. Adding it beats storing one number."""
    return load(_UNIT, min(max(LANES + lane - label, 0), LANES + 1))


@inner
def softmax_residual(workspace: Workspace, prior: Singles, scores: Singles, start: int, label: int) -> float:
    """Set the residual to the label's indicator minus the softmax of `prior` plus the vector at `start`.

    Returns the label's own residual, which says how much of a surprise it is.
    """
    residual, highest, sums = workspace.residual, splat(LOWEST_SCORE), splat(0)
    for lane in range(0, workspace.stride, LANES):
        highest = maximum(highest, load(scores, start + lane) + load(prior, lane))
    peak = largest(highest)
    for lane in range(0, workspace.stride, LANES):
        weights = exp(load(scores, start + lane) + load(prior, lane) - peak)
        store(residual, lane, weights)
        sums += weights
    scale = single(-1) / total(sums)
    for lane in range(0, workspace.stride, LANES):
        store(residual, lane, load(residual, lane) * scale + indicator(label, lane))
    return single(residual[label])


@inner
def draw_fresh_age(workspace: Workspace, draws: int) -> int:
    """The age of a fresh row of the window. Successive draws spread evenly, by the golden ratio."""
    return (draws * 0x9E3779B9 & 0xFFFFFFFF) * fresh_rows(workspace) >> 32
