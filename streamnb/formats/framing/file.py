"""Finished files: CSV, JSON lines, ARFF or Parquet; plain, gzip or zstd. All are told apart by content."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Self

from streamnb.core.errors import StreamnbError, UsageError
from streamnb.formats.decoders.scan import WINDOW_BYTES
from streamnb.formats.framing.compression import decompressed
from streamnb.formats.framing.detection import PARQUET_MAGIC
from streamnb.formats.framing.stream import StreamReader
from streamnb.formats.parsed import BATCH_ROWS, Bookmark, Hints, Parsed

if TYPE_CHECKING:
    from streamnb.formats.framing.parquet import ParquetFile


def _read_text(reader: StreamReader, chunks: Iterator[bytes]) -> Iterator[Parsed]:
    """The records that have their line ends."""
    while True:
        try:
            chunk = next(chunks, None)
        except StreamnbError:
            # The whole records before the damage are still good.
            yield from reader.feed(b"")
            raise
        if chunk is None:
            break
        yield from reader.feed(chunk, more_at_hand=True)
    yield from reader.feed(b"")


class FileReader:
    """A context manager that yields a file's records once, in bounded memory.

    A file that cannot be opened is a UsageError, and one that is damaged a StreamnbError.
    """

    def __init__(
        self, path: Path, hints: Hints, bookmark: Bookmark | None = None, first_position: int = 0
    ) -> None:
        """With the `bookmark` of a batch from the same file, start just after that batch."""
        # The most rows in one batch. It may be lowered at any time.
        self.batch_rows = BATCH_ROWS
        # From ARFF: the last attribute, and each nominal attribute's values.
        self.default_label: str | None = None
        self.nominal: Mapping[str, list[str]] = {}
        # Set before the last batch of a plain file, if no line end closes that: where it starts, its text.
        self.unterminated: tuple[Bookmark, bytes] | None = None
        self._path = path
        self._parquet: ParquetFile | None = None
        with contextlib.ExitStack() as self._resources:
            try:
                self._file = self._resources.enter_context(path.open("rb"))
            except OSError as error:
                raise UsageError(f"cannot read {path}: {error.strerror}") from error
            with self._named_errors():
                self._batches = self._open(hints, bookmark, first_position)
            self._resources = self._resources.pop_all()

    def _open(self, hints: Hints, bookmark: Bookmark | None, first_position: int) -> Iterator[Parsed]:
        stream = decompressed(self._file)
        in_place = stream is self._file and self._file.seekable()
        chunks = iter(lambda: stream.read1(WINDOW_BYTES), b"")
        head = next(chunks, b"")
        if head.startswith(PARQUET_MAGIC):
            from streamnb.formats.framing.parquet import ParquetFile

            path = self._path if in_place else self._spool(chain([head], chunks))
            self._parquet = ParquetFile(path, hints, bookmark, first_position)
            return self._parquet.read(lambda: self.batch_rows)

        offset = bookmark["offset"] if bookmark else 0
        if in_place and offset > len(head):
            self._file.seek(offset)
            head, offset = b"", 0
        while offset > len(head) > 0:
            head, offset = next(chunks, b""), offset - len(head)
        reader = StreamReader(hints, bookmark, first_position)
        chunks = chain([head[offset:]], chunks)
        scanner = reader.read_header(chunks)
        self.default_label, self.nominal = scanner.default_label, scanner.nominal
        return self._read(reader, chain([b""], chunks), in_place)

    def _spool(self, chunks: Iterator[bytes]) -> Path:
        """Parquet is read from its end, so it must first be a plain file."""
        path = Path(self._resources.enter_context(tempfile.TemporaryDirectory()), "spooled.parquet")
        with path.open("wb") as file:
            file.writelines(chunks)
        return path

    def _read(self, reader: StreamReader, chunks: Iterator[bytes], plain: bool) -> Iterator[Parsed]:
        reader.batch_rows = self.batch_rows
        for parsed in _read_text(reader, chunks):
            yield parsed
            reader.batch_rows = self.batch_rows
        rest, batches = reader.unterminated(), list(reader.finish())
        if plain and len(batches) == 1 and (batches[0].batch.rows or batches[0].rejects):
            self.unterminated = rest
        yield from batches

    @contextlib.contextmanager
    def _named_errors(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise StreamnbError(f"cannot read {self._path}: {error.strerror or error}") from error
        except StreamnbError as error:
            raise StreamnbError(f"{self._path}: {error}") from error

    def __iter__(self) -> Iterator[Parsed]:
        with self._named_errors():
            yield from self._batches

    @property
    def progress(self) -> float:
        """The share of the file that has been read, from 0 to 1. A pipe has no known end, and stays at 0."""
        if self._parquet:
            return self._parquet.progress
        size = os.fstat(self._file.fileno()).st_size
        return min(self._file.tell() / size, 1.0) if size and self._file.seekable() else 0.0

    def close(self) -> None:
        self._resources.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
