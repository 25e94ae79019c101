"""A few made-up records that take an engine through all its kernels."""

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.hashing import column_key

_NAMES = ("label", "id", "time", "number", "words")
_ROWS = 70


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
