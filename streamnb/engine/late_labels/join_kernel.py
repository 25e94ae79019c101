"""The kernels that turn records into steps."""

from streamnb.core.kernel import inner, kernel
from streamnb.core.key_index import NO_KEY
from streamnb.engine.late_labels.deadlines import (
    label_for_silence,
    note_first_label,
    note_learned,
    overdue,
    pass_time,
)
from streamnb.engine.late_labels.join_state import NEVER, Join
from streamnb.engine.late_labels.known_ids import EXPIRED, LABELLED, SAMPLED_OUT, finish, note_met
from streamnb.engine.late_labels.label_or_row import ROW, label_or_row, note_label, note_row
from streamnb.engine.late_labels.odd_labels import (
    claim_early_label,
    finish_release,
    label_at_release,
    second_label,
    stray_label,
)
from streamnb.engine.late_labels.packing import CELL_BYTES
from streamnb.engine.late_labels.sampling import sample_rank, widen_sample
from streamnb.engine.late_labels.unread_labels import label_may_be_unread
from streamnb.engine.late_labels.waiting_rows import (
    NOT_LOADED,
    age_of,
    discard,
    entries,
    find_row,
    give_up_id,
    has_matured,
    has_room,
    hold,
    is_crowded,
    is_pushed_out,
    key_of,
    label_of,
    next_labelled_on_disk,
    oldest_row,
    set_label,
    set_time,
    ticket_of,
    unpack,
)
from streamnb.engine.roles.label_book import NO_LABEL, VOID
from streamnb.engine.roles.row_roles import fingerprint
from streamnb.engine.steps import NO_RECEIPT, Steps, add_step, attach_receipt, copy_row

# Why `join_rows` stopped.
DONE, STEPS_FULL, NO_ROOM, CROWDED, EARLY_FULL, SWEEP, ON_DISK = range(7)
# So many labels that came after their rows had been pushed out prove that rows should wait longer.
_LATE_LABELS = 10


@kernel
def pass_through(join: Join, steps: Steps, start: int, stop: int, serve: bool) -> int:
    """One step per row, on the input's own batch: for rows of which none waits. It stops at a late label."""
    roles, counters = join.roles, join.counters
    for row in range(start, stop):
        if serve and roles.supervised and roles.id_key[row] != NO_KEY:
            if label_or_row(join.id_use, row, -1, 0) != ROW:
                return row
            note_row(join.id_use, row, -1, 0)
        void = roles.label[row] == VOID
        steps.slot[row], steps.row[row] = NO_LABEL if void else roles.label[row], row
        attach_receipt(steps, row, NO_RECEIPT)
        counters.voided_rows += void
        # A model that takes no labels learns a row only by serving it.
        steps.work.serve[row] = (serve or not roles.supervised) and not roles.label_only[row]
        if roles.label_only[row]:
            counters.late_labels += 1
        elif serve:
            counters.predictions += 1
            finish(join.ids, steps, row, roles.id_key[row], LABELLED, steps.slot[row])
        else:
            counters.unserved += 1
    return stop


@inner
def _release(join: Join, entry: int) -> bool:
    """End a wait: learn the row if it has a label or there is a default. False if there is no room."""
    waiting, counters = join.waiting, join.counters
    ticket = ticket_of(waiting, entry)
    label = label_at_release(join, ticket, label_of(waiting, entry))
    slot = label if label != NO_LABEL else label_for_silence(join, ticket)
    if slot == NO_LABEL and join.default != NO_LABEL:
        counters.distrusted_rows += 1
    elif slot == NO_LABEL:
        counters.expired_rows += 1
    elif slot == VOID:
        counters.voided_rows += 1
    else:
        text_end = unpack(waiting, entry, join.steps.work.batch, join.text_end)
        if text_end < 0:
            return False
        join.text_end = text_end
        counters.default_labels += label == NO_LABEL
        note_learned(join, ticket, slot)
        add_step(join.steps, -1, slot, entry, ticket)
    finish_release(join, key_of(waiting, entry), ticket, EXPIRED if label == NO_LABEL else LABELLED, slot)
    discard(waiting, entry)
    return True


@inner
def _predict(join: Join, row: int, earlier: int, features: int) -> int:
    """Serve a row, and keep it if it must wait. `earlier` waits under its id. `DONE` if it fits."""
    batch, roles, waiting, counters = join.batch, join.roles, join.waiting, join.counters
    text_end = copy_row(batch, row, join.steps.work, join.text_end)
    if text_end < 0:
        return STEPS_FULL
    join.room_needed = text_end - join.text_end + (batch.offsets[row + 1] - batch.offsets[row]) * CELL_BYTES
    if not has_room(waiting, join.room_needed):
        return NO_ROOM
    join.text_end = text_end

    key, defaults = roles.id_key[row], join.default != NO_LABEL
    if key != NO_KEY:
        note_row(join.id_use, row, earlier, features)
    slot = claim_early_label(join.ids, key, roles.label[row])
    waits = defaults or (join.delay > 0 if slot != NO_LABEL else key != NO_KEY)
    if slot == VOID:
        counters.voided_rows += 1
        waits, slot = False, NO_LABEL
    if earlier >= 0 and features == 0:
        # A bare id, as in a blank line of a table of labels, must not cost the row that waits under it.
        waits, key = False, NO_KEY
    elif earlier >= 0:
        counters.reused_ids += 1
        give_up_id(waiting, earlier)
        if label_of(waiting, earlier) == NO_LABEL:
            counters.replaced_rows += 1
            discard(waiting, earlier)

    entry = ticket = -1
    only_delayed = slot != NO_LABEL and not defaults
    outcome, rank = LABELLED, sample_rank(key, counters.predictions)
    if waits and not only_delayed and rank >= join.share:
        counters.sampled_out += 1
        waits, slot, outcome, key = False, NO_LABEL, SAMPLED_OUT, key if rank < 2 * join.share else NO_KEY
    finished, key = (key, NO_KEY) if only_delayed or not waits else (NO_KEY, key)
    if waits:
        entry = hold(waiting, batch, row, roles.columns, key, features, counters.predictions)
        ticket = ticket_of(waiting, entry)
        set_label(waiting, entry, slot)
        note_first_label(join, slot, False)
        if len(join.times):
            set_time(waiting, entry, join.clock.latest)
    add_step(join.steps, row, NO_LABEL if waits else slot, entry, ticket)
    finish(join.ids, join.steps, join.steps.work.batch.rows - 1, finished, outcome, slot)
    counters.predictions += 1
    return DONE


