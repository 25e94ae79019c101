"""Deadlines wait while the source of labels is behind."""

from streamnb.core.kernel import inner
from streamnb.core.key_index import NO_KEY, find
from streamnb.engine.late_labels.join_state import Join


@inner
def label_may_be_unread(join: Join) -> bool:
    """For a row that is overdue.

    A label is written after its row. So if the next row's has come, labels are read past the present.
    """
    if not join.labels_unread:
        return False
    if join.roles.labels_only or join.row == join.stop:
        return True
    key = join.roles.id_key[join.row]
    return key == NO_KEY or find(join.ids.early, key) < 0
