"""The two classifiers that look at no feature. A model that does not beat them has learned nothing."""

import time

import numpy as np

from streamnb.core.state import Bools, Floats2, Ints
from streamnb.evaluation.contenders import BASELINES
from streamnb.evaluation.sheet import Classes, Sheet


class Baselines:
    """`majority` answers with the classes' shares so far; `no-change` is sure of the last label."""

    def __init__(self, classes: Classes, delay: int = 0) -> None:
        self.sheets = {baseline: Sheet(classes) for baseline in BASELINES}
        self.seconds = 0.0
        self._classes = classes
        # The labels on their way, the first of which is due before the next row.
        self._held: Ints = np.full(delay + 1, -1, np.int32)
        self._counts = np.zeros(0, np.int64)
        self._leader = self._last = -1

    def test_then_train(self, truth: Ints, answered: Bools) -> None:
        """They are scored on just the rows that the model has `answered`."""
        labels = np.concatenate([self._held, truth])
        self._held = labels[len(truth) :]
        self._score(truth, labels[: len(truth)], answered)

    def train(self, truth: Ints) -> None:
        self._answer(truth)

    def test(self, truth: Ints) -> None:
        self._score(truth, np.full_like(truth, -1), np.ones(len(truth), np.bool_))

    def _score(self, truth: Ints, told: Ints, answered: Bools) -> None:
        for sheet, (probabilities, guess) in zip(self.sheets.values(), self._answer(told), strict=True):
            # If the model's first labels came apart from their rows, a baseline guesses the first class.
            predicted = np.where(answered, np.maximum(guess, 0), -1)
            sheet.add(truth, np.arange(len(self._counts), dtype=np.int32), probabilities, predicted)

    def _answer(self, told: Ints) -> list[tuple[Floats2, Ints]]:
        """Each baseline's probabilities and class after each of these labels. -1 tells nothing."""
        started, classes = time.process_time(), np.arange(len(self._classes.names))
        before = np.pad(self._counts, (0, len(classes) - len(self._counts)))
        counts = before + np.cumsum(told[:, None] == classes, axis=0)
        # On a tie, the class that got there first stays in the lead.
        overtakes = np.diff(counts.max(axis=1, initial=0), prepend=before.max(initial=0)) > 0
        leader, last = _latest(told, overtakes, self._leader), _latest(told, told >= 0, self._last)
        self._counts, self._leader, self._last = counts[-1], leader[-1], last[-1]
        shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
        certainties = (last[:, None] == classes).astype(float)
        self.seconds += time.process_time() - started
        return [(shares, leader), (certainties, last)]


def _latest(values: Ints, counted: np.typing.NDArray[np.bool_], earlier: int) -> Ints:
    """At each place, the latest of the values that count."""
    places = np.maximum.accumulate(np.where(counted, np.arange(len(values)), -1))
    latest: Ints = np.append(values, np.int32(earlier))[places]
    return latest
