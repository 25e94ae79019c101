"""A regular file as output. With saved state it is continued, and nothing in it is lost."""

import itertools
import logging
import os
from pathlib import Path

import xxhash

from streamnb.connectors.base import Lines
from streamnb.connectors.call_thread import CallThread
from streamnb.connectors.delivery import Position
from streamnb.core import limits
from streamnb.core.errors import StreamnbError, UsageError
from streamnb.storage.failures import explained

# A file is recognised by its length at the save, and a digest of so many bytes before that point.
_TAIL_BYTES = 1 << 16
_SMALL_WRITE = 4096

log = logging.getLogger("streamnb")


class FileSink:
    """Without `remember` it replaces the file, as a shell would, though not before the first write or flush.

    With `whole`, it refuses to carry on with a half-done job whose earlier lines are gone.
    """

    def __init__(self, path: Path, header: bytes = b"", remember: bool = False, whole: bool = False) -> None:
        self._path = path.resolve()
        self._header = header
        self._remember = remember
        self._whole = whole
        self._known: dict[str, tuple[int, str]] = {}
        self._length_taken_back: int | None = None
        self._descriptor = -1
        self._to_replace = not remember
        self._thread = CallThread("write")
        self._flusher = CallThread("flush")

    async def open(self, saved: Position, rewind: bool) -> bool:
        self._known = dict(list(saved.get("files", {}).items())[-limits.REMEMBERED_FILES :])
        self._length_taken_back = saved.get("taken_back")
        with explained(f"cannot write to {self._path}", UsageError):
            return await self._thread.run(self._open, self._known.pop(str(self._path), None), rewind)

    async def write(self, lines: Lines) -> None:
        if len(lines.data) <= _SMALL_WRITE:
            self._append(lines.data)
        else:
            await self._thread.run(self._append, lines.data)

    def position(self) -> Position:
        length = os.fstat(self._descriptor).st_size
        files = {**self._known, str(self._path): (length, _tail_digest(self._descriptor, length))}
        return {"files": files, "taken_back": None}

    async def flush(self) -> None:
        self._append(b"")
        if self._remember:
            with explained(f"cannot write to {self._path}"):
                await self._flusher.run(os.fsync, self._descriptor)

    def stop(self) -> None:
        pass

    async def close(self) -> None:
        if self._descriptor >= 0:
            await self._thread.run(os.close, self._descriptor)
        self._thread.close()
        self._flusher.close()

    def _open(self, saved: tuple[int, str] | None, rewind: bool) -> bool:
        keep = self._length_to_keep(saved, rewind) if self._remember else None
        if keep is None and self._remember:
            if rewind and self._whole and saved is not None and saved[0] > len(self._header):
                if self._header and self._is_intact(saved):
                    raise UsageError(
                        f"--positive would change the columns of {self._path}, which is half written. "
                        "Finish the job as it began, or name another file to get the remaining lines there"
                    )
                raise StreamnbError(
                    f"{self._path} has lost or changed lines that this half-done job wrote before. "
                    "Put it back, or name another file to get the remaining lines there"
                )
            self._move_aside()
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o666)
        if self._remember:
            os.ftruncate(self._descriptor, keep or 0)
            self._append(b"" if keep else self._header)
        return rewind and keep is not None

    def _length_to_keep(self, saved: tuple[int, str] | None, rewind: bool) -> int | None:
        """None unless the file is as the state left it, give or take lines that are about to come again."""
        if saved is None or not self._is_intact(saved, self._header):
            return None
        as_left = self._path.stat().st_size in (saved[0], self._length_taken_back)
        return saved[0] if rewind or as_left else None

    def _is_intact(self, saved: tuple[int, str], header: bytes = b"") -> bool:
        if not self._path.exists():
            return False
        length, digest = saved
        with self._path.open("rb") as file:
            return _tail_digest(file.fileno(), length) == digest and file.read(len(header)) == header

    def _move_aside(self) -> None:
        size = self._path.stat().st_size if self._path.exists() else 0
        if size and (size != len(self._header) or self._path.read_bytes() != self._header):
            names = (self._path.with_stem(f"{self._path.stem}.old-{count}") for count in itertools.count(1))
            aside = self._path.rename(next(name for name in names if not os.path.lexists(name)))
            log.warning(
                "%s held lines that this state cannot continue; they are now in %s", self._path, aside
            )

    def _append(self, data: bytes) -> None:
        with explained(f"cannot write to {self._path}"):
            if self._to_replace:
                if os.fstat(self._descriptor).st_size:
                    log.info("replacing %s", self._path)
                    os.ftruncate(self._descriptor, 0)
                data, self._to_replace = self._header + data, False
            rest = memoryview(data)
            while rest:
                rest = rest[os.write(self._descriptor, rest) :]


def taken_back(saved: Position, path: Path, before: Position, after: Position) -> Position:
    """Makes a sink drop the lines between two of its positions as it opens, if they are still its last."""
    name = str(path.resolve())
    ends = [position.get("files", {}).get(name) for position in (saved, after)]
    if ends[0] is None or ends[0] != ends[1]:
        return {}
    files = saved["files"] | {name: before["files"][name]}
    return {"files": files, "taken_back": saved.get("taken_back") or ends[0][0]}


def _tail_digest(descriptor: int, length: int) -> str:
    start = max(0, length - _TAIL_BYTES)
    return xxhash.xxh3_64_hexdigest(os.pread(descriptor, length - start, start))
