"""When a row has waited long enough."""

from streamnb.core.kernel import inner
from streamnb.engine.late_labels.event_clock import take_time
from streamnb.engine.late_labels.join_state import Join
from streamnb.engine.late_labels.wait_starts import start_of_oldest
from streamnb.engine.late_labels.waiting_rows import ticket_of, time_of


@inner
def read_clock(join: Join, row: int) -> None:
    waiting, is_label = join.waiting, join.roles.label_only[row]
    join.counters.stray_times += take_time(
        join.clock, join.times[row], is_label, waiting.rows, waiting.tickets
    )


@inner
def overdue(join: Join, oldest: int, age: int, predicting: bool) -> bool:
    """A wait in rows ends as late as it can: just before one prediction too many."""
    if not len(join.times):
        return predicting and age > join.wait_rows
    clock, waiting = join.clock, join.waiting
    return (
        clock.now - start_of_oldest(clock.starts, ticket_of(waiting, oldest), time_of(waiting, oldest))
        > clock.wait
    )
