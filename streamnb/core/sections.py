"""How the owner of some state declares what it saves: a name, a version, and each field's type and shape."""

import operator
from collections.abc import Callable, Iterable, Iterator
from types import UnionType
from typing import Any

import numpy as np

_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "*": operator.mul,
    "//": operator.floordiv,
    "or at least": max,
}


class Axis:
    """A length that varies from state to state, and is the same wherever one state has it.

    Arithmetic gives an axis that follows from others. Each of those must stand alone in some field.
    """

    def __init__(self, name: str, formula: "tuple[Axis, str, Axis | int] | None" = None) -> None:
        self.name, self.formula = name, formula

    def _with(self, operation: str, other: "Axis | int") -> "Axis":
        return Axis(f"({self} {operation} {other})", (self, operation, other))

    def __add__(self, other: "Axis | int") -> "Axis":
        return self._with("+", other)

    def __mul__(self, other: "Axis | int") -> "Axis":
        return self._with("*", other)

    def at_least(self, least: int) -> "Axis":
        return self._with("or at least", least)

    def in_groups_of(self, size: int) -> "Axis":
        """How many groups it takes, the last of which may be short."""
        return (self + (size - 1))._with("//", size)

    def __str__(self) -> str:
        return self.name


Lengths = dict[Axis, int]


def length_of(axis: Axis | int, lengths: Lengths) -> int:
    if isinstance(axis, int):
        return axis
    if axis.formula is None:
        return lengths[axis]
    left, operation, right = axis.formula
    return _OPERATIONS[operation](length_of(left, lengths), length_of(right, lengths))


class Value:
    """Anything of this type that survives JSON: no tuples, no sets, and only text as keys."""

    axes: tuple[Axis | int, ...] = ()

    def __init__(self, kind: type | UnionType) -> None:
        self.kind = kind

    def has_type(self, value: Any) -> bool:
        return isinstance(value, self.kind)

    def measure(self, value: Any) -> tuple[int, ...]:
        """The lengths that a value of the right type gives to `axes`."""
        return ()

    def fits(self, value: Any, lengths: Lengths) -> bool:
        return all(
            length == length_of(axis, lengths)
            for axis, length in zip(self.axes, self.measure(value), strict=False)
        )

    def describe(self, show: Callable[[Axis | int], object] = str) -> str:
        name = self.kind.__name__ if isinstance(self.kind, type) else str(self.kind)
        return f"{name}[{', '.join(str(show(axis)) for axis in self.axes)}]" if self.axes else name


class Array(Value):
    """An `optional` one may also be empty, for as long as its owner has no use for it."""

    def __init__(self, dtype: type, *axes: Axis | int, optional: bool = False) -> None:
        self.kind, self.axes, self.optional = np.dtype(dtype).type, axes, optional

    def has_type(self, value: Any) -> bool:
        return isinstance(value, np.ndarray) and (value.dtype, value.ndim) == (self.kind, len(self.axes))

    def measure(self, value: Any) -> tuple[int, ...]:
        return () if self.optional and not value.size else value.shape

    def describe(self, show: Callable[[Axis | int], object] = str) -> str:
        return super().describe(show) + " or empty" * self.optional


class List(Value):
    def __init__(self, axis: Axis) -> None:
        self.kind, self.axes = list, (axis,)

    def measure(self, value: Any) -> tuple[int, ...]:
        return (len(value),)


class Length(Value):
    """A whole number that equals an axis."""

    def __init__(self, axis: Axis) -> None:
        self.kind, self.axes = int, (axis,)

    def measure(self, value: Any) -> tuple[int, ...]:
        return (value,)

    def describe(self, show: Callable[[Axis | int], object] = str) -> str:
        return f"int = {show(self.axes[0])}"


class UpTo(Value):
    """A whole number from 0 up to and including an axis: a count of places, or a place among them."""

    def __init__(self, most: Axis | int) -> None:
        self.kind, self.most = int, most

    def fits(self, value: Any, lengths: Lengths) -> bool:
        return bool(0 <= value <= length_of(self.most, lengths))

    def describe(self, show: Callable[[Axis | int], object] = str) -> str:
        return f"int up to {show(self.most)}"


class Dict(Value):
    """One with just these keys."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.kind, self.keys = dict, sorted(keys)

    def has_type(self, value: Any) -> bool:
        return isinstance(value, dict) and sorted(value) == self.keys

    def describe(self, show: Callable[[Axis | int], object] = str) -> str:
        return f"dict of {', '.join(self.keys)}"


class At:
    """A field that is held under another attribute than its name. Dots lead into nested objects."""

    def __init__(self, attribute: str, declaration: "Declaration") -> None:
        self.attribute, self.declaration = attribute, declaration


# A dict stands for a nested object that has no section of its own.
Declaration = type | UnionType | Value | At | dict[str, "Declaration"]
Fields = dict[str, Declaration]

# For a numpy generator.
RANDOM_STATE: Fields = {"state": At("bit_generator.state", dict)}


class Section:
    """Any change to the fields, or to their meaning, takes a new version and a step in storage/migrations."""

    def __init__(self, name: str, version: int, /, **fields: Declaration) -> None:
        self.name, self.version = name, version
        flat = list(_flattened(fields, "", ""))
        self.fields = {field: value for field, _, value in flat}
        self.attributes = {field: attribute for field, attribute, _ in flat}


def _flattened(fields: Fields, names: str, attributes: str) -> Iterator[tuple[str, str, Value]]:
    for name, declared in fields.items():
        attribute = name
        if isinstance(declared, At):
            attribute, declared = declared.attribute, declared.declaration
        if isinstance(declared, dict):
            yield from _flattened(declared, f"{names}{name}.", f"{attributes}{attribute}.")
        else:
            assert not isinstance(declared, At)
            value = declared if isinstance(declared, Value) else Value(declared)
            yield names + name, attributes + attribute, value
