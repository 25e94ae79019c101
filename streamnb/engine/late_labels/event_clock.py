"""An event clock that follows the bulk of the stream.

A step forward takes waiting time from the rows that wait. It needs one record to witness it for each
eight whole waits that it takes, so the usual small step is believed at once, and a leap only once many
records agree. Until then they are doubted, and each record that agrees with the clock refutes two of them.
"""

import math

from streamnb.core.kernel import inner
from streamnb.engine.late_labels.clock_state import (
    AHEAD,
    BEHIND,
    ENOUGH_WITNESSES,
    HEARD_AT,
    HIGHEST_BEHIND,
    LOWEST_AHEAD,
    MOST_WITNESSES,
    RECORDS,
    ROWS_PER_WITNESS,
    SINCE_LEAP,
    TIME,
    TURN,
    EventClock,
)
from streamnb.engine.late_labels.wait_starts import start_all_at, start_no_earlier, start_no_later

_WAITS_PER_WITNESS = 8
# A step of so much more than the wait needs two witnesses, however few rows wait.
_FAR_SECONDS = 90 * 86_400.0
# A time within this share of the wait from the clock is at worst out of order, and no stray.
_NEAR = 1 / 16
_SURVEY_EVERY = 64
# Twice the turn that a partition gets when a backlog is read.
_LONGEST_TURN = 4_096


