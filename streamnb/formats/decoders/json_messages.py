"""Messages that hold one JSON object each."""

from collections.abc import Iterator, Sequence

from streamnb.core.limits import RECORD_BYTES
from streamnb.formats.characters import LF
from streamnb.formats.decoders.base import Decoded, MessageDecoder
from streamnb.formats.decoders.json_scanner import JsonScanner
from streamnb.formats.decoders.scan import WINDOW_BYTES, Scan
from streamnb.formats.decoders.scanner import OVERSIZED
from streamnb.formats.parsed import BATCH_ROWS, Hints, Reject

_FRAMED = (
    "framing",
    "the value starts with schema-registry framing; send plain JSON, with a plain serialiser",
)


def _as_lines(values: Sequence[bytes]) -> bytes:
    lines = b"\n".join([*values, b""])
    if lines.count(b"\n") == len(values):
        return lines
    # To JSON a carriage return is the same as a line feed: space between values, and illegal in a string.
    return b"".join([value.replace(b"\n", b"\r") + b"\n" for value in values])


def _reject(values: Sequence[bytes], index: int, reason: str, message: str) -> Reject:
    value = values[index]
    if value[0] == 0 and len(value) > 5 and value[1] != ord("{"):
        reason, message = _FRAMED
    return Reject(index, index, reason, message, value)


class JsonMessageDecoder(MessageDecoder):
    """Joins the messages into lines, so that the scanner takes many in one pass."""

    def __init__(self, hints: Hints) -> None:
        self._scanner = JsonScanner(hints)
        super().__init__(self._scanner.mender)

    def warm_up(self) -> None:
        list(self.decode([b'{"": "0,5"}']))

    def decode_raw(self, values: Sequence[bytes]) -> Iterator[Decoded]:
        lines, start, index = _as_lines(values), 0, 0
        while start < len(lines):
            end = lines.index(LF, start) + 1
            # The scanner is spared it, and would take a line break at the limit for its end.
            oversized = len(values[index]) > RECORD_BYTES
            size = 0 if oversized else max(WINDOW_BYTES, end - start)
            scan = Scan(bytearray(memoryview(lines)[start : start + size]), False, LF, BATCH_ROWS)
            # Lines count blank messages too, which positions do not.
            scan.line = index
            (decoded,) = self._scanner.decode_raw(scan)
            decoded.batch.position = scan.places[: decoded.batch.rows, 0].copy()
            rejects = [_reject(values, each.line, each.reason, each.message) for each in decoded.rejects]
            if oversized:
                rejects.append(_reject(values, index, *OVERSIZED))
                start, index = end, index + 1
            else:
                start, index = start + decoded.consumed, scan.line
            yield decoded._replace(rejects=rejects, consumed=index, place=lambda _: "in a message")
