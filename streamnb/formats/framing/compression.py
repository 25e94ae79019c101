"""gzip and zstd, undone piece by piece in bounded memory."""

import io
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from streamnb.core.errors import StreamnbError

GZIP_MAGIC = b"\x1f\x8b"
# A frame of data, or the skippable one that pzstd writes first.
ZSTD_MAGICS = (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18")


def decompressed(source: io.BufferedReader) -> io.BufferedIOBase:
    """`source` itself unless it is compressed. `read1` never waits for more than it needs."""
    head = source.peek(4)
    if head.startswith(GZIP_MAGIC):
        return _Inflated(_inflate(source, lambda: zlib.decompressobj(wbits=31), zlib.error, 1 << 14))
    if head.startswith(ZSTD_MAGICS):
        import zstandard

        return _Inflated(
            _inflate(source, zstandard.ZstdDecompressor().decompressobj, zstandard.ZstdError, 1 << 9)
        )
    return source


def _inflate(
    source: io.BufferedReader, start: Callable[[], Any], error: type[Exception], step: int
) -> Iterator[bytes]:
    """`step` bytes go in at a time: so few that at the format's highest ratio, 16 MiB come out.

    The libraries' file objects will not do: gzip's stalls on a pipe, and zstd's misses a cut-off end.
    """
    member = None
    while data := source.read1(1 << 17):
        pieces, size, at = [], 0, 0
        while at < len(data):
            # Archives on tape, and some from the cloud, are padded with zeros.
            if member is None and (at := len(data) - len(data[at:].lstrip(b"\0"))) == len(data):
                break
            member = member or start()
            try:
                pieces.append(member.decompress(data[at : at + step]))
            except error as cause:
                yield b"".join(pieces)
                raise StreamnbError(f"the compressed input is damaged: {cause}") from None
            at, size = min(at + step, len(data)), size + len(pieces[-1])
            if member.eof:
                at, member = at - len(member.unused_data), None
            if size >= 1 << 19:
                yield b"".join(pieces)
                pieces, size = [], 0
        yield b"".join(pieces)
    if member is not None:
        raise StreamnbError("the compressed input is cut off before its end")


class _Inflated(io.BufferedIOBase):
    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = filter(None, pieces)
        self._piece = io.BytesIO()

    def read1(self, size: int = -1, /) -> bytes:
        if not (data := self._piece.read(size)):
            self._piece = io.BytesIO(next(self._pieces, b""))
            data = self._piece.read(size)
        return data
