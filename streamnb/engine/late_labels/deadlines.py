"""When a row has waited long enough, and whether its silence then counts."""

from streamnb.core.kernel import inner
from streamnb.engine.late_labels.event_clock import take_time
from streamnb.engine.late_labels.frozen_runs import rows_waited
from streamnb.engine.late_labels.join_state import Join
from streamnb.engine.late_labels.silence import (
    distrusts,
    holds_rows,
    note_due,
    note_report,
    notice_stop,
    watch_flow,
)
from streamnb.engine.late_labels.wait_starts import start_of_oldest
from streamnb.engine.late_labels.waiting_rows import ticket_of, time_of
from streamnb.engine.roles.label_book import NO_LABEL


@inner
def pass_time(join: Join, row: int, is_label: bool) -> None:
    """Call once for each record of the input, before the rows that it makes due are released."""
    waiting, time = join.waiting, float(join.counters.predictions)
    if len(join.times):
        join.counters.stray_times += take_time(
            join.clock, join.times[row], is_label, waiting.rows, waiting.tickets
        )
        time = join.clock.latest
    if join.silence.wait > 0 and not is_label:
        watch_flow(join.silence, time, join.share, waiting.rows, waiting.tickets)
        if not join.labels_unread:
            join.counters.report_stops += notice_stop(join.silence, waiting.rows)


@inner
def overdue(join: Join, oldest: int, age: int, predicting: bool) -> bool:
    """A wait in rows ends as late as it can: just before one prediction too many."""
    if holds_rows(join.silence):
        return False
    join.oldest_number = join.counters.predictions - age
    if not len(join.times):
        return (
            predicting
            and age > join.wait_rows
            and rows_waited(join.frozen, age, join.counters.predictions) > join.wait_rows
        )
    clock, waiting = join.clock, join.waiting
    join.oldest_start = start_of_oldest(clock.starts, ticket_of(waiting, oldest), time_of(waiting, oldest))
    return clock.now - join.oldest_start > clock.wait


@inner
def _is_report(join: Join, slot: int) -> bool:
    return slot >= 0 and slot != join.default


@inner
def note_first_label(join: Join, slot: int, after_row: bool) -> None:
    if join.silence.wait > 0 and _is_report(join, slot):
        note_report(join.silence, after_row)


@inner
def label_for_silence(join: Join, ticket: int) -> int:
    """What a due row without a label is learned as, if anything."""
    return NO_LABEL if distrusts(join.silence, ticket) else join.default


@inner
def note_learned(join: Join, ticket: int, slot: int) -> None:
    if join.silence.wait > 0:
        note_due(join.silence, ticket, _is_report(join, slot), join.waiting.rows)