@inner
def _wants_disk(join: Join) -> bool:
    """Without a wait, rows spill only once labels have proved to come that late."""
    counters, ids = join.counters, join.ids
    if not join.has_disk or counters.predictions < join.waiting.next_spill:
        return False
    # A label for a row that left too long ago to be remembered looks like an early one.
    forgotten = counters.expired_rows > len(ids.finished.keys)
    never_met = forgotten and counters.predictions - ids.last_early_join > len(ids.finished.keys)
    late = counters.expired_labels + (counters.early_waiting if never_met else 0)
    return join.keeps_rows or join.waiting.disk_rows > 0 or late >= _LATE_LABELS


@kernel
def join_rows(join: Join) -> int:
    """Add steps for the records in hand. After any stop but `DONE`, see to the cause and call again."""
    roles, waiting, ids, counters = join.roles, join.waiting, join.ids, join.counters
    defaults = join.default != NO_LABEL
    # Each turn releases one row that is due, or else takes one record.
    while join.steps.work.batch.rows < len(join.steps.slot):
        due = join.ready
        if due < 0 and waiting.unswept >= 0:
            due = next_labelled_on_disk(waiting)
            if due == NOT_LOADED:
                return ON_DISK
        while due < 0 and waiting.matured < entries(waiting):
            age = age_of(waiting, waiting.matured, counters.predictions)
            if age <= join.delay:
                break
            held = defaults or counters.predictions - age < join.held_before
            if label_of(waiting, waiting.matured) >= 0 and not held:
                due = waiting.matured
            else:
                waiting.matured += 1

        row, entry, features, key, slot = join.row, -1, 0, NO_KEY, NO_LABEL
        late, reason = False, ROW
        if due < 0 and row < join.stop:
            key, slot = roles.id_key[row], roles.label[row]
            late = roles.label_only[row]
            if key != NO_KEY:
                entry = find_row(waiting, key)
                if entry == NOT_LOADED:
                    return ON_DISK
                features = 0 if late else fingerprint(roles, row)
                if slot != NO_LABEL and not late:
                    reason = label_or_row(join.id_use, row, entry, features)
                    late = reason != ROW
            # Time waits for room to be made, as it would had the batch ended before this record.
            if join.timed_row < row and not roles.labels_only and not is_crowded(waiting):
                join.timed_row = row
                pass_time(join, row, late)

        if due < 0:
            oldest = oldest_row(waiting)
            if oldest == NOT_LOADED:
                return ON_DISK
            pushed_out, crowded = is_pushed_out(waiting, oldest), is_crowded(waiting)
            if crowded and not pushed_out:
                has_wait = join.wait_rows < NEVER or len(join.times) > 0
                if has_wait or oldest < 0 or waiting.spilled.rows or _wants_disk(join):
                    return CROWDED
            if oldest >= 0:
                age = age_of(waiting, oldest, counters.predictions)
                over = overdue(join, oldest, age, row < join.stop and not late)
                if pushed_out or crowded or (over and not label_may_be_unread(join)):
                    due = oldest
                    widen_sample(join, age)

        if due >= 0:
            if not _release(join, due):
                return STEPS_FULL
            join.ready = -1
            continue
        if row == join.stop:
            return DONE
        if ids.early.used == len(ids.early.keys) or counters.early_waiting > ids.most_early:
            return EARLY_FULL
        if counters.early_waiting and counters.predictions >= ids.next_sweep:
            return SWEEP
        if not late:
            status = _predict(join, row, entry, features)
            if status != DONE:
                return status
        elif slot == NO_LABEL:
            counters.unmatched_labels += 1
        elif entry < 0:
            stray_label(join, key, slot)
        else:
            if roles.labels_only:
                note_met(ids, ids.early.used)
            first = label_of(waiting, entry) == NO_LABEL
            if first:
                note_first_label(join, slot, True)
            slot = slot if first else second_label(join, label_of(waiting, entry), slot)
            set_label(waiting, entry, slot)
            if slot == VOID or (first and has_matured(waiting, entry) and not defaults):
                join.ready = entry
        if reason != ROW:
            note_label(join.id_use, row, reason, entry, features)
        counters.late_labels += late
        join.row += 1
    return STEPS_FULL
