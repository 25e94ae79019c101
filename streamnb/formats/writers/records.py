"""Rows and rejects as JSON objects."""

import base64
import json
import math
import re
from collections.abc import Iterable
from itertools import pairwise

from streamnb.core.batch import ELEMENT, NUMBER, Batch, number_text
from streamnb.formats.parsed import Reject

# What JSON leaves raw although it can drive a terminal, or break a line.
_UNSAFE = re.compile("[\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Longer whole numbers stay text, since most readers of JSON would round them.
_JSON_NUMBER = re.compile(rb"-?(?:0|[1-9]\d{0,14})(?:\.\d+)?(?:[eE][-+]?\d{1,2})?")
_encode = json.JSONEncoder(ensure_ascii=False).encode


def json_text(value: object) -> bytes:
    """JSON that is safe to show on a terminal."""
    return _UNSAFE.sub(lambda match: f"\\u{ord(match[0]):04x}", _encode(value)).encode()


def row_objects(batch: Batch, first: int = 0, last: int | None = None) -> list[bytes]:
    """Each row from `first` up to `last` as one JSON object, with no line end, that reads back as it is."""
    offsets = batch.offsets[first : (batch.rows if last is None else last) + 1]
    cells = slice(offsets[0], offsets[-1])
    keys = {column: json_text(name) + b": " for column, name in batch.names.items()}
    text = batch.text.data
    columns, kinds = batch.column[cells].tolist(), batch.kind[cells].tolist()
    spans = zip(kinds, *(part[cells].tolist() for part in (batch.start, batch.end, batch.value)), strict=True)
    values = [
        _number_json(value) if kind == NUMBER else _cell_json(bytes(text[start:end]))
        for kind, start, end, value in spans
    ]
    objects = []
    for start, end in pairwise((offsets - offsets[0]).tolist()):
        members: dict[int, bytes] = {}
        arrays: dict[int, list[bytes]] = {}
        for cell in range(start, end):
            if kinds[cell] == ELEMENT:
                arrays.setdefault(columns[cell], []).append(values[cell])
            else:
                members[columns[cell]] = values[cell]
        members.update((column, b"[%b]" % b", ".join(elements)) for column, elements in arrays.items())
        objects.append(b"{%b}" % b", ".join([keys[column] + value for column, value in members.items()]))
    return objects


def _number_json(number: float) -> bytes:
    if not math.isfinite(number):
        return b"null"
    # Written out in full, a whole number this long would be read back as an id.
    return (number_text(number) if abs(number) <= 1 << 53 else f"{number:.16e}").encode()


def _cell_json(cell: bytes) -> bytes:
    if _JSON_NUMBER.fullmatch(cell):
        return cell
    return json_text(cell.decode()) if cell else b"null"


def reject_object(reject: Reject, source: str, unit: str = "line") -> bytes:
    """`unit` is the key for `Reject.line`: "line", or "offset" for Kafka."""
    fields = {"source": source, unit: reject.line, "reason": reject.reason, "message": reject.message}
    if reject.part:
        fields["part"] = reject.part
    fields["record"] = record = reject.record.decode(errors="replace")
    if record.encode() != reject.record:
        fields["record_base64"] = base64.b64encode(reject.record).decode()
    return json_text(fields)


def reject_lines(rejects: Iterable[Reject], source: str, unit: str = "line") -> bytes:
    return b"".join([reject_object(reject, source, unit) + b"\n" for reject in rejects])
