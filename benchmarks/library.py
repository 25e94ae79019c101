"""Timing `streamnb.Classifier`, in this process."""

import itertools
import time
from typing import Any

import streamnb
from benchmarks.harness import Bench
from benchmarks.peers import loop_rate
from benchmarks.streams import Stream


def row_rate(bench: Bench, model: Any, stream: Stream) -> float:
    """`predict_proba_one`, then `learn_one`, for any river classifier. A clone is warmed up first."""
    rows = list(zip(stream.frame.drop(stream.label).to_dicts(), stream.frame[stream.label], strict=True))

    def step(row: tuple[dict[str, Any], str]) -> None:
        learner.predict_proba_one(row[0])
        learner.learn_one(*row)

    learner = model.clone()
    for row in rows[:200]:
        step(row)
    learner = model
    return loop_rate(step, itertools.cycle(rows), bench.seconds(2))


def frame_rate(bench: Bench, model: str, stream: Stream, seconds: float = 1.0) -> float:
    """Each row of a polars frame is predicted and then learned."""
    features, labels = stream.frame.drop(stream.label), stream.frame[stream.label]
    streamnb.Classifier(model).test_then_train(features.head(200), labels.head(200))
    classifier, rows, started = streamnb.Classifier(model), 0, time.process_time()
    while (elapsed := time.process_time() - started) < bench.seconds(seconds):
        classifier.test_then_train(features, labels)
        rows += stream.rows
    return rows / elapsed
