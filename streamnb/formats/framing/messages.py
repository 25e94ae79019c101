"""Kafka message values: one JSON object each."""

from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike

from streamnb.core.batch import Batch
from streamnb.formats.decoders.json_scanner import JsonScanner
from streamnb.formats.decoders.scan import Scan
from streamnb.formats.framing.stream import StreamReader
from streamnb.formats.parsed import Hints, Parsed, Reject

_FRAMED = "the value starts with schema-registry framing; send plain JSON, with a plain serialiser"


def _as_lines(values: Sequence[bytes]) -> bytes:
    lines = b"\n".join([*values, b""])
    if lines.count(b"\n") == len(values):
        return lines
    # To JSON a carriage return is the same as a line feed: space between values, and illegal in a string.
    return b"".join([value.replace(b"\n", b"\r") + b"\n" for value in values])


class _MessageScanner(JsonScanner):
    """Numbers each row by its message, so that blank values count too."""

    def complete(self, scan: Scan, batch: Batch) -> list[str]:
        batch.position = scan.places[: batch.rows, 0] - 1
        return super().complete(scan, batch)

    def place(self, scan: Scan, row: int) -> str:
        return "in a message"


class MessageReader:
    """Its results depend on nothing that it read before, so one reader can serve every partition."""

    def __init__(self, hints: Hints) -> None:
        self._hints = hints
        self._scanner = _MessageScanner(hints)

    def warm_up(self) -> None:
        """Load or compile the kernels now."""
        list(self.read([b'{"": "0,5"}'], [0]))

    def read(
        self,
        values: Sequence[bytes | None],
        offsets: ArrayLike,
        times: ArrayLike | None = None,
        id_prefix: str = "",
    ) -> Iterator[Parsed]:
        """Messages of one partition, in bounded batches. `times` are in seconds.

        `Batch.position` and `Reject.line` are offsets, and `bookmark["offset"]` is the offset after the last
        message consumed. A tombstone or a blank value yields neither a row nor a reject.
        """
        if not values:
            return
        messages = _Messages([value or b"" for value in values], offsets, times, id_prefix)
        reader = StreamReader(self._hints)
        reader.scanner = self._scanner
        for parsed in reader.feed(_as_lines(messages.values)):
            # A message is at hand whole, so its refusal needs no parts.
            if parsed.rejects or not (parsed.further_parts or parsed.bookmark["oversized"]):
                yield messages.place(parsed)


class _Messages:
    """Turns the line numbers of values that were read as lines back into offsets."""

    def __init__(
        self, values: list[bytes], offsets: ArrayLike, times: ArrayLike | None, id_prefix: str
    ) -> None:
        self.values = values
        self._offsets = np.asarray(offsets, np.int64)
        self._times = None if times is None else np.asarray(times, np.float64)
        self._id_prefix = id_prefix

    def place(self, parsed: Parsed) -> Parsed:
        batch, indices = parsed.batch, parsed.batch.position
        batch.position, batch.id_prefix = self._offsets[indices], self._id_prefix
        if self._times is not None:
            batch.time = self._times[indices]
        rejects = [self._place_reject(reject) for reject in parsed.rejects]
        last = parsed.bookmark["line"] - 2 + bool(parsed.bookmark["oversized"])
        bookmark = {"offset": int(self._offsets[last]) + 1}
        return Parsed(batch, lambda row: self._locate(indices[row]), rejects, parsed.warnings, bookmark)

    def _locate(self, index: int) -> tuple[int, bytes]:
        return int(self._offsets[index]), self.values[index]

    def _place_reject(self, reject: Reject) -> Reject:
        offset, value = self._locate(reject.line - 1)
        if value[0] == 0 and len(value) > 5 and value[1] != ord("{"):
            return Reject(offset, offset, "framing", _FRAMED, value)
        return Reject(offset, offset, reject.reason, reject.message, value)
