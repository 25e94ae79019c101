"""Rows per CPU-second past start-up, for any command."""

import functools
import math
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness import Bench
from benchmarks.process import STREAMNB, Usage, measure
from benchmarks.streams import Stream

# In a command, these stand for the input, which is otherwise piped in, its label, and an empty folder.
FILE, LABEL, FOLDER = "<file>", "<label>", "<folder>"
_START_UP_ROWS = 20


class Timing(NamedTuple):
    rate: float
    wall_rate: float  # rows per second on the clock
    megabytes: float


class Timer:
    def __init__(self, bench: Bench, command: tuple[object, ...], write: Callable[..., Path]) -> None:
        """`write(stream, folder, times=...)` makes the input."""
        self._bench, self._command, self._write = bench, command, write
        self._start_up: Usage | None = None
        self._bytes_per_second = 0.0  # of CSV, at the last timing

    def time(self, stream: Stream, seconds: float = 1.0) -> Timing:
        """Repeat the stream until it takes about so long."""
        # Aiming high spares a second attempt.
        seconds, times = 1.2 * self._bench.seconds(seconds), 0
        while True:
            times = max(math.ceil(seconds * self._bytes_per_second / len(stream.csv)), 2 * times, 1)
            timing = self.once(stream, times)
            if stream.rows * times / timing.rate > 0.45 * seconds or self._bench.quick:
                return timing

    def once(self, stream: Stream, times: int = 1) -> Timing:
        if self._start_up is None:
            # The first run may have kernels to compile.
            self._start_up = min(
                self._run(stream.head(_START_UP_ROWS), 1) for _ in range(1 if self._bench.quick else 2)
            )
        usage, rows = self._run(stream, times), stream.rows * times
        cpu, wall = (
            max(whole - part, 0.02) for whole, part in zip(usage[:2], self._start_up[:2], strict=True)
        )
        self._bytes_per_second = len(stream.csv) * times / cpu
        return Timing(rows / cpu, rows / wall, usage.megabytes)

    def _run(self, stream: Stream, times: int) -> Usage:
        with tempfile.TemporaryDirectory(dir=self._bench.work) as folder:
            path = self._write(stream, Path(folder), times=times)
            meanings = {FILE: path, LABEL: stream.label, FOLDER: Path(folder, "empty")}
            command = [meanings.get(word, word) for word in self._command]
            return measure(command, [] if FILE in self._command else [path])


@functools.cache
def timer(bench: Bench, *command: object, suffix: str = "csv") -> Timer:
    """One for each command, so that its start-up is measured once."""
    return Timer(bench, command, functools.partial(Stream.write, suffix=suffix))


def invocation(model: str, *more: object, command: str = "run") -> tuple[object, ...]:
    return *STREAMNB, command, "--model", model, "--label", LABEL, *more


def pipe(bench: Bench, model: str) -> Timer:
    """CSV in, JSON lines out."""
    return timer(bench, *invocation(model))


@functools.cache
def pipe_timing(bench: Bench, model: str, stream: Stream) -> Timing:
    """For the figures that several tables quote."""
    return pipe(bench, model).time(stream, 2 if model in ("nb", "aode", "blend") else 0.7)
