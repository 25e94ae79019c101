"""The kernels that turn records into steps."""

from streamnb.core.kernel import inner, kernel
from streamnb.core.key_index import NO_KEY, expect_keys
from streamnb.engine.late_labels.deadlines import (
    label_for_silence,
    note_first_label,
    note_learned,
    overdue,
    pass_time,
)
from streamnb.engine.late_labels.frozen_join import (
    catch_up,
    correct_score,
    finished_key,
    is_copy_of,
    must_go,
    must_stay,
    needs_only_prediction,
    note_label_kept,
    score_and_keep,
    settle_row,
)
from streamnb.engine.late_labels.frozen_runs import settle
from streamnb.engine.late_labels.join_state import NEVER, Join
from streamnb.engine.late_labels.known_ids import EXPIRED, LABELLED, SAMPLED_OUT, finish, note_met
from streamnb.engine.late_labels.label_or_row import ROW, SAME_ROW, label_or_row, note_label, note_row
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
    is_nearly_crowded,
    is_pushed_out,
    is_scored,
    key_of,
    label_of,
    mark_scored,
    next_labelled_on_disk,
    oldest_row,
    oldest_unscored,
    set_label,
    set_time,
    ticket_of,
    unpack,
)
from streamnb.engine.roles.label_book import NO_LABEL, VOID
from streamnb.engine.roles.row_roles import fingerprint
from streamnb.engine.steps import NO_RECEIPT, Steps, add_step, attach_receipt, copy_row

# Why `join_rows` stopped.
DONE, STEPS_FULL, NO_ROOM, NEARLY_CROWDED, CROWDED, EARLY_FULL, SWEEP, ON_DISK = range(8)
# So many labels that came after their rows had been pushed out prove that rows should wait longer.
_LATE_LABELS = 10


@kernel
def pass_through(join: Join, steps: Steps, start: int, stop: int, serve: bool) -> int:
    """One step per row, on the input's own batch: for rows of which none waits. It stops at a late label."""
    roles, counters = join.roles, join.counters
    for row in range(start, stop):
        if serve and roles.supervised and roles.id_key[row] != NO_KEY:
            expect_keys(join.ids.finished, roles.id_key, row)
            if label_or_row(join.id_use, row, -1, 0) != ROW:
                return row
            note_row(join.id_use, row, -1, 0, join.frozen.active)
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
            finish(join.ids, steps, row, finished_key(join, roles.id_key[row]), LABELLED, steps.slot[row])
        else:
            counters.unserved += 1
    return stop


@inner
def _release(join: Join, entry: int) -> bool:
    """End a wait: learn the row if it has a label or there is a default. False if there is no room."""
    waiting, counters = join.waiting, join.counters
    expect_keys(join.ids.finished, waiting.index.keys, entry)
    ticket = ticket_of(waiting, entry)
    label = label_at_release(join, ticket, label_of(waiting, entry))
    if label != VOID and join.frozen.active:
        return score_and_keep(join, entry)
    if must_go(join, entry):
        counters.expired_rows += 1
        discard(waiting, entry)
        return True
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
        add_step(join.steps, -1, slot, -1 if is_scored(waiting, entry) else entry, ticket)
    if slot != NO_LABEL:
        settle_row(join, entry)
    finish_release(join, key_of(waiting, entry), ticket, EXPIRED if label == NO_LABEL else LABELLED, slot)
    discard(waiting, entry)
    return True


@inner
def _predict(join: Join, row: int, earlier: int, features: int, may_wait: bool) -> int:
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
    frozen, slot = join.frozen.active, int(roles.label[row])
    known = needs_only_prediction(join, key, earlier, features)
    if key != NO_KEY and not known:
        expect_keys(join.ids.finished, roles.id_key, row)
        expect_keys(waiting.index, roles.id_key, row)
        note_row(join.id_use, row, earlier, features, frozen)
    if known or not may_wait:
        left_out = not known and (defaults or (key != NO_KEY and slot == NO_LABEL))
        join.frozen.left_out += left_out
        counters.expired_rows += left_out
        add_step(join.steps, row, NO_LABEL if known or defaults else max(slot, NO_LABEL), -1, -1)
        counters.predictions += 1
        return DONE

    early_labels = counters.early_waiting
    slot = claim_early_label(join.ids, key, slot)
    # A frozen run leaves a label that came by id on its row, as it does when the row comes first.
    keeps_label = frozen and counters.early_waiting < early_labels
    waits = defaults or keeps_label or (join.delay > 0 if slot != NO_LABEL else key != NO_KEY)
    if slot == VOID:
        counters.voided_rows += 1
        waits, slot = False, NO_LABEL
        if keeps_label:
            settle(join.frozen, key ^ features)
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
    only_delayed = slot != NO_LABEL and not (defaults or keeps_label)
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
    finished = finished if keeps_label else finished_key(join, finished)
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
    holds_labels = join.frozen.active and counters.late_labels > 0
    return join.keeps_rows or holds_labels or join.waiting.disk_rows > 0 or late >= _LATE_LABELS


