"""When a partition's messages were written, as far as a reader can tell. Times are on the monotonic clock."""

import math
import time
from collections import deque
from typing import NamedTuple

from streamnb.connectors.delivery import BACKLOG

# A waiting fetch returns as soon as there is a message, so a reply holds good until the next one is overdue.
FRESH_SECONDS = 1.0
_MARKS = 64


class _Mark(NamedTuple):
    """The messages before `end`, back to the mark before."""

    end: int
    earliest: float
    latest: float


class Arrivals:
    def __init__(self) -> None:
        self._marks: deque[_Mark] = deque()
        self._end = 0
        self._sure_until = BACKLOG

    def note_end(self, end: int, backlog: bool = False) -> None:
        """A broker has just said where the partition ends."""
        now = time.monotonic()
        if end > self._end:
            earliest = self._marks.pop().earliest if len(self._marks) == _MARKS else self._sure_until
            self._marks.append(_Mark(end, min(earliest, now), BACKLOG if backlog else now))
            self._end = end
        self._sure_until = now + FRESH_SECONDS

    def written(self, offset: int) -> tuple[float, float]:
        """The earliest and the latest time for that message, even if it is yet to be heard of."""
        for mark in self._marks:
            if offset < mark.end:
                return mark.earliest, mark.latest
        return self._sure_until, math.inf

    def forget_before(self, offset: int) -> None:
        while self._marks and self._marks[0].end <= offset:
            self._marks.popleft()
