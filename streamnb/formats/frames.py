"""Data frames as batches. Importing this module imports polars."""

from collections.abc import Iterator
from typing import Any

from streamnb.core.batch import Batch


def frame_batches(frame: Any, first_position: int = 0) -> Iterator[Batch]:
    """The rows of a polars or pandas frame, in order, in batches of bounded size."""
    raise NotImplementedError
