"""Finding a CSV header: its delimiter, its place under any title, and its return in mid-stream."""

import contextlib
import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass

from streamnb.core.limits import CELLS, COLUMNS, NAME_BYTES

# On a tie the earlier wins: a comma is the likeliest to be part of a name.
_DELIMITERS = "\t;|,"
looks_numeric = re.compile(r"[-+]?[.,]?\d[-+\d.,:/eE ]*").fullmatch


@dataclass(frozen=True)
class Heading:
    """One line, read as a header."""

    names: list[str]
    delimiter: str
    label: str | None  # the name that is the label column's
    spaced: bool  # as in prose, a space follows a delimiter

    @property
    def filled(self) -> int:
        return sum(map(bool, self.names))

    @property
    def has_number(self) -> bool:
        return any(map(looks_numeric, self.names))


def _split(line: str, delimiter: str) -> list[str]:
    cells = line.split(delimiter, CELLS)
    if '"' in line and len(cells) <= CELLS:
        # The module refuses very long cells, which are no names anyway.
        with contextlib.suppress(csv.Error):
            cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip() for cell in cells]


def read_heading(line: str, labels: Sequence[str]) -> Heading:
    """Split at the delimiter that sets the label column apart, or else gives the most cells."""
    wanted = {label.strip().casefold() for label in labels}
    line = line.removeprefix("\ufeff")
    readings = []
    for delimiter in [delimiter for delimiter in _DELIMITERS if delimiter in line] or ",":
        names = _split(line, delimiter)
        label = next((name for name in names if name.casefold() in wanted), None)
        readings.append(Heading(names, delimiter if len(names) > 1 else ",", label, delimiter + " " in line))
    return max(readings, key=lambda reading: (reading.label is not None, len(reading.names)))


def _is_remark(heading: Heading) -> bool:
    """A title, a comment, or a note such as `Exported:,today`."""
    first, *others = heading.names
    if not others:
        return not re.fullmatch(r"[a-z0-9_.]+", first)
    if re.match(r"#.|//|\[\d", first) or first.endswith(":") or heading.filled < 2:
        return True
    return heading.filled == 2 and others[0][:1].isdigit() and first[:1].isalpha()


class HeaderSearch:
    """Decides as early as it can, since the first row may be all that a pipe brings for a long time."""

    def __init__(self, labels: Sequence[str]) -> None:
        self._labels = labels
        self._seen: list[Heading] = []

    def offer(self, line: str) -> tuple[int, Heading] | None:
        """Take the next line that is not blank. Returns the header and its place among them, once known."""
        heading = read_heading(line, self._labels)
        self._seen.append(heading)
        for place, earlier in enumerate(self._seen[:-1]):
            if _is_remark(earlier) or len(_split(line, earlier.delimiter)) != len(earlier.names):
                continue
            # Under a header with no label column, a value such as `y` must not pass for one.
            if heading.label is None or heading.has_number:
                return place, earlier
            if (
                len(heading.label) == 1
                and heading.filled <= earlier.filled
                and heading.spaced >= earlier.spaced
            ):
                return place, earlier
        return None if heading.label is None else (len(self._seen) - 1, heading)

    def best(self) -> tuple[int, Heading]:
        """The likeliest header, when no more lines will be offered."""
        return max(enumerate(self._seen), key=lambda seen: (not _is_remark(seen[1]), seen[1].filled > 1))


def is_telling(name: str) -> bool:
    """Whether a cell that equals this column name is unlikely to be a value."""
    return len(name) > 1 and not looks_numeric(name)


def is_next_header(heading: Heading, header: Sequence[str]) -> bool:
    """Whether a line among the rows is the header again, perhaps with columns moved, added or renamed."""
    if len(heading.names) > COLUMNS or any(len(name.encode()) > NAME_BYTES for name in heading.names):
        return False
    known = {name.casefold() for name in header if name}
    found = {name.casefold() for name in heading.names if name}
    if found == known:
        return heading.filled == sum(map(bool, header))
    if len(found) < heading.filled or any(map(looks_numeric, found - known)):
        return False
    shared = sum(map(is_telling, found & known))
    return len(known) > 1 and (found > known or 2 * shared > len(known))
