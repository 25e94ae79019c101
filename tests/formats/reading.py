"""Reading bytes into plain Python values."""

import json
from dataclasses import dataclass, field
from itertools import pairwise

from hypothesis import settings
from hypothesis import strategies as st

from streamnb.core.batch import ELEMENT
from streamnb.formats.framing.stream import StreamReader
from streamnb.formats.parsed import Hints

HINTS = Hints(("label", "class", "target", "y"))
seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)
cut_points = st.lists(st.integers(0, 300), max_size=8)


def rows_of(batch):
    """Each row as a dict of its cells that are not blank. An array is a list."""
    rows = []
    for start, end in pairwise(batch.offsets[: batch.rows + 1]):
        rows.append(row := {})
        for cell in range(start, end):
            name, text = batch.names[batch.column[cell]].casefold(), batch.cell_text(cell)
            if batch.kind[cell] == ELEMENT:
                row.setdefault(name, []).append(text)
            elif text and text != "nan":
                row[name] = text
    return rows


@dataclass
class Result:
    rows: list = field(default_factory=list)
    positions: list = field(default_factory=list)
    places: list = field(default_factory=list)
    rejects: list = field(default_factory=list)
    warnings: list = field(default_factory=list)

    @property
    def refused(self):
        return [(reject.line, reject.reason) for reject in self.rejects]


def gather(found):
    result = Result()
    for parsed in list(found):
        batch = parsed.batch
        result.rows += rows_of(batch)
        result.positions += batch.position[: batch.rows].tolist()
        result.places += map(parsed.locate, range(batch.rows))
        result.rejects += parsed.rejects
        result.warnings += parsed.warnings
    return result


def parse(data, cuts=(), hints=HINTS, bookmark=None, batch_rows=None):
    reader = StreamReader(hints, bookmark)
    reader.batch_rows = batch_rows or reader.batch_rows
    for start, end in pairwise([0, *sorted(cuts), None]):
        yield from reader.feed(data[start:end])
    yield from reader.finish()


def read(data, cuts=(), hints=HINTS):
    return gather(parse(data.encode() if isinstance(data, str) else data, cuts, hints))


def read_every_way(data, hints=HINTS):
    """The result, having checked that it is the same byte by byte, and when resumed at any bookmark."""
    data = data.encode() if isinstance(data, str) else data
    whole = read(data, hints=hints)
    assert read(data, range(len(data)), hints) == whole
    steps = list(parse(data, hints=hints, batch_rows=1))
    for done, parsed in enumerate(steps, 1):
        bookmark = json.loads(json.dumps(parsed.bookmark))
        rest = parse(data[bookmark["offset"] :], hints=hints, bookmark=bookmark)
        assert gather([*steps[:done], *rest]) == whole
    return whole
