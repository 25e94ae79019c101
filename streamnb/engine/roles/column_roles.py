"""Which columns are the label, the id and the time, and which are left out."""

from collections.abc import Iterable, Sequence

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.errors import UsageError
from streamnb.core.hashing import column_key
from streamnb.core.sections import Section
from streamnb.core.state import Longs, State
from streamnb.engine.config import EngineConfig

USUAL_LABELS = ("label", "class", "target", "y")
NO_COLUMN = "none"
_LISTED = 30
# The key of every cell inside an ignored object. No name has it, since their keys are odd.
_INSIDE_IGNORED = 2
# Records after which a named column that none of them had is reported.
_PATIENCE = 1_000


def _listing(names: Iterable[str]) -> str:
    quoted = [repr(name[:60]) for name in names]
    more = f" and {len(quoted) - _LISTED:,} more" if len(quoted) > _LISTED else ""
    return ", ".join(quoted[:_LISTED]) + more


def _is_inside(name: str, objects: Iterable[str]) -> bool:
    return name.strip().casefold().startswith(tuple(f"{each.strip().casefold()}." for each in objects))


def _absent(named: list[tuple[str, str]], names: Sequence[str]) -> list[tuple[str, str]]:
    """Those pairs of an option and a column that match none of `names`."""
    keys = set(map(column_key, names))
    return [
        (option, name)
        for option, name in named
        if column_key(name) not in keys
        and not (option == "--ignore" and any(_is_inside(other, [name]) for other in names))
    ]