@inner
def _witnesses(clock: EventClock, step: float, rows: int) -> int:
    if step <= 0:
        return 1
    waits = rows * (1.0 if step >= clock.wait else step / clock.wait) / (clock.busy_others + 1)
    least = 2 if step > clock.wait + _FAR_SECONDS else 1
    most = min(max(rows // ROWS_PER_WITNESS, ENOUGH_WITNESSES), MOST_WITNESSES)
    return max(least, min(int(waits / _WAITS_PER_WITNESS), most))


@inner
def _survey(clock: EventClock, rows: int) -> None:
    """A silent partition may only be waiting for its turn, so it holds the clock for a while."""
    counts, partitions = clock.counts, len(clock.counts)
    clock.busy_others, clock.others_now, clock.others_latest = 0, math.inf, -math.inf
    for other in range(partitions):
        records = counts[other, RECORDS]
        if other == clock.speaker or not records:
            continue
        patience = max(rows // 2, partitions * min(counts[other, TURN], _LONGEST_TURN))
        busy = clock.records - counts[other, HEARD_AT] <= min(patience, 4 * partitions * records)
        if busy:
            clock.busy_others += 1
            clock.others_now = min(clock.others_now, clock.times[other, TIME])
        if busy or records >= _WAITS_PER_WITNESS:
            clock.others_latest = max(clock.others_latest, clock.times[other, TIME])


@inner
def _believe(clock: EventClock, time: float) -> None:
    own = clock.speaker
    if time - clock.times[own, TIME] > _NEAR * clock.wait:
        clock.counts[own, SINCE_LEAP] = 0
    clock.times[own, TIME] = max(clock.times[own, TIME], time)
    clock.counts[own, SINCE_LEAP] += 1


@inner
def _find_lowest(clock: EventClock) -> None:
    own, lowest = clock.speaker, math.inf
    for place in range(clock.counts[own, AHEAD]):
        lowest = min(lowest, clock.doubted_times[own, place])
    clock.times[own, LOWEST_AHEAD] = lowest


@inner
def _settle_doubts(clock: EventClock, rows: int, next_ticket: int) -> int:
    """Believe the doubted times that have their witnesses. Returns the strays that this shows up."""
    own, times, counts, strays = clock.speaker, clock.times, clock.counts, 0
    while counts[own, AHEAD] >= _witnesses(clock, times[own, LOWEST_AHEAD] - times[own, TIME], rows):
        doubted, kept, first_ticket = counts[own, AHEAD], 0, next_ticket
        step, before = times[own, LOWEST_AHEAD] - times[own, TIME], clock.records - doubted
        times[own, TIME] = max(times[own, TIME], times[own, LOWEST_AHEAD])
        if step > _NEAR * clock.wait:
            counts[own, SINCE_LEAP] = 0
        for place in range(doubted):
            time, ticket = clock.doubted_times[own, place], clock.doubted_tickets[own, place]
            if _witnesses(clock, time - times[own, TIME], rows) == 1:
                _believe(clock, time)
                first_ticket = min(first_ticket, ticket)
            else:
                clock.doubted_times[own, kept], clock.doubted_tickets[own, kept] = time, ticket
                kept += 1
        counts[own, AHEAD] = kept
        _find_lowest(clock)
        if before < doubted and step > clock.wait:
            # The clock had been set by fewer records than now contradict it.
            strays += before
            start_all_at(clock.starts, next_ticket, times[own, TIME])
        else:
            start_no_earlier(clock.starts, first_ticket, times[own, TIME], clock.wait)
    return strays


@inner
def _doubt_ahead(clock: EventClock, time: float, next_ticket: int) -> None:
    own = clock.speaker
    place = clock.counts[own, AHEAD]
    clock.doubted_times[own, place], clock.doubted_tickets[own, place] = time, next_ticket
    clock.times[own, LOWEST_AHEAD] = min(clock.times[own, LOWEST_AHEAD], time) if place else time
    clock.counts[own, AHEAD] += 1


@inner
def _doubt_behind(clock: EventClock, time: float, rows: int) -> None:
    """A partition that goes back only holds the clock up, so that is believed as soon as a leap would be."""
    own, times, counts = clock.speaker, clock.times, clock.counts
    times[own, HIGHEST_BEHIND] = max(times[own, HIGHEST_BEHIND], time) if counts[own, BEHIND] else time
    counts[own, BEHIND] += 1
    if counts[own, BEHIND] >= _witnesses(clock, math.inf, rows):
        clock.disowned = counts[own, SINCE_LEAP] if counts[own, SINCE_LEAP] <= MOST_WITNESSES else 0
        times[own, TIME], counts[own, SINCE_LEAP] = times[own, HIGHEST_BEHIND], counts[own, BEHIND]
        counts[own, BEHIND] = 0


@inner
def _refute(clock: EventClock) -> int:
    """Drop two doubted records on each side. Returns how many of them were strays."""
    own, times, counts = clock.speaker, clock.times, clock.counts
    strays = min(counts[own, BEHIND], 2)
    counts[own, BEHIND] -= strays
    for _ in range(min(counts[own, AHEAD], 2)):
        counts[own, AHEAD] -= 1
        time = clock.doubted_times[own, counts[own, AHEAD]]
        strays += time - times[own, TIME] > _NEAR * clock.wait
        if time == times[own, LOWEST_AHEAD]:
            _find_lowest(clock)
    return int(strays)


@inner
def _follow_partitions(clock: EventClock, rows: int, next_ticket: int) -> int:
    """Set the clock by its partitions. Returns the strays that this shows up."""
    time = clock.times[clock.speaker, TIME]
    clock.now, latest = min(time, clock.others_now), max(time, clock.others_latest)
    clock.latest = max(clock.latest, latest)
    clock.unsupported = clock.unsupported + 1 if clock.latest - latest > _NEAR * clock.wait else 0
    if clock.unsupported <= rows // 2:
        return 0
    # Most of the rows that wait are from an earlier time, and would be stuck behind the others' stamps.
    strays, clock.disowned, clock.unsupported, clock.latest = clock.disowned, 0, 0, latest
    start_no_later(clock.starts, next_ticket, latest)
    return strays


@inner
def take_time(clock: EventClock, time: float, is_label: bool, rows: int, next_ticket: int) -> int:
    """Take a record's time, while so many rows wait. Returns how many records have proved to be strays."""
    own, times, counts = clock.speaker, clock.times, clock.counts
    # A label may bear the time of its row, which says nothing of the present.
    if math.isnan(time) or (is_label and time <= clock.latest and time <= times[own, TIME]):
        return 0
    if math.isnan(clock.now):
        clock.now = clock.latest = time
        start_all_at(clock.starts, next_ticket, time)
    new, new_turn = counts[own, RECORDS] == 0, counts[own, HEARD_AT] != clock.records
    if new:
        times[own, TIME] = min(time, clock.now)
    clock.records += 1
    counts[own, RECORDS] += 1
    counts[own, TURN], counts[own, HEARD_AT] = 1 if new_turn else counts[own, TURN] + 1, clock.records
    if new or new_turn or clock.records % _SURVEY_EVERY == 0:
        _survey(clock, rows)

    strays, near = 0, _NEAR * clock.wait
    if new_turn and abs(time - clock.others_latest) <= near:
        # The other partitions are witnesses enough, however few records this one has.
        times[own, TIME] = max(times[own, TIME], min(time, clock.others_latest))
        strays += _settle_doubts(clock, rows, next_ticket)
    step = time - times[own, TIME]
    if step < -near:
        _doubt_behind(clock, time, rows)
    elif _witnesses(clock, step, rows) > 1:
        _doubt_ahead(clock, time, next_ticket)
        strays += _settle_doubts(clock, rows, next_ticket)
    else:
        _believe(clock, time)
        strays += _refute(clock)
    return strays + _follow_partitions(clock, rows, next_ticket)
