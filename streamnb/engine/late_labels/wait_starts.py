"""When each row's wait began. A row's stamp cannot be rewritten, so corrections are kept beside it."""

import math

import numpy as np

from streamnb.core.kernel import inner
from streamnb.core.sections import Array, Axis, Fields, UpTo
from streamnb.core.state import Floats, Longs, State

_MOST_FLOORS = 2_048
_FLOORS = Axis("floors of waits")


class WaitStarts(State):
    # From each of these tickets on, in rising order, no wait began before the time beside it.
    tickets: Longs
    times: Floats
    used: int
    floor: float  # the highest of those that the oldest row has passed
    # No wait of a row before this ticket began after `ceiling`, unless a floor says so.
    ceiling_before: int
    ceiling: float

    fields: Fields = {  # noqa: RUF012
        "tickets": Array(np.int64, _FLOORS),
        "times": Array(np.float64, _FLOORS),
        "used": UpTo(_FLOORS),
        "floor": float,
        "ceiling_before": int,
        "ceiling": float,
    }

    def make_room(self) -> None:
        if not len(self.tickets):
            self.tickets, self.times = np.zeros(_MOST_FLOORS, np.int64), np.zeros(_MOST_FLOORS)


@inner
def start_of_oldest(starts: WaitStarts, ticket: int, stamp: float) -> float:
    while starts.used and starts.tickets[0] <= ticket:
        starts.floor = max(starts.floor, starts.times[0])
        starts.used -= 1
        for place in range(starts.used):
            starts.tickets[place], starts.times[place] = starts.tickets[place + 1], starts.times[place + 1]
    if ticket < starts.ceiling_before and not stamp <= starts.ceiling:
        stamp = starts.ceiling
    return max(stamp, starts.floor)


@inner
def start_no_earlier(starts: WaitStarts, first_ticket: int, time: float, wait: float) -> None:
    """As the table fills, times are rounded up so that rows share a floor. That only lengthens waits."""
    if 2 * starts.used > len(starts.tickets) and wait > 0:
        step = 8 * wait / len(starts.tickets)
        time = np.ceil(time / step) * step
    place = starts.used
    while place and starts.tickets[place - 1] > first_ticket:
        place -= 1
    if place and starts.times[place - 1] >= time:
        return
    if starts.used == len(starts.tickets):
        place = max(place - 1, 0)
        first_ticket, time = min(first_ticket, starts.tickets[place]), max(time, starts.times[place])
    else:
        for later in range(starts.used, place, -1):
            starts.tickets[later], starts.times[later] = starts.tickets[later - 1], starts.times[later - 1]
        starts.used += 1
    starts.tickets[place], starts.times[place] = first_ticket, time


@inner
def start_no_later(starts: WaitStarts, next_ticket: int, time: float) -> None:
    starts.ceiling_before, starts.ceiling, starts.floor = next_ticket, time, min(starts.floor, time)
    for place in range(starts.used):
        starts.times[place] = min(starts.times[place], time)


@inner
def start_all_at(starts: WaitStarts, next_ticket: int, time: float) -> None:
    starts.used, starts.floor = 0, math.inf
    start_no_later(starts, next_ticket, time)
