"""What an engine is asked to do."""

import re
from dataclasses import dataclass, field
from typing import Final, Literal

from streamnb.core import limits
from streamnb.core.errors import UsageError
from streamnb.models.base import Parameter

DEFAULT_MODEL = "blend"
# A class may be called "none", but none is blank.
NO_POSITIVE: Final = ""
NO_THRESHOLD: Final = "none"
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3_600, "d": 86_400, "w": 604_800}


@dataclass(frozen=True)
class Wait:
    """How long a row waits for its label: so many further rows, or so many seconds of event time."""

    amount: float
    unit: Literal["rows", "seconds"]

    @classmethod
    def parse(cls, text: str) -> "Wait":
        spelled = text.strip().lower()
        if match := re.fullmatch(r"(\d+) *(rows?)?", spelled):
            return cls(float(match[1]), "rows")
        match = re.fullmatch(r"(\d+(?:\.\d+)?) *([a-z]+)", spelled)
        if match and match[2] in _SECONDS:
            return cls(float(match[1]) * _SECONDS[match[2]], "seconds")
        raise UsageError(
            f"--label-wait {text!r} is neither a number of rows nor a duration such as 90s, 15m, 12h or 30d"
        )


@dataclass(frozen=True)
class EngineConfig:
    """A setting left unset takes the saved state's value if it shapes the model, and else its default."""

    model: str | None = None
    window: int | None = None
    seed: int | None = None
    parameters: dict[str, Parameter] = field(default_factory=dict)
    binning: Literal["quantile", "mdl"] | None = None
    # For cross-validation: keep every row, and leave all planning to `Engine.settle`.
    offline: bool = False

    # Columns, in any letter case. An `id` of "none" turns ids off.
    label: str | None = None
    id: str | None = None
    time: str | None = None
    ignore: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    text: tuple[str, ...] = ()

    # `NO_POSITIVE` and `NO_THRESHOLD` turn saved ones off. An engine's own `config` has None in their place.
    positive: str | None = None
    threshold: float | Literal["none"] | None = None
    saves_flagging: bool = True  # False to redo the journal of a release that did not save those two
    learn: bool = True
    explain: bool = False

    # Whether a second source feeds `Engine.step_labels`, so that the input needs no label column.
    label_source: bool = False
    delay: int = 0
    label_wait: str | None = None  # as `Wait.parse` reads it
    default_label: str | None = None
    trust_silence: bool = False
    void_label: str | None = None
    spill_limit: int | None = None  # in bytes
    pending_rows: int = limits.PENDING_ROWS
    pending_bytes: int = limits.PENDING_BYTES

    def __post_init__(self) -> None:
        if self.threshold is not None and self.threshold != NO_THRESHOLD:
            if isinstance(self.threshold, str) or not 0 <= self.threshold <= 1:
                raise UsageError(f"--threshold must be a probability from 0 to 1, not {self.threshold}")
            # A numpy number or a fraction could not be saved.
            object.__setattr__(self, "threshold", float(self.threshold))
        if self.window is not None and self.window < 1:
            raise UsageError(f"--window must be at least 1, not {self.window}")
        if self.binning not in (None, "quantile", "mdl"):
            raise UsageError(f"--binning must be quantile or mdl, not {self.binning!r}")
        if not 0 <= self.delay < self.pending_rows:
            raise UsageError(f"--delay must be from 0 to {self.pending_rows - 1:,}, not {self.delay}")
        if self.label_wait is not None:
            Wait.parse(self.label_wait)

    @property
    def wait(self) -> Wait | None:
        return None if self.label_wait is None else Wait.parse(self.label_wait)

    @property
    def timed(self) -> bool:
        """Whether the wait is a duration."""
        return self.wait is not None and self.wait.unit == "seconds"
