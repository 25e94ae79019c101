"""What a running job tells about itself. The daemon feeds it; metrics, probes and the terminal read it."""

import contextlib
import time
from bisect import bisect_left
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from streamnb.engine.stats import EngineStats

LATENCY_BOUNDS = (0.0005, 0.001, 0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0)
STALL_SECONDS = 30.0
_NO_STATS = EngineStats()


@dataclass
class Shard:
    """One model that this process holds. Assign the fields directly."""

    # Answers /model: `Engine.describe()`, awaited so that it can run between two batches.
    describe: Callable[[], Awaitable[dict[str, Any]]] | None = None
    # Kafka: how many messages of the shard's input and label partitions are still unread.
    lag: int = 0
    # Unix times. `unsaved_since` stays None for a job that keeps no state.
    saved_at: float | None = None
    unsaved_since: float | None = None
    # What the state had counted before this process took it over.
    first_stats: EngineStats = _NO_STATS
    _stats: EngineStats = _NO_STATS

    @property
    def stats(self) -> EngineStats:
        """Assign `Engine.stats()` after restoring, then after every batch."""
        return self._stats

    @stats.setter
    def stats(self, stats: EngineStats) -> None:
        if self._stats is _NO_STATS:
            self.first_stats = stats
        self._stats = stats

    def changed(self) -> None:
        """Call, in a job that keeps state, when a batch has left the last snapshot behind."""
        if self.unsaved_since is None:
            self.unsaved_since = time.time()

    def saved(self) -> None:
        """Call when a snapshot has been written."""
        self.saved_at = time.time()
        self.unsaved_since = None


@dataclass
class _Task:
    name: str
    since: float
    progress: Callable[[], int]
    done: int


@dataclass
class Monitor:
    """Every call is cheap enough to make per batch. Counts cover this process, not a resumed state's past."""

    stall_seconds: float = STALL_SECONDS
    shards: dict[int, Shard] = field(default_factory=dict)
    predictions: int = 0
    late_labels: int = 0
    rejects: Counter[str] = field(default_factory=Counter)
    # Predictions per latency bucket; the last one has no upper bound.
    latency_counts: list[int] = field(default_factory=lambda: [0] * (len(LATENCY_BOUNDS) + 1))
    latency_sum: float = 0.0
    progress_at: float = field(default_factory=time.time)
    # For the progress bar, assigned directly: the share of finished input that is done, if it is known.
    fraction_done: float | None = None
    ready_at: float | None = None  # on the monotonic clock
    _tasks: dict[object, _Task] = field(default_factory=dict)

    def shard(self, number: int = 0) -> Shard:
        """The record of a model, made on first use. Without Kafka there is only shard 0."""
        return self.shards.setdefault(number, Shard())

    def release(self, number: int) -> None:
        """Forget a shard that another worker has taken."""
        self.shards.pop(number, None)

    def ready(self) -> None:
        """Call once kernels are compiled and state is restored. A standby is ready too."""
        if self.ready_at is None:
            self.ready_at = time.monotonic()

    def batch_done(self, predictions: int, late_labels: int, seconds: float) -> None:
        """Call once a batch is published, `seconds` after it was read."""
        self.predictions += predictions
        self.late_labels += late_labels
        self.latency_counts[bisect_left(LATENCY_BOUNDS, seconds)] += predictions
        self.latency_sum += seconds * predictions
        self.progress_at = time.time()

    def rejected(self, reason: str, count: int = 1) -> None:
        """`reason` becomes a metric label: one of a few fixed words, never a message with the user's text."""
        self.rejects[reason] += count

    @contextlib.contextmanager
    def busy(self, task: str, progress: Callable[[], int] = int) -> Iterator[None]:
        """Wrap whatever should end soon: "classifying", "writing predictions", "waiting for the broker".

        One that lasts `stall_seconds` with no change in its `progress` fails /healthz. Never wrap a wait for
        input. Blocks may overlap.
        """
        token = object()
        self._tasks[token] = _Task(task, time.monotonic(), progress, progress())
        try:
            yield
        finally:
            del self._tasks[token]

    def stall(self) -> str | None:
        """What the job is stuck on, if anything."""
        now = time.monotonic()
        for task in list(self._tasks.values()):
            if (done := task.progress()) != task.done:
                task.done, task.since = done, now
            if now - task.since >= self.stall_seconds:
                return f"{task.name} for {now - task.since:.0f} s"
        return None

    @property
    def is_ready(self) -> bool:
        return self.ready_at is not None

    @property
    def lag(self) -> int:
        return sum(shard.lag for shard in self.shards.values())

    @property
    def records(self) -> int:
        return self.predictions + self.late_labels + self.rejects.total()
