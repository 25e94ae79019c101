"""One pass of a file through an engine, as `replay` would make it."""

import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from streamnb.core.batch import Batch
from streamnb.core.errors import StreamnbError, UsageError
from streamnb.daemon.processor import Processor
from streamnb.daemon.wiring import hints_for
from streamnb.engine.engine import Engine
from streamnb.engine.results import Predictions
from streamnb.formats.framing.file import FileReader

_REFUSALS_LISTED = 10


class DataSet(NamedTuple):
    name: str  # as the user gave it
    path: Path  # a file that can be read many times


class Pass:
    """Yields each batch with its predictions. The attributes are up to date at each."""

    def __init__(self, data: DataSet, engine: Engine) -> None:
        self._data, self._engine = data, engine
        self.progress = 0.0
        self.seconds = 0.0  # of CPU, in the engine
        self.warnings: list[str] = []
        self.nominal: Mapping[str, list[str]] = {}
        self.default_label: str | None = None
        self._labelled = self._refused = 0

    def __iter__(self) -> Iterator[tuple[Batch, list[Predictions]]]:
        with FileReader(self._data.path, hints_for(self._engine.config)) as reader:
            self.nominal, self.default_label = reader.nominal, reader.default_label
            try:
                yield from self._read(reader)
            except UsageError as error:
                raise UsageError(f"{self._data.name}: {error}") from None
        self._check_end()

    def _read(self, reader: FileReader) -> Iterator[tuple[Batch, list[Predictions]]]:
        processor = Processor(self._engine)
        reader.batch_rows = processor.step_rows
        for parsed in reader:
            started = time.process_time()
            outcome = processor.process(parsed)
            self.seconds += time.process_time() - started
            self.progress, reader.batch_rows = reader.progress, processor.step_rows
            self.warnings += [warning for warning in outcome.warnings if warning not in self.warnings]
            listed = outcome.rejects[: max(_REFUSALS_LISTED - self._refused, 0)]
            self.warnings += [f"refused line {reject.line}: {reject.message}" for reject in listed]
            self._refused += len(outcome.rejects)
            self._labelled += sum(int((run.label >= 0).sum()) for run in outcome.step.runs)
            yield parsed.batch, outcome.step.runs
        self.warnings += self._engine.finish()

    def _check_end(self) -> None:
        name, counts = self._data.name, self._engine.stats().counts
        if 2 * self._refused > counts.rows:
            first = next(warning for warning in self.warnings if warning.startswith("refused"))
            raise StreamnbError(
                f"more than half of {name} was refused, {self._refused:,} of {counts.rows:,} records; {first}"
            )
        if self._refused > _REFUSALS_LISTED:
            self.warnings.append(f"{self._refused - _REFUSALS_LISTED:,} more refused and not listed here")
        late = (
            f"{counts.late_labels:,} labels come apart from their rows, and evaluate scores only rows that"
            " carry their own: `streamnb replay` scores those too"
        )
        if not self._labelled:
            raise StreamnbError(f"{name}: {late}" if counts.late_labels else f"{name} has no labelled row")
        if counts.late_labels:
            self.warnings.append(late)
