"""Whether silence still means the default label, or only that reports have stopped coming.

The flow of reports is held against the share of due rows that usually carry one. Spans of time are in waits.
"""

import math

from streamnb.core.kernel import inner
from streamnb.core.sections import Section
from streamnb.core.state import State
from streamnb.engine.config import EngineConfig

# After a stop, the missed reports get some time to catch up.
FLOWING, STOPPED, CATCHING_UP = range(3)

# Reports have stopped once so many are missing, over a gap that is long enough and twice the usual.
_MISSING = 12.0
_SHORTEST_STOP = 1 / 32
# One report makes up for so many missing ones: only a trickle is as bad as none.
_WORTH = 16.0
_LONGEST_CATCH_UP = 0.5
_USUAL_TAIL = 0.25
_BEGUN = 1.125
# So many reports give a first rate, so many due ones a good one, and the rate fades only past so many.
_FEW, _ENOUGH, _MANY = 8, 32, 512
# The pace of the flow is taken over about so many gaps.
_PACE_GAPS = 16
# A reported row vouches for a little more than its usual share of silent ones, to allow for chance.
_VOUCHES = 1.1


class Silence(State):
    wait: float  # in the unit of the times given; zero if silence is no label
    trusted: bool

    rate: float  # reports per row
    rows: float
    reports: int
    due_rows: float  # these two fade
    due_reports: float
    time: float  # of the last row
    elapsed: float
    # Rises with reports that follow their rows. Those that are read ahead do not show when they came.
    timely: int

    # The present gap in the flow.
    gap_start: float
    expected: float
    heard: int
    shortfall: float
    # The two longest of late. The second is the usual one, which a single outage does not change.
    longest_gap: float
    usual_gap: float
    # Of the latest gaps. A fall shows here a whole wait before it does in the due rows.
    lately_expected: float
    lately_heard: float

    phase: int
    seen_live: bool  # reports were timely when they last stopped
    holds_all: bool
    alarm: bool
    resumed_at: float
    catch_up_until: float
    owed: float
    owed_before: int  # the rows before this ticket become suspect unless what is owed comes
    suspect_before: int  # the rows before this ticket may have lost their reports
    credit: float  # how many more reports the suspect rows may lack

    section = Section(
        "silence",
        1,
        **dict.fromkeys(("reports", "timely", "heard", "phase", "owed_before", "suspect_before"), int),
        **dict.fromkeys(("rate", "rows", "due_rows", "due_reports", "time", "elapsed", "gap_start"), float),
        **dict.fromkeys(("expected", "shortfall", "longest_gap", "usual_gap", "resumed_at"), float),
        **dict.fromkeys(("catch_up_until", "owed", "credit", "lately_expected", "lately_heard"), float),
        seen_live=bool,
        holds_all=bool,
        alarm=bool,
    )

    def __init__(self, config: EngineConfig) -> None:
        self.wait = config.wait.amount if config.wait and config.default_label is not None else 0
        self.trusted = config.trust_silence

    @property
    def stopped(self) -> bool:
        return self.alarm and self.wait > 0


@inner
def note_report(silence: Silence, timely: bool) -> None:
    """Call when a waiting row gets its first report."""
    silence.reports += 1
    silence.timely = min(silence.timely + 1, _ENOUGH) if timely else max(silence.timely - 4, 0)
    # The longer a trickle lasts, the likelier it is the new rate.
    silence.shortfall = max(silence.shortfall - _WORTH * (1 + silence.heard / _ENOUGH), 0.0)
    silence.heard += 1
    silence.owed -= 1
    if silence.due_reports < _ENOUGH and silence.reports >= _FEW and silence.phase == FLOWING:
        silence.rate = min(silence.reports / max(silence.rows, 1.0), 1.0)


