"""What the engine asks of a model, and what it gets back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.saved import Saved
from streamnb.core.state import Bools, Floats2, Ints, Longs, State
from streamnb.models.evidence import Evidence

Parameter = bool | int | float | str
# No correction reaches further back than so many labelled rows. A power of two.
CORRECTABLE_ROWS = 1 << 17


@dataclass(frozen=True)
class ModelOptions:
    """Columns are given by their `column_key`."""

    window: int | None = None
    seed: int = 0
    parameters: dict[str, Parameter] = field(default_factory=dict)
    categorical: frozenset[int] = frozenset()
    text: frozenset[int] = frozenset()
    binning: Literal["quantile", "mdl"] = "quantile"
    # Cross-validation: keep every row, watch for no drift, and leave all planning to `Model.settle`.
    offline: bool = False


class Work(State):
    """Steps in order, one per row of `batch`: predict the row if `serve` says so, then learn its label."""

    batch: Batch  # typed already
    frozen: bool  # even an unsupervised model learns nothing
    serve: Bools
    label: Ints  # the class, or -1 to learn nothing
    # Ties a late label to the step that served its row: both carry the same number, counted up from 0 over
    # the rows that wait. A row that is served and learned in one step, or never learned, has -1.
    ticket: Longs
    correctable: Bools  # the row has an id, so `Model.correct` may follow
    # Out: per step, the probability of each class. A step that is not served leaves arbitrary numbers.
    probabilities: Floats2
    # Out: filled in for served steps if it has room for them.
    evidence: Evidence

    def __init__(self, batch: Batch, steps: int, classes: int, explain: bool = False) -> None:
        self.batch = batch
        self.serve = np.ones(steps, np.bool_)
        self.label = np.full(steps, -1, np.int32)
        self.ticket = np.full(steps, -1, np.int64)
        self.correctable = np.zeros(steps, np.bool_)
        self.probabilities = np.empty((steps, classes))
        self.evidence = Evidence(steps if explain else 0)


@dataclass(frozen=True)
class ModelStats:
    """Cheap enough to take after every batch."""

    window_rows: int = 0
    columns: int = 0
    selected_attributes: int = 0
    patterns: int = 0
    drift_events: int = 0
    generations: int = 0
    best_fitness: float = 0.0


@dataclass(frozen=True)
class PatternReport:
    conditions: list[str]  # in the user's names and values: "price > 0.05", "day = Tue"
    label: int
    support: float  # the share of the class's rows in the window that match
    growth_rate: float | None  # support over the other classes' support; None if they never match


@dataclass(frozen=True)
class ModelReport:
    """What a model knows, for `inspect` and `/model`."""

    columns: dict[str, str]  # name to "number", "category", "code" or "text"
    selected: list[str]
    patterns: list[PatternReport]
    drift_rows: list[int]  # how many rows had been learned at each of the latest drift events
    fitness: list[float]  # the genetic search's best, for each of the latest generations
    details: dict[str, Any]  # particular to the model; JSON can hold it


class Model(Saved, ABC):
    """Classes are numbered from 0. The engine keeps their names, unless the model names them itself."""

    # False for a model that finds its own classes and learns from every served row.
    supervised = True

    @property
    @abstractmethod
    def classes(self) -> int:
        """How many classes there are. `Work.probabilities` needs at least so many columns."""

    @abstractmethod
    def open_class(self, label: int) -> None:
        """Call just before the first row of a class is learned, and after that row was served.

        `label` is `classes` for a further class; a lower one makes the model forget the class it replaces.
        """

    @abstractmethod
    def exclude(self, columns: frozenset[int]) -> None:
        """Name all the columns that are not features: label, id, time and the ignored ones."""

    @abstractmethod
    def process(self, work: Work, start: int, stop: int) -> None:
        """Carry out the steps from `start` up to `stop`. How the steps are cut into calls changes nothing."""

    @abstractmethod
    def stores(self, age: int) -> bool:
        """Whether it still has the `correctable` row that was learned so many rows before the latest."""

    @abstractmethod
    def correct(self, age: int, label: int) -> None:
        """Move such a row to another class."""

    @abstractmethod
    def rebuild(self) -> None:
        """Derive the tables from what the model remembers. The registry calls it once on a new model."""

    @abstractmethod
    def restored(self) -> None:
        """Make the indexes and work arrays that go with the state that was just loaded."""

    @abstractmethod
    def settle(self) -> None:
        """Fit the bins and finish all planning now, on the rows in the window."""

    @abstractmethod
    def stats(self) -> ModelStats: ...

    @abstractmethod
    def report(self) -> ModelReport: ...

    @abstractmethod
    def column_name(self, key: int) -> str:
        """The name of a column that evidence refers to."""

    @abstractmethod
    def take_warnings(self) -> list[str]:
        """What the user should be told since the last call."""
