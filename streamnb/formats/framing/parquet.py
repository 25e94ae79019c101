"""Parquet files, a slice at a time. Importing this module imports polars."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from streamnb.core.batch import Batch
from streamnb.core.errors import StreamnbError
from streamnb.formats.decoders.dataframe import stretches
from streamnb.formats.mending.number_marks import Marks
from streamnb.formats.parsed import Bookmark, Hints, Parsed
from streamnb.formats.writers.records import row_objects

# Slices grow to this size. Smaller ones would be slow, since each unpacks its row group anew.
_SLICE_BYTES = 8 << 20
_FIRST_SLICE_ROWS = 1_024


@contextlib.contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        cause = str(error).partition("\n")[0]
        raise StreamnbError(f"the Parquet file is damaged or cut off: {cause}") from None


class ParquetFile:
    def __init__(self, path: Path, hints: Hints, bookmark: Bookmark | None, first_position: int) -> None:
        self._hints = hints
        self._marks = Marks(hints)
        self._row = bookmark["row"] if bookmark else 0
        self._first_position = bookmark["position"] - self._row if bookmark else first_position
        with _reading():
            self._table = pl.scan_parquet(path.absolute(), glob=False, hive_partitioning=False)
            self._rows: int = self._table.select(pl.len()).collect().item()

    @property
    def progress(self) -> float:
        return self._row / self._rows if self._rows else 1.0

    def read(self, batch_rows: Callable[[], int]) -> Iterator[Parsed]:
        length = _FIRST_SLICE_ROWS
        while True:
            with _reading():
                frame = self._table.slice(self._row, length).collect()
                yield from self._cut(frame, batch_rows)
            if frame.height < length or self._row >= self._rows:
                return
            # Text is copied twice on its way into a batch.
            text = frame.select(~pl.selectors.numeric()).estimated_size()
            size = 8 * frame.height * frame.width + 3 * int(text)
            length = max(1, min(16 * length, length * _SLICE_BYTES // size))

    def _cut(self, frame: pl.DataFrame, batch_rows: Callable[[], int]) -> Iterator[Parsed]:
        for stretch in stretches(frame, self._hints):
            start, columns = self._row, list(stretch.names.values())
            while True:
                first = self._row
                batch = stretch.batch(first - start, batch_rows(), self._first_position + first)
                self._row += batch.rows
                bookmark = {"row": self._row, "position": self._first_position + self._row}
                warnings = [] if first else list(stretch.warnings)
                warnings += self._marks.respell(batch, partial(_place, first))
                yield Parsed(batch, _locator(batch, first), [], warnings, bookmark, columns)
                if self._row == start + stretch.rows:
                    break


def _place(first: int, row: int) -> str:
    return f"row {first + row + 1}"


def _locator(batch: Batch, first: int) -> Callable[[int], tuple[int, bytes]]:
    return lambda row: (first + row + 1, row_objects(batch, row, row + 1)[0])