class ColumnRoles(State):
    """A key of zero stands for no column."""

    label: int
    id: int
    time: int
    ignored: Longs
    candidates: Longs  # the usual label columns, for as long as none has appeared

    label_name: str | None
    label_seen: bool
    # Records since the label column was last there, and the most that it has ever come back from.
    gap: int
    longest_gap: int

    section = Section("label_column", 2, label_seen=bool, gap=int, longest_gap=int)

    def __init__(self, config: EngineConfig, asked: EngineConfig, supervised: bool) -> None:
        """`asked` is `config` without what it took from a saved state."""
        self._config, self._supervised = config, supervised
        self._warnings: list[str] = []
        self._first_names: list[str] = []
        self._rivals: set[int] = set()  # the other usual names, if the label was guessed
        self._told_vanished = self._told_unusable = False
        if config.id is None or config.id.lower() != NO_COLUMN:
            self.id = column_key(config.id or "id")
        self.time = column_key(config.time) if config.time else 0
        inside = [_INSIDE_IGNORED] if config.ignore else []
        self.ignored = np.array([*map(column_key, config.ignore), *inside], np.int64)
        self._named = self._unmet = self._named_columns(asked)
        self._records = 0
        self.label_name = None
        if config.label is None:
            usual = {column_key(name) for name in USUAL_LABELS}
            others = {column_key(name) for name in config.text}
            self.candidates = np.array(sorted(usual - self.excluded - others), np.int64)
        elif supervised or config.label.lower() != NO_COLUMN:
            self._choose(config.label)

    @property
    def excluded(self) -> frozenset[int]:
        return frozenset({self.label, self.id, self.time, *self.ignored.tolist()} - {0})

    def hide_ignored_objects(self, batch: Batch) -> None:
        """Ignoring `user` leaves out `user.name` too. One key for all such cells keeps the tables bounded."""
        if not self._config.ignore:
            return
        inside = {key for key, name in batch.names.items() if _is_inside(name, self._config.ignore)}
        if hidden := inside - {self.label, self.id, self.time}:
            keys = batch.column[: batch.offsets[batch.rows]]
            keys[np.isin(keys, list(hidden))] = _INSIDE_IGNORED

    def guess_label(self, names: Sequence[str]) -> None:
        """Take the one usual label column among `names`, if there is any."""
        found = [name for name in names if column_key(name) in self.candidates]
        if len(found) > 1:
            raise UsageError(f"the label could be any of {_listing(found)}: name it with --label")
        if found:
            self._rivals = set(self.candidates.tolist()) - {column_key(found[0])}
            self._choose(found[0])
            if not self._supervised:
                self._warnings.append(
                    f"the column {found[0]!r} looks like a label and is left out; --label none keeps it in"
                )

    def check_header(self, names: Sequence[str], label: str | None, fresh: bool, first_wait: bool) -> None:
        """A column that is missing from the first input is a wrong call; from a later one, a warning."""
        config, keys = self._config, {column_key(name) for name in names}
        if len(self.candidates) and label is not None:
            self._choose(label)
        self.guess_label(names)
        if self._needs_label() and not config.label_source and self.label not in keys:
            if fresh:
                raise self._no_label(names)
            if self.label_seen and not first_wait:
                self._tell_vanished("this input")
        self._unmet = []
        for option, name in _absent(self._named, names):
            message = f"{option} names {name!r}, but the columns are {_listing(names)}"
            if fresh:
                raise UsageError(message)
            self._warnings.append(message)

    def watch(self, batch: Batch, first_wait: bool) -> None:
        """Call after each batch."""
        names = batch.names
        if self._unmet:
            self._unmet = _absent(self._unmet, list(names.values()))
            self._records += batch.rows
            if self._records >= _PATIENCE:
                self._tell_unmet()
        if not names.keys().isdisjoint(self._rivals):
            rivals = _listing(name for key, name in names.items() if key in self._rivals)
            self._rivals = set()
            self._warnings.append(
                f"{self.label_name!r} came first and is the label, so {rivals} is a feature:"
                " if that is wrong, start again with --label"
            )
        if not self.label_seen:
            self._first_names = self._first_names or list(names.values())
        if self.gap < 200 or first_wait or not self._needs_label() or self._config.label_source:
            self._told_vanished &= self.gap > 0
        elif not self.label_seen:
            # The names include those of records that were parsed with these, and are still to come.
            if not self._told_vanished and self.label not in names:
                self._told_vanished = True
                self._warnings.append(f"{self._without_labels()}: {self._no_label(self._first_names)}")
        elif self.gap > 10 * self.longest_gap:
            self._tell_vanished(f"the last {self.gap:,} records")

    def check_end(self, first_wait: bool) -> None:
        overdue = self.gap and not self.label_seen and not first_wait
        if overdue and self._needs_label() and not self._config.label_source:
            raise self._no_label(self._first_names)
        if self._records:
            self._tell_unmet()

    def watch_labels(self, names: dict[int, str]) -> None:
        """Call after each batch from the source of late labels."""
        usable = self.id in names and self.label in names
        if not usable and not self._told_unusable:
            label = repr(self.label_name) if self.label_name else "a label column"
            self._warnings.append(
                f"nothing is being learned from --labels: it needs {self._config.id or 'id'!r} and {label},"
                f" but has {_listing(names.values())}. Name the columns with --id and --label"
            )
        self._told_unusable |= not usable

    def take_warnings(self) -> list[str]:
        warnings, self._warnings = self._warnings, []
        return warnings

    def _needs_label(self) -> bool:
        return self._supervised and (self._config.learn or not self.label)

    def _without_labels(self) -> str:
        return "nothing is being learned" if self._config.default_label is None else "no label is joined"

    def _named_columns(self, config: EngineConfig) -> list[tuple[str, str]]:
        named = [("--id", config.id if self.id else None), ("--time", config.time)]
        for option in ("ignore", "categorical", "text"):
            named += [(f"--{option}", name) for name in getattr(config, option)]
        return [(option, name) for option, name in named if name]

    def _choose(self, name: str) -> None:
        key = column_key(name)
        if key == self.id and self._config.id is None:
            self.id = 0
        if key in self.excluded:
            raise UsageError(f"the label column {name!r} is also given to --id, --time or --ignore")
        self.label, self.label_name = key, name
        self.candidates = np.zeros(0, np.int64)

    def _no_label(self, names: Sequence[str]) -> UsageError:
        wanted = f"named {self.label_name!r}" if self.label_name else "named label, class, target or y"
        return UsageError(
            f"no column is {wanted}: name the label with --label. The columns are {_listing(names)}"
        )

    def _tell_unmet(self) -> None:
        """Input without a header cannot be checked in advance, and a mistyped --ignore may leak the label."""
        self._warnings += [
            f"{option} names {name!r}, but no record has had that column so far"
            for option, name in self._unmet
        ]
        self._unmet = []

    def _tell_vanished(self, where: str) -> None:
        if not self._told_vanished:
            self._told_vanished = True
            self._warnings.append(
                f"the label column {self.label_name!r} is missing from {where}, so {self._without_labels()}:"
                " was it renamed?"
            )
