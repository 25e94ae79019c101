"""Parquet files, a slice at a time. Importing this module imports polars."""

import contextlib
from collections.abc import Callable, Iterator
from pathlib import Path

import polars as pl

from streamnb.core.batch import Batch
from streamnb.core.errors import StreamnbError
from streamnb.formats.decoders.dataframe import DataframeDecoder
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
        self._row = bookmark["row"] if bookmark else 0
        self._decoder = DataframeDecoder(hints, self._row)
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
                dataframe = self._table.slice(self._row, length).collect()
                yield from self._decode(dataframe, batch_rows)
            if dataframe.height < length or self._row >= self._rows:
                return
            # Text is copied twice on its way into a batch.
            text = dataframe.select(~pl.selectors.numeric()).estimated_size()
            size = 8 * dataframe.height * dataframe.width + 3 * int(text)
            length = max(1, min(16 * length, length * _SLICE_BYTES // size))

    def _decode(self, dataframe: pl.DataFrame, batch_rows: Callable[[], int]) -> Iterator[Parsed]:
        start, self._decoder.batch_rows = self._row, batch_rows()
        for decoded in self._decoder.decode(dataframe):
            batch, columns = decoded.batch, list(decoded.batch.names.values())
            batch.position += self._first_position
            locate, self._row = _locator(batch, self._row), start + decoded.consumed
            bookmark = {"row": self._row, "position": self._first_position + self._row}
            yield Parsed(batch, locate, decoded.rejects, decoded.warnings, bookmark, columns)
            self._decoder.batch_rows = batch_rows()


def _locator(batch: Batch, first: int) -> Callable[[int], tuple[int, bytes]]:
    return lambda row: (first + row + 1, row_objects(batch, row, row + 1)[0])
