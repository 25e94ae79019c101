"""A streaming classifier: predicts each record, then learns from its label."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from streamnb.classifier.estimator import Classifier

__all__ = ["Classifier"]


def __getattr__(name: str) -> Any:
    # The command imports this package too, and must not pay for river.
    if name == "Classifier":
        return importlib.import_module("streamnb.classifier.estimator").Classifier
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
