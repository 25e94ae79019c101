"""A few made-up records that take an engine through all its kernels."""

import dataclasses

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.hashing import column_key
from streamnb.engine.config import EngineConfig

_NAMES = ("label", "id", "time", "number", "words")
_ROWS = 70


def trial_config(config: EngineConfig, joins: bool) -> EngineConfig:
    """For an engine that needs the kernels of `config` to take `sample_batch`."""
    late = joins or config.label_source or config.label_wait is not None
    return dataclasses.replace(
        config,
        label="label",
        id=None,
        time="time",
        ignore=(),
        categorical=(),
        text=(),
        learn=True,
        delay=int(late),
        default_label=None,
        label_wait="1s" if config.timed else None,
        pending_rows=100,
        pending_bytes=1 << 16,
    )


def sample_batch() -> Batch:
    cells = [
        cell
        for row in range(_ROWS)
        for cell in ("ab"[row % 2], row, row, row % 2 + row / 100, f"this is the text of row {row} here")
    ]
    spelled = [str(cell).encode() for cell in cells]
    batch = Batch(_ROWS, len(cells))
    batch.rows, batch.names = _ROWS, {column_key(name): name for name in _NAMES}
    batch.offsets[:] = np.arange(_ROWS + 1) * len(_NAMES)
    batch.column[:] = list(batch.names) * _ROWS
    batch.end[:] = np.cumsum([len(text) for text in spelled])
    batch.start[1:] = batch.end[:-1]
    batch.text = np.frombuffer(bytearray(b"".join(spelled)), np.uint8)
    return batch
