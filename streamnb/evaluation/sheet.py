"""Running totals over predictions, in bounded memory."""

from collections.abc import Sequence

import numpy as np

from streamnb.core import limits
from streamnb.core.errors import StreamnbError
from streamnb.core.state import Bools, Floats2, Ints
from streamnb.engine.results import Predictions
from streamnb.engine.roles.label_book import class_key
from streamnb.engine.scores.measures import CERTAIN, ClassCounts
from streamnb.evaluation.ranking import LevelCounts

_CALIBRATION_BINS = 10
_BLOCKS = 200
# Totals are whole numbers, so that the cuts between batches leave no trace in them.
NAT = 10**10


class Classes:
    """Numbers the classes of a data set, which each engine numbers and may spell in its own way."""

    def __init__(self) -> None:
        self.names: list[str] = []
        self._numbers: dict[str, int] = {}
        self._spellings: dict[str, int] = {}

    def find(self, name: str) -> int | None:
        return self._numbers.get(class_key(name))

    def numbers(self, names: Sequence[str]) -> Ints:
        """With a last entry of -1, so that an index of -1 still means no class."""
        for name in names:
            if name not in self._spellings:
                self._spellings[name] = number = self._numbers.setdefault(class_key(name), len(self.names))
                if number == len(self.names):
                    self.names.append(name)
        if len(self.names) > limits.CLASSES:
            raise StreamnbError(
                f"the labels pass the limit of {limits.CLASSES:,} classes: is this the label column?"
            )
        return np.array([*map(self._spellings.__getitem__, names), -1], np.int32)

    def truth(self, run: Predictions) -> Ints:
        return self.numbers(run.label_names)[run.label]


class Timeline:
    """Hits per block of rows. Blocks double in length as the stream goes on."""

    def __init__(self) -> None:
        self.rows, self.block_rows = 0, 1
        self.hits = np.zeros(_BLOCKS)

    def add(self, hits: Bools) -> None:
        while self.rows + len(hits) > _BLOCKS * self.block_rows:
            self.hits = np.pad(self.hits.reshape(-1, 2).sum(axis=1), (0, _BLOCKS // 2))
            self.block_rows *= 2
        self.hits += np.bincount((self.rows + np.flatnonzero(hits)) // self.block_rows, minlength=_BLOCKS)
        self.rows += len(hits)


class Sheet:
    """A null prediction is counted in the first column of `confusion`, and is in no score."""

    def __init__(self, classes: Classes) -> None:
        self.classes = classes
        # [truth, 1 + guess]
        self.confusion = np.zeros((0, 1), np.int64)
        self.loss = 0
        self.levels = LevelCounts()
        # Per bin of confidence: the rows, their summed confidence in millionths, and their hits.
        self.calibration = np.zeros((3, _CALIBRATION_BINS))
        self.timeline = Timeline()

    def add_run(self, run: Predictions) -> None:
        classes = self.classes.numbers(run.classes)[:-1]
        self.add(self.classes.truth(run), classes, run.probabilities, run.predicted)

    def add(self, truth: Ints, classes: Ints, probabilities: Floats2, predicted: Ints) -> None:
        """`predicted` and the columns of `probabilities` go by the order of `classes`."""
        self._make_room()
        if not (scored := (truth >= 0) & (predicted >= 0)).all():
            np.add.at(self.confusion[:, 0], truth[(truth >= 0) & ~scored], 1)
            truth, probabilities, predicted = truth[scored], probabilities[scored], predicted[scored]
        levels = np.rint(probabilities * CERTAIN).astype(np.int32)
        guess = classes[predicted]
        hits = guess == truth
        np.add.at(self.confusion.reshape(-1), truth * self.confusion.shape[1] + guess + 1, 1)
        self.timeline.add(hits)
        self.levels.add(classes, levels, truth)

        column = np.full(len(self.confusion), -1)
        column[classes] = np.arange(len(classes))
        rows = np.flatnonzero(column[truth] >= 0)
        # No probability counts as less than the least that can be published.
        known = np.maximum(levels[rows, column[truth[rows]]], 1)
        known = np.pad(known, (0, len(truth) - len(rows)), constant_values=1)
        self.loss += int(np.rint(NAT * np.log(CERTAIN / known)).astype(np.int64).sum())

        confidence = levels[np.arange(len(truth)), predicted]
        bins = np.minimum(confidence * _CALIBRATION_BINS // CERTAIN, _CALIBRATION_BINS - 1)
        for totals, weights in zip(self.calibration, (None, confidence, hits), strict=True):
            totals += np.bincount(bins, weights, _CALIBRATION_BINS)

    def class_counts(self) -> ClassCounts:
        guessed = self.confusion[:, 1:]
        return ClassCounts(guessed.sum(axis=1), guessed.sum(axis=0), guessed.diagonal())

    def merge(self, other: "Sheet") -> None:
        """Take in another fold of the same data. Folds have no order, so the timeline loses its meaning."""
        self.confusion += other.confusion
        self.loss += other.loss
        self.levels.merge(other.levels)
        self.calibration += other.calibration

    def _make_room(self) -> None:
        if more := len(self.classes.names) - len(self.confusion):
            self.confusion = np.pad(self.confusion, (0, more))
