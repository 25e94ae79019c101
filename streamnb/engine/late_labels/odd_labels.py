"""Labels that come early, twice or too late."""

from streamnb.core.kernel import inner
from streamnb.core.key_index import NO_KEY, add, find, unlink
from streamnb.engine.counters import (
    EARLY_ROW,
    EARLY_SLOT,
    EXPIRED,
    LABELLED,
    SAMPLED_OUT,
    Ledger,
)
from streamnb.engine.late_labels.deadlines import Join, sample_rank
from streamnb.engine.roles.label_book import NO_LABEL


@inner
def second_label(join: Join, held: int, slot: int) -> int:
    """Which of two labels for one row stands. Only while a deadline is ahead can the later one correct."""
    if join.default != NO_LABEL and slot != held:
        join.ledger.corrected_labels += 1
        return slot
    join.ledger.repeated_labels += 1
    return held


@inner
def stray_label(join: Join, key: int, slot: int) -> None:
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
    elif outcome == SAMPLED_OUT or sample_rank(key, key) >= 2 * join.share:
        # The margin keeps an early label in case the sample has grown by the time its row comes.
        ledger.sampled_out_labels += 1
    elif waiting >= 0:
        early.notes[waiting, EARLY_SLOT] = second_label(join, early.notes[waiting, EARLY_SLOT], slot)
    else:
        entry = add(early, key)
        early.notes[entry, EARLY_SLOT], early.notes[entry, EARLY_ROW] = slot, ledger.predictions
        ledger.early_labels += 1
        ledger.early_waiting += 1


@inner
def claim_early_label(ledger: Ledger, key: int, slot: int) -> int:
    entry = find(ledger.early, key) if ledger.early_waiting and key != NO_KEY else -1
    if entry < 0:
        return slot
    unlink(ledger.early, entry)
    ledger.early_waiting -= 1
    ledger.overtaken, ledger.last_early_join = max(ledger.overtaken, entry), ledger.predictions
    ledger.repeated_labels += slot != NO_LABEL
    return slot if slot != NO_LABEL else ledger.early.notes[entry, EARLY_SLOT]
