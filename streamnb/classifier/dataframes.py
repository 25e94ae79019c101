"""Labels out of a caller's series, and predictions into the kind of dataframe that the caller gave."""

import importlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamnb.classifier.one_row import read_as_json
from streamnb.core.batch import Batch
from streamnb.core.errors import UsageError
from streamnb.core.kernel import kernel
from streamnb.core.key_index import KeyIndex, add, find
from streamnb.core.state import Floats2, Ints, Longs
from streamnb.engine.engine import Engine
from streamnb.formats.decoders.dataframe import dataframe_batches


def batches(dataframe: Any) -> Iterator[Batch]:
    like_pandas = hasattr(dataframe, "iloc") and hasattr(dataframe, "columns")
    if not (isinstance(dataframe, pl.DataFrame) or like_pandas):
        raise UsageError(f"expected a pandas or polars DataFrame, not {type(dataframe).__name__}")
    return map(_typed, dataframe_batches(dataframe))


def _typed(batch: Batch) -> Batch:
    read_as_json(batch)
    return batch


def predict(engine: Engine, dataframe: Any) -> Iterator[tuple[Floats2, Ints]]:
    return map(engine.predict, batches(dataframe))


def factorize(labels: Any) -> tuple[list[Any], NDArray[np.integer]]:
    """The distinct labels in order of appearance, and each row's place among them. A null may get -1."""
    if isinstance(labels, str) or len(getattr(labels, "shape", [0])) != 1:
        raise UsageError("the labels must be one column, such as a Series or a list")
    if isinstance(labels, pl.Series) and labels.dtype != pl.Object and len(labels):
        seen, places = KeyIndex(len(labels), 1), np.empty(len(labels), np.int32)
        _number(seen, labels.hash().to_numpy().view(np.int64), places)
        return labels.gather(seen.used_notes[:, 0]).to_list(), places
    if hasattr(labels, "factorize"):
        places, distinct = labels.factorize()
        return distinct.tolist(), places
    values = labels.tolist() if isinstance(labels, np.ndarray) else list(labels)
    place_of = {value: place for place, value in enumerate(dict.fromkeys(values))}
    return list(place_of), np.fromiter(map(place_of.__getitem__, values), np.int32, len(values))


@kernel
def _number(seen: KeyIndex, hashes: Longs, places: Ints) -> None:
    """Three times as fast as polars' own ways. An entry's note is the first row that has its hash."""
    for row in range(len(hashes)):
        key = hashes[row] or 1
        place = find(seen, key)
        if place < 0:
            place = add(seen, key)
            seen.notes[place, 0] = row
        places[row] = place


def probability_frame(like: Any, labels: Sequence[Any], runs: list[Floats2]) -> Any:
    """One column per class. polars can only name it with text."""
    # A class has no probability in the rows before it was learned.
    probabilities, row = np.zeros((len(labels), len(like))).T, 0
    for run in runs:
        probabilities[row : row + len(run), : run.shape[1]] = run
        row += len(run)
    if isinstance(like, pl.DataFrame):
        return pl.DataFrame({str(label): probabilities[:, place] for place, label in enumerate(labels)})
    return importlib.import_module("pandas").DataFrame(probabilities, like.index, list(labels), copy=False)


def label_series(like: Any, labels: Sequence[Any], runs: list[Ints]) -> Any:
    """The runs hold places among `labels`, or -1 if there are none."""
    choices = list(labels) or [None]
    places = np.concatenate([np.zeros(0, np.int32), *runs]).clip(0)
    if isinstance(like, pl.DataFrame):
        return pl.Series("prediction", choices, strict=False).gather(places)
    series = importlib.import_module("pandas").Series(choices, name="prediction").take(places)
    return series.set_axis(like.index)
