"""Labels that come early, twice, in correction or too late."""

from streamnb.core.kernel import inner
from streamnb.core.key_index import NO_KEY, add, find, unlink
from streamnb.engine.counters import Counters
from streamnb.engine.late_labels.join_state import Join
from streamnb.engine.late_labels.known_ids import (
    EARLY_ROW,
    EARLY_SLOT,
    EXPIRED,
    LABELLED,
    SAMPLED_OUT,
    KnownIds,
    finish,
    note_met,
    pack_ending,
    unpack_ending,
)
from streamnb.engine.late_labels.receipts import OUTDATED, SLOT, STAGE, USED, belongs_to, delayed_receipt
from streamnb.engine.late_labels.sampling import sample_rank
from streamnb.engine.roles.label_book import NO_LABEL, VOID
from streamnb.engine.steps import NO_RECEIPT, add_correction, attach_receipt


@inner
def second_label(join: Join, held: int, slot: int) -> int:
    """Which of two labels stands, for a row that has not used the first yet."""
    return _overrule(join.counters, held, slot)


@inner
def _overrule(counters: Counters, held: int, slot: int) -> int:
    if slot == held or held == VOID:
        counters.repeated_labels += 1
        return held
    counters.corrected_labels += 1
    return slot


@inner
def label_at_release(join: Join, ticket: int, held: int) -> int:
    """A label that waited out `--delay` may have been corrected on its receipt."""
    receipt = delayed_receipt(join.ids.receipts, ticket)
    return held if receipt == NO_RECEIPT else int(join.ids.receipts.notes[receipt, SLOT])


@inner
def finish_release(join: Join, key: int, ticket: int, outcome: int, slot: int) -> None:
    """A row has stopped waiting. If it has a class in `slot`, the latest step learns it."""
    step, receipt = join.steps.work.batch.rows - 1, delayed_receipt(join.ids.receipts, ticket)
    if receipt == NO_RECEIPT:
        finish(join.ids, join.steps, step, key, outcome, slot)
    elif slot >= 0:
        join.ids.receipts.notes[receipt, STAGE] = USED
        attach_receipt(join.steps, step, receipt)


@inner
def _correct(join: Join, entry: int, key: int, slot: int) -> bool:
    """Take a further label for a finished id. False if it changes nothing, and is still to be counted."""
    finished, receipts = join.ids.finished, join.ids.receipts
    _, former, receipt = unpack_ending(finished.notes[entry, 0])
    if former == NO_LABEL:
        return False
    notes, kept = receipts.notes[receipt], belongs_to(receipts, receipt, key)
    if slot == former:
        return False
    if kept and notes[STAGE] >= 0:
        notes[SLOT] = slot
        join.counters.corrected_labels += 1
    elif kept and slot != VOID:
        # The learner counts it, since only the model knows whether it still has the row.
        notes[SLOT], notes[STAGE] = slot, OUTDATED if join.frozen.active else USED
        add_correction(join.steps, receipt, slot)
    else:
        join.counters.expired_labels += 1
        return True
    finished.notes[entry, 0] = LABELLED if slot == VOID else pack_ending(LABELLED, slot, receipt)
    return True


@inner
def stray_label(join: Join, key: int, slot: int) -> None:
    """A label whose row is not waiting."""
    counters, finished, early = join.counters, join.ids.finished, join.ids.early
    if key == NO_KEY:
        counters.unmatched_labels += 1
        return
    entry, earlier = find(finished, key), find(early, key)
    if entry >= 0 and _correct(join, entry, key, slot):
        return
    outcome = unpack_ending(finished.notes[entry, 0])[0] if entry >= 0 else -1
    if outcome == LABELLED:
        counters.repeated_labels += 1
    elif outcome == EXPIRED:
        counters.expired_labels += 1
    elif outcome == SAMPLED_OUT or sample_rank(key, key) >= 2 * join.share:
        # The margin keeps an early label in case the sample has grown by the time its row comes.
        counters.sampled_out_labels += 1
    elif earlier >= 0:
        early.notes[earlier, EARLY_SLOT] = second_label(join, early.notes[earlier, EARLY_SLOT], slot)
    else:
        entry = add(early, key)
        early.notes[entry, EARLY_SLOT], early.notes[entry, EARLY_ROW] = slot, counters.predictions
        counters.early_labels += 1
        counters.early_waiting += 1


@inner
def claim_early_label(ids: KnownIds, key: int, slot: int) -> int:
    counters = ids.counters
    entry = find(ids.early, key) if counters.early_waiting and key != NO_KEY else -1
    if entry < 0:
        return slot
    unlink(ids.early, entry)
    note_met(ids, entry)
    counters.early_waiting -= 1
    ids.overtaken, ids.last_early_join = max(ids.overtaken, entry), counters.predictions
    # A label by id corrects the row's own, even if its source was read ahead of the input.
    early = int(ids.early.notes[entry, EARLY_SLOT])
    if slot == NO_LABEL or early == NO_LABEL:
        return slot if early == NO_LABEL else early
    return _overrule(counters, slot, early)
