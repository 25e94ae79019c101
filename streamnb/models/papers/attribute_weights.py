"""Naive Bayes with each attribute weighted by its correlation with the class, its information, or both."""

from dataclasses import replace
from typing import ClassVar

import numpy as np

from streamnb.models.base import ModelReport
from streamnb.models.papers.planned import PlannedModel
from streamnb.models.papers.weighted_bayes import WeightedBayes
from streamnb.models.parameters import Range
from streamnb.models.shared.association import associate


class AverageWeighted(PlannedModel, WeightedBayes):
    parameter_ranges: ClassVar = {**WeightedBayes.parameter_ranges, "rescale": Range(1, 0, 1)}
    # Information has the rest.
    correlation_share = 0.5

    def plan_step(self) -> bool:
        information, correlation, _ = associate(self.counts)
        weights = self.correlation_share * correlation
        if information.any():
            weights += (1 - self.correlation_share) * information / information.sum()
        if not weights.any():
            weights = np.ones(len(weights))
        elif self.parameters["rescale"]:
            weights /= weights[self.counts.values > 1].mean()
        self.weights = weights
        return True

    def report(self) -> ModelReport:
        name = self.encoder.columns.name
        weights = {name(column): float(self.weights[column]) for column in self.selected_columns().tolist()}
        return replace(super().report(), details={"weights": dict(sorted(weights.items()))})


class CorrelationWeighted(AverageWeighted):
    correlation_share = 1.0


class InformationWeighted(AverageWeighted):
    correlation_share = 0.0
