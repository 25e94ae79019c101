"""Warnings about what the counters show. Each is given once a run."""

from streamnb.engine.config import EngineConfig
from streamnb.engine.late_labels.first_deadline import learns_at_deadlines
from streamnb.engine.late_labels.join_state import Join
from streamnb.engine.roles.label_book import NO_LABEL, LabelBook

# The counters are looked at each time so many more records have passed.
_EVERY = 50


class Advice:
    def __init__(self, config: EngineConfig, supervised: bool, book: LabelBook, join: Join) -> None:
        self._config, self._supervised, self._book, self._counters = config, supervised, book, join.counters
        self._join = join
        self._given: set[str] = set()
        self._next_look = 0

    def take_warnings(self, at_end: bool = False) -> list[str]:
        rows = self._counters.rows
        if rows < self._next_look and not at_end:
            return []
        self._next_look = rows + _EVERY
        found = self._findings(at_end)
        fresh = [message for kind, message in found.items() if kind not in self._given]
        self._given.update(found)
        return fresh

    def _labels_to_learn(self, at_end: bool) -> bool:
        """Whether some have been read, but not yet learned: read ahead, or held for their row's deadline."""
        counters = self._counters
        if self._config.default_label is None:
            return not at_end
        missed = counters.expired_labels + counters.unmatched_labels + counters.early_waiting
        return learns_at_deadlines(self._join) and not 0 < counters.late_labels <= missed

    def _findings(self, at_end: bool) -> dict[str, str]:
        config, book, counters = self._config, self._book, self._counters
        found = {}
        silence_lost = counters.late_labels > 0 and config.default_label is None
        enough = 2 if at_end else 50 if silence_lost else 1_000
        other_coming = len(book.names) > 1 and self._labels_to_learn(at_end)
        one_class = self._supervised and len(book.classes) == 1 and not other_coming
        if one_class and counters.learned >= enough:
            cure = (
                "If no label means the other class, give --default-label and --label-wait"
                if config.default_label is None
                else "Do labels arrive within --label-wait, and under the ids of their rows?"
            )
            found["one class"] = (
                f"ONLY ONE CLASS: all {counters.learned:,} labels learned are {book.classes[0]!r},"
                f" so every prediction is too. {cure}"
            )
        if counters.reused_ids >= max(20, counters.predictions // 5):
            found["ids"] = (
                f"the id column {config.id or 'id'!r} keeps repeating, so it probably names a device or a"
                " user, not a row: give --id none to learn from it, or --id with a column that is unique"
            )
        if config.default_label is not None and config.label_wait is None:
            found["no wait"] = (
                "without --label-wait, rows are learned only as the pending store overflows:"
                " say how long a label can take"
            )
        unknown = config.positive is not None and book.find(config.positive) == NO_LABEL and book.classes
        if unknown and ((at_end and not learns_at_deadlines(self._join)) or counters.learned >= 10_000):
            classes = ", ".join(map(repr, book.classes[:10]))
            found["positive"] = f"--positive {config.positive!r} is not among the classes so far: {classes}"
            if config.positive == "none":
                found["positive"] += ". To have no such class, give --positive ''"
        if at_end and counters.early_waiting > max(counters.late_labels // 2, 1):
            found["unjoined"] = (
                f"{counters.early_waiting:,} of {counters.late_labels:,} late labels have met no row:"
                " are their ids spelled as the rows' are?"
            )
        if counters.repeated_labels > max(counters.late_labels // 2, 20):
            found["repeated"] = (
                f"{counters.repeated_labels:,} of {counters.late_labels:,} late labels are for ids that had"
                " theirs already, and were not learned: an id must not return in a later input"
            )
        return found
