"""Scoring what the command publishes, with scikit-learn."""

import json
import tempfile
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl
from sklearn import metrics

from benchmarks.harness import Bench
from benchmarks.process import STREAMNB, measure
from benchmarks.streams import Stream
from streamnb.engine.roles.label_book import class_name

Item = TypeVar("Item")
Answer = TypeVar("Answer")

# A rare class is ranked from this row on, as it was for the peers.
_FIRST_RANKED = 500


class Published:
    """The predictions of the default model on a stream."""

    def __init__(self, bench: Bench, stream: Stream, *options: object, sent: Stream | None = None) -> None:
        """`sent` is the input, if that differs from the stream that holds the true labels."""
        self.stream = stream
        chances = pl.Struct({class_name(stream.classes[-1]): pl.Float64})
        with tempfile.TemporaryDirectory(dir=bench.work) as folder:
            path, output = (sent or stream).write(Path(folder)), Path(folder, "predictions.jsonl")
            self.usage = measure(
                [*STREAMNB, "replay", path, "--label", stream.label, *options], output=output
            )
            lines = pl.read_ndjson(
                output, schema={"prediction": pl.String, "confidence": pl.Float64, "probabilities": chances}
            )
        truth = stream.frame[stream.label].replace({name: class_name(name) for name in stream.classes})
        self._hits = (lines["prediction"] == truth).fill_null(False).to_numpy()
        self._confidence = lines["confidence"].fill_null(0).to_numpy()
        self._rare_chance = lines["probabilities"].struct[0].fill_null(0)

    @property
    def accuracy(self) -> float:
        return 100 * self._hits.mean()

    @property
    def calibration_error(self) -> float:
        bins = np.minimum(self._confidence * 10, 9).astype(int)
        return np.abs(np.bincount(bins, self._confidence - self._hits)).sum() / len(bins)

    def ranking(self) -> dict[str, float]:
        return ranking(self.stream, self._rare_chance)


def ranking(stream: Stream, chances: pl.Series) -> dict[str, float]:
    """Percent, for the rarest class."""
    rare, chances = (
        (stream.frame[stream.label] == stream.classes[-1])[_FIRST_RANKED:],
        chances[_FIRST_RANKED:],
    )
    return {
        "auc": 100 * metrics.roc_auc_score(rare, chances),
        "average_precision": 100 * metrics.average_precision_score(rare, chances),
    }


def on_all_cores(work: Callable[[Item], Answer], items: Iterable[Item]) -> list[Answer]:
    """For runs that are scored but not timed."""
    with ThreadPoolExecutor(cpu_count()) as pool:
        return list(pool.map(work, items))


def evaluate(bench: Bench, data: Sequence[Stream | Path], *options: object) -> list[dict[str, Any]]:
    """What `streamnb evaluate` says of the models, by data set. Every label column is renamed `class`."""
    with tempfile.TemporaryDirectory(dir=bench.work) as folder:
        paths = [
            each
            if isinstance(each, Path)
            else Stream.of(each.name, each.frame.rename({each.label: "class"})).write(Path(folder))
            for each in data
        ]
        measure(
            [*STREAMNB, "evaluate", *paths, *options, "--json"], output=(output := Path(folder, "scores"))
        )
        results = json.loads(output.read_text())
    return [result for result in results if result["model"] not in ("majority", "no-change")]


def recorded_peers(bench: Bench, kind: str) -> pl.DataFrame:
    """Scores that were measured once and lie beside the data. The prototype of blend is no peer."""
    return pl.read_csv(bench.data / kind / "peers.csv").filter(pl.col("learner") != "prototype")