@inner
def _end_gap(silence: Silence, waiting: int, next_ticket: int) -> None:
    gap = silence.elapsed - silence.gap_start
    if silence.phase == STOPPED:
        silence.phase, silence.resumed_at = CATCHING_UP, silence.elapsed
        silence.catch_up_until = silence.elapsed + min(gap, _LONGEST_CATCH_UP)
        surely = min(0.8 * silence.expected, silence.expected - 2 * math.sqrt(silence.expected))
        silence.owed = surely - silence.heard
        # Among reports that are read ahead, an outage thins out those of the rows after the gap too.
        silence.owed_before = next_ticket + (0 if silence.seen_live else waiting // 2)
    else:
        silence.lately_expected += (silence.expected - silence.lately_expected) / _PACE_GAPS
        silence.lately_heard += (silence.heard - silence.lately_heard) / _PACE_GAPS
    fade = 0.5 ** (gap / (2.0 if silence.usual_gap < 1 else 16 * silence.usual_gap))
    longest, usual = silence.longest_gap * fade, silence.usual_gap * fade
    # Within the first wait, one file of reports shows how often they come.
    usual = max(usual, gap if silence.heard >= _FEW and not silence.due_rows else min(gap, longest))
    silence.longest_gap, silence.usual_gap = max(longest, gap), usual
    silence.gap_start, silence.expected, silence.heard = silence.elapsed, 0.0, 0


@inner
def _end_catch_up(silence: Silence) -> None:
    silence.phase, silence.suspect_before = FLOWING, max(silence.suspect_before, silence.owed_before)


@inner
def watch_flow(silence: Silence, time: float, share: float, waiting: int, next_ticket: int) -> None:
    """Call for each row, of which this share gets to wait. A run of reports is taken whole, before it."""
    step, silence.time = (time - silence.time) / silence.wait, time
    if step > 0.5:
        # After a pause, reports start as slowly as they did at first.
        silence.timely = 0
    elif step > 0:
        silence.elapsed += step
    if silence.heard and silence.shortfall == 0:
        _end_gap(silence, waiting, next_ticket)

    if silence.phase == CATCHING_UP:
        if silence.owed <= 0 and silence.owed_before:
            stragglers = (silence.elapsed - silence.resumed_at) / 2
            silence.owed_before = 0
            silence.catch_up_until = min(silence.catch_up_until, silence.elapsed + stragglers)
        if silence.elapsed >= silence.catch_up_until:
            _end_catch_up(silence)

    expected = silence.rate * share
    silence.rows += share
    silence.expected += expected
    silence.owed += expected
    silence.shortfall = min(silence.shortfall + expected, max(4 * _MISSING, silence.rate * waiting / 4))


@inner
def notice_stop(silence: Silence, waiting: int) -> bool:
    """Returns whether the alarm has just gone off."""
    if silence.phase != STOPPED and silence.shortfall >= _MISSING and silence.due_rows:
        gap = silence.elapsed - silence.gap_start
        missing = silence.expected * silence.lately_heard >= _MISSING * silence.lately_expected
        if missing and gap > max(_SHORTEST_STOP, 2 * silence.usual_gap):
            _end_catch_up(silence)
            silence.phase, silence.seen_live = STOPPED, 2 * silence.timely >= _ENOUGH
            # A model that has hardly begun may as well learn the rows that have their reports.
            silence.holds_all = silence.seen_live and silence.elapsed > _BEGUN
            silence.credit = min(silence.credit, _most_credit(silence, waiting))
    before = silence.alarm
    silence.alarm = silence.phase == STOPPED and (
        before or silence.seen_live or _due_rows_lack_reports(silence)
    )
    return silence.alarm and not before


@inner
def _due_rows_lack_reports(silence: Silence) -> bool:
    """Reports that are read ahead always give out some time before their rows do, and that is no stop."""
    brief = silence.phase == STOPPED and silence.elapsed - silence.gap_start < _USUAL_TAIL
    return silence.credit <= 0 and (silence.seen_live or not brief)


@inner
def _most_credit(silence: Silence, waiting: int) -> float:
    """Where no stop was seen as it happened, chance must not be taken for one."""
    by_chance = 0.0 if silence.seen_live else 1.5 * math.sqrt(silence.rate * waiting)
    return min(max(by_chance, _MISSING), 5 * _MISSING)


@inner
def holds_rows(silence: Silence) -> bool:
    """Whether rows must wait on past their deadlines."""
    if silence.phase == FLOWING or silence.wait == 0 or silence.trusted:
        return False
    return silence.holds_all or _due_rows_lack_reports(silence)


@inner
def distrusts(silence: Silence, ticket: int) -> bool:
    """Whether a due row without a report must go unlearned: its neighbours lack theirs too."""
    return (
        ticket < silence.suspect_before and silence.credit <= 0 and silence.wait > 0 and not silence.trusted
    )


@inner
def note_due(silence: Silence, ticket: int, reported: bool, waiting: int) -> None:
    """Call for each row that is learned at its deadline."""
    if silence.phase != FLOWING or ticket < silence.suspect_before:
        credit = silence.credit + _VOUCHES * reported - silence.rate
        silence.credit = min(max(credit, -1.0), _most_credit(silence, waiting))
        if silence.due_reports < _ENOUGH:
            # The first rate is too low, since the latest rows' reports were still to come.
            silence.due_rows, silence.due_reports = silence.due_rows + 1, silence.due_reports + reported
            if silence.due_reports >= _FEW:
                silence.rate = max(silence.rate, silence.due_reports / silence.due_rows)
        return
    silence.credit = 5 * _MISSING
    silence.due_rows += 1
    silence.due_reports += reported
    if silence.due_reports >= _ENOUGH:
        silence.rate = silence.due_reports / silence.due_rows
    if silence.due_reports > max(_MANY, silence.rate * waiting / 2):
        silence.due_rows, silence.due_reports = silence.due_rows / 2, silence.due_reports / 2
