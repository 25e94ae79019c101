"""What the event clock remembers."""

import math

import numpy as np

from streamnb.core.sections import Array, Axis, List, Section
from streamnb.core.state import Floats2, Longs2, State
from streamnb.engine.late_labels.wait_starts import WaitStarts

# So many records settle any doubt: one for so many rows that wait, within these bounds.
ROWS_PER_WITNESS, ENOUGH_WITNESSES, MOST_WITNESSES = 64, 1_000, 8_192
# Further partitions share the last one's clock.
_MOST_PARTITIONS = 1_024
_PARTITIONS, _DOUBTS = Axis("partitions"), Axis("doubts")

# A partition's times: its clock, the lowest of those doubted ahead, the highest of those doubted behind.
TIME, LOWEST_AHEAD, HIGHEST_BEHIND = range(3)
# Its counts of records: doubted ahead, doubted behind, in all, in its last turn, believed since its
# clock last leapt; and the clock's `records` as of its last one.
AHEAD, BEHIND, RECORDS, TURN, SINCE_LEAP, HEARD_AT = range(6)


class EventClock(State):
    """Each partition has a clock of its own. A source without partitions counts as one."""

    wait: float  # in seconds
    speaker: int  # the partition of the records in hand

    now: float  # of the busy partition that is furthest behind; NaN before the first time
    latest: float  # of the one that is furthest ahead
    records: int
    unsupported: int  # records in a row that found every partition far behind `latest`
    disowned: int  # records that led a partition to a time from which it has gone back
    starts: WaitStarts

    times: Floats2
    counts: Longs2
    # Per partition, a stack of the records doubted ahead.
    doubted_times: Floats2
    doubted_tickets: Longs2

    # The other partitions, as last surveyed.
    busy_others: int
    others_now: float
    others_latest: float

    section = Section(
        "event_clock",
        1,
        now=float,
        latest=float,
        records=int,
        unsupported=int,
        disowned=int,
        starts=WaitStarts.fields,
        prefixes=List(_PARTITIONS),
        times=Array(np.float64, _PARTITIONS, 3),
        counts=Array(np.int64, _PARTITIONS, 6),
        doubted_times=Array(np.float64, _PARTITIONS, _DOUBTS),
        doubted_tickets=Array(np.int64, _PARTITIONS, _DOUBTS),
        busy_others=int,
        others_now=float,
        others_latest=float,
    )

    def __init__(self, wait: float) -> None:
        self.wait, self.now, self.latest, self.starts = wait, math.nan, math.nan, WaitStarts()
        self.prefixes: list[str] = []
        self.times, self.counts = np.zeros((0, 3)), np.zeros((0, 6), np.int64)
        self.doubted_times = np.zeros((0, ENOUGH_WITNESSES))
        self.doubted_tickets = np.zeros((0, ENOUGH_WITNESSES), np.int64)

    def make_room(self, rows: int) -> None:
        """For the doubts that may arise while up to so many rows wait."""
        room = self.doubted_times.shape[1]
        if room < min(rows // ROWS_PER_WITNESS, MOST_WITNESSES):
            for name in ("doubted_times", "doubted_tickets"):
                setattr(self, name, np.pad(getattr(self, name), ((0, 0), (0, MOST_WITNESSES - room))))

    def listen_to(self, id_prefix: str) -> None:
        """The next records are from the partition that has this prefix."""
        if id_prefix in self.prefixes:
            self.speaker = self.prefixes.index(id_prefix)
            return
        if len(self.prefixes) < _MOST_PARTITIONS:
            self.prefixes.append(id_prefix)
            for name in ("times", "counts", "doubted_times", "doubted_tickets"):
                setattr(self, name, np.pad(getattr(self, name), ((0, 1), (0, 0))))
            self.starts.make_room()
        self.speaker = len(self.prefixes) - 1
