"""Giving each column of a table a name of its own."""

import re
from collections.abc import Sequence

from streamnb.core.errors import StreamnbError
from streamnb.core.hashing import column_key
from streamnb.core.limits import COLUMNS, NAME_BYTES
from streamnb.formats.parsed import Hints

_SAVED_INDEX = re.compile(r"Unnamed: 0(\.\d+)?|__index_level_\d+__", re.IGNORECASE)


def name_columns(
    header: Sequence[str], hints: Hints, indexed: bool = True
) -> tuple[list[str | None], list[str]]:
    """Distinct names, and warnings about what changed.

    If the table may be `indexed`, a row index that pandas or R saved gets None.
    """
    if len(header) > COLUMNS:
        raise StreamnbError(f"the table has more than the limit of {COLUMNS:,} columns")
    label_keys = set(map(column_key, hints.labels))
    wanted = {*label_keys, column_key(hints.id_column)}
    given = set(map(column_key, header))
    copies: dict[int, int] = {}
    names: list[str | None] = []
    warnings = []
    for number, name in enumerate((name.strip() for name in header), 1):
        if len(name.encode(errors="replace")) > NAME_BYTES:
            raise StreamnbError(f"the name of column {number} passes the limit of {NAME_BYTES:,} bytes")
        key = column_key(name)
        if indexed and key not in wanted and (_SAVED_INDEX.fullmatch(name) or (number == 1 and not name)):
            warnings.append(f"column {number} has no name and is left out as a row index; name it to use it")
            names.append(None)
            continue
        if key in copies and key in label_keys:
            # The second would be a feature that gives the label away.
            raise StreamnbError(
                f"two columns are named {name!r}, so the label is in doubt; rename or remove one"
            )
        distinct = stem = name or f"column {number}"
        stem_key = column_key(stem)
        if stem_key in copies or (not name and stem_key in given):
            while column_key(distinct) in given:
                copies[stem_key] = copies.get(stem_key, 0) + 1
                distinct = f"{stem}.{copies[stem_key]}"
            warnings.append(f"column {number} repeats the name {stem!r} and is called {distinct!r}")
        given.add(column_key(distinct))
        copies.setdefault(stem_key, 0)
        names.append(distinct)
    return names, warnings
