"""The models by name. Each is imported only when it is chosen."""

import importlib

from streamnb.core.errors import UsageError
from streamnb.models.base import Model, ModelOptions

_MODELS = {
    "blend": "blend.model.Blend",
    "nb": "nb.NaiveBayes",
    "aode": "papers.aode.Aode",
    "gnbc": "papers.gnbc.GeneticBayes",
    "epds": "papers.lazy_patterns.EmergingPatterns",
    "pbds": "papers.lazy_patterns.FrequentPatterns",
    "tan": "papers.tan.TreeAugmented",
    "cc": "papers.attribute_weights.CorrelationWeighted",
    "mi": "papers.attribute_weights.InformationWeighted",
    "awi": "papers.attribute_weights.AverageWeighted",
    "esba": "papers.rules.RuleEdges",
    "rs": "papers.rules.RuleSelection",
    "ehs": "papers.rules.RuleSelectionAndEdges",
    "nbsp": "papers.selective_patterns.PatternBayes",
    "aodsp": "papers.selective_patterns.PatternAode",
    "bcep": "papers.selective_patterns.PatternChain",
    "boosted": "papers.boosted.BoostedBayes",
    "cluster": "papers.clustering.Clustering",
}
MODEL_NAMES = tuple(_MODELS)


def create_model(name: str, options: ModelOptions) -> Model:
    if name not in _MODELS:
        raise UsageError(f"unknown model {name!r}; choose from: {', '.join(MODEL_NAMES)}")
    module, model_class = _MODELS[name].rsplit(".", 1)
    model: Model = getattr(importlib.import_module(f"streamnb.models.{module}"), model_class)(options)
    model.rebuild()
    return model
