"""The event clock, and when a row has waited long enough."""

import math

from streamnb.core.kernel import inner
from streamnb.engine.late_labels.join_state import Join
from streamnb.engine.late_labels.waiting_rows import entries, set_time, time_of

# A time further than this from the last is believed only if the next record agrees.
_WILD_SECONDS = 366 * 86_400.0


@inner
def take_time(join: Join, time: float) -> None:
    if math.isnan(time):
        return
    if math.isnan(join.clock):
        join.clock = time
        for entry in range(entries(join.waiting)):
            set_time(join.waiting, entry, time)
    elif abs(time - join.clock) <= _WILD_SECONDS + join.wait_seconds:
        join.clock, join.doubted_time = max(join.clock, time), math.nan
    elif abs(time - join.doubted_time) <= _WILD_SECONDS or time > join.doubted_time > join.clock:
        join.clock, join.doubted_time = time, math.nan
    else:
        join.doubted_time = time


@inner
def overdue(join: Join, entry: int, age: int, predicting: bool) -> bool:
    """A wait in rows ends as late as it can: just before one prediction too many."""
    waited = join.clock - time_of(join.waiting, entry) if len(join.times) else 0.0
    return (predicting and age > join.wait_rows) or waited > join.wait_seconds or waited < -2 * _WILD_SECONDS
