"""Naive Bayes."""

from streamnb.models.weighted import WeightedBayes


class NaiveBayes(WeightedBayes):
    period = 4096
