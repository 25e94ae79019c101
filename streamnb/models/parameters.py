"""Checking a model's parameters."""

from collections.abc import Mapping
from typing import NamedTuple

from streamnb.core.errors import UsageError
from streamnb.models.base import Parameter


class Range(NamedTuple):
    """A parameter whose default is an int takes whole numbers only."""

    default: float
    least: float
    most: float


def resolve_parameters(ranges: Mapping[str, Range], given: Mapping[str, Parameter]) -> dict[str, float]:
    resolved = {name: allowed.default for name, allowed in ranges.items()}
    for name, value in given.items():
        if name not in ranges:
            raise UsageError(f"unknown model parameter {name!r}; choose from: {', '.join(sorted(ranges))}")
        default, least, most = ranges[name]
        whole = isinstance(default, int)
        try:
            number = float(value)
        except ValueError:
            number = float("nan")
        if not least <= number <= most or (whole and not number.is_integer()):
            kind = "a whole number" if whole else "a number"
            raise UsageError(f"model parameter {name!r} must be {kind} from {least} to {most}, not {value!r}")
        resolved[name] = int(number) if whole else number
    return resolved
