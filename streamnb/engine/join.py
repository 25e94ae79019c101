"""The kernel that turns records into steps when rows wait for their labels."""

import math

import numpy as np

from streamnb.core import limits
from streamnb.core.batch import NUMBER, Batch
from streamnb.core.hashing import mix
from streamnb.core.kernel import inner, kernel
from streamnb.core.state import Floats, State
from streamnb.engine.index import NO_KEY, add, find, unlink
from streamnb.engine.labels import NO_LABEL
from streamnb.engine.ledger import (
    EARLY_ROW,
    EARLY_SLOT,
    EXPIRED,
    LABELLED,
    SAMPLED_OUT,
    Ledger,
    remember,
    rows_since,
)
from streamnb.engine.pending import (
    CELL_BYTES,
    FEATURES,
    GONE,
    LABEL,
    ROW,
    SIZE,
    TICKET,
    Pending,
    discard,
    fingerprint,
    hold,
    unpack,
)
from streamnb.engine.rows import Rows
from streamnb.engine.steps import Steps

# Why `join_rows` stopped.
DONE, STEPS_FULL, NO_ROOM, CROWDED, EARLY_FULL, SWEEP = range(6)
SAMPLE_STEP = 0.75
NEVER = 1 << 62
# A time further than this from the last is believed only if the next record agrees.
_WILD_SECONDS = 366 * 86_400.0


class Join(State):
    rows: Rows
    steps: Steps
    pending: Pending
    ledger: Ledger

    delay: int
    wait_rows: int
    wait_seconds: float  # infinite unless the wait is a duration
    default: int  # the slot of `--default-label`, or `NO_LABEL`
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
def _sample_rank(key: int, row: int) -> float:
    """Evenly spread from 0 to 1. A row without an id goes by its position."""
    return (mix(key if key != NO_KEY else row & 0xFFFF_FFFF, 2) & 0xFFFF_FFFF) / 4294967296.0


@inner
def _take_time(join: Join, time: float) -> None:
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
def _overdue(join: Join, entry: int, age: int, predicting: bool) -> bool:
    """A wait in rows ends as late as it can: just before one prediction too many."""
    waited = join.clock - join.pending.times[entry] if len(join.times) else 0.0
    return (predicting and age > join.wait_rows) or waited > join.wait_seconds or waited < -2 * _WILD_SECONDS


@inner
def _add_step(steps: Steps, row: int, slot: int, entry: int, ticket: int) -> None:
    step = steps.work.batch.rows
    steps.row[step], steps.slot[step], steps.entry[step] = row, slot, entry
    steps.work.serve[step], steps.work.ticket[step] = row >= 0, ticket
    steps.work.batch.rows += 1


@inner
def _release(join: Join, entry: int) -> bool:
    """End a wait: learn the row if it has a label or there is a default. False if there is no room."""
    pending, ledger, batch = join.pending, join.ledger, join.steps.work.batch
    notes = pending.index.notes
    slot = notes[entry, LABEL] if notes[entry, LABEL] != NO_LABEL else join.default
    if slot == NO_LABEL:
        ledger.expired_rows += 1
    else:
        size = notes[entry, SIZE]
        if batch.offsets[batch.rows] + size // 2 > len(batch.column) or join.text_end + size > len(
            batch.text
        ):
            return False
        ledger.default_labels += notes[entry, LABEL] == NO_LABEL
        join.text_end = unpack(pending, entry, batch, join.text_end)
        ticket = pending.tickets - rows_since(pending.tickets, notes[entry, TICKET])
        _add_step(join.steps, np.int64(-1), slot, entry, ticket)  # type: ignore[arg-type]
    remember(ledger, pending.index.keys[entry], EXPIRED if notes[entry, LABEL] == NO_LABEL else LABELLED)
    discard(pending, entry)
    return True


@inner
def _second_label(join: Join, held: int, slot: int) -> int:
    """Which of two labels for one row stands. Only while a deadline is ahead can the later one correct."""
    if join.default != NO_LABEL and slot != held:
        join.ledger.corrected_labels += 1
        return slot
    join.ledger.repeated_labels += 1
    return held


