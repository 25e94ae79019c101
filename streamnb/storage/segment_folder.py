"""Segments of waiting rows, as the files of a folder."""

import contextlib
import errno
import os
import shutil
import threading
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
import xxhash
from numba import types

from streamnb.core.kernel import kernel
from streamnb.core.state import Bytes, Longs
from streamnb.engine.late_labels.segments import LostSegmentError, NoRoomError, SegmentFiles

_SUFFIX = ".rows"
# So much of a disk is left to others, or a twentieth of a small one.
_RESERVED_BYTES = 256 << 20
_pread = types.ExternalFunction("pread", types.intp(types.intc, types.uintp, types.uintp, types.int64))


class SegmentFolder(SegmentFiles):
    """It deletes each segment once neither the engine nor a holder needs it. One thread at a time writes.

    The folder is made when it is first written to.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self.transfers = 0  # whole segments, read or written
        self._lock = threading.Lock()
        self._in_use: list[int] = []
        self._held: dict[Hashable, list[int]] = {}

    def file(self, name: int) -> str:
        return f"{self.path}/{name:016x}{_SUFFIX}"

    def source_of(self, name: int) -> str:
        """The file to read."""
        return self.file(name)

    def write(self, parts: Sequence[memoryview]) -> int:
        name = _name_of(parts)
        self.transfers += 1
        try:
            with self._new_file(name) as unfinished:
                if unfinished is not None:
                    self._check_room(sum(part.nbytes for part in parts))
                    with unfinished.open("wb") as file:
                        file.writelines(parts)
        except OSError as error:
            raise self._write_failure(error) from error
        return name

    def take_in(self, source: "SegmentFolder", names: Iterable[int]) -> None:
        """Bring these over from another folder. Raises `LostSegmentError` or OSError."""
        for name in names:
            original = source.source_of(name)
            # The user may have moved the folder.
            original = original if os.path.exists(original) else self.file(name)
            if not os.path.exists(original):
                raise _lost(source.source_of(name), "it is missing; if it was moved, give --spill")
            if os.path.exists(self.file(name)) and os.path.samefile(original, self.file(name)):
                self._in_use.append(name)
                continue
            with self._new_file(name) as unfinished:
                if unfinished is not None:
                    try:
                        unfinished.hardlink_to(original)
                    except OSError:
                        shutil.copyfile(original, unfinished)

    def read(self, name: int) -> bytes:
        file = self.source_of(name)
        self.transfers += 1
        try:
            data = Path(file).read_bytes()
        except OSError as error:
            raise _lost(file, error.strerror) from error
        if _name_of([memoryview(data)]) != name:
            raise _lost(file, "its checksum is wrong")
        return data

    def read_ranges(self, name: int, starts: Longs, sizes: Longs, into: Bytes) -> None:
        file = self.source_of(name)
        try:
            descriptor = os.open(file, os.O_RDONLY)
        except OSError as error:
            raise _lost(file, error.strerror) from error
        try:
            if not _read_ranges(descriptor, starts, sizes, into):
                raise _lost(file, "a read fell short")
        finally:
            os.close(descriptor)

    def keep(self, names: Sequence[int]) -> None:
        self._in_use = list(names)
        self.delete_unneeded()

    def hold(self, holder: Hashable, names: Sequence[int] | None = None) -> list[int]:
        """Keep these, or else those now in use, in place of what the holder had. Returns them."""
        with self._lock:
            self._held[holder] = held = list(self._in_use if names is None else names)
            return held

    def delete_unneeded(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            needed = set(map(self.file, self._needed()))
            for path in self.path.glob(f"*{_SUFFIX}"):
                if str(path) not in needed:
                    path.unlink()

    def _needed(self) -> set[int]:
        return set(self._in_use).union(*self._held.values())

    def _make(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)

    def _check_room(self, size: int) -> None:
        disk = shutil.disk_usage(self.path)
        if disk.free - size < min(_RESERVED_BYTES, disk.total // 20):
            raise OSError(errno.ENOSPC, "the disk is nearly full")

    def _write_failure(self, error: OSError) -> Exception:
        return NoRoomError(f"they cannot be written to {self.path.parent} ({error.strerror})")

    @contextlib.contextmanager
    def _new_file(self, name: int) -> Iterator[Path | None]:
        """It takes its name once it is whole. None if it is there already, and a save may count on it."""
        self._make()
        with self._lock:
            if name in self._needed() and os.path.exists(self.file(name)):
                self._in_use.append(name)
                unfinished = None
            else:
                unfinished = self.path / "writing.tmp"
        if unfinished is None:
            yield None
            return
        try:
            unfinished.unlink(missing_ok=True)
            yield unfinished
            with self._lock:
                unfinished.replace(self.file(name))
                self._in_use.append(name)
        finally:
            unfinished.unlink(missing_ok=True)


def _name_of(parts: Sequence[memoryview]) -> int:
    checksum = xxhash.xxh3_64()
    for part in parts:
        checksum.update(part)
    return checksum.intdigest() >> 1


def _lost(file: str, reason: str | None) -> LostSegmentError:
    return LostSegmentError(f"cannot read the waiting rows in {file}: {reason}")


@kernel
def _read_ranges(descriptor: int, starts: Longs, sizes: Longs, into: Bytes) -> bool:
    """Ranges that touch are read as one."""
    place = filled = 0
    while place < len(starts):
        start, size = starts[place], sizes[place]
        place += 1
        while place < len(starts) and starts[place] == start + size:
            size, place = size + sizes[place], place + 1
        if not 0 <= size <= len(into) - filled:
            return False
        if _pread(descriptor, into.ctypes.data + np.uint64(filled), size, start) != size:
            return False
        filled += size
    return True
