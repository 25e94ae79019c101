"""The kernel that turns records into steps when rows wait for their labels."""

from streamnb.core.kernel import inner, kernel
from streamnb.core.key_index import NO_KEY, find, unlink
from streamnb.engine.counters import (
    EXPIRED,
    LABELLED,
    SAMPLED_OUT,
    remember,
    rows_since,
)
from streamnb.engine.late_labels.deadlines import NEVER, Join, overdue, sample_rank, take_time, widen_sample
from streamnb.engine.late_labels.odd_labels import claim_early_label, second_label, stray_label
from streamnb.engine.late_labels.waiting_rows import (
    CELL_BYTES,
    FEATURES,
    GONE,
    LABEL,
    ROW,
    SIZE,
    TICKET,
    discard,
    fingerprint,
    hold,
    unpack,
)
from streamnb.engine.roles.label_book import NO_LABEL
from streamnb.engine.steps import add_step, copy_row

# Why `join_rows` stopped.
DONE, STEPS_FULL, NO_ROOM, CROWDED, EARLY_FULL, SWEEP = range(6)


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
        add_step(join.steps, -1, slot, entry, ticket)
    remember(ledger, pending.index.keys[entry], EXPIRED if notes[entry, LABEL] == NO_LABEL else LABELLED)
    discard(pending, entry)
    return True


@inner
def _predict(join: Join, row: int, earlier: int, features: int) -> int:
    """Serve a row, and keep it if it must wait. `earlier` waits under its id. `DONE` if it fits."""
    rows, pending, ledger = join.rows, join.pending, join.ledger
    notes, cells = pending.index.notes, rows.batch.offsets[row + 1] - rows.batch.offsets[row]
    text_end = copy_row(rows.batch, row, join.steps.work, join.text_end)
    if text_end < 0:
        return STEPS_FULL
    join.room_needed = text_end - join.text_end + cells * CELL_BYTES
    if pending.index.used >= pending.compact_at or pending.data_used + join.room_needed > len(pending.data):
        return NO_ROOM
    join.text_end = text_end

    key, defaults = rows.id_key[row], join.default != NO_LABEL
    slot = claim_early_label(ledger, key, rows.label[row])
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
    outcome, rank = LABELLED, sample_rank(key, ledger.predictions)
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
    add_step(join.steps, row, NO_LABEL if waits else slot, entry, ticket)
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
            age = rows_since(ledger.predictions, notes[pending.matured, ROW])
            if age <= join.delay:
                break
            held = defaults or ledger.predictions - age < join.held_before
            if notes[pending.matured, LABEL] >= 0 and not held:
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
                take_time(join, join.times[row])
            key, slot = rows.id_key[row], rows.label[row]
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
                if crowded or overdue(join, pending.oldest, age, row < join.stop and not late):
                    due = pending.oldest
                    widen_sample(join, age)

        if due >= 0:
            if not _release(join, due):
                return STEPS_FULL
            join.ready = -1
            continue
        if row == join.stop:
            return DONE
        if ledger.early.used == len(ledger.early.keys) or ledger.early_waiting > ledger.most_early:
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
            stray_label(join, key, slot)
        elif notes[entry, LABEL] != NO_LABEL:
            notes[entry, LABEL] = second_label(join, notes[entry, LABEL], slot)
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
