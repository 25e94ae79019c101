"""How long rows wait, and which of them do: deadlines and the hash sample."""

import math

from streamnb.core.hashing import mix
from streamnb.core.kernel import inner, kernel
from streamnb.core.key_index import NO_KEY
from streamnb.core.state import Floats, State
from streamnb.engine.counters import (
    SAMPLED_OUT,
    Ledger,
    remember,
)
from streamnb.engine.late_labels.waiting_rows import (
    GONE,
    LABEL,
    ROW,
    Pending,
    discard,
)
from streamnb.engine.roles.label_book import NO_LABEL
from streamnb.engine.roles.row_roles import RowRoles
from streamnb.engine.steps import Steps

_SAMPLE_STEP = 0.75
NEVER = 1 << 62
# A time further than this from the last is believed only if the next record agrees.
_WILD_SECONDS = 366 * 86_400.0


class Join(State):
    rows: RowRoles
    steps: Steps
    pending: Pending
    ledger: Ledger

    delay: int
    wait_rows: int
    wait_seconds: float  # infinite unless the wait is a duration
    default: int  # the slot of `--default-label`, or `NO_LABEL`
    held_before: int  # rows predicted before so many keep the labels that they hold
    most_rows: int
    most_bytes: int

    # The stretch of records in hand.
    row: int
    stop: int
    times: Floats
    timed_row: int  # the last one whose time was taken
    text_end: int  # in the steps' batch
    room_needed: int
    ready: int  # an entry that has just got its label and is learned next, or -1

    clock: float  # the latest event time; NaN before the first
    doubted_time: float
    share: float  # of the ids, that the hash sample keeps
    share_set_at: int

    def attributes(self) -> list[str]:
        return ["clock", "doubted_time", "share", "share_set_at", "pending"]


@inner
def sample_rank(key: int, row: int) -> float:
    """Evenly spread from 0 to 1. A row without an id goes by its position."""
    return (mix(key if key != NO_KEY else row & 0xFFFF_FFFF, 2) & 0xFFFF_FFFF) / 4294967296.0


@inner
def take_time(join: Join, time: float) -> None:
    if math.isnan(time):
        return
    if math.isnan(join.clock):
        join.clock = time
        for entry in range(join.pending.index.used):
            join.pending.times[entry] = time
    elif abs(time - join.clock) <= _WILD_SECONDS + join.wait_seconds:
        join.clock, join.doubted_time = max(join.clock, time), math.nan
    elif abs(time - join.doubted_time) <= _WILD_SECONDS or time > join.doubted_time > join.clock:
        join.clock, join.doubted_time = time, math.nan
    else:
        join.doubted_time = time


@inner
def overdue(join: Join, entry: int, age: int, predicting: bool) -> bool:
    """A wait in rows ends as late as it can: just before one prediction too many."""
    waited = join.clock - join.pending.times[entry] if len(join.times) else 0.0
    return (predicting and age > join.wait_rows) or waited > join.wait_seconds or waited < -2 * _WILD_SECONDS


@inner
def widen_sample(join: Join, age: int) -> None:
    """Call as a row of this age leaves. The sample grows once a whole wait has left the store half empty."""
    pending, now = join.pending, join.ledger.predictions
    roomy = 2 * pending.rows < join.most_rows and 2 * pending.bytes < join.most_bytes
    if join.share < 1 and roomy and now - age >= join.share_set_at:
        join.share, join.share_set_at = min(join.share / _SAMPLE_STEP, 1.0), now


@kernel
def thin_sample(join: Join) -> None:
    """Drop the rows outside a smaller sample, but not those whose label only sits out `--delay`."""
    pending, notes = join.pending, join.pending.index.notes
    join.share, join.share_set_at = join.share * _SAMPLE_STEP, join.ledger.predictions
    for entry in range(pending.oldest, pending.index.used):
        key, label = pending.index.keys[entry], notes[entry, LABEL]
        sampled = label == NO_LABEL or (label != GONE and join.default != NO_LABEL)
        if sampled and sample_rank(key, notes[entry, ROW]) >= join.share:
            join.ledger.sampled_out += 1
            remember(join.ledger, key, SAMPLED_OUT)
            discard(pending, entry)
