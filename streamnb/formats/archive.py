"""Finished files: CSV, JSON lines, ARFF or Parquet; plain, gzip or zstd. All are told apart by content."""

from collections.abc import Iterator
from pathlib import Path
from typing import Self

from streamnb.formats.parsed import Bookmark, Hints, Parsed


class Archive:
    """A context manager that yields a file's records once, in bounded memory.

    A file that cannot be opened is a UsageError, and one that is damaged a StreamnbError.
    """

    # From ARFF, known once the archive is open: the last attribute, and each nominal attribute's values.
    default_label: str | None
    nominal: dict[str, list[str]]
    # The most rows in one batch. It may be lowered at any time.
    batch_rows: int

    def __init__(self, path: Path, hints: Hints, bookmark: Bookmark | None = None) -> None:
        """With the `bookmark` of a stretch from the same file, start just after that stretch."""
        raise NotImplementedError

    def __iter__(self) -> Iterator[Parsed]:
        raise NotImplementedError

    @property
    def progress(self) -> float:
        """The share of the file that has been read, from 0 to 1."""
        raise NotImplementedError

    def close(self) -> None:
        raise NotImplementedError

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
