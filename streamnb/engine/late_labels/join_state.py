"""What the join's kernels share."""

from streamnb.core.batch import Batch
from streamnb.core.sections import Section
from streamnb.core.state import Floats, State
from streamnb.engine.counters import Counters
from streamnb.engine.late_labels.clock_state import EventClock
from streamnb.engine.late_labels.frozen_runs import FrozenRuns
from streamnb.engine.late_labels.known_ids import KnownIds
from streamnb.engine.late_labels.label_or_row import IdUse
from streamnb.engine.late_labels.silence import Silence
from streamnb.engine.late_labels.waiting_rows import WaitingRows
from streamnb.engine.roles.row_roles import RowRoles
from streamnb.engine.steps import Steps

NEVER = 1 << 62


class Join(State):
    roles: RowRoles
    steps: Steps
    waiting: WaitingRows
    ids: KnownIds
    id_use: IdUse
    frozen: FrozenRuns
    counters: Counters
    clock: EventClock
    silence: Silence

    delay: int
    wait_rows: int
    default: int  # the slot of `--default-label`, or `NO_LABEL`
    most_rows: int
    most_bytes: int
    keeps_rows: bool  # they are not to leave for lack of memory alone
    has_disk: bool

    # The records in hand.
    batch: Batch  # as the model is to see them
    row: int
    stop: int
    times: Floats
    timed_row: int  # the last one whose time was taken
    text_end: int  # in the steps' batch
    room_needed: int
    labels_unread: bool  # the source of labels may hold some from before these records
    ready: int  # an entry that has just got its label and is learned next, or -1

    share: float  # of the ids, that the hash sample keeps
    share_set_at: int

    # Of the oldest row, as last seen: the predictions before it, or -1, and when its wait began, or NaN.
    oldest_number: int
    oldest_start: float

    section = Section("join", 2, share=float, share_set_at=int, oldest_number=int, oldest_start=float)
