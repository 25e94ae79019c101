"""Labels that come early, twice or too late."""

from streamnb.core.kernel import inner
from streamnb.core.key_index import NO_KEY, add, find, unlink
from streamnb.engine.late_labels.join_state import Join
from streamnb.engine.late_labels.known_ids import (
    EARLY_ROW,
    EARLY_SLOT,
    EXPIRED,
    LABELLED,
    SAMPLED_OUT,
    KnownIds,
    note_met,
)
from streamnb.engine.late_labels.sampling import sample_rank
from streamnb.engine.roles.label_book import NO_LABEL, VOID


@inner
def second_label(join: Join, held: int, slot: int) -> int:
    """Which of two labels for one row stands. Only while a deadline is ahead can the later one correct."""
    if join.default != NO_LABEL and slot != held and held != VOID:
        join.counters.corrected_labels += 1
        return slot
    join.counters.repeated_labels += 1
    return held


@inner
def stray_label(join: Join, key: int, slot: int) -> None:
    """A label whose row is not waiting."""
    counters, finished, early = join.counters, join.ids.finished, join.ids.early
    if key == NO_KEY:
        counters.unmatched_labels += 1
        return
    entry, earlier = find(finished, key), find(early, key)
    outcome = finished.notes[entry, 0] if entry >= 0 else -1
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
    counters.repeated_labels += slot != NO_LABEL
    return slot if slot != NO_LABEL else ids.early.notes[entry, EARLY_SLOT]
