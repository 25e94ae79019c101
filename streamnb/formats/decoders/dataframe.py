"""Dataframes as batches. Importing this module imports polars."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from streamnb.core.batch import ELEMENT, NUMBER, TEXT, Batch
from streamnb.core.hashing import column_key
from streamnb.core.limits import CELLS
from streamnb.core.state import Ints
from streamnb.formats.decoders.base import Decoded, Decoder
from streamnb.formats.decoders.column_names import name_columns
from streamnb.formats.decoders.dataframe_columns import Column, flatten, from_pandas
from streamnb.formats.mending.mender import Mender
from streamnb.formats.parsed import BATCH_ROWS, Hints

_CHUNK_ROWS = 1 << 18
# Spans into a batch's text are 32-bit.
_CHUNK_TEXT_BYTES = 1 << 28


class DataframeDecoder(Decoder[Any]):
    """Takes polars or pandas dataframes, as slices of one table. A row's position is its place in that table.

    A dataframe with no rows gives one batch, which names its columns.
    """

    def __init__(self, hints: Hints, first_row: int = 0) -> None:
        super().__init__(Mender(hints))
        # The most rows in one batch. It may be lowered at any time.
        self.batch_rows = BATCH_ROWS
        self._hints = hints
        self._row = first_row

    def decode_raw(self, dataframe: Any) -> Iterator[Decoded]:
        start = self._row
        for chunk in _chunks(dataframe, self._hints):
            chunk_start = self._row
            while True:
                first = self._row
                batch = chunk.batch(first - chunk_start, self.batch_rows, first)
                self._row += batch.rows
                warnings = [] if first else list(chunk.warnings)
                yield Decoded(batch, [], warnings, self._row - start, partial(_place, first))
                if self._row == chunk_start + chunk.rows:
                    break


def dataframe_batches(dataframe: Any, first_position: int = 0) -> Iterator[Batch]:
    """The rows of a dataframe, not yet mended, in batches that are not empty."""
    decoder = DataframeDecoder(Hints(), first_position)
    return (decoded.batch for decoded in decoder.decode_raw(dataframe) if decoded.batch.rows)


def _place(first: int, row: int) -> str:
    return f"row {first + row + 1}"


def _chunks(dataframe: Any, hints: Hints) -> Iterator["_Chunk"]:
    rows = len(dataframe)
    if rows <= _CHUNK_ROWS:
        columns = [column for name, series in _named_series(dataframe) for column in flatten(name, series)]
        texts = (column.values for column in columns if isinstance(column.values, pl.Series))
        if rows == 1 or sum(text.estimated_size() for text in texts) <= _CHUNK_TEXT_BYTES:
            yield _Chunk(columns, rows, hints)
            return
    by_row = dataframe if isinstance(dataframe, pl.DataFrame) else dataframe.iloc
    yield from _chunks(by_row[: rows // 2], hints)
    yield from _chunks(by_row[rows // 2 :], hints)


def _named_series(dataframe: Any) -> list[tuple[str, pl.Series]]:
    if isinstance(dataframe, pl.DataFrame):
        return [(series.name, series) for series in dataframe.get_columns()]
    return [(str(name), from_pandas(column)) for name, column in dataframe.items()]


class _Chunk:
    """Rows of a dataframe, held by column. Batches are cut from it, and share its text."""

    def __init__(self, columns: list[Column], rows: int, hints: Hints) -> None:
        self.rows = rows
        names, self.warnings = name_columns([column.name for column in columns], hints)
        self.names = {column_key(name): name for name in names if name}
        kept = [column for name, column in zip(names, columns, strict=True) if name]
        self._pieces: list[bytes] = []
        self._size = 0
        # Per column of single cells: its numbers, or where each text starts and the last one ends.
        self._plain = []
        self._arrays = []
        self._cells = np.zeros(0, np.int64)
        self._offsets = np.zeros(0, np.int32)
        keys, kinds = [], []
        for key, (_, values, owners) in zip(self.names, kept, strict=True):
            held = self._add_text(values) if isinstance(values, pl.Series) else values
            if owners is None:
                self._plain.append(held)
                keys.append(key)
                kinds.append(NUMBER if held is values else TEXT)
            else:
                self._arrays.append((key, held, owners))
        self._keys, self._kinds = np.array(keys, np.int64), np.array(kinds, np.uint8)
        self._text = np.frombuffer(bytearray().join([*self._pieces, b"\n"]), np.uint8)
        self._pieces.clear()
        if self._arrays:
            counts = sum(np.bincount(owners, minlength=rows) for _, _, owners in self._arrays)
            self._cells = np.concatenate([[0], np.cumsum(counts + len(keys))])

    def _add_text(self, text: pl.Series) -> Ints:
        bounds = np.empty(len(text) + 1, np.int32)
        bounds[0], bounds[1:] = self._size, text.str.len_bytes().to_numpy()
        self._pieces.append(text.str.join("").cast(pl.Binary).item())
        self._size += len(self._pieces[-1])
        return np.cumsum(bounds, out=bounds)

    def batch(self, first: int, most_rows: int, position: int) -> Batch:
        """Rows from `first` on, numbered from `position`: as many as fit."""
        width = len(self._keys)
        if self._arrays:
            fitting = int(np.searchsorted(self._cells, self._cells[first] + CELLS, "right")) - 1 - first
        else:
            fitting = CELLS // max(width, 1)
        rows = min(max(fitting, 1), most_rows, self.rows - first)
        last = first + rows

        cells = rows * width
        if len(self._offsets) <= rows:
            # Batches share what is the same in all of them: fresh memory costs more than filling it does.
            self._offsets = np.arange(rows + 1, dtype=np.int32) * np.int32(width)
            self._columns, self._no_text = np.tile(self._keys, rows), np.zeros(cells, np.int32)
            self._cell_kinds = np.tile(self._kinds, rows)
        batch = Batch(0, 0)
        batch.rows, batch.names, batch.text = rows, self.names, self._text
        batch.position = np.arange(position, position + rows)
        batch.offsets, batch.column = self._offsets[: rows + 1], self._columns[:cells]
        batch.kind, batch.value = self._cell_kinds[:cells].copy(), np.empty(cells)
        batch.start = batch.end = self._no_text[:cells]
        if self._size:
            batch.start, batch.end = np.zeros((2, cells), np.int32)
        value, start, end = (each.reshape(rows, width) for each in (batch.value, batch.start, batch.end))
        for place, (kind, held) in enumerate(zip(self._kinds.tolist(), self._plain, strict=True)):
            if kind == NUMBER:
                value[:, place] = held[first:last]
            elif self._size:
                start[:, place], end[:, place] = held[first:last], held[first + 1 : last + 1]
        if self._arrays:
            self._add_elements(batch, first, last)
        return batch

    def _add_elements(self, batch: Batch, first: int, last: int) -> None:
        parts = [
            (
                np.repeat(np.arange(first, last), len(self._keys)),
                batch.column,
                batch.kind,
                batch.start,
                batch.end,
                batch.value,
            )
        ]
        for key, bounds, owners in self._arrays:
            low, high = np.searchsorted(owners, [first, last])
            column, kind = np.full(high - low, key), np.full(high - low, ELEMENT, np.uint8)
            parts.append(
                (
                    owners[low:high],
                    column,
                    kind,
                    bounds[low:high],
                    bounds[low + 1 : high + 1],
                    np.zeros(high - low),
                )
            )
        rows, *fields = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(rows, kind="stable")
        batch.column, batch.kind, batch.start, batch.end, batch.value = (field[order] for field in fields)
        batch.offsets = (self._cells[first : last + 1] - self._cells[first]).astype(np.int32)
