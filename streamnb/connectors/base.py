"""What the daemon asks of a source of records, and of a sink for lines."""

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from streamnb.connectors.delivery import Delivery, Position


@dataclass(frozen=True)
class Lines:
    """Whole lines of output, each ending in a line feed."""

    data: bytes
    # For each line, the `batch.position` of its record.
    positions: NDArray[np.int64]
    origin: Any = None


class Source(Protocol):
    # More may arrive at any time, so its order against another source is not reproducible.
    live: bool
    # `open` can go back to a saved position. What comes from any other source is journalled.
    rereadable: bool

    @property
    def unread_since(self) -> float:
        """On the monotonic clock: whatever reached the source before this time has been delivered."""

    async def open(self, saved: Position) -> bool:
        """Get ready to read. Returns whether it carries on with input that an earlier job left half done."""

    def position(self) -> Position:
        """Where it stands once open, before anything is read."""

    async def read(self) -> Delivery | None:
        """Wait for records, and parse them off the event loop. None is the end."""

    def stop(self) -> None:
        """Make `read` end soon, once it has delivered what could not be read again."""

    async def close(self) -> None: ...


class Sink(Protocol):
    async def open(self, saved: Position, rewind: bool) -> bool:
        """Get ready to write. With `rewind`, whatever was written since the save is about to come again.

        Returns whether it has taken those lines back.
        """

    async def write(self, lines: Lines) -> None:
        """Returns once there is room for more. Raises BrokenPipeError if the reader has gone."""

    def position(self) -> Position:
        """Where it stands, between two writes."""

    async def flush(self) -> None:
        """Make what was written durable: before each save, and at the end. Writes may go on meanwhile."""

    def stop(self) -> None:
        """The job is ending: `write` raises BrokenPipeError rather than wait for ever on a stalled reader."""

    async def close(self) -> None: ...
