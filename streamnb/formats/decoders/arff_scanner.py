"""Weka's ARFF format."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from streamnb.core.batch import Batch
from streamnb.core.errors import StreamnbError
from streamnb.core.hashing import column_key
from streamnb.core.state import Bytes
from streamnb.formats.decoders.arff_kernel import BAD_SPARSE, OPEN_QUOTE, RAGGED, Attributes, scan_arff
from streamnb.formats.decoders.column_names import name_columns
from streamnb.formats.decoders.scan import BAD_BYTES, PAUSED, Scan
from streamnb.formats.decoders.scanner import BAD_ENCODING, Fault, Scanner
from streamnb.formats.mending.mender import Mender
from streamnb.formats.parsed import Hints

_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_ATTRIBUTE = re.compile(rf"@attribute\s+({_QUOTED}|[^\s{{]+)\s*(\{{.*\}}|[a-z]+)", re.IGNORECASE)
_VALUE = re.compile(rf"{_QUOTED}|[^\s,}}][^,}}\t]*|\}}")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t"}
_NUMERIC = ("numeric", "real", "integer")


def _unquote(word: str) -> str:
    if re.fullmatch(_QUOTED, word):
        word = re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), word[1:-1])
    return word.strip()


def read_attributes(declarations: Iterable[str]) -> list[dict[str, Any]]:
    """From `@attribute` lines: each one's name, nominal values and value when left out."""
    attributes = []
    for declaration in declarations:
        match = _ATTRIBUTE.match(declaration)
        kind = match[2].lower() if match else ""
        if not match or not (kind[0] == "{" or kind in (*_NUMERIC, "string", "date")):
            raise StreamnbError(
                f"{declaration[:80]!r} declares no numeric, nominal, string or date attribute"
            )
        words = _VALUE.findall(match[2], 1) if kind[0] == "{" else ["}"]
        values = [_unquote(word) for word in words[: words.index("}") if "}" in words else None]]
        omitted = values[0] if values else "0" if kind in _NUMERIC else ""
        attributes.append({"name": _unquote(match[1]), "values": values, "omitted": omitted})
    if not attributes:
        raise StreamnbError("the ARFF header declares no attribute")
    return attributes


class ArffScanner(Scanner):
    format = "arff"

    def __init__(self, hints: Hints, attributes: list[dict[str, Any]]) -> None:
        super().__init__(Mender(hints))
        self._declared = attributes
        names, _ = name_columns([attribute["name"] for attribute in attributes], Hints(), indexed=False)
        self._names = {column_key(name): name for name in names if name}
        self.columns = list(self._names.values())
        self.default_label = names[-1]
        self.nominal = {
            name: attribute["values"]
            for name, attribute in zip(self.columns, attributes, strict=True)
            if attribute["values"]
        }
        omitted = [attribute["omitted"].encode() for attribute in attributes]
        self._omitted = np.frombuffer(b"".join(omitted), np.uint8)
        self._attributes = Attributes()
        self._attributes.keys = np.array(list(self._names), np.int64)
        self._attributes.omitted = np.cumsum([0, *map(len, omitted)], dtype=np.int32)

    def room(self, size: int, rows: int) -> int:
        return rows * len(self._names)

    def new_text(self, size: int) -> tuple[Bytes, int]:
        return np.concatenate([self._omitted, np.empty(size + 1, np.uint8)]), len(self._omitted)

    def advance(self, scan: Scan, batch: Batch) -> Fault | None:
        status = scan_arff(scan, self._attributes, batch)
        if status == PAUSED:
            return None
        width = len(self._names)
        reason, message = {
            BAD_BYTES: BAD_ENCODING,
            RAGGED: ("ragged", f"the row does not have one value for each of the {width:,} attributes"),
            OPEN_QUOTE: ("quote", "a quote is left open"),
            BAD_SPARSE: (
                "syntax",
                f"a sparse row must read {{INDEX VALUE, ...}}, with indices below {width:,}",
            ),
        }[status]
        return Fault(scan.line_end(), reason, message)

    def complete(self, batch: Batch) -> list[str]:
        batch.names = self._names
        return []

    def saved(self) -> dict[str, Any]:
        return {"attributes": self._declared}
