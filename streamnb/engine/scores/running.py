"""Choosing each prediction's class, and keeping score of the predictions as they were served."""

import math

import numpy as np

from streamnb.core import limits
from streamnb.core.intrinsics import bits_to_single, double_to_bits, single_to_bits
from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Section
from streamnb.core.state import Floats2, Ints, Longs, Longs2, State
from streamnb.engine.config import EngineConfig
from streamnb.engine.late_labels.waiting_rows import (
    PREDICTION_NOTES,
    WaitingRows,
    age_of,
    prediction_note,
    set_prediction_note,
)
from streamnb.engine.roles.label_book import NO_LABEL, LabelBook
from streamnb.engine.scores.marks import (
    ACTUAL,
    CLAIMED,
    CORRECT,
    DELAYS,
    LEAST_GAP,
    LOSS,
    MAJORITY_HITS,
    NO_CHANGE_HITS,
    ROWS,
    Marks,
    add_mark,
    choose_mark,
    is_due,
)
from streamnb.engine.scores.measures import CERTAIN
from streamnb.engine.scores.served import (
    BIN,
    CLAIM,
    FIRST,
    TRACKED,
    TRACKED_CHANCE,
    Served,
    note_score,
    open_receipt,
)
from streamnb.engine.steps import NO_RECEIPT, Steps

RECENT = 1_000
_RING = np.uint64(RECENT)
# Further columns of `per_class`: predictions served, and labels met, whether scored or not.
SERVED, LABELLED = CORRECT + 1, CORRECT + 2
# Columns of `outcomes`.
TRUTH, GUESS, MAJORITY_HIT, NO_CHANGE_HIT, CHANCE, DELAY = range(6)
# A tracked class's bins are even in the log of the odds, from 2^-24 to 2^24.
_OCTAVES, _BITS_PER_OCTAVE = 48, 4
BINS = _OCTAVES << _BITS_PER_OCTAVE
LEAST_PROBABILITY = 1 / CERTAIN
_LEAST_PRODUCT = 1e-290
# Notes on a waiting row. Its few likeliest classes each take two: the class, and the bits of its chance.
_PREDICTED, _BASELINES, _LIKELIEST = range(3)
_LIKELIEST_KEPT = (PREDICTION_NOTES - _LIKELIEST) // 2


class RunningScores(State):
    """Labels and predictions are slots of the `LabelBook`."""

    book: LabelBook
    waiting: WaitingRows  # it carries a prediction from the step that served it to its label
    positive: int  # a class, or -1
    threshold: float  # NaN to take the likeliest class

    served: int
    nulls: int  # of those served: made before any label was learned, and so never scored
    labelled: int  # predictions that have met their label, nulls included
    scored: int
    majority: int
    last_label: int
    per_class: Longs2
    # Sums over the scored rows. The latest chances are multiplied, and join the loss with one logarithm.
    majority_hits: int
    no_change_hits: int
    delay: int
    loss: float
    chances: float
    # Rings of the latest predictions, of `labelled` at each, and of the latest scored rows.
    guesses: Ints
    labelled_before: Longs
    outcomes: Floats2
    marks: Marks
    served_as: Served
    # Per tracked slot, two rows of counts: for the other classes' rows, and for its own.
    tracked: Ints
    histograms: Longs2

    section = Section(
        "scores",
        2,
        served=int,
        nulls=int,
        labelled=int,
        scored=int,
        majority=int,
        last_label=int,
        per_class=Array(np.int64, limits.CLASSES, LABELLED + 1),
        majority_hits=int,
        no_change_hits=int,
        delay=int,
        loss=float,
        chances=float,
        guesses=Array(np.int32, RECENT),
        labelled_before=Array(np.int64, RECENT),
        outcomes=Array(np.float64, RECENT, DELAY + 1),
        tracked=Array(np.int32, TRACKED),
        histograms=Array(np.int64, 2 * TRACKED, BINS),
    )

    def __init__(self, config: EngineConfig, book: LabelBook, waiting: WaitingRows) -> None:
        self.book, self.waiting, self._positive_name = book, waiting, config.positive
        self.threshold = config.threshold if isinstance(config.threshold, float) else math.nan
        self.positive = self.majority = self.last_label = -1
        self.per_class = np.zeros((limits.CLASSES, LABELLED + 1), np.int64)
        self.chances = 1.0
        self.guesses, self.labelled_before = np.zeros(RECENT, np.int32), np.zeros(RECENT, np.int64)
        self.outcomes = np.zeros((RECENT, DELAY + 1))
        self.marks = Marks(config.positive is not None)
        self.served_as = Served()
        self.tracked = np.arange(TRACKED, dtype=np.int32)
        self.histograms = np.zeros((2 * TRACKED, BINS), np.int64)

    def follow_labels(self) -> None:
        """Call when the labels or the classes have changed."""
        self.marks.make_room(len(self.book.names))
        self.marks.positive_slot = slot = self.book.find(self._positive_name)
        self.positive = -1 if slot == NO_LABEL else self.book.class_of[slot]
        if slot != NO_LABEL and slot not in self.tracked:
            self.tracked[-1] = slot
            self._restart_histogram(slot)

    def forget(self, slot: int) -> None:
        """The slot has passed to another label."""
        self.per_class[slot] = self.marks.per_class[slot] = 0
        self._restart_histogram(slot)

    def _restart_histogram(self, slot: int) -> None:
        for track in np.flatnonzero(self.tracked == slot):
            self.histograms[2 * track : 2 * track + 2] = 0
            # Before a label was first read, every row was another's and gave it probability 0.
            self.histograms[2 * track, 0] = 0 if self.per_class[slot, ACTUAL] else self.scored
            self.served_as.restart_track(int(track), counted=not self.per_class[slot, ACTUAL])