@inner
def _stray_label(join: Join, key: int, slot: int) -> None:
    """A label whose row is not waiting."""
    ledger, early = join.ledger, join.ledger.early
    if key == NO_KEY:
        ledger.unmatched_labels += 1
        return
    entry, waiting = find(ledger.finished, key), find(early, key)
    outcome = ledger.finished.notes[entry, 0] if entry >= 0 else -1
    if outcome == LABELLED:
        ledger.repeated_labels += 1
    elif outcome == EXPIRED:
        ledger.expired_labels += 1
    elif outcome == SAMPLED_OUT or _sample_rank(key, key) >= 2 * join.share:
        # The margin keeps an early label in case the sample has grown by the time its row comes.
        ledger.sampled_out_labels += 1
    elif waiting >= 0:
        early.notes[waiting, EARLY_SLOT] = _second_label(join, early.notes[waiting, EARLY_SLOT], slot)
    else:
        entry = add(early, key)
        early.notes[entry, EARLY_SLOT], early.notes[entry, EARLY_ROW] = slot, ledger.predictions
        ledger.early_labels += 1
        ledger.early_waiting += 1


@inner
def _claim_early_label(ledger: Ledger, key: int, slot: int) -> int:
    entry = find(ledger.early, key) if ledger.early_waiting and key != NO_KEY else -1
    if entry < 0:
        return slot
    unlink(ledger.early, entry)
    ledger.early_waiting -= 1
    ledger.overtaken, ledger.last_early_join = max(ledger.overtaken, entry), ledger.predictions
    ledger.repeated_labels += slot != NO_LABEL
    return slot if slot != NO_LABEL else ledger.early.notes[entry, EARLY_SLOT]


@inner
def _copy_row(source: Batch, row: int, batch: Batch, text_end: int) -> int:
    """Write a row after the last one of `batch`. Returns the new end of its text, or -1 for no room."""
    first, last = np.uint64(source.offsets[row]), np.uint64(source.offsets[row + 1])
    place = np.uint64(batch.offsets[batch.rows])
    if place + last - first > np.uint64(len(batch.column)):
        return -1
    for cell in range(first, last):
        batch.column[place], batch.kind[place] = source.column[cell], source.kind[cell]
        batch.value[place], batch.start[place] = source.value[cell], text_end
        if source.kind[cell] != NUMBER:
            if text_end + source.end[cell] - source.start[cell] > len(batch.text):
                return -1
            for position in range(source.start[cell], source.end[cell]):
                batch.text[np.uint64(text_end)] = source.text[np.uint64(position)]
                text_end += 1
        batch.end[place] = text_end
        place += np.uint64(1)
    batch.offsets[batch.rows + 1] = place
    return text_end


@inner
def _predict(join: Join, row: int, earlier: int, features: int) -> int:
    """Serve a row, and keep it if it must wait. `earlier` waits under its id. `DONE` if it fits."""
    rows, pending, ledger = join.rows, join.pending, join.ledger
    notes, cells = pending.index.notes, rows.batch.offsets[row + 1] - rows.batch.offsets[row]
    text_end = _copy_row(rows.batch, row, join.steps.work.batch, join.text_end)
    if text_end < 0:
        return STEPS_FULL
    join.room_needed = text_end - join.text_end + cells * CELL_BYTES
    if pending.index.used >= pending.compact_at or pending.data_used + join.room_needed > len(pending.data):
        return NO_ROOM
    join.text_end = text_end

    key, defaults = rows.id_key[row], join.default != NO_LABEL
    slot = _claim_early_label(ledger, key, rows.label[row])
    waits = defaults or (join.delay > 0 if slot != NO_LABEL else key != NO_KEY)
    if earlier >= 0 and features == 0:
        # A bare id, as in a blank line of a table of labels, must not cost the row that waits under it.
        waits, key = False, NO_KEY
    elif earlier >= 0:
        ledger.reused_ids += 1
        unlink(pending.index, earlier)
        if notes[earlier, LABEL] == NO_LABEL:
            ledger.replaced_rows += 1
            discard(pending, earlier)

    entry = ticket = -1
    only_delayed = slot != NO_LABEL and not defaults
    outcome, rank = LABELLED, _sample_rank(key, ledger.predictions)
    if waits and not only_delayed and rank >= join.share:
        ledger.sampled_out += 1
        waits, slot, outcome, key = False, NO_LABEL, SAMPLED_OUT, key if rank < 2 * join.share else NO_KEY
    if only_delayed or not waits:
        remember(ledger, key, outcome)
        key = NO_KEY
    if waits:
        entry, ticket = hold(pending, rows, row, key), pending.tickets
        notes[entry, LABEL], notes[entry, FEATURES] = slot, features
        notes[entry, ROW], notes[entry, TICKET] = ledger.predictions, ticket
        if len(join.times):
            pending.times[entry], pending.timed_entries = join.clock, entry + 1
        pending.tickets += 1
    _add_step(join.steps, row, NO_LABEL if waits else slot, entry, ticket)
    ledger.predictions += 1
    return DONE


