"""A dataframe's columns as flat arrays of numbers or of text."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from streamnb.core.errors import UsageError
from streamnb.core.state import Longs

_EXACT_INTEGERS = 1 << 53


class Column(NamedTuple):
    name: str
    values: NDArray[Any] | pl.Series  # numbers, with NaN for missing ones; or text, with no nulls
    owners: Longs | None = None  # for the elements of arrays: each one's row, in rising order


def flatten(name: str, series: pl.Series, owners: Longs | None = None) -> Iterator[Column]:
    """Structs become dotted names and lists elements, as in JSON."""
    if isinstance(series.dtype, pl.Struct):
        for field in series.struct.unnest():
            yield from flatten(f"{name}.{field.name}", field, owners)
    elif isinstance(series.dtype, pl.List | pl.Array):
        lists = series.arr.to_list() if isinstance(series.dtype, pl.Array) else series
        lengths = lists.list.len().fill_null(0)
        rows = np.repeat(np.arange(len(lists)) if owners is None else owners, lengths.to_numpy())
        yield from flatten(name, lists.filter(lengths > 0).explode(empty_as_null=False), rows)
    elif owners is not None:
        text = _text(series)
        filled = text != ""
        yield Column(name, text.filter(filled), owners[filled.to_numpy()])
    else:
        numbers = _numbers(series)
        yield Column(name, _text(series) if numbers is None else numbers)


def _numbers(series: pl.Series) -> NDArray[Any] | None:
    if series.dtype == pl.Float64:
        return series.to_numpy()
    if series.dtype.is_float():
        # Widening would turn 0.1 into 0.10000000149, which the same table as CSV does not hold.
        return series.cast(pl.String).cast(pl.Float64).to_numpy()
    if isinstance(series.dtype, pl.Duration):
        return (series.dt.total_microseconds() / 1e6).to_numpy()
    if series.dtype.is_integer():
        low, high = series.min() or 0, series.max() or 0
        if low >= -_EXACT_INTEGERS and high <= _EXACT_INTEGERS:  # type: ignore[operator]
            return series.cast(pl.Float64).to_numpy()
    return None


def _text(series: pl.Series) -> pl.Series:
    if series.dtype == pl.Object:
        series = pl.Series([None if value is None else str(value) for value in series], dtype=pl.String)
    elif isinstance(series.dtype, pl.Duration):
        series = series.dt.total_microseconds() / 1e6
    elif series.dtype == pl.Binary:
        try:
            series = series.cast(pl.String)
        except pl.exceptions.ComputeError:
            series = series.bin.encode("hex")
    return series.cast(pl.String).fill_null("")


def from_pandas(column: Any) -> pl.Series:
    """polars' own conversion needs pyarrow for all but plain numbers."""
    kind, plain = column.dtype.kind, isinstance(column.dtype, np.dtype)
    if plain and kind in "biuf":
        return pl.Series(column.to_numpy())
    if kind in "biuf":
        values = column.to_numpy(getattr(column.dtype, "numpy_dtype", float), na_value=0)
        return pl.Series(values).set(pl.Series(column.isna().to_numpy()), None)
    if kind == "M":
        if column.dt.tz is None:
            return pl.Series(column.to_numpy("datetime64[us]"))
        return pl.Series(column.dt.tz_convert(None).to_numpy("datetime64[us]")).dt.replace_time_zone("UTC")
    if kind == "m":
        return pl.Series(column.dt.total_seconds().to_numpy(float, na_value=np.nan))
    try:
        codes, distinct = column.factorize()
    except (TypeError, NotImplementedError):
        # Lists and dicts cannot be hashed.
        return _nested(column)
    values = distinct.tolist()
    if values and isinstance(values[0], tuple | frozenset):
        return _nested(column)
    texts = (str(value).encode(errors="replace").decode() for value in values)
    # A missing cell has the code -1, and so takes the last text.
    return pl.Series([*texts, None], dtype=pl.String).gather(codes)


def _nested(column: Any) -> pl.Series:
    collections = (tuple, set, frozenset, np.ndarray)
    cells = [
        None if missing else list(cell) if isinstance(cell, collections) else cell
        for cell, missing in zip(column.tolist(), column.isna().tolist(), strict=True)
    ]
    if any(isinstance(cell, list) for cell in cells):
        cells = [cell if cell is None or isinstance(cell, list) else [cell] for cell in cells]
    try:
        dataframe = pl.DataFrame([{"cell": cell} for cell in cells], infer_schema_length=None, strict=False)
    except (pl.exceptions.PolarsError, TypeError):
        raise UsageError(f"the cells of column {column.name!r} nest in different ways") from None
    return dataframe.to_series()
