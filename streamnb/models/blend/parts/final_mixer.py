"""The last layer: mixing the parts' votes into the prediction."""

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.sections import Array, Section
from streamnb.core.simd import LANES, largest, load, maximum, splat, store
from streamnb.core.state import Floats, Singles, Singles2
from streamnb.models.axes import CLASSES, WINDOW_ROWS
from streamnb.models.base import Work
from streamnb.models.blend import tuning
from streamnb.models.blend.lessons import Lessons, note_lesson
from streamnb.models.blend.mixer import Mixer, combine, train
from streamnb.models.blend.part import Part
from streamnb.models.blend.probation import Probation, relabel_lesson, train_later
from streamnb.models.blend.vote_cache import AS_IT_IS, FORGOTTEN, VoteCache, recall, remember
from streamnb.models.blend.workspace import (
    FAR_SHARP,
    FAR_SOFT,
    LOWEST_SCORE,
    MIXED,
    MIXED_CALMLY,
    NETWORK,
    PROJECTED,
    TREES_LATELY,
    VOTES,
    Workspace,
    pace_of,
    project,
    softmax_residual,
)
from streamnb.models.shared.window import push

# The votes whose own mistakes are counted.
JUDGED = (TREES_LATELY, FAR_SOFT, FAR_SHARP, NETWORK)


class FinalMixer(Part):
    mixer: Mixer
    cache: VoteCache
    lessons: Lessons
    probation: Probation

    projection: Singles2
    residual: Singles2  # [place in the window, lane]: what the prediction left unexplained
    mistakes: Floats  # of each of the `JUDGED`, then of the prediction
    scores: Singles

    section = Section(
        "blend.final_mixer",
        2,
        mixer=Mixer.fields(VOTES),
        cache=VoteCache.fields(VOTES),
        probation=Probation.fields(VOTES),
        projection=Array(np.float32, CLASSES.at_least(PROJECTED), LANES, optional=True),
        residual=Array(np.float32, WINDOW_ROWS, LANES),
        mistakes=Array(np.float64, len(JUDGED) + 1),
    )

    def __init__(self, workspace: Workspace, lessons: Lessons) -> None:
        super().__init__(workspace)
        self.cache, self.lessons, self.probation = VoteCache(), lessons, Probation()
        self.mistakes = np.zeros(len(JUDGED) + 1)
        self.mixer = Mixer(tuning.FINAL_LASTING_RATE + tuning.FINAL_EARLY_RATE)
        weights = np.zeros(VOTES, np.float32)
        weights[MIXED], weights[MIXED_CALMLY] = tuning.MIXED_TRUST, tuning.MIXED_CALMLY_TRUST
        weights[TREES_LATELY], weights[NETWORK] = tuning.TREES_TRUST, tuning.NETWORK_TRUST
        self.mixer.start(weights, np.zeros_like(weights))

    def reshape(self) -> None:
        if len(self.scores) != self.workspace.stride:
            self.cache.clear(VOTES * self.workspace.stride)
            self.probation.clear(VOTES * self.workspace.stride)
        if len(self.residual) != self.workspace.window.capacity:
            self.residual = np.zeros((self.workspace.window.capacity, LANES), np.float32)
        self.restored()

    def restored(self) -> None:
        self.scores, self.probation.scores = np.zeros((2, self.workspace.stride), np.float32)

    def relabel(self, place: int, age: int, label: int) -> None:
        self.residual[place] /= self.workspace.stands_for[place]
        self.residual[place] += self.projection[label] - self.projection[self.workspace.window.label[place]]
        relabel_lesson(self.probation, self.lessons.learned - 1 - age, label)

    def set_patience(self, rows: int) -> None:
        self.probation.set_patience(rows, VOTES * self.workspace.stride)

    def adopt(self, place: int) -> None:
        self.residual[place] = 0


@inner
def _is_wrong(prior: Singles, scores: Singles, start: int, stride: int, label: int) -> bool:
    highest = splat(LOWEST_SCORE)
    for lane in range(0, stride, LANES):
        highest = maximum(highest, load(prior, lane) + load(scores, start + lane))
    return bool(largest(highest) > prior[label] + scores[start + label])


@FinalMixer.vote_kernel
def _vote(final: FinalMixer, work: Work) -> None:
    """Fill in the slice's scores, and push its rows into the window."""
    workspace, mixer = final.workspace, final.mixer
    rows, window, stride = workspace.rows, workspace.window, workspace.stride
    for row in range(rows.count):
        slot, label = AS_IT_IS, rows.label[row]
        if rows.serve[row]:
            remember(final.cache, work, rows, row, workspace.votes[row])
        else:
            slot = recall(final.cache, work, rows, row)
        votes = final.cache.inputs[slot] if slot >= 0 else workspace.votes[row]
        combine(mixer.weight, votes, stride, final.scores, 0)
        for other in range(rows.classes):
            rows.scores[row, other] = votes[other] + final.scores[other]
        if label < 0:
            continue
        for index in range(len(JUDGED)):
            final.mistakes[index] += _is_wrong(votes, votes, JUDGED[index] * stride, stride, label)
        final.mistakes[len(JUDGED)] += _is_wrong(votes, final.scores, 0, stride, label)
        softmax_residual(workspace, votes, final.scores, 0, label)
        early = tuning.FINAL_EARLY_RATE / (1 + window.pushed / tuning.FINAL_EARLY_ROWS)
        mixer.rate = tuning.FINAL_LASTING_RATE + early
        if slot != FORGOTTEN and not final.probation.patience:
            train(mixer, workspace, votes, pace_of(workspace.impurity[row]), final.cache.wait)
        if workspace.kept_for[row]:
            workspace.stands_for[window.head] = workspace.kept_for[row]
            residual = project(workspace, final.projection) * workspace.kept_for[row]
            store(final.residual, window.head * LANES, residual)
            push(window, rows, row)
        if slot != FORGOTTEN and final.probation.patience:
            train_later(final.probation, mixer, workspace, votes, final.lessons.learned, row)
        note_lesson(final.lessons, work, row)