@inner
def _decide(scores: RunningScores, probabilities: Floats2, step: int, classes: int) -> int:
    passed_over = -1
    if scores.positive >= 0 and scores.threshold >= 0:
        if classes == 1 or probabilities[step, scores.positive] >= scores.threshold:
            return scores.positive
        passed_over = scores.positive
    best, most = -1, -1.0
    for label in range(classes):
        if probabilities[step, label] > most and label != passed_over:
            best, most = label, probabilities[step, label]
    return best


@kernel
def decide_steps(scores: RunningScores, steps: Steps, stop: int, classes: int) -> None:
    """Choose the classes of predictions that are not to be scored."""
    for step in range(stop):
        steps.predicted[step] = _decide(scores, steps.work.probabilities, step, classes)


@inner
def _keep_likeliest(
    scores: RunningScores, entry: int, probabilities: Floats2, step: int, classes: int
) -> None:
    """The `--positive` class is always among them."""
    waiting, positive = scores.waiting, scores.positive
    for place in range(_LIKELIEST, PREDICTION_NOTES, 2):
        best, most = -1, -1.0
        for label in range(classes):
            chance = 2.0 if label == positive else probabilities[step, label]
            for taken in range(_LIKELIEST, place, 2):
                chance = -1.0 if prediction_note(waiting, entry, taken) == label else chance
            if chance > most:
                best, most = label, chance
        bits = single_to_bits(np.float32(probabilities[step, best] if best >= 0 else 0.0))
        set_prediction_note(waiting, entry, place, best)
        set_prediction_note(waiting, entry, place + 1, bits)


@inner
def _served_chance(steps: Steps, waiting: WaitingRows, step: int, label: int, classes: int) -> float:
    """For a row that waited, the classes that were not kept share the rest evenly."""
    if label < 0:
        return 0.0
    if steps.work.serve[step]:
        return steps.work.probabilities[step, label]  # type: ignore[no-any-return]
    entry, rest = steps.entry[step], 1.0
    for place in range(_LIKELIEST, PREDICTION_NOTES, 2):
        kept = prediction_note(waiting, entry, place)
        chance = bits_to_single(np.int32(prediction_note(waiting, entry, place + 1)))
        if kept < 0:
            return 0.0
        if kept == label:
            return chance
        rest -= chance
    return max(rest, 0.0) / max(classes - _LIKELIEST_KEPT, 1)


