"""What the daemon asks of a source of records, and of a sink for lines."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from streamnb.core.saved import Snapshot

# Where a source or a sink stands. It is saved with the model, so JSON must be able to hold it.
Position = dict[str, Any]


@dataclass(frozen=True)
class Delivery:
    """Whatever had arrived, parsed."""

    parsed: Any
    # Where to resume, given the first `batch.position` that was not consumed, or None if all were.
    resume: Callable[[int | None], Position]
    arrived: float = field(default_factory=time.perf_counter)
    fraction_done: float | None = None
    # The bytes that were parsed and the parser's state before them, which are cheaper to journal than a batch.
    raw: Snapshot | None = None
    # For a sink that knows the source: Kafka's partition and keys.
    origin: Any = None


@dataclass(frozen=True)
class Lines:
    """Whole lines of output, each ending in a line feed."""

    data: bytes
    # For each line, the `batch.position` of its record.
    positions: Sequence[int]
    origin: Any = None


class Source(Protocol):
    # More may arrive at any time, so its order against another source is not reproducible.
    live: bool
    # `open` can go back to a saved position. What comes from any other source is journalled.
    rereadable: bool

    async def open(self, position: Position | None) -> bool:
        """Get ready to read. Returns whether it carries on from `position`, rather than with other input.

        The position may have been saved by another kind of source, and is then ignored.
        """

    async def read(self) -> Delivery | None:
        """Wait for records, and parse them off the event loop. None is the end."""

    def stop(self) -> None:
        """Make `read` end soon, once it has delivered what could not be read again."""

    async def close(self) -> None: ...


class Sink(Protocol):
    async def open(self, position: Position | None, rewind: bool) -> None:
        """Get ready to write. With `rewind`, the lines that followed `position` are about to come again.

        The position may have been saved by another kind of sink, and is then ignored.
        """

    async def write(self, lines: Lines) -> None:
        """Returns once there is room for more. Raises BrokenPipeError if the reader has gone."""

    async def flush(self) -> Position:
        """Make all that was written durable. Called before each save."""

    async def close(self) -> None: ...
