"""One step of an engine on parsed records: for the loop, for redoing a journal, and for `evaluate`."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streamnb.connectors.delivery import Deadlines
from streamnb.engine.engine import Engine
from streamnb.engine.results import Step
from streamnb.engine.stats import EngineStats
from streamnb.formats.parsed import Parsed, Reject
from streamnb.formats.writers.predictions import Writer

# Saves, signals and /model wait for the step in hand, and its probabilities are all in memory at once.
_STEP_SECONDS = 0.2
_STEP_PROBABILITIES = 1 << 18
_FIRST_STEP_ROWS = 256


@dataclass(frozen=True)
class Processed:
    step: Step
    lines: bytes  # empty if there is no writer
    positions: NDArray[np.int64]  # for each prediction, the `batch.position` of its record
    rejects: list[Reject]  # the reader's and the engine's, in input order
    warnings: list[str]
    stats: EngineStats
    seconds: float


class Processor:
    """Its calls block, and must come from one thread at a time."""

    def __init__(self, engine: Engine, writer: Writer | None = None) -> None:
        self.engine = engine
        self.writer = writer
        # How many rows the next step should have at most. It affects no result.
        self.step_rows = _FIRST_STEP_ROWS
        self._columns: Sequence[str] = ()

    def warm_up(self) -> None:
        self.engine.warm_up()
        if self.writer is not None:
            self.writer.warm_up()

    def process(
        self, parsed: Parsed, labels: bool = False, deadlines: Deadlines = Deadlines.PASS
    ) -> Processed:
        """`labels` says that the records come from the second source."""
        started, batch = time.perf_counter(), parsed.batch
        if parsed.columns and parsed.columns != self._columns and not labels:
            self.engine.expect_columns(parsed.columns, parsed.default_label)
            self._columns = parsed.columns
        self.engine.hold_deadlines(deadlines is Deadlines.HOLD)
        if deadlines is Deadlines.CATCH_UP:
            step = self.engine.end_overdue_waits()
        else:
            step = self.engine.step_labels(batch) if labels else self.engine.step(batch)
        self.engine.count_refused(len(parsed.rejects))
        rejects = parsed.rejects + [parsed.reject(*refusal) for refusal in step.refused]
        processed = Processed(
            step,
            self.writer.write(step.runs) if self.writer else b"",
            np.concatenate([batch.position[run.rows] for run in step.runs] or [batch.position[:0]]),
            sorted(rejects, key=lambda reject: reject.position),
            parsed.warnings + step.warnings,
            self.engine.stats(),
            time.perf_counter() - started,
        )
        if batch.rows and not labels:
            in_time = int(batch.rows * _STEP_SECONDS / processed.seconds)
            in_memory = _STEP_PROBABILITIES // (len(processed.stats.classes) + 1)
            self.step_rows = max(1, min(in_time, in_memory, 4 * self.step_rows))
        return processed
