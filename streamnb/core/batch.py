"""Rows of cells: what every format produces and the engine consumes."""

import numpy as np

from streamnb.core.state import Bytes, Floats, Ints, Longs, State

# Kinds of cell.
TEXT = 0  # `value` is still to be read from the text, by `type_cells`
NUMBER = 1  # `value` holds it already, and there is no text; a non-finite number is missing
ELEMENT = 2  # one element of an array, as text; its column has one such cell per element


class Batch(State):
    """Row `r` holds the cells `offsets[r]` to `offsets[r + 1]`, in any order. It may leave columns out."""

    rows: int
    offsets: Ints
    # The 0-based record number in the input, or the Kafka offset: the id of a row that has no other.
    position: Longs
    # Seconds since 1970 as stamped by the source, or empty. A `--time` column overrides it.
    time: Floats

    # One entry per cell.
    column: Longs  # `column_key` of its name
    kind: Bytes
    start: Ints  # the cell is `text[start:end]`: valid UTF-8, free of quoting and escapes
    end: Ints
    value: Floats  # see core/cells.py

    text: Bytes
    typed: bool  # set by a source that has called `type_cells` itself, to spare the engine's thread
    digits: Bytes  # room for `type_cells` to spell out one long number
    # The spelling of each column key in this batch, in the input's order.
    names: dict[int, str]
    # Goes before `position` in such an id: "3:" for Kafka partition 3.
    id_prefix: str

    def __init__(self, rows: int, cells: int) -> None:
        """An empty batch with room for so many rows and cells."""
        self.offsets = np.zeros(rows + 1, np.int32)
        self.position = np.zeros(rows, np.int64)
        self.column = np.empty(cells, np.int64)
        self.kind = np.zeros(cells, np.uint8)
        self.start = np.zeros(cells, np.int32)
        self.end = np.zeros(cells, np.int32)
        self.value = np.empty(cells, np.float64)
        self.digits = np.empty(400, np.uint8)
        self.names = {}
        self.id_prefix = ""

    def cell_text(self, cell: int) -> str:
        if self.kind[cell] == NUMBER:
            return number_text(float(self.value[cell]))
        return self.text[self.start[cell] : self.end[cell]].tobytes().decode()


def number_text(number: float) -> str:
    """The plain spelling of a number: `1`, not `1.0`."""
    return repr(number).removesuffix(".0")
