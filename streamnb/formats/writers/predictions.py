"""Predictions as JSON lines or CSV."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from streamnb.engine.results import Explanations, Predictions
from streamnb.formats.writers.predictions_kernel import (
    ESCAPE_BYTES,
    JSON_PIECES,
    NUMBER_BYTES,
    Output,
    write_csv,
    write_json,
    write_json_evidence,
)
from streamnb.formats.writers.records import json_text

# More than a line's fixed text.
_LINE_BYTES = 128


class Writer(ABC):
    """A line depends on its prediction alone. A writer serves one thread at a time."""

    # Goes once at the top of a new file.
    header = b""

    def __init__(self) -> None:
        self._output = Output()
        self._classes: tuple[str, ...] | None = None
        self._class_bytes = 0

    def warm_up(self) -> None:
        """Load or compile the kernels now."""
        self._spell(Output(), None)

    def write(self, runs: Iterable[Predictions]) -> bytes:
        """One line for each prediction."""
        return b"".join([self._lines(run) for run in runs])

    def _lines(self, run: Predictions) -> memoryview:
        output, rows = self._output, len(run.predicted)
        if run.classes != self._classes:
            order = sorted(range(len(run.classes)), key=run.classes.__getitem__)
            pieces, self._class_bytes = self._pieces(run.classes, order)
            self._classes, output.order = run.classes, np.array(order, np.int32)
            output.pieces = np.frombuffer(b"".join(pieces), np.uint8)
            output.bounds = np.cumsum([0, *map(len, pieces)], dtype=np.int32)
        output.probabilities, output.predicted = run.probabilities, run.predicted
        output.id_text, output.id_start, output.id_end = run.id_text, run.id_start, run.id_end
        output.id_number, output.id_prefix = run.id_number, np.frombuffer(run.id_prefix.encode(), np.uint8)
        room = rows * (_LINE_BYTES + self._class_bytes + len(output.id_prefix))
        output.text = np.empty(room + ESCAPE_BYTES * int((run.id_end - run.id_start).sum()), np.uint8)
        output.ends = np.empty(rows, np.int64)
        self._spell(output, run)
        return output.text.data[: output.ends[-1] if rows else 0]

    @abstractmethod
    def _pieces(self, classes: Sequence[str], order: list[int]) -> tuple[list[bytes], int]:
        """The kernel's pieces of fixed text, and the most bytes that the classes add to a line."""

    @abstractmethod
    def _spell(self, output: Output, run: Predictions | None) -> None: ...


class JsonWriter(Writer):
    def _pieces(self, classes: Sequence[str], order: list[int]) -> tuple[list[bytes], int]:
        names = [json_text(name) for name in classes]
        class_pieces = [b'", "prediction": %b, "confidence": ' % name for name in names]
        keys = [b", %b: " % names[label] for label in order]
        if keys:
            keys[0] = b', "probabilities": {' + keys[0][2:]
        longest = max(map(len, class_pieces), default=0)
        return [*JSON_PIECES, *class_pieces, *keys], longest + sum(len(key) + NUMBER_BYTES for key in keys)

    def _spell(self, output: Output, run: Predictions | None) -> None:
        write_json(output)
        if run is not None and run.explanations is not None:
            self._add_evidence(output, run.explanations)

    def _add_evidence(self, output: Output, terms: Explanations) -> None:
        output.term_text, output.term_start, output.term_end, output.term_weight = terms
        plain, term_bytes = output.text, int((terms.end - terms.start)[terms.weight > 0].sum())
        output.text = np.empty(
            len(plain) + terms.weight.size * _LINE_BYTES + ESCAPE_BYTES * term_bytes, np.uint8
        )
        write_json_evidence(output, plain)


class CsvWriter(Writer):
    def __init__(self, scored: bool = False) -> None:
        """`scored` adds the probability of the positive class."""
        super().__init__()
        self._scored = scored
        self.header = b"id,prediction,confidence,score\n" if scored else b"id,prediction,confidence\n"

    def _pieces(self, classes: Sequence[str], order: list[int]) -> tuple[list[bytes], int]:
        names = [name.encode() for name in classes]
        return names, ESCAPE_BYTES * max(map(len, names), default=0)

    def _spell(self, output: Output, run: Predictions | None) -> None:
        write_csv(output, self._scored, -1 if run is None else run.positive)
