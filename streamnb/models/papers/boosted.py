"""Boosted naive Bayes: each member counts the window with more weight on the rows that the last got wrong."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np

from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, At, Axis, Section, UpTo
from streamnb.core.state import Bools, Bytes, Floats, Floats2, Longs, State
from streamnb.models.axes import CLASS_ROOM, WINDOW_ROWS
from streamnb.models.base import ModelOptions, ModelReport, Work
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.papers.planned import PlannedModel
from streamnb.models.parameters import Range
from streamnb.models.shared.bayes import (
    cite,
    is_known,
    likeliest,
    log_joint,
    probability,
    two_likeliest,
    wants_evidence,
)
from streamnb.models.shared.counts import Counts, add
from streamnb.models.shared.families import MOST_CELLS
from streamnb.models.shared.window import Window, is_full, place_of, push

_MEMBERS = Axis("members")


class Committee(State):
    """The members lie side by side in one count table: member `m` has the classes from `m * class_room`."""

    counts: Counts
    class_room: int
    ones: Floats
    error: Floats  # per member that votes: its weighted error, when it was last fitted
    row_weight: Floats2  # [member, place]; 0 for a row that it does not count
    own_scores: Floats2  # [member, class]

    def __init__(self, counts: Counts) -> None:
        self.counts = counts


class BoostedBayes(PlannedModel):
    """A step refits one member. Between steps, rows slide through all members with the weights they earn."""

    explains_as_it_scores = True
    parameter_ranges: ClassVar = {**PlannedModel.parameter_ranges, "rounds": Range(10, 1, 100)}
    section = Section(
        "boosted",
        1,
        counts=At("committee.counts", Counts.fields(_MEMBERS * CLASS_ROOM)),
        error=At("committee.error", Array(np.float64, Axis("voters"))),
        row_weight=At("committee.row_weight", Array(np.float64, _MEMBERS, WINDOW_ROWS)),
        member=UpTo(_MEMBERS),
    )

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.committee = Committee(Counts(self.book))
        self.member = 0  # the next to refit

    def rebuild(self) -> None:
        committee = self.committee
        members = min(max(MOST_CELLS // (2 * self.book.room * self.class_room), 1), self.parameters["rounds"])
        if committee.row_weight.shape != (members, self.window.capacity):
            committee.row_weight = np.zeros((members, self.window.capacity))
            committee.row_weight[0], committee.error, self.member = 1, np.zeros(0), 0
        self._make_work_arrays()
        committee.counts.clear(members * self.class_room)
        for member in range(members):
            _count(committee, self.window, member, 1.0)

    def restored(self) -> None:
        super().restored()
        self._make_work_arrays()

    def _make_work_arrays(self) -> None:
        committee = self.committee
        committee.class_room, committee.ones = self.class_room, np.ones(self.book.width)
        committee.own_scores = np.zeros((len(committee.row_weight), self.class_room))

    def on_drift(self, fresh_rows: int) -> None:
        self.committee.error = np.zeros(0)
        self.committee.row_weight[1:] = 0
        super().on_drift(fresh_rows)

    def abandon_round(self) -> None:
        self.member = 0

    def plan_step(self) -> bool:
        committee, member, places = self.committee, self.member, self.window.places()
        right = np.zeros(len(places), np.bool_)
        _judge(committee, self.window, places, member, self.classes, right)
        weights = committee.row_weight[member, places]
        error = float(weights[~right].sum() / weights.sum())
        self.member = 0
        if not 0 < error < 0.5:
            committee.error = committee.error[:member]
            for later in range(max(member, 1), len(committee.row_weight)):
                self._reweigh(later, places, np.zeros(len(places)))
            return True
        committee.error = np.concatenate([committee.error[:member], [error], committee.error[member + 1 :]])
        if member + 1 < len(committee.row_weight):
            weights /= np.where(right, 1 - error, error)
            self._reweigh(member + 1, places, weights / weights.mean())
            self.member = member + 1
        return self.member == 0

    def _reweigh(self, member: int, places: Longs, weights: Floats) -> None:
        _count(self.committee, self.window, member, -1.0)
        self.committee.row_weight[member, places] = weights
        _count(self.committee, self.window, member, 1.0)

    def relabel(self, place: int, label: int) -> None:
        _relabel(self.committee, self.window, place, label)

    def score_and_learn(self, work: Work) -> None:
        _score_and_learn(self.committee, self.window, self.rows, self.encoder.columns.key, work)

    def report(self) -> ModelReport:
        return replace(super().report(), details={"weighted_errors": self.committee.error.tolist()})


@inner
def _add(committee: Committee, window: Window, member: int, place: int, sign: float) -> None:
    weight = committee.row_weight[member, place]
    if weight:
        add(
            committee.counts,
            window.codes[place],
            member * committee.class_room + window.label[place],
            sign * weight,
        )


@kernel
def _count(committee: Committee, window: Window, member: int, sign: float) -> None:
    for age in range(window.size):
        _add(committee, window, member, place_of(window, age), sign)


@kernel
def _relabel(committee: Committee, window: Window, place: int, label: int) -> None:
    for member in range(len(committee.row_weight)):
        weight, first = committee.row_weight[member, place], member * committee.class_room
        if weight:
            add(committee.counts, window.codes[place], first + window.label[place], -weight)
            add(committee.counts, window.codes[place], first + label, weight)


@inner
def _predict(committee: Committee, codes: Bytes, member: int, classes: int) -> int:
    scores = committee.own_scores[member]
    for label in range(classes):
        scores[label] = log_joint(
            committee.counts, committee.ones, codes, member * committee.class_room + label
        )
    return likeliest(scores, classes)


@inner
def _vote(committee: Committee, member: int) -> float:
    """A lone member is plain naive Bayes."""
    if len(committee.error) < 2:
        return 1.0
    return math.log((1 - committee.error[member]) / committee.error[member])


@kernel
def _judge(
    committee: Committee, window: Window, places: Longs, member: int, classes: int, right: Bools
) -> None:
    for row in range(len(places)):
        right[row] = (
            _predict(committee, window.codes[places[row]], member, classes) == window.label[places[row]]
        )


@kernel
def _score_and_learn(
    committee: Committee, window: Window, rows: EncodedRows, keys: Longs, work: Work
) -> None:
    voters, classes = len(committee.error), rows.classes
    for row in range(rows.count):
        scores = rows.scores[row]
        for member in range(max(voters, 1)):
            own = committee.own_scores[member]
            top, total = own[_predict(committee, rows.codes[row], member, classes)], 0.0
            for label in range(classes):
                own[label] = own[label] if voters < 2 else math.exp(own[label] - top)
                total += own[label]
            share = 1.0 if voters < 2 else _vote(committee, member) / total
            for label in range(classes):
                scores[label] = own[label] * share + (scores[label] if member else 0.0)
        if wants_evidence(work, rows, row):
            best, second = two_likeliest(rows.scores[row], rows.classes)
            _explain(committee, rows.codes[row], keys, work, rows.step[row], best, second)
        if rows.label[row] < 0:
            continue
        place, members, weight = window.head, len(committee.row_weight), 1.0
        for member in range(members if is_full(window) else 0):
            _add(committee, window, member, place, -1.0)
        push(window, rows, row)
        for member in range(members):
            committee.row_weight[member, place] = weight
            _add(committee, window, member, place, 1.0)
            if member < voters:
                right = likeliest(committee.own_scores[member], classes) == rows.label[row]
                weight /= 2 * (1 - committee.error[member] if right else committee.error[member])
                weight = min(weight, window.size)
            else:
                weight = 0.0


@kernel
def _explain(
    committee: Committee, codes: Bytes, keys: Longs, work: Work, step: int, best: int, second: int
) -> None:
    """Each term is the members' mean, by their votes. The last is the prior."""
    counts = committee.counts
    for column in range(len(codes) + 1):
        is_prior = column == len(codes)
        if is_prior or is_known(counts, column, codes[column]):
            total, votes = 0.0, 0.0
            for member in range(max(len(committee.error), 1)):
                first, other = member * committee.class_room + best, member * committee.class_room + second
                if is_prior:
                    odds = (counts.classes[first] + 1) / (counts.classes[other] + 1)
                else:
                    odds = probability(counts, column, codes[column], first) / probability(
                        counts, column, codes[column], other
                    )
                total, votes = (
                    total + _vote(committee, member) * math.log(odds),
                    votes + _vote(committee, member),
                )
            cite(work, step, total / votes, 0 if is_prior else keys[column], 0, 0)
