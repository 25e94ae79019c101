"""A deterministic state machine: batches in, predictions out."""

from collections.abc import Sequence
from typing import Any

from streamnb.core.batch import Batch
from streamnb.core.saved import Snapshot
from streamnb.engine.config import EngineConfig
from streamnb.engine.results import Step
from streamnb.engine.stats import EngineStats


class Engine:
    """Not thread-safe: call it from one thread at a time. Wrong settings raise `UsageError`."""

    def __init__(self, config: EngineConfig) -> None:
        self.config = config

    @classmethod
    def restore(cls, config: EngineConfig, snapshot: Snapshot) -> "Engine":
        """Carry on from a snapshot. Keys that the engine did not write are ignored."""
        raise NotImplementedError

    def warm_up(self) -> None:
        """Compile or load the kernels that this model and these options need."""
        raise NotImplementedError

    def expect_columns(self, names: Sequence[str], label: str | None = None) -> None:
        """Check the header of an input that has one, before its rows. `label` is the file's own choice."""
        raise NotImplementedError

    def step(self, batch: Batch, *, serve: bool = True, learn: bool = True) -> Step:
        """Predict each row, then learn from it. Cross-validation turns off one half or the other."""
        raise NotImplementedError

    def step_labels(self, batch: Batch) -> Step:
        """Take late labels from a second source. Only ids and labels are read."""
        raise NotImplementedError

    def settle(self) -> None:
        """Finish the model's planning now, on the rows that it has learned."""
        raise NotImplementedError

    def finish(self) -> list[str]:
        """The last warnings, once the input has ended. Raises if no label column ever appeared."""
        raise NotImplementedError

    def snapshot(self) -> Snapshot:
        """The whole state. It shares arrays with the engine, so encode it before the next step."""
        raise NotImplementedError

    def stats(self) -> EngineStats:
        raise NotImplementedError

    def describe(self) -> dict[str, Any]:
        """What the model knows, as JSON values."""
        raise NotImplementedError
