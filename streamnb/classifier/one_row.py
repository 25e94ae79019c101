"""One dict as a batch of one row, written in place for as long as its keys and types stay the same."""

import datetime
import numbers
import struct
from collections.abc import Callable, Hashable, Iterator, Mapping
from itertools import compress
from typing import Any

import numpy as np

from streamnb.core import limits
from streamnb.core.batch import ELEMENT, NUMBER, TEXT, Batch
from streamnb.core.cells import type_cells
from streamnb.core.errors import UsageError
from streamnb.core.hashing import column_key
from streamnb.core.kernel import kernel
from streamnb.formats.mending.mender import Mender
from streamnb.formats.mending.number_marks import may_be_marked
from streamnb.formats.parsed import Hints

_KINDS = {float: NUMBER, int: NUMBER, np.float64: NUMBER, np.float32: NUMBER, np.int64: NUMBER, str: TEXT}
# No UTF-8 text holds this byte.
_SEPARATOR = 0xFF
_EXACT_INTEGERS = 1 << 53
# What `_type_row` found, as flags.
_MARKED, _ROUNDED = 1, 2


def spell(value: object) -> str:
    """A value as a JSON record would spell it. What stands for no value is blank."""
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return ""
    if isinstance(value, datetime.datetime):
        # As a dataframe's column spells it.
        return (value.astimezone(datetime.UTC) if value.tzinfo else value).isoformat(" ", "microseconds")
    if isinstance(value, datetime.timedelta):
        return str(value.total_seconds())
    return value.decode() if isinstance(value, bytes) else str(value)


def read_as_json(batch: Batch) -> None:
    """Type the cells, taking text such as `$1,200` for the number that it is in a JSON record."""
    if len(batch.text) > 1:
        Mender(Hints()).mend(batch, str)
    type_cells(batch)


def _cells(name: str, value: object, kind: int, depth: int) -> Iterator[tuple[str, int, float | str]]:
    if depth > limits.NESTING:
        raise UsageError(f"the record is nested more than {limits.NESTING} levels deep")
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _cells(f"{name}.{key}" if depth else str(key), part, kind, depth + 1)
    elif isinstance(value, list | tuple | set | frozenset | np.ndarray):
        # A set's order changes from run to run.
        for part in sorted(value, key=str) if isinstance(value, set | frozenset) else value:
            yield from _cells(name, part, ELEMENT, depth + 1)
    elif kind == TEXT and _is_exact_number(value):
        yield name, NUMBER, value  # type: ignore[misc]
    else:
        yield name, kind, spell(value).encode(errors="replace").decode()


def _is_exact_number(value: object) -> bool:
    if isinstance(value, numbers.Integral):
        return not isinstance(value, bool) and abs(int(value)) < _EXACT_INTEGERS
    return isinstance(value, numbers.Real)


class OneRow:
    """The numbers come first in the batch, and then the text."""

    def __init__(self, on_layout: Callable[[Batch], None]) -> None:
        self._on_layout = on_layout
        self.batch = Batch(1, 0)
        self.batch.rows = 1
        self._text = self.batch.text.data
        self._lay_out([], [])
        self._keys: tuple[Hashable, ...] | None = None
        self._types: tuple[type, ...] = ()

    def write(self, record: Mapping[Any, Any]) -> bool:
        """Returns whether the record holds only numbers and text, which cannot change in place."""
        try:
            values = tuple(record.values())
        except (AttributeError, TypeError):
            raise UsageError(f"a row must be a dict, not {type(record).__name__}") from None
        keys, types = tuple(record), tuple(map(type, values))
        if keys != self._keys or types != self._types:
            self._keys = None
            if not all(kind in _KINDS for kind in types):
                self._write_any(record)
                return False
            self._lay_out(list(map(str, keys)), [_KINDS[kind] for kind in types])
            self._keys, self._types = keys, types
        try:
            exact = self._fill(values)
        except (struct.error, OverflowError, UnicodeEncodeError):
            exact = False
        if not exact:
            self._write_any(record)
        return True

    def _write_any(self, record: Mapping[Any, Any]) -> None:
        cells = list(_cells("", record, TEXT, 0))
        layout = [name for name, _, _ in cells], [kind for _, kind, _ in cells]
        self._keys = None
        if layout != self._layout:
            self._lay_out(*layout)
        self._fill(tuple(value for _, _, value in cells))

    def _fill(self, values: tuple[Any, ...]) -> bool:
        """Returns False if a number is so large that an int would have been rounded."""
        if self._has_text:
            text = b"\xff".join(map(str.encode, compress(values, self._is_text))) + b"\xff"
            if len(text) > len(self._text):
                self.batch.text = np.empty(2 * len(text), np.uint8)
                self._text = self.batch.text.data
            self._text[: len(text)] = text
            self._pack(self._numbers, 0, *compress(values, self._is_number))
        else:
            self._pack(self._numbers, 0, *values)
        outcome = _type_row(self.batch)
        if outcome & _MARKED:
            read_as_json(self.batch)
        return not outcome & _ROUNDED

    def _lay_out(self, names: list[str], kinds: list[int]) -> None:
        keys = list(map(column_key, names))
        spellings = dict(zip(keys, names, strict=True))
        if len(spellings) < len(set(names)):
            twin = next(name for name, key in zip(names, keys, strict=True) if spellings[key] != name)
            raise UsageError(f"the features {twin!r} and {spellings[column_key(twin)]!r} count as one name")
        batch, cells = self.batch, len(names)
        if cells >= len(batch.column):
            batch.column, batch.value = np.zeros(2 * cells + 1, np.int64), np.zeros(2 * cells + 1)
            batch.start, batch.end = np.zeros((2, 2 * cells + 1), np.int32)
            batch.kind = np.zeros(2 * cells + 1, np.uint8)
        self._is_number = [kind == NUMBER for kind in kinds]
        self._is_text = [kind != NUMBER for kind in kinds]
        self._has_text = any(self._is_text)
        for field, cell_values in ((batch.column, keys), (batch.kind, kinds)):
            field[:cells] = [*compress(cell_values, self._is_number), *compress(cell_values, self._is_text)]
        batch.offsets[1], batch.names = cells, spellings
        self._on_layout(batch)
        self._layout = names, kinds
        self._numbers, self._pack = batch.value.data, struct.Struct(f"{sum(self._is_number)}d").pack_into


@kernel
def _type_row(batch: Batch) -> int:
    position, exact, marked = 0, True, False
    for cell in range(batch.offsets[1]):
        if batch.kind[cell] == NUMBER:
            exact &= not abs(batch.value[cell]) >= _EXACT_INTEGERS
        else:
            batch.start[cell] = position
            while batch.text[position] != _SEPARATOR:
                position += 1
            batch.end[cell] = position
            marked |= may_be_marked(batch.text, batch.start[cell], position, False)
            position += 1
    if not marked:
        type_cells(batch)
    return _MARKED * marked + _ROUNDED * (not exact)
