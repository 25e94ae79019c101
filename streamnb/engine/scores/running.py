"""Choosing each prediction's class, and keeping score of the predictions as they were served."""

import math

import numpy as np

from streamnb.core import limits
from streamnb.core.intrinsics import bits_to_single, double_to_bits, single_to_bits
from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Floats2, Ints, Ints2, Longs, Longs2, State
from streamnb.engine.counters import rows_since
from streamnb.engine.late_labels.waiting_rows import BASELINES, LIKELIEST, LIKELIEST_KEPT, PREDICTED, ROW
from streamnb.engine.roles.label_book import NO_LABEL, LabelBook
from streamnb.engine.steps import Steps

RECENT = 1_000
_RING = np.uint64(RECENT)
# Columns of `Tally.per_class`, and of `Tally.outcomes`.
ACTUAL, CLAIMED, CORRECT, SERVED = range(4)
TRUTH, GUESS, MAJORITY_HIT, NO_CHANGE_HIT, CHANCE, DELAY = range(6)
# So many classes have a histogram of their probabilities: the first ones seen, and `--positive`.
TRACKED = 4
# Its bins are even in the log of the odds, from 2^-24 to 2^24.
_OCTAVES, _BITS_PER_OCTAVE = 48, 4
BINS = _OCTAVES << _BITS_PER_OCTAVE
# A probability is published with six decimals, so none counts as smaller.
_LEAST_PROBABILITY = 1e-6
_LEAST_PRODUCT = 1e-290


class Tally(State):
    """Labels and predictions are slots of the `LabelBook`."""

    positive: int  # a class, or -1
    threshold: float  # NaN to take the likeliest class

    served: int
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
    # Rings of the latest predictions, of `scored` at each, and of the latest scored rows.
    guesses: Ints
    scored_before: Longs
    outcomes: Floats2
    # Per tracked slot, two rows of counts: for the other classes' rows, and for its own.
    tracked: Ints
    histograms: Longs2

    unsaved = ("positive", "threshold")

    def __init__(self, threshold: float | None) -> None:
        self.threshold = math.nan if threshold is None else threshold
        self.positive = self.majority = self.last_label = -1
        self.per_class = np.zeros((limits.CLASSES, 4), np.int64)
        self.chances = 1.0
        self.guesses, self.scored_before = np.zeros(RECENT, np.int32), np.zeros(RECENT, np.int64)
        self.outcomes = np.zeros((RECENT, DELAY + 1))
        self.tracked = np.arange(TRACKED, dtype=np.int32)
        self.histograms = np.zeros((2 * TRACKED, BINS), np.int64)

    def track(self, slot: int) -> None:
        if slot not in self.tracked:
            self.tracked[-1] = slot
            self._restart_histogram(slot)

    def forget(self, slot: int) -> None:
        """The slot has passed to another label."""
        self.per_class[slot] = 0
        self._restart_histogram(slot)

    def _restart_histogram(self, slot: int) -> None:
        for track in np.flatnonzero(self.tracked == slot):
            self.histograms[2 * track : 2 * track + 2] = 0
            # Before a label was first read, every row was another's and gave it probability 0.
            self.histograms[2 * track, 0] = 0 if self.per_class[slot, ACTUAL] else self.scored


@inner
def _decide(tally: Tally, probabilities: Floats2, step: int, classes: int) -> int:
    passed_over = -1
    if tally.positive >= 0 and tally.threshold >= 0:
        if classes == 1 or probabilities[step, tally.positive] >= tally.threshold:
            return tally.positive
        passed_over = tally.positive
    best, most = -1, -1.0
    for label in range(classes):
        if probabilities[step, label] > most and label != passed_over:
            best, most = label, probabilities[step, label]
    return best


@kernel
def decide_steps(tally: Tally, steps: Steps, stop: int, classes: int) -> None:
    """Choose the classes of predictions that are not to be scored."""
    for step in range(stop):
        steps.predicted[step] = _decide(tally, steps.work.probabilities, step, classes)


