"""What the engine answers to a batch."""

from dataclasses import dataclass, field
from typing import NamedTuple

from streamnb.core.state import Bytes, Floats2, Ints, Ints2, Longs

# Why the engine may refuse a record: a bounded set, fit for a metric's label.
CLASS_LIMIT = "class_limit"
BAD_LABEL = "bad_label"
REFUSAL_REASONS = (CLASS_LIMIT, BAD_LABEL)


class Explanations(NamedTuple):
    """Per prediction, its strongest terms in falling order. A weight of zero marks an unused place.

    A term reads `text[start:end]`: UTF-8 in the user's names and values, not escaped, such as
    `price = 0.05 and day = Tue`. Its weight is what it added to the log-odds of the likeliest class.
    """

    text: Bytes
    start: Ints2
    end: Ints2
    weight: Floats2


class Predictions(NamedTuple):
    """Consecutive predictions that share one list of classes. Arrays are contiguous, one entry each."""

    classes: tuple[str, ...]  # empty before any label is learned
    probabilities: Floats2  # one column per class
    predicted: Ints  # an index into `classes`, or -1 if there are none; its probability is the confidence
    positive: int  # the index of the `--positive` class, or -1 if there is none or it is not yet learned
    rows: Ints  # the row of the batch that each one answers

    # An id is `id_text[id_start:id_end]`, or where that is empty, `id_prefix` and then `id_number`.
    id_text: Bytes
    id_start: Ints
    id_end: Ints
    id_number: Longs
    id_prefix: str

    # The label that came in the row itself, as an index into `label_names`, or -1. It is for scoring only.
    label: Ints
    label_names: tuple[str, ...]
    explanations: Explanations | None

    def ids(self) -> list[str]:
        spans = zip(self.id_start.tolist(), self.id_end.tolist(), self.id_number.tolist(), strict=True)
        return [
            self.id_text[start:end].tobytes().decode() or f"{self.id_prefix}{number}"
            for start, end, number in spans
        ]


class Refusal(NamedTuple):
    row: int  # in the batch
    reason: str  # one of `REFUSAL_REASONS`
    message: str


@dataclass
class Step:
    """Each row of the batch is one prediction, one late label or one refusal. Later steps leave it intact."""

    runs: list[Predictions] = field(default_factory=list)
    late_labels: int = 0
    refused: list[Refusal] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def predictions(self) -> int:
        return sum(len(run.rows) for run in self.runs)
