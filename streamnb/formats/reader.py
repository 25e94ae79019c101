"""Bytes in, batches out, however the bytes are cut."""

from collections.abc import Iterator

from streamnb.formats.parsed import Bookmark, Hints, Parsed


class Reader:
    """Reads CSV, JSON lines or ARFF, told apart by content. Input that cannot be read at all is a StreamnbError.

    With a `bookmark`, feed it the input from byte `bookmark["offset"]` on.
    """

    def __init__(self, hints: Hints, bookmark: Bookmark | None = None) -> None:
        # The most rows in one batch. It may be lowered at any time.
        self.batch_rows = 8_192

    def feed(self, data: bytes) -> Iterator[Parsed]:
        """The records that `data` completes, in bounded batches. Exhaust it before the next call."""
        raise NotImplementedError

    def finish(self) -> Iterator[Parsed]:
        """What is left once the input has ended."""
        raise NotImplementedError
