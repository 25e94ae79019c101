"""A frozen run scores a row and leaves it waiting. A learning run then learns it, without scoring it."""

from streamnb.core.kernel import inner
from streamnb.core.key_index import NO_KEY, find
from streamnb.engine.late_labels.deadlines import label_for_silence, note_first_label, note_learned
from streamnb.engine.late_labels.frozen_runs import (
    is_inherited,
    note_replayed,
    served_frozen,
    settle,
    take_settled,
)
from streamnb.engine.late_labels.join_state import Join
from streamnb.engine.late_labels.known_ids import LABELLED, pack_ending, unpack_ending
from streamnb.engine.late_labels.label_or_row import names_devices
from streamnb.engine.late_labels.odd_labels import finish_release, label_at_release
from streamnb.engine.late_labels.receipts import OUTDATED, SLOT, STAGE, USED, belongs_to
from streamnb.engine.late_labels.silence import note_report
from streamnb.engine.late_labels.waiting_rows import (
    age_of,
    discard,
    fingerprint_of,
    is_scored,
    key_of,
    label_of,
    mark_scored,
    ticket_of,
    unpack,
)
from streamnb.engine.roles.label_book import NO_LABEL
from streamnb.engine.steps import add_correction, add_step

_SCORED_ONLY = 0x2545_F491_4F6C_DD1D


@inner
def finished_key(join: Join, key: int) -> int:
    """A frozen run remembers the rows that it has scored apart from those that were learned."""
    return key ^ _SCORED_ONLY if join.frozen.active and key != NO_KEY else key


@inner
def _number_of(join: Join, entry: int) -> int:
    """How many rows were predicted before it."""
    return join.counters.predictions - age_of(join.waiting, entry, join.counters.predictions)


@inner
def _met_frozen_run(join: Join, entry: int) -> bool:
    return join.frozen.runs > 0 and (
        is_scored(join.waiting, entry) or served_frozen(join.frozen, _number_of(join, entry))
    )


@inner
def must_stay(join: Join, entry: int) -> bool:
    """Whether the present run is frozen, and this row is a learning run's."""
    return entry >= 0 and is_inherited(join.frozen, _number_of(join, entry))


@inner
def must_go(join: Join, entry: int) -> bool:
    """Whether a learning run is to drop it unlearned. One with an id may stay for a label of its own."""
    if join.frozen.active or not join.frozen.runs:
        return False
    return (join.default != NO_LABEL or key_of(join.waiting, entry) == NO_KEY) and _is_spare(join, entry)


@inner
def _is_spare(join: Join, entry: int) -> bool:
    """Whether a frozen run kept it only to score it: it has no id, or that of a row that has been learned."""
    if is_scored(join.waiting, entry) or not _met_frozen_run(join, entry):
        return False
    key = key_of(join.waiting, entry)
    return key == NO_KEY or (not names_devices(join.id_use) and find(join.ids.finished, key) >= 0)


@inner
def score_and_keep(join: Join, entry: int) -> bool:
    """In place of its release. False if there is no room."""
    waiting, ticket = join.waiting, ticket_of(join.waiting, entry)
    label = label_at_release(join, ticket, label_of(waiting, entry))
    slot = label if label != NO_LABEL else label_for_silence(join, ticket)
    if slot >= 0:
        text_end = unpack(waiting, entry, join.steps.work.batch, join.text_end)
        if text_end < 0:
            return False
        join.text_end = text_end
        note_learned(join, ticket, slot)
        add_step(join.steps, -1, slot, entry, ticket)
        finish_release(join, finished_key(join, key_of(waiting, entry)), ticket, LABELLED, slot)
    disk_full = not join.has_disk or join.counters.predictions < waiting.next_spill
    no_room = join.frozen.left_out > 0 and disk_full and not must_stay(join, entry)
    if no_room or _is_spare(join, entry):
        join.counters.expired_rows += no_room
        discard(waiting, entry)
    else:
        mark_scored(waiting, entry)
    return True


@inner
def correct_score(join: Join, key: int, slot: int, entry: int) -> bool:
    """Call with each late label of a frozen run. Returns whether it only repeats what a row brought."""
    ids, own_key = join.ids, finished_key(join, key)
    scored = find(ids.finished, own_key) if key != NO_KEY and slot >= 0 else -1
    if scored < 0 or (entry >= 0 and not is_scored(join.waiting, entry)):
        return False
    _, former, receipt = unpack_ending(ids.finished.notes[scored, 0])
    if former not in (NO_LABEL, slot) and belongs_to(ids.receipts, receipt, own_key):
        ids.finished.notes[scored, 0] = pack_ending(LABELLED, slot, receipt)
        ids.receipts.notes[receipt, SLOT] = slot
        if ids.receipts.notes[receipt, STAGE] == USED:
            add_correction(join.steps, receipt, slot)
            # A waiting row's correction is counted as its label is replaced.
            join.counters.corrected_labels -= entry >= 0
    return former == slot and entry < 0 and find(ids.finished, key) < 0


@inner
def note_label_kept(join: Join, entry: int, slot: int) -> None:
    """Call when a waiting row gets its first label."""
    if slot >= 0 and slot != join.default and must_stay(join, entry):
        join.frozen.reports += 1


@inner
def settle_row(join: Join, entry: int) -> None:
    """Call as a row is learned or void. A learning run may yet be given the frozen run's input."""
    key = key_of(join.waiting, entry)
    if key != NO_KEY and (join.frozen.active or _met_frozen_run(join, entry)):
        settle(join.frozen, key ^ fingerprint_of(join.waiting, entry))


@inner
def is_copy_of(join: Join, entry: int, features: int) -> bool:
    """Whether a record has the features of a waiting row that a frozen run has served or scored."""
    return entry >= 0 and _met_frozen_run(join, entry) and fingerprint_of(join.waiting, entry) == features


@inner
def needs_only_prediction(join: Join, key: int, earlier: int, features: int) -> bool:
    """Call once, as a row is served. `earlier` waits under its id. A device's readings may well be equal."""
    if not join.frozen.runs or key == NO_KEY or names_devices(join.id_use):
        return False
    if join.frozen.active:
        return earlier >= 0 and fingerprint_of(join.waiting, earlier) == features
    if not is_copy_of(join, earlier, features):
        return take_settled(join.frozen, key ^ features)
    note_replayed(join.frozen)
    if join.default == NO_LABEL:
        return False
    # The copy keeps its place, since rows reach their deadlines in order.
    note_first_label(join, label_of(join.waiting, earlier), False)
    return True


@inner
def catch_up(join: Join) -> bool:
    """For a learning run: take in what frozen runs have left. Returns whether that added a step."""
    frozen, receipts = join.frozen, join.ids.receipts
    while frozen.reports:
        frozen.reports -= 1
        if join.silence.wait > 0:
            note_report(join.silence, True)
    while 0 <= frozen.next_receipt < receipts.used:
        notes = receipts.notes[frozen.next_receipt]
        if notes[STAGE] == OUTDATED:
            notes[STAGE] = USED
            add_correction(join.steps, frozen.next_receipt, notes[SLOT])
            return True
        frozen.next_receipt += 1
    frozen.next_receipt = -1
    return False
