"""What the loop asks of a way to commit."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol, TypeVar

from streamnb.connectors.call_thread import CallThread
from streamnb.connectors.delivery import Delivery
from streamnb.daemon.processor import Processed
from streamnb.daemon.progress import Progress
from streamnb.engine.engine import Engine

# One step, in the form that its committer wants.
Staged = TypeVar("Staged")
WriteSnapshot = Callable[[], Awaitable[None]]


class LoadedEngine(NamedTuple):
    """What a loop and its committer both work on."""

    engine: Engine
    # No other thread may step the engine, or take its snapshot.
    thread: CallThread
    progress: Progress


@dataclass
class Unsaved:
    """What has happened since the last snapshot was taken. Times are on the monotonic clock."""

    snapshot_at: float = field(default_factory=time.monotonic)
    # None until the next step.
    changed_at: float | None = None
    rows: int = 0
    # In the engine alone, and with the trip to its thread and the staging.
    engine_seconds: float = 0.0
    step_seconds: float = 0.0

    @property
    def age(self) -> float:
        """Seconds since the first change."""
        return 0.0 if self.changed_at is None else time.monotonic() - self.changed_at


class Committer(Protocol[Staged]):
    """It is given each step once and in order, by `commit` or by `take_snapshot`.

    By then the sources' positions in `Progress` are those after the last step given.
    """

    @property
    def keeps_state(self) -> bool: ...

    @property
    def commits_while_saving(self) -> bool:
        """Whether `commit` may be called while a snapshot is being written."""

    def stage(self, channel: str, delivery: Delivery, processed: Processed) -> Staged:
        """Called on the engine's thread, straight after the step."""

    def is_full(self, uncommitted: list[Staged]) -> bool:
        """Whether the engine must wait for these to be taken."""

    async def commit(self, steps: list[Staged]) -> None:
        """Publish them, and tell a `Reporter`. The engine runs on meanwhile."""

    def snapshot_due(self, uncommitted: list[Staged], unsaved: Unsaved) -> bool:
        """Asked before each commit and now and then, if anything is unsaved and no snapshot is under way."""

    def last_snapshot_due(self, unsaved: Unsaved) -> bool:
        """Asked at the end, once every step is committed."""

    async def take_snapshot(self, steps: list[Staged], last: bool) -> WriteSnapshot | None:
        """The engine stands still after `steps` until this returns, and runs on during the writing.

        Between them, the two commit `steps` too. None means that the snapshot before must stand.
        """
