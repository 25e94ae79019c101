"""What a state remembers of the runs that did not learn, for the run that will."""

import copy
import dataclasses

import numpy as np

from streamnb.core import limits
from streamnb.core.kernel import inner
from streamnb.core.key_index import KeyIndex, add, find
from streamnb.core.saved import SavedSection, Snapshot
from streamnb.core.sections import Array, Section, UpTo
from streamnb.core.state import Longs2, State
from streamnb.engine.late_labels.clock_state import EventClock
from streamnb.engine.late_labels.silence import Silence

# The rows of runs before so many count as a learning run's.
_RUNS = 16
# Of a run: the rows predicted before it and by its end, and how many of its rows have come again.
_START, _STOP, _REPLAYED = range(3)
_OPEN = 1 << 62
# A frozen run may read another period, or rows without their reports, so it works on copies of these.
_SET_ASIDE = {f"{owner.section.name}.set_aside": owner.section for owner in (EventClock, Silence)}


class FrozenRuns(State):
    active: bool  # the present run is one
    runs: int
    spans: Longs2  # the latest first
    left_out: int  # rows that the latest had no room to keep
    reports: int  # for the rows of a learning run, which has yet to hear of them
    # By id and features, the rows that are done with. The note is 0 once one has come again.
    settled: KeyIndex
    next_receipt: int  # where to look on for corrections that the model has not had, or -1

    section = Section(
        "frozen_runs",
        1,
        runs=UpTo(_RUNS),
        spans=Array(np.int64, _RUNS, 3),
        left_out=int,
        reports=int,
        settled=KeyIndex.fields(notes=1),
    )

    def __init__(self) -> None:
        self.spans, self.next_receipt = np.zeros((_RUNS, 3), np.int64), -1
        self.settled = KeyIndex(limits.REMEMBERED_IDS, 1)

    def begin(self, frozen: bool, predictions: int) -> None:
        """Call as any run starts. Frozen runs with no other's row between them count as one."""
        self.settled.relink()
        self.active, latest = frozen, self.spans[0]
        latest[_STOP] = min(latest[_STOP], predictions)
        if not frozen:
            self.left_out = 0
            return
        if not self.runs or latest[_STOP] < predictions:
            self.spans[1:], self.runs = self.spans[:-1].copy(), min(self.runs + 1, _RUNS)
            latest[_START], latest[_REPLAYED] = predictions, 0
        latest[_STOP] = _OPEN


def set_aside(snapshot: Snapshot, frozen: bool) -> tuple[Snapshot, dict[str, SavedSection]]:
    """What a run is to load, and the sections that it must add to its snapshots as they are."""
    sections, aside = dict(snapshot.sections), {}
    for name, section in _SET_ASIDE.items():
        kept = sections.pop(name, None)
        # Migrations pass over a copy, so an outdated one gives way.
        if kept is None or kept.version != section.version:
            kept = sections.get(section.name)
        if kept is not None and frozen:
            aside[name] = SavedSection(kept.version, copy.deepcopy(kept.fields))
        elif kept is not None:
            sections[section.name] = kept
    return dataclasses.replace(snapshot, sections=sections), aside


@inner
def served_frozen(frozen: FrozenRuns, row: int) -> bool:
    """`row` counts the predictions before its own."""
    for run in range(frozen.runs):
        if row >= frozen.spans[run, _START]:
            return bool(row < frozen.spans[run, _STOP])
    return False


@inner
def is_inherited(frozen: FrozenRuns, row: int) -> bool:
    """Whether the present run is frozen, and the row was there before it."""
    return frozen.active and row < frozen.spans[0, _START]


@inner
def rows_waited(frozen: FrozenRuns, age: int, predictions: int) -> int:
    """A row's age, without the predictions of the frozen runs that have ended.

    If those rows come again, each begins its wait when its turn comes.
    """
    row = predictions - age
    for run in range(int(frozen.active), frozen.runs):
        if row >= frozen.spans[run, _STOP]:
            break
        start = frozen.spans[run, _START]
        age -= frozen.spans[run, _STOP] - max(start, row + 1)
        age -= max(min(frozen.spans[run, _REPLAYED], row + 1 - start), 0)
    return age


@inner
def note_replayed(frozen: FrozenRuns) -> None:
    frozen.spans[0, _REPLAYED] += 1


@inner
def settle(frozen: FrozenRuns, row_key: int) -> None:
    entry = find(frozen.settled, row_key)
    frozen.settled.notes[entry if entry >= 0 else add(frozen.settled, row_key), 0] = 1


@inner
def take_settled(frozen: FrozenRuns, row_key: int) -> bool:
    entry = find(frozen.settled, row_key) if frozen.settled.used else -1
    if entry < 0 or not frozen.settled.notes[entry, 0]:
        return False
    frozen.settled.notes[entry, 0] = 0
    return True