@inner
def _take_label(join: Join, entry: int, slot: int) -> None:
    """For a row that waits."""
    waiting = join.waiting
    first, scored = label_of(waiting, entry) == NO_LABEL, is_scored(waiting, entry)
    if first:
        note_first_label(join, slot, True)
        note_label_kept(join, entry, slot)
    slot = slot if first else second_label(join, label_of(waiting, entry), slot)
    set_label(waiting, entry, slot)
    if scored and slot != VOID:
        mark_scored(waiting, entry)
    at_once = first and join.default == NO_LABEL and not (scored and join.frozen.active)
    if slot == VOID or (at_once and has_matured(waiting, entry)):
        join.ready = entry


@kernel
def join_rows(join: Join) -> int:
    """Add steps for the records in hand. After any stop but `DONE`, see to the cause and call again."""
    roles, waiting, ids, counters = join.roles, join.waiting, join.ids, join.counters
    defaults, frozen = join.default != NO_LABEL, join.frozen.active
    # Each turn releases one row that is due, or else takes one record.
    # In a frozen run a label may correct two scores, so a turn needs room for two steps.
    while join.steps.work.batch.rows + 1 < len(join.steps.slot):
        if not frozen and (join.frozen.reports or join.frozen.next_receipt >= 0) and catch_up(join):
            continue
        due = join.ready
        if due < 0 and waiting.unswept >= 0:
            due = next_labelled_on_disk(waiting)
            if due == NOT_LOADED:
                return ON_DISK
        while due < 0 and waiting.matured < entries(waiting):
            age = age_of(waiting, waiting.matured, counters.predictions)
            if age <= join.delay:
                break
            held = defaults or (
                frozen and (must_stay(join, waiting.matured) or is_scored(waiting, waiting.matured))
            )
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
                    if reason == SAME_ROW and not counters.resent and is_copy_of(join, entry, features):
                        # The row brought its label to a frozen run too.
                        reason = ROW if label_of(waiting, entry) == slot else SAME_ROW
                    late = reason != ROW
            # Time waits for room to be made, as it would had the batch ended before this record.
            if join.timed_row < row and not roles.labels_only and not is_crowded(waiting):
                join.timed_row = row
                pass_time(join, row, late)

        may_wait = True
        if due < 0:
            oldest = oldest_row(waiting)
            if oldest == NOT_LOADED:
                return ON_DISK
            pushed_out, crowded = is_pushed_out(waiting, oldest), is_crowded(waiting)
            if frozen and must_stay(join, oldest):
                may_wait, crowded = not is_nearly_crowded(waiting), False
                if not may_wait and _wants_disk(join):
                    return NEARLY_CROWDED
            if crowded and not pushed_out:
                has_wait = not frozen and (join.wait_rows < NEVER or len(join.times) > 0)
                if has_wait or oldest < 0 or waiting.spilled.rows or _wants_disk(join):
                    return CROWDED
            if frozen and (crowded or pushed_out):
                counters.expired_rows += 1
                discard(waiting, oldest)
                continue
            if frozen:
                oldest = oldest_unscored(waiting) if defaults else -1
                if oldest == NOT_LOADED:
                    return ON_DISK
            if oldest >= 0:
                age = age_of(waiting, oldest, counters.predictions)
                over = overdue(join, oldest, age, row < join.stop and not late)
                if pushed_out or crowded or must_go(join, oldest) or (over and not label_may_be_unread(join)):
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
            status = _predict(join, row, entry, features, may_wait)
            if status != DONE:
                return status
        elif slot == NO_LABEL:
            counters.unmatched_labels += 1
        elif frozen and correct_score(join, key, slot, entry):
            counters.repeated_labels += 1
        elif entry < 0:
            stray_label(join, key, slot)
        else:
            if roles.labels_only:
                note_met(ids, ids.early.used)
            _take_label(join, entry, slot)
        if reason != ROW:
            note_label(join.id_use, row, reason, entry, features)
        counters.late_labels += late
        join.row += 1
    return STEPS_FULL
