"""When learning begins under `--default-label`, which learns no row before its deadline."""

from datetime import UTC, datetime

from streamnb.engine.late_labels.join_state import NEVER, Join
from streamnb.engine.roles.label_book import NO_LABEL
from streamnb.engine.stats import Deadline


def learns_at_deadlines(join: Join) -> bool:
    """Whether rows are waiting to be learned at their deadline."""
    has_wait = join.wait_rows < NEVER or join.clock.wait < NEVER
    return not join.frozen.active and join.default != NO_LABEL and has_wait and join.waiting.rows > 0


def first_deadline(join: Join) -> Deadline | None:
    """None once a row has been learned, while the deadline is unknown, or if reports have stopped."""
    if join.counters.learned or not learns_at_deadlines(join) or join.oldest_number < 0 or join.silence.alarm:
        return None
    if join.wait_rows < NEVER:
        return Deadline(rows=max(join.oldest_number + join.wait_rows + 1 - join.counters.predictions, 0))
    try:
        time = datetime.fromtimestamp(join.oldest_start + join.clock.wait, UTC)
    except (ValueError, OverflowError, OSError):  # no record has had a time, or no calendar has this one
        return None
    return Deadline(time=time.isoformat(timespec="seconds").replace("+00:00", "Z"))
