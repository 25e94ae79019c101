"""A data set's labelled rows in memory, to be taken in any order."""

import dataclasses
from collections.abc import Iterator, Sequence

import numpy as np

from streamnb.core import limits
from streamnb.core.batch import Batch
from streamnb.core.errors import StreamnbError
from streamnb.core.hashing import column_key
from streamnb.core.state import Longs
from streamnb.engine.config import EngineConfig
from streamnb.engine.engine import Engine
from streamnb.evaluation.data import DataSet, Pass
from streamnb.evaluation.sheet import Classes

_CELL_ARRAYS = ("column", "kind", "start", "end", "value")
_PORTION_PROBABILITIES = 1 << 18


def offline(config: EngineConfig) -> EngineConfig:
    return dataclasses.replace(config, offline=True, binning=config.binning or "mdl")


class Table:
    def __init__(self, data: DataSet, config: EngineConfig) -> None:
        """Of `config`, only the columns matter."""
        self.name, self.classes = data.name, Classes()
        # The lightest engine reads the file, so that labels and refusals are just what they are elsewhere.
        reading = Pass(data, Engine(dataclasses.replace(config, model="nb", parameters={}, window=1)))
        parts, truths, names = list[Batch](), [], dict[int, str]()
        rows = cells = text_bytes = 0
        for batch, runs in reading:
            truths += [truth[truth >= 0] for truth in map(self.classes.truth, runs)]
            if labelled := [run.rows[run.label >= 0] for run in runs]:
                parts.append(part := _take_rows(batch, np.concatenate(labelled)))
                part.text = part.text[: part.end.max(initial=0)].copy()
                names |= batch.names
                rows, cells, text_bytes = rows + part.rows, cells + len(part.end), text_bytes + len(part.text)
                self._check_size(max(cells, rows * len(names)), text_bytes)
        self.truth = np.concatenate(truths)
        self.warnings = reading.warnings
        self._default_label, self._nominal = reading.default_label, reading.nominal
        self._batch = _concatenate(parts)
        self._batch.names = names

    def config_for(self, config: EngineConfig, training_rows: int) -> EngineConfig:
        """A model that keeps all its training rows, and takes an ARFF file at its word."""
        text = set(map(column_key, config.text))
        return dataclasses.replace(
            offline(config),
            window=config.window or training_rows,
            label=config.label or self._default_label,
            categorical=(
                *config.categorical,
                *(name for name in self._nominal if column_key(name) not in text),
            ),
        )

    def portions(self, rows: Longs) -> Iterator[Longs]:
        """So many rows at a time that their probabilities take little room."""
        size = _PORTION_PROBABILITIES // len(self.classes.names)
        return (rows[start : start + size] for start in range(0, len(rows), size))

    def batches(self, rows: Longs) -> Iterator[Batch]:
        return (_take_rows(self._batch, portion) for portion in self.portions(rows))

    def _check_size(self, cells: int, text_bytes: int) -> None:
        if cells > limits.CROSS_VALIDATION_CELLS or text_bytes > limits.CROSS_VALIDATION_BYTES:
            raise StreamnbError(
                f"{self.name} passes the limit of cross-validation, {limits.CROSS_VALIDATION_CELLS:,} cells"
                f" or {limits.CROSS_VALIDATION_BYTES >> 30} GiB of text: leave out --cv, which then streams"
            )


def _take_rows(batch: Batch, rows: Longs) -> Batch:
    """Those rows, as a batch that shares its text with the original."""
    taken, lengths = Batch(len(rows), 0), batch.offsets[rows + 1] - batch.offsets[rows]
    taken.rows, taken.text, taken.names = len(rows), batch.text, batch.names
    taken.offsets[1:] = np.cumsum(lengths)
    cells = np.repeat(batch.offsets[rows] - taken.offsets[:-1], lengths) + np.arange(taken.offsets[-1])
    for name in _CELL_ARRAYS:
        setattr(taken, name, getattr(batch, name)[cells])
    return taken


def _concatenate(parts: Sequence[Batch]) -> Batch:
    whole = Batch(rows := sum(part.rows for part in parts), 0)
    whole.rows, whole.text = rows, np.concatenate([part.text for part in parts])
    whole.offsets[1:] = np.cumsum(np.concatenate([np.diff(part.offsets) for part in parts]))
    text_start = 0
    for part in parts:
        part.start += text_start
        part.end += text_start
        text_start += len(part.text)
    for name in _CELL_ARRAYS:
        setattr(whole, name, np.concatenate([getattr(part, name) for part in parts]))
    return whole
