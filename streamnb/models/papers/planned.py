"""What the planners share: rounds of short steps, and the rows on which a plan is tried."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence

import numpy as np

from streamnb.core.state import Bools, Floats, Longs
from streamnb.models.base import ModelOptions
from streamnb.models.window_model import WindowModel

_YOUNG_ROWS = 2048
_MOST_STEPS = 4
_TRIAL_WORK = 1 << 15
_THOROUGH_TRIAL_WORK = 1 << 23
_FEWEST_TRIAL_ROWS = 256
_MINING_WORK = 1 << 23
_THOROUGH_MINING_WORK = 1 << 28


class PlannedModel(WindowModel):
    """Plans in rounds, a step at each tick. Drift cuts the window and starts a new round."""

    default_window = 5_000
    period = 256
    cuts_window_on_drift = True

    def __init__(self, options: ModelOptions) -> None:
        super().__init__(options)
        # While `settle` runs, nothing waits for the planner, and it may take longer.
        self.thorough = False

    @abstractmethod
    def plan_step(self) -> bool:
        """A bounded piece of the round. Returns whether it was the last; the next call starts a new round."""

    def abandon_round(self) -> None:
        """Have the next step start a new round."""

    def plan(self) -> None:
        # Steps on few rows are cheap, and a young model has most to gain.
        for _ in range(min(max(_YOUNG_ROWS // max(self.window.size, 1), 1), _MOST_STEPS)):
            if not self.window.size or not self.book.width or self.plan_step():
                break

    def plan_fully(self) -> None:
        self.abandon_round()
        self.thorough = True
        while self.book.width and not self.plan_step():
            pass
        self.thorough = False

    def on_drift(self, fresh_rows: int) -> None:
        self.abandon_round()
        super().on_drift(fresh_rows)

    def choices(self, names: Sequence[str], candidates: Iterable[Sequence[float]]) -> list[tuple[float, ...]]:
        """The distinct combinations of values to try, with those parameters fixed that the user has set."""
        given = {name: self.parameters[name] for name in self.options.parameters}
        return list(dict.fromkeys(tuple(map(given.get, names, values)) for values in candidates))

    @property
    def mining_work(self) -> int:
        return _THOROUGH_MINING_WORK if self.thorough else _MINING_WORK

    def trial_rows(self, work_per_row: int) -> int:
        """How many rows one step can afford to score."""
        most = max(_THOROUGH_TRIAL_WORK // work_per_row, 1)
        return (
            most
            if self.thorough
            else max(_TRIAL_WORK // work_per_row, min(most // 4 + 1, _FEWEST_TRIAL_ROWS))
        )


def lots(places: Longs) -> Floats:
    """A fixed number from 0 to 1 for each place in the window, out of step with any period in the data."""
    return places.astype(np.float64) * 0.6180339887498949 % 1


def clear_gain(hits: Bools, rival_hits: Bools, standard_errors: float = 1.0) -> int:
    """How many more rows are right than the rival's, if that is beyond chance by so much; else 0."""
    gain = int(hits.sum() - rival_hits.sum())
    return gain if gain > standard_errors * np.sqrt(np.count_nonzero(hits != rival_hits)) else 0
