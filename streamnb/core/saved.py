"""Snapshots: taking the sections that objects declare, and checking them before they are loaded."""

import copy
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from operator import attrgetter
from typing import Any, ClassVar, NamedTuple

import numpy as np

from streamnb.core.errors import StreamnbError
from streamnb.core.sections import Lengths, Section, length_of

# Sections whose names begin so are about an engine's surroundings, such as how far its input was read.
DAEMON = "daemon."


class Saved:
    """An object that has state, or holds objects that have. A subclass's `section` adds to its bases'.

    What follows from the state, such as an index or a work array, is not saved. By convention the method
    `restored` makes it again after a load.
    """

    section: ClassVar[Section]


class SavedSection(NamedTuple):
    version: int
    fields: dict[str, Any]  # arrays, and values that JSON can hold


@dataclass(frozen=True)
class Snapshot:
    sections: dict[str, SavedSection] = field(default_factory=dict)
    # The version of streamnb that wrote it, if it was read from storage.
    release: str | None = None

    def adding(self, section: Section, fields: dict[str, Any]) -> "Snapshot":
        saved = SavedSection(section.version, {name: fields[name] for name in section.fields})
        return replace(self, sections={**self.sections, section.name: saved})

    def read(self, section: Section) -> dict[str, Any]:
        """The fields of a section that shares no axis with another. Raises StreamnbError."""
        self.check([section])
        return self.sections[section.name].fields

    def check(self, sections: Sequence[Section]) -> None:
        """Raises StreamnbError unless these are all there, and as declared."""
        for section in sections:
            if (saved := self.sections.get(section.name)) and saved.version > section.version:
                raise self._newer(
                    f"its section {section.name!r} has version {saved.version},"
                    f" and this streamnb reads version {section.version}"
                )
        lengths: Lengths = {}
        for section in sections:
            self._check_types(section, lengths)
        for section in sections:
            self._check_shapes(section, lengths)

    def refuse_unknown(self, known: Collection[Section], of_daemon: bool) -> None:
        """To carry on without a section would lose it at the next save."""
        for name in sorted(self.sections.keys() - {section.name for section in known}):
            if name.startswith(DAEMON) == of_daemon:
                raise self._newer(f"it has a section {name!r}, which this streamnb does not know")

    def _check_types(self, section: Section, lengths: Lengths) -> None:
        """It also gives each axis the length that it first appears with."""
        if section.name not in self.sections:
            raise misfit(section, "is missing")
        version, fields = self.sections[section.name]
        if version != section.version:
            raise misfit(section, f"has version {version}, and nothing migrates that to {section.version}")
        for name in sorted(fields.keys() ^ section.fields.keys()):
            raise misfit(section, f"has an unknown field {name!r}" if name in fields else f"lacks {name!r}")
        for name, declared in section.fields.items():
            if not declared.has_type(fields[name]):
                raise misfit(section, f"has {name} as {_shown(fields[name])}, not {declared.describe()}")
            for axis, length in zip(declared.axes, declared.measure(fields[name]), strict=False):
                if not isinstance(axis, int) and axis.formula is None:
                    lengths.setdefault(axis, length)

    def _check_shapes(self, section: Section, lengths: Lengths) -> None:
        for name, declared in section.fields.items():
            value = self.sections[section.name].fields[name]
            if not declared.fits(value, lengths):
                wanted = declared.describe(lambda axis: length_of(axis, lengths))
                raise misfit(section, f"has {name} as {_shown(value)}, not {wanted}")

    def _newer(self, evidence: str) -> StreamnbError:
        return StreamnbError(
            f"the state was saved by a newer streamnb ({self.release}): {evidence}. Upgrade to open it"
        )


def misfit(section: Section, fault: str) -> StreamnbError:
    return StreamnbError(f"the saved state does not fit this streamnb: its section {section.name!r} {fault}")


def _shown(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype}{list(value.shape)}"
    if isinstance(value, list | dict):
        return f"{type(value).__name__}[{len(value)}]"
    # Text may be the user's data.
    return "str" if isinstance(value, str) else repr(value)


def fields_of(owner: object, section: Section) -> dict[str, Any]:
    return {name: attrgetter(attribute)(owner) for name, attribute in section.attributes.items()}


def assign_fields(owner: object, section: Section, fields: dict[str, Any]) -> None:
    """The owner gets copies, so one snapshot can be loaded twice."""
    for name, attribute in section.attributes.items():
        path, _, last = attribute.rpartition(".")
        try:
            setattr(attrgetter(path)(owner) if path else owner, last, copy.deepcopy(fields[name]))
        except ValueError as error:
            raise misfit(section, f"has {name} as {_shown(fields[name])}: {error}") from None


def _reach(owner: Saved, reached: dict[int, Saved]) -> Collection[Saved]:
    reached[id(owner)] = owner
    for value in vars(owner).values():
        for part in value if isinstance(value, tuple) else (value,):
            if isinstance(part, Saved) and id(part) not in reached:
                _reach(part, reached)
    return reached.values()


def owners(root: Saved) -> Iterator[tuple[Saved, Section]]:
    """Each section of `root` and of the objects that it holds, directly or in tuples, with its owner."""
    names = set()
    for owner in _reach(root, {}):
        for base in reversed(type(owner).__mro__):
            if section := vars(base).get("section"):
                assert section.name not in names, f"two objects own the section {section.name!r}"
                names.add(section.name)
                yield owner, section


def save(root: Saved) -> Snapshot:
    """The state of `root`. Arrays and lists are shared with it, so write them out before it moves on."""
    return Snapshot(
        {
            section.name: SavedSection(section.version, fields_of(owner, section))
            for owner, section in owners(root)
        }
    )


def load(root: Saved, snapshot: Snapshot, *read_apart: Section) -> None:
    """Give `root`, built as the saved object was, its state. Raises StreamnbError if that does not fit."""
    owned = list(owners(root))
    sections = [section for _, section in owned]
    snapshot.refuse_unknown([*sections, *read_apart], of_daemon=False)
    snapshot.check(sections)
    for owner, section in owned:
        assign_fields(owner, section, snapshot.sections[section.name].fields)
