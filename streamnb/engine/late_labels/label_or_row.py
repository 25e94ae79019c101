"""Whether a record with an id, a label and further fields is a late label or a new row."""

from streamnb.core import limits
from streamnb.core.hashing import mix
from streamnb.core.kernel import inner
from streamnb.core.key_index import KeyIndex, add, find
from streamnb.core.sections import Section
from streamnb.core.state import State
from streamnb.engine.late_labels.known_ids import (
    EXPIRED,
    LABELLED,
    SAMPLED_OUT,
    KnownIds,
    remember,
    unpack_ending,
)
from streamnb.engine.late_labels.row_columns import (
    LABEL_FIELD,
    NEW_FIELD,
    RowColumns,
    compare_to_rows,
    count_row,
    forget_rows,
    note_label_fields,
)
from streamnb.engine.late_labels.waiting_rows import WaitingRows, fingerprint_of, label_of
from streamnb.engine.roles.label_book import NO_LABEL
from streamnb.engine.roles.row_roles import RowRoles

# A record is a row, or else a label by: the row's own features, its id, its columns, or a guess from them.
ROW, SAME_ROW, BY_ID, BY_COLUMNS, GUESSED = range(5)
# Notes on an id: whether it has named several rows; its last row's labels that looked like rows; the latest.
_RECURRED, _VERSIONS, _FINGERPRINT = range(3)
# An id that goes on bringing new values with a label names a device, even if its first row had no label.
_MOST_VERSIONS = 3
# So many records at most are lost to a wrong guess, as when columns are renamed and every row has a label.
_MOST_GUESSES = 64
# The columns of one labelled row in so many are counted.
_SAMPLED = 16


class IdUse(State):
    """How a stream uses its ids."""

    roles: RowRoles
    waiting: WaitingRows
    known: KnownIds
    columns: RowColumns
    returned: KeyIndex  # the latest ids that came again with features

    ids: int
    recurred: int  # of those, the ids that have named more than one row
    unlabelled: int  # rows
    guesses_left: int  # each unlabelled row adds one, and each labelled row takes one

    section = Section(
        "id_use",
        1,
        returned=KeyIndex.fields(notes=3),
        ids=int,
        recurred=int,
        unlabelled=int,
        guesses_left=int,
    )

    def __init__(self, roles: RowRoles, waiting: WaitingRows, known: KnownIds) -> None:
        self.roles, self.waiting, self.known = roles, waiting, known
        self.columns, self.returned = RowColumns(), KeyIndex(limits.REMEMBERED_IDS, 3)

    def restored(self) -> None:
        self.returned.relink()
        self.columns.columns.relink()


@inner
def _returned(use: IdUse, key: int) -> int:
    entry = find(use.returned, key)
    if entry < 0:
        entry = add(use.returned, key)
        use.returned.notes[entry, _RECURRED] = use.returned.notes[entry, _VERSIONS] = 0
    return entry


@inner
def names_devices(use: IdUse) -> bool:
    return 2 * use.recurred > use.ids


@inner
def label_or_row(use: IdUse, row: int, entry: int, features: int) -> int:
    """`entry` waits under the record's id, and `features` is its fingerprint. It changes nothing."""
    key, waiting, known, waits = use.roles.id_key[row], use.waiting, use.known, entry >= 0
    if waits and fingerprint_of(waiting, entry) == features:
        return SAME_ROW
    if not waits and known.counters.resent > 0 and find(known.finished, key ^ features) >= 0:
        return SAME_ROW
    if names_devices(use):
        return ROW

    finished = find(known.finished, key)
    met = waits or finished >= 0
    if use.unlabelled:
        field, likeness = compare_to_rows(use.columns, use.roles, row)
        if field == LABEL_FIELD and (met or likeness <= 0.5):
            return BY_COLUMNS
        if field == NEW_FIELD and met and likeness < 0.5:
            return BY_COLUMNS
        if not met and use.guesses_left and (field == LABEL_FIELD or (field == NEW_FIELD and likeness < 0.5)):
            return GUESSED
    elif met and compare_to_rows(use.columns, use.roles, row)[1] == 0:
        return BY_COLUMNS
    if not met:
        return ROW

    if waits and label_of(waiting, entry) == NO_LABEL:
        return BY_ID
    notes, returned = use.returned.notes, find(use.returned, key)
    if returned >= 0 and notes[returned, _VERSIONS] > 0:
        may_be_label = (
            notes[returned, _VERSIONS] < _MOST_VERSIONS or notes[returned, _FINGERPRINT] == features
        )
    elif waits:
        may_be_label = 2 * use.unlabelled > use.ids
    else:
        outcome = unpack_ending(known.finished.notes[finished, 0])[0]
        may_be_label = use.unlabelled > 0 and outcome in (EXPIRED, SAMPLED_OUT)
    return BY_ID if may_be_label else ROW


@inner
def note_label(use: IdUse, row: int, reason: int, entry: int, features: int) -> None:
    """Call once a record with features has been taken as a label, so that it is known if it comes again."""
    key, notes = use.roles.id_key[row], use.returned.notes
    if reason == GUESSED:
        use.guesses_left -= 1
    elif reason != SAME_ROW:
        note_label_fields(use.columns, use.roles, row)
    if reason == BY_ID or (reason == SAME_ROW and entry >= 0):
        use.known.counters.resent += 1
        returned = _returned(use, key)
        if notes[returned, _VERSIONS] == 0 or notes[returned, _FINGERPRINT] != features:
            notes[returned, _VERSIONS] += 1
            notes[returned, _FINGERPRINT] = features
        if reason == SAME_ROW:
            remember(use.known, key ^ features, LABELLED)


@inner
def note_row(use: IdUse, row: int, earlier: int, features: int, frozen: bool) -> None:
    """Call as a row with an id is served. `earlier` waits under that id."""
    roles, columns, notes = use.roles, use.columns, use.returned.notes
    labelled = roles.label[row] != NO_LABEL
    finished = earlier < 0 and find(use.known.finished, roles.id_key[row]) >= 0
    if frozen and (labelled or finished):
        # Scoring what has been learned, or will be, says nothing of ids.
        return
    if earlier < 0 and not finished:
        use.ids += 1
    elif finished or (features != 0 and features != fingerprint_of(use.waiting, earlier)):
        returned = _returned(use, roles.id_key[row])
        use.recurred += 1 - notes[returned, _RECURRED]
        notes[returned, _RECURRED], notes[returned, _VERSIONS] = 1, 0

    if not labelled and not use.unlabelled:
        # What came before may have been labels for older rows, or a history that has their fields.
        forget_rows(columns)
    use.unlabelled += not labelled
    use.guesses_left = min(max(use.guesses_left + (-1 if labelled else 1), 0), _MOST_GUESSES)
    if not labelled or columns.rows < _SAMPLED or mix(use.known.counters.predictions, 3) % _SAMPLED == 0:
        count_row(columns, roles, row, labelled)
