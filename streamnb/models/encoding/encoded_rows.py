"""A slice of encoded rows: what the encoder hands to a model's kernels."""

import numpy as np

from streamnb.core.state import Bools, Bytes2, Floats2, Ints, Ints2, State

_MOST_ROWS = 512
_MOST_CELLS = 1 << 14


class EncodedRows(State):
    """A model scores each row, then learns it if it has a label.

    A step whose learning changes the encoding becomes two rows, so that it is served under the old one.
    """

    count: int
    classes: int
    step: Ints
    serve: Bools
    label: Ints
    values: Floats2  # [row, column], typed as in core/cells.py
    codes: Bytes2
    scores: Floats2  # [row, class]: log-probabilities up to a constant, for the model to fill in
    linear: Bools  # the model has left out the logarithm of this row's scores
    # The two likeliest classes of the last row, when it is to be explained.
    best: int
    second: int

    # Per row, the cells that teach through hashed keys, by column.
    keyed_count: Ints
    keyed_column: Ints2
    keyed_cell: Ints2  # its index in the batch; complemented (~) if it is one code and not text or an array

    def resize(self, width: int, class_room: int) -> None:
        length = min(max(_MOST_CELLS // max(width, class_room, 1), 8), _MOST_ROWS)
        if self.values.shape == (length, width) and self.scores.shape[1] == class_room:
            return
        self.step, self.label, self.keyed_count = (np.zeros(length, np.int32) for _ in range(3))
        self.keyed_column, self.keyed_cell = (np.zeros((length, width), np.int32) for _ in range(2))
        self.serve, self.linear = np.zeros((2, length), np.bool_)
        self.values = np.zeros((length, width))
        self.codes = np.zeros((length, width), np.uint8)
        self.scores = np.zeros((length, class_room))