@inner
def _bin(chance: float) -> int:
    odds = double_to_bits(chance / max(1.0 - chance, 1e-30)) >> (52 - _BITS_PER_OCTAVE)
    return min(max(odds - ((1023 - _OCTAVES // 2) << _BITS_PER_OCTAVE), 0), BINS - 1)


@inner
def _set_mark(scores: RunningScores) -> None:
    sums = scores.marks.sums[add_mark(scores.marks, scores.per_class)]
    sums[ROWS], sums[DELAYS] = scores.scored, scores.delay
    sums[MAJORITY_HITS], sums[NO_CHANGE_HITS] = scores.majority_hits, scores.no_change_hits
    sums[LOSS] = scores.loss - math.log(scores.chances)


@kernel
def recent_mark(scores: RunningScores) -> int:
    """Where the recent scores begin, unless the ring of outcomes reaches further."""
    return choose_mark(scores.marks, scores.per_class)


@kernel
def score_steps(scores: RunningScores, steps: Steps, start: int, stop: int, classes: int) -> None:
    """Choose the class of each served step, and score the prediction of each step that has a label."""
    book, waiting, served = scores.book, scores.waiting, scores.served_as
    probabilities, per_class = steps.work.probabilities, scores.per_class
    for step in range(start, stop):
        entry, truth = steps.entry[step], steps.slot[step]
        baselines = ((scores.majority + 1) << 16) | (scores.last_label + 1)
        guess, delay = NO_LABEL, 0
        if steps.work.serve[step]:
            steps.predicted[step] = predicted = _decide(scores, probabilities, step, classes)
            if predicted >= 0:
                guess = book.slot_of[predicted]
                per_class[guess, SERVED] += 1
            else:
                scores.nulls += 1
            place = np.uint64(scores.served) % _RING
            scores.guesses[place], scores.labelled_before[place] = guess, scores.labelled
            scores.served += 1
            if entry >= 0:
                set_prediction_note(waiting, entry, _PREDICTED, guess)
                set_prediction_note(waiting, entry, _BASELINES, baselines)
                _keep_likeliest(scores, entry, probabilities, step, classes)
        elif entry >= 0:
            guess = prediction_note(waiting, entry, _PREDICTED)
            baselines = prediction_note(waiting, entry, _BASELINES)
            delay = age_of(waiting, entry, scores.served) - 1
        else:
            if truth != NO_LABEL and steps.receipt[step] != NO_RECEIPT:
                # A frozen run has scored it, and that stands.
                open_receipt(served, steps.receipt[step], NO_LABEL)
            continue
        if truth == NO_LABEL:
            continue
        # The baselines learn from every label, as the model does.
        per_class[truth, LABELLED] += 1
        if scores.majority < 0 or per_class[truth, LABELLED] > per_class[scores.majority, LABELLED]:
            scores.majority = truth
        scores.last_label = truth
        scores.labelled += 1
        receipt = steps.receipt[step]
        if receipt != NO_RECEIPT:
            open_receipt(served, receipt, truth)
        if guess == NO_LABEL:
            continue

        chance = _served_chance(steps, waiting, step, book.class_of[truth], classes)
        majority_hit, no_change_hit = baselines >> 16 == truth + 1, baselines & 0xFFFF == truth + 1
        outcome = scores.outcomes[np.uint64(scores.scored) % _RING]
        outcome[TRUTH], outcome[GUESS], outcome[DELAY] = truth, guess, delay
        outcome[MAJORITY_HIT], outcome[NO_CHANGE_HIT] = majority_hit, no_change_hit
        outcome[CHANCE] = max(chance, LEAST_PROBABILITY)
        scores.majority_hits += majority_hit
        scores.no_change_hits += no_change_hit
        scores.delay += delay
        scores.chances *= outcome[CHANCE]
        if scores.chances < _LEAST_PRODUCT:
            scores.loss, scores.chances = scores.loss - math.log(scores.chances), 1.0
        if receipt != NO_RECEIPT:
            note_score(served, receipt, scores.scored, guess, baselines)
            served.chances[receipt, FIRST] = chance
            served.chances[receipt, CLAIM] = _served_chance(
                steps, waiting, step, book.class_of[guess], classes
            )
        for track in range(TRACKED):
            slot = scores.tracked[track]
            chance = _served_chance(steps, waiting, step, book.class_of[slot], classes)
            found = _bin(chance) if chance > 0 else 0
            scores.histograms[2 * track + (slot == truth), found] += 1
            if receipt != NO_RECEIPT:
                served.slots[receipt, BIN + track] = found
                served.chances[receipt, TRACKED_CHANCE + track] = chance
        per_class[truth, ACTUAL] += 1
        per_class[guess, CLAIMED] += 1
        per_class[guess, CORRECT] += guess == truth
        scores.scored += 1
        if scores.scored % LEAST_GAP == 0 and is_due(scores.marks, per_class, scores.scored):
            _set_mark(scores)