@kernel
def join_rows(join: Join) -> int:
    """Add steps for the records in hand. After any stop but `DONE`, see to the cause and call again."""
    rows, pending, ledger = join.rows, join.pending, join.ledger
    notes, defaults = pending.index.notes, join.default != NO_LABEL
    # Each turn releases one row that is due, or else takes one record.
    while join.steps.work.batch.rows < len(join.steps.slot):
        due = join.ready
        while due < 0 and pending.matured < pending.index.used:
            if rows_since(ledger.predictions, notes[pending.matured, ROW]) <= join.delay:
                break
            if notes[pending.matured, LABEL] >= 0 and not defaults:
                due = pending.matured
            else:
                pending.matured += 1
        while pending.oldest < pending.matured and notes[pending.oldest, LABEL] == GONE:
            pending.oldest += 1

        row, entry, features, key, slot = join.row, -1, 0, NO_KEY, NO_LABEL
        late = again = False
        if due < 0 and row < join.stop:
            if len(join.times) and not rows.labels_only and join.timed_row < row:
                join.timed_row = row
                _take_time(join, join.times[row])
            key, slot = rows.id_key[row], np.int64(rows.label[row])  # type: ignore[assignment]
            late = rows.label_only[row]
            if key != NO_KEY:
                entry = find(pending.index, key)
                features = 0 if late else fingerprint(rows, row)
                if slot != NO_LABEL and not late:
                    again = entry >= 0 and notes[entry, FEATURES] == features
                    late = again or (
                        entry < 0 and ledger.resent > 0 and find(ledger.finished, key ^ features) >= 0
                    )

        if due < 0:
            crowded = pending.rows > join.most_rows or pending.bytes > join.most_bytes
            can_leave = pending.oldest < pending.matured
            if crowded and (not can_leave or join.wait_rows < NEVER or len(join.times)):
                return CROWDED
            if can_leave:
                age = rows_since(ledger.predictions, notes[pending.oldest, ROW])
                if crowded or _overdue(join, pending.oldest, age, row < join.stop and not late):
                    due = pending.oldest
                    roomy = 2 * pending.rows < join.most_rows and 2 * pending.bytes < join.most_bytes
                    if join.share < 1 and roomy and ledger.predictions - age >= join.share_set_at:
                        join.share, join.share_set_at = min(join.share / SAMPLE_STEP, 1.0), ledger.predictions

        if due >= 0:
            if not _release(join, due):
                return STEPS_FULL
            join.ready = -1
            continue
        if row == join.stop:
            return DONE
        if ledger.early.used == len(ledger.early.keys) or ledger.early_waiting > limits.EARLY_LABELS:
            return EARLY_FULL
        if ledger.early_waiting and ledger.predictions >= ledger.next_sweep:
            return SWEEP
        if not late:
            status = _predict(join, row, entry, features)
            if status != DONE:
                return status
        elif slot == NO_LABEL:
            ledger.unmatched_labels += 1
        elif entry < 0:
            _stray_label(join, key, slot)
        elif notes[entry, LABEL] != NO_LABEL:
            notes[entry, LABEL] = _second_label(join, notes[entry, LABEL], slot)
        else:
            notes[entry, LABEL] = slot
            join.ready = entry if entry < pending.matured and not defaults else -1
        if again:
            # Should the row come a third time, it is a repeated label and no new row.
            ledger.resent += 1
            remember(ledger, key ^ features, LABELLED)
        ledger.late_labels += late
        join.row += 1
    return STEPS_FULL


@kernel
def thin_sample(join: Join) -> None:
    """Drop the rows outside a smaller sample, but not those whose label only sits out `--delay`."""
    pending, notes = join.pending, join.pending.index.notes
    join.share, join.share_set_at = join.share * SAMPLE_STEP, join.ledger.predictions
    for entry in range(pending.oldest, pending.index.used):
        key, label = pending.index.keys[entry], notes[entry, LABEL]
        sampled = label == NO_LABEL or (label != GONE and join.default != NO_LABEL)
        if sampled and _sample_rank(key, np.int64(notes[entry, ROW])) >= join.share:  # type: ignore[arg-type]
            join.ledger.sampled_out += 1
            remember(join.ledger, key, SAMPLED_OUT)
            discard(pending, entry)