@inner
def _keep_likeliest(
    notes: Ints2, entry: int, probabilities: Floats2, step: int, classes: int, positive: int
) -> None:
    """The `--positive` class is always among them."""
    for place in range(LIKELIEST, LIKELIEST + 2 * LIKELIEST_KEPT, 2):
        best, most = -1, -1.0
        for label in range(classes):
            chance = 2.0 if label == positive else probabilities[step, label]
            for taken in range(LIKELIEST, place, 2):
                chance = -1.0 if notes[entry, taken] == label else chance
            if chance > most:
                best, most = label, chance
        notes[entry, place] = best
        notes[entry, place + 1] = single_to_bits(np.float32(probabilities[step, best] if best >= 0 else 0.0))


@inner
def _served_chance(steps: Steps, notes: Ints2, step: int, label: int, classes: int) -> float:
    """For a row that waited, the classes that were not kept share the rest evenly."""
    if label < 0:
        return 0.0
    if steps.work.serve[step]:
        return steps.work.probabilities[step, label]  # type: ignore[no-any-return]
    entry, rest = steps.entry[step], 1.0
    for place in range(LIKELIEST, LIKELIEST + 2 * LIKELIEST_KEPT, 2):
        if notes[entry, place] < 0:
            return 0.0
        if notes[entry, place] == label:
            return bits_to_single(notes[entry, place + 1])
        rest -= bits_to_single(notes[entry, place + 1])
    return max(rest, 0.0) / max(classes - LIKELIEST_KEPT, 1)


@inner
def _bin(chance: float) -> int:
    odds = double_to_bits(chance / max(1.0 - chance, 1e-30)) >> (52 - _BITS_PER_OCTAVE)
    return min(max(odds - ((1023 - _OCTAVES // 2) << _BITS_PER_OCTAVE), 0), BINS - 1)


@kernel
def tally_steps(
    tally: Tally, steps: Steps, book: LabelBook, notes: Ints2, start: int, stop: int, classes: int
) -> None:
    """`notes` are the pending store's: they carry a prediction from the step that served it to its label."""
    probabilities, per_class = steps.work.probabilities, tally.per_class
    for step in range(start, stop):
        entry, truth = steps.entry[step], steps.slot[step]
        baselines = ((tally.majority + 1) << 16) | (tally.last_label + 1)
        guess, delay = NO_LABEL, 0
        if steps.work.serve[step]:
            steps.predicted[step] = predicted = _decide(tally, probabilities, step, classes)
            if predicted >= 0:
                guess = book.slot_of[predicted]
                per_class[guess, SERVED] += 1
            place = np.uint64(tally.served) % _RING
            tally.guesses[place], tally.scored_before[place] = guess, tally.scored
            tally.served += 1
            if entry >= 0:
                notes[entry, PREDICTED], notes[entry, BASELINES] = guess, baselines
                _keep_likeliest(notes, entry, probabilities, step, classes, tally.positive)
        elif entry >= 0:
            guess, baselines = notes[entry, PREDICTED], notes[entry, BASELINES]
            delay = rows_since(tally.served, notes[entry, ROW]) - 1
        else:
            continue
        if truth == NO_LABEL:
            continue

        chance = _served_chance(steps, notes, step, book.class_of[truth], classes)
        majority_hit, no_change_hit = baselines >> 16 == truth + 1, baselines & 0xFFFF == truth + 1
        outcome = tally.outcomes[np.uint64(tally.scored) % _RING]
        outcome[TRUTH], outcome[GUESS], outcome[DELAY] = truth, guess, delay
        outcome[MAJORITY_HIT], outcome[NO_CHANGE_HIT] = majority_hit, no_change_hit
        outcome[CHANCE] = max(chance, _LEAST_PROBABILITY)
        tally.majority_hits += majority_hit
        tally.no_change_hits += no_change_hit
        tally.delay += delay
        tally.chances *= outcome[CHANCE]
        if tally.chances < _LEAST_PRODUCT:
            tally.loss, tally.chances = tally.loss - math.log(tally.chances), 1.0
        for track in range(TRACKED):
            slot = tally.tracked[track]
            chance = _served_chance(steps, notes, step, book.class_of[slot], classes)
            tally.histograms[2 * track + (slot == truth), _bin(chance) if chance > 0 else 0] += 1
        per_class[truth, ACTUAL] += 1
        if guess != NO_LABEL:
            per_class[guess, CLAIMED] += 1
            per_class[guess, CORRECT] += guess == truth
        if tally.majority < 0 or per_class[truth, ACTUAL] > per_class[tally.majority, ACTUAL]:
            tally.majority = truth
        tally.last_label = truth
        tally.scored += 1
