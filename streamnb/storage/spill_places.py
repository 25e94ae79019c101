"""Where a job's segments go: with its state, or into a folder that lasts as long as it does."""

import contextlib
import fcntl
import os
import secrets
import shutil
import tempfile
import weakref
from collections.abc import Sequence
from pathlib import Path

import xxhash

from streamnb.core.errors import StreamnbError
from streamnb.storage.failures import explained
from streamnb.storage.segment_folder import SegmentFolder

_IN_STATE = "waiting"
_SCRATCH_PREFIX = "streamnb-spill-"
_SAVING, _LAST_SAVE, _SAVE_BEFORE = range(3)


def saved_segments_path(state: Path, recorded: str | None) -> Path:
    """`recorded` is a snapshot's `spill_folder`."""
    return state / _IN_STATE if recorded is None else Path(recorded)


class SavedSegments(SegmentFolder):
    """The segments of a state folder. It keeps those of the last two saves.

    They go under `root`, or else where they `were`.
    """

    def __init__(self, state: Path, root: Path | None, were: Path) -> None:
        self._state, root = state.resolve(), (root or were.parent).resolve()
        super().__init__(self._folder_under(root))
        self._were = were.resolve()
        self._synced: set[int] = set()

    @property
    def recorded(self) -> str | None:
        """What a snapshot needs to find them. A folder that holds its own can be moved."""
        return None if self.path.parent == self._state else str(self.path)

    def resume(self, names: Sequence[int], source: SegmentFolder | None = None) -> None:
        """Make these the last save's, bringing them over if they are elsewhere."""
        with explained(f"cannot move the waiting rows to {self.path}"):
            self.take_in(source or SegmentFolder(self._were), names)
        self.hold(_LAST_SAVE, names)

    def begin_save(self, names: Sequence[int]) -> None:
        """Call before the engine moves on from its snapshot."""
        self.hold(_SAVING, names)

    def sync(self) -> None:
        """Put the segments of the save in hand safely on disk."""
        names = set(self._held[_SAVING])
        if new := [self.file(name) for name in names - self._synced]:
            with explained(f"the last good save is kept, but no more can be saved in {self.path}"):
                for path in (*new, str(self.path), str(self.path.parent)):
                    _sync(path)
        self._synced = names
        # The snapshot may need the room that moved rows had. A copy of a state leaves the original's alone.
        if self._were != self.path and self._were == self._folder_under(self._were.parent):
            shutil.rmtree(self._were, ignore_errors=True)
            self._were = self.path

    def end_save(self) -> None:
        """Call once the snapshot is written."""
        self.hold(_SAVE_BEFORE, self._held.get(_LAST_SAVE, ()))
        self.hold(_LAST_SAVE, self._held[_SAVING])
        self.delete_unneeded()

    def _folder_under(self, root: Path) -> Path:
        own = f"streamnb-{xxhash.xxh3_64_hexdigest(os.fsencode(self._state))}"
        return root / (_IN_STATE if root == self._state else own)

    def _check_room(self, size: int) -> None:
        if self.recorded is not None:
            super()._check_room(size)

    def _write_failure(self, error: OSError) -> Exception:
        if self.recorded is not None:
            return super()._write_failure(error)
        # Saves would fail too, and to stop now loses no row.
        return StreamnbError(
            f"the last good save is kept, but no more can be saved in {self._state}: {error.strerror}."
            " Its waiting rows need room: free some, or give --spill or --spill-limit"
        )


class ScratchSegments(SegmentFolder):
    """A folder of its own under `root`, or else the system's temporary one. It goes when this object does.

    Segments that it lacks are read from `beside`, which it never changes.
    """

    def __init__(self, root: Path | None = None, beside: Path | None = None) -> None:
        super().__init__((root or _temporary_folder()) / f"{_SCRATCH_PREFIX}{secrets.token_hex(8)}")
        self._beside = None if beside is None else SegmentFolder(beside)
        self._made = False
        self._cleanup = contextlib.ExitStack()
        self.close = weakref.finalize(self, _clean_up, self._cleanup, os.getpid())

    def source_of(self, name: int) -> str:
        own = self.file(name)
        return own if self._beside is None or os.path.exists(own) else self._beside.file(name)

    def _make(self) -> None:
        if not self._made:
            _remove_abandoned(self.path.parent)
            super()._make()
            # The system drops the lock when we die, which tells the next job to clear up.
            descriptor = os.open(self.path, os.O_RDONLY)
            self._cleanup.callback(os.close, descriptor)
            self._cleanup.callback(shutil.rmtree, self.path, ignore_errors=True)
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            self._made = True


def _temporary_folder() -> Path:
    try:
        return Path(tempfile.gettempdir())
    except FileNotFoundError:
        return Path("/tmp")  # for the warning to name


def _clean_up(cleanup: contextlib.ExitStack, owner: int) -> None:
    if os.getpid() == owner:
        cleanup.close()


def _remove_abandoned(root: Path) -> None:
    for path in root.glob(f"{_SCRATCH_PREFIX}*"):
        with contextlib.suppress(OSError), contextlib.ExitStack() as stack:
            # An empty one may be about to be locked.
            if any(path.iterdir()):
                descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
                stack.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                shutil.rmtree(path)


def _sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
