"""Scoring a prediction again, as it was served, when its label is corrected."""

import math

from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Longs2
from streamnb.engine.counters import rows_since
from streamnb.engine.roles.label_book import NO_LABEL
from streamnb.engine.scores.marks import (
    ACTUAL,
    CORRECT,
    COUNTS,
    LOSS,
    MAJORITY_HITS,
    MARKS,
    NO_CHANGE_HITS,
    ROWS,
)
from streamnb.engine.scores.running import (
    CHANCE,
    LABELLED,
    LEAST_PROBABILITY,
    MAJORITY_HIT,
    NO_CHANGE_HIT,
    RECENT,
    TRUTH,
    RunningScores,
    score_steps,
)
from streamnb.engine.scores.served import (
    BIN,
    CLAIM,
    FIRST,
    LAST_LABEL,
    MAJORITY,
    PRESENT,
    TRACKED,
    TRACKED_CHANCE,
    UNCOUNTED,
)
from streamnb.engine.steps import Steps


@kernel
def keep_score(scores: RunningScores, steps: Steps, start: int, stop: int, classes: int) -> None:
    """`score_steps`, with each correction in its turn."""
    for end in range(start, stop + 1):
        if end == stop or steps.correction[end] != NO_LABEL:
            score_steps(scores, steps, start, end, classes)
            start = end + 1
            if end < stop:
                _correct(scores, steps.receipt[end], steps.correction[end], classes)


@inner
def _correct(scores: RunningScores, receipt: int, truth: int, classes: int) -> None:
    slots, per_class = scores.served_as.slots[receipt], scores.per_class
    if slots[PRESENT] == NO_LABEL:
        return
    former, slots[PRESENT] = int(slots[PRESENT]), truth
    per_class[former, LABELLED] -= 1
    per_class[truth, LABELLED] += 1
    for slot in range(len(scores.marks.per_class)):
        if per_class[slot, LABELLED] > per_class[scores.majority, LABELLED]:
            scores.majority = slot
    if slots[CLAIM] != NO_LABEL:
        _rescore(scores, receipt, former, truth, classes)


@inner
def _rescore(scores: RunningScores, receipt: int, former: int, truth: int, classes: int) -> None:
    slots, marks = scores.served_as.slots[receipt], scores.marks
    number = scores.scored - rows_since(scores.scored, scores.served_as.number[receipt])
    chance = _chance(scores, receipt, truth, classes)
    loss = math.log(_chance(scores, receipt, former, classes) / chance)
    majority_hits = int(slots[MAJORITY] == truth) - int(slots[MAJORITY] == former)
    no_change_hits = int(slots[LAST_LABEL] == truth) - int(slots[LAST_LABEL] == former)

    _move(scores.per_class, 0, slots[CLAIM], former, truth)
    scores.loss += loss
    scores.majority_hits += majority_hits
    scores.no_change_hits += no_change_hits
    for mark in range(MARKS):
        if marks.sums[mark, ROWS] > number:
            _move(marks.per_class, mark * COUNTS, slots[CLAIM], former, truth)
            marks.sums[mark, LOSS] += loss
            marks.sums[mark, MAJORITY_HITS] += majority_hits
            marks.sums[mark, NO_CHANGE_HITS] += no_change_hits
    if scores.scored - number <= RECENT:
        outcome = scores.outcomes[number % RECENT]
        outcome[TRUTH], outcome[CHANCE] = truth, chance
        outcome[MAJORITY_HIT] += majority_hits
        outcome[NO_CHANGE_HIT] += no_change_hits
    for track in range(TRACKED):
        if slots[BIN + track] != UNCOUNTED:
            scores.histograms[2 * track + (scores.tracked[track] == former), slots[BIN + track]] -= 1
            scores.histograms[2 * track + (scores.tracked[track] == truth), slots[BIN + track]] += 1
    if number == scores.scored - 1:
        scores.last_label = truth


@inner
def _move(per_class: Longs2, first_column: int, guess: int, former: int, truth: int) -> None:
    per_class[former, first_column + ACTUAL] -= 1
    per_class[truth, first_column + ACTUAL] += 1
    per_class[guess, first_column + CORRECT] += int(guess == truth) - int(guess == former)


@inner
def _chance(scores: RunningScores, receipt: int, slot: int, classes: int) -> float:
    """The classes whose chances were not kept share the rest evenly."""
    slots, chances = scores.served_as.slots[receipt], scores.served_as.chances[receipt]
    rest, others = 1.0, classes
    for column in range(TRACKED_CHANCE + TRACKED):
        kept = slots[column] if column < TRACKED_CHANCE else scores.tracked[column - TRACKED_CHANCE]
        if kept == slot:
            return max(float(chances[column]), LEAST_PROBABILITY)
        if column == FIRST or (kept != slots[FIRST] and (column == CLAIM or kept != slots[CLAIM])):
            rest, others = rest - chances[column], others - 1
    return max(rest / max(others, 1), LEAST_PROBABILITY)
