"""Naive Bayes on the attributes that a genetic search picks."""

import math
from dataclasses import replace
from typing import ClassVar

import numpy as np

from streamnb.core.kernel import kernel
from streamnb.core.sections import Section
from streamnb.core.state import Bytes2, Floats, Ints2, Longs, Singles2, Singles3
from streamnb.models.base import ModelOptions, ModelReport, ModelStats
from streamnb.models.papers.planned import PlannedModel
from streamnb.models.papers.weighted_bayes import WeightedBayes
from streamnb.models.parameters import Range
from streamnb.models.shared.association import ranked_columns
from streamnb.models.shared.bayes import is_known, probability
from streamnb.models.shared.counts import Counts, add
from streamnb.models.shared.genetic import GeneticSearch
from streamnb.models.shared.window import Window

_PATIENCE = 15


class GeneticBayes(PlannedModel, WeightedBayes):
    """A step is one generation. Fitness is leave-one-out accuracy on the newest rows, plus diversity."""

    parameter_ranges: ClassVar = {
        **WeightedBayes.parameter_ranges,
        "population": Range(50, 4, 500),
        "generations": Range(50, 1, 1000),
        "diversity": Range(0.1, 0.0, 1.0),
    }
    section = Section("gnbc", 1, age=int, last_gain=int)

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        self.search = GeneticSearch(self.parameters["population"], options.seed)
        self.age = 0  # generations in this round
        self.last_gain = 0

    def abandon_round(self) -> None:
        self.age = 0

    def plan_step(self) -> bool:
        search, width = self.search, self.book.width
        places = self.window.places(self.trial_rows((width + 8) * self.classes))
        labels = self.window.label[places]
        if (labels == labels[0]).all():
            return True
        search.widen(width)
        if self.age == 0:
            self._start_round()
        terms = np.zeros((width + 1, self.classes, len(places)), np.float32)
        _held_out_terms(self.counts, self.window, places, terms)
        predictions = np.zeros((len(search.masks), len(places)), np.int32)
        _predict(search.masks.view(np.uint8), terms, np.zeros_like(terms[0]), predictions)
        diversity = np.zeros(len(predictions))
        _disagree(predictions, np.zeros((len(places), self.classes), np.int32), diversity)
        accuracy = np.count_nonzero(predictions == labels, axis=1) / len(places)

        # Less than one row's worth: of equally accurate masks, the smallest wins.
        merit = accuracy - search.masks.sum(axis=1) / (2 * width * len(places))
        merit[~search.masks[:, self.counts.values > 0].any(axis=1)] = 0
        self.age += 1
        if accuracy.max() > accuracy[0]:
            self.last_gain = self.age
        search.advance(accuracy + self.parameters["diversity"] * diversity, merit)
        self.weights = search.best.astype(np.float64)
        if self.age == self.parameters["generations"] or self.age - self.last_gain == _PATIENCE:
            self.age = 0
        return self.age == 0

    def _start_round(self) -> None:
        """Half the population lives on. Plain naive Bayes and the few most informative columns compete."""
        rank = np.argsort(ranked_columns(self.counts))
        sizes = len(rank) >> np.arange(len(rank).bit_length())
        self.search.scatter()
        self.search.inject(rank < sizes[::-1, None])
        self.last_gain = 0

    def stats(self) -> ModelStats:
        merits = self.search.best_merits
        return replace(
            super().stats(), generations=self.search.generations, best_fitness=merits[-1] if merits else 0.0
        )

    def report(self) -> ModelReport:
        return replace(super().report(), fitness=list(self.search.best_merits))


@kernel
def _held_out_terms(counts: Counts, window: Window, places: Longs, terms: Singles3) -> None:
    """[column, class, row]: the log-likelihood, with the row left out. The last column is the prior."""
    for row in range(len(places)):
        codes, own = window.codes[places[row]], window.label[places[row]]
        add(counts, codes, own, -1.0)
        for label in range(terms.shape[1]):
            terms[len(codes), label, row] = math.log(counts.classes[label] + 1)
            for column in range(len(codes)):
                if is_known(counts, column, codes[column]):
                    terms[column, label, row] = math.log(probability(counts, column, codes[column], label))
        add(counts, codes, own, 1.0)


@kernel
def _predict(masks: Bytes2, terms: Singles3, scores: Singles2, predictions: Ints2) -> None:
    for mask in range(len(masks)):
        predicted, top = predictions[mask], scores[0]
        for label in range(len(scores)):
            total, prior = scores[label], terms[len(terms) - 1, label]
            for row in range(len(total)):
                total[row] = prior[row]
            for column in range(masks.shape[1]):
                if masks[mask, column]:
                    term = terms[column, label]
                    for row in range(len(total)):
                        total[row] += term[row]
            if label:
                for row in range(len(total)):
                    predicted[row] = label if total[row] > top[row] else predicted[row]
                    top[row] = max(top[row], total[row])


@kernel
def _disagree(predictions: Ints2, votes: Ints2, diversity: Floats) -> None:
    """The share of rows on which each mask differs from the population's majority."""
    masks, rows = predictions.shape
    for mask in range(masks):
        for row in range(rows):
            votes[row, predictions[mask, row]] += 1
    for row in range(rows):
        majority = 0
        for label in range(votes.shape[1]):
            majority = label if votes[row, label] > votes[row, majority] else majority
        votes[row, 0] = majority
    for mask in range(masks):
        differing = 0
        for row in range(rows):
            differing += predictions[mask, row] != votes[row, 0]
        diversity[mask] = differing / rows
