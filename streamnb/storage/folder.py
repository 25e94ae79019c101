"""The `--state` folder: numbered snapshots, each with a journal of what followed it."""

import contextlib
import fcntl
import logging
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, Self

from streamnb.core.errors import StreamnbError, UsageError
from streamnb.core.saved import Snapshot
from streamnb.storage.codec import DamagedStateError, decode_snapshot
from streamnb.storage.failures import explained
from streamnb.storage.journal import Entry, append_entry, read_entries

_NAME = re.compile(r"(snapshot|journal)-([0-9]{10})")
_UNFINISHED = "saving.tmp"
_LONG_JOURNAL_BYTES = 16 << 20
_LONG_JOURNAL_SNAPSHOTS = 32

log = logging.getLogger("streamnb")


@dataclass(frozen=True)
class Save:
    """The newest good snapshot, and the journals that follow it."""

    number: int
    snapshot: Snapshot
    journals: list[BinaryIO]

    @property
    def journalled(self) -> bool:
        return bool(self.journals)

    def entries(self) -> Iterator[Entry]:
        try:
            for journal in self.journals:
                journal.seek(0)
                yield from read_entries(journal)
        except DamagedStateError as error:
            log.warning("%s; the model goes on without the records that it held from there on", error)


@contextlib.contextmanager
def last_save(folder: Path) -> Iterator[Save | None]:
    """None if nothing was ever saved there. It changes nothing and takes no lock, so a job may be running."""
    with contextlib.ExitStack() as stack:
        with explained(f"cannot read the state in {folder}"):
            save = _newest_good(folder, _open_all(folder, stack))
        yield save


def _open_all(folder: Path, stack: contextlib.ExitStack) -> dict[tuple[str, int], BinaryIO]:
    while True:
        listed = _list(folder)
        try:
            return {key: stack.enter_context(path.open("rb")) for key, path in listed.items()}
        except FileNotFoundError:
            # A running job deletes old files as it saves.
            if _list(folder) == listed:
                raise


def _newest_good(folder: Path, files: dict[tuple[str, int], BinaryIO]) -> Save | None:
    if not files:
        return None
    faults = []
    for number in sorted((number for kind, number in files if kind == "snapshot"), reverse=True):
        file = files["snapshot", number]
        try:
            snapshot = decode_snapshot(file.read())
        except DamagedStateError as error:
            faults.append(f"{file.name} is damaged ({error})")
            continue
        for fault in faults:
            log.warning("%s; using the save before it", fault)
        journals = [files[kind, later] for kind, later in files if kind == "journal" and later >= number]
        return Save(number, snapshot, journals)
    raise StreamnbError(
        f"{'; '.join(faults) or f'{folder} holds a journal but no snapshot'}. "
        f"Restore {folder} from a backup, or move it away to start afresh"
    )


def _list(folder: Path) -> dict[tuple[str, int], Path]:
    matches = map(_NAME.fullmatch, sorted(os.listdir(folder)))
    return {(match[1], int(match[2])): folder / match[0] for match in matches if match}


class StateFolder:
    """A folder that this process alone may write to, until it leaves the `with` block.

    One thread may call `next_number` and `journal` while another calls `write`.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        try:
            path.mkdir(parents=True, exist_ok=True)
            self._descriptor = os.open(path, os.O_RDONLY)
        except OSError as error:
            reason = "it is not a folder" if isinstance(error, FileExistsError) else error.strerror
            raise UsageError(f"cannot keep state in {path}: {reason}") from error
        try:
            # The system drops this lock when its holder dies, and it needs no file in the folder.
            fcntl.flock(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            os.close(self._descriptor)
            reason = "another process is using it" if isinstance(error, BlockingIOError) else error.strerror
            raise StreamnbError(f"cannot lock the state in {path}: {reason}") from error
        self._number = max((number for _, number in _list(path)), default=0)
        # The snapshot to keep beside the next one.
        self.last_good = self._number
        self._journal: BinaryIO | None = None
        self._journalled_bytes = self._snapshot_bytes = 0
        self._failure = f"the last good save is kept, but no more can be saved in {path}"

    @property
    def journal_is_long(self) -> bool:
        """Whether a save would cost little beside it. Short journals are quicker to write."""
        return self._journalled_bytes > max(
            _LONG_JOURNAL_BYTES, _LONG_JOURNAL_SNAPSHOTS * self._snapshot_bytes
        )

    def next_number(self) -> int:
        """Call as a snapshot is taken: what is journalled from now on follows it."""
        self._close_journal()
        self._number, self._journalled_bytes = self._number + 1, 0
        return self._number

    def journal(self, entry: Entry) -> None:
        with explained(self._failure):
            if self._journal is None:
                self._journal = (self.path / f"journal-{self._number:010}").open("xb")
            append_entry(self._journal, entry)
        self._journalled_bytes += len(entry.payload)

    def write(self, number: int, *pieces: bytes) -> None:
        """Save atomically, then delete what is older than the save before."""
        unfinished = self.path / _UNFINISHED
        with explained(self._failure):
            try:
                with unfinished.open("wb") as file:
                    file.writelines(pieces)
                    file.flush()
                    os.fsync(file.fileno())
                unfinished.replace(self.path / f"snapshot-{number:010}")
            finally:
                unfinished.unlink(missing_ok=True)
            os.fsync(self._descriptor)
            # Snapshots go first, so that none is ever left without its journal.
            for (_, older), path in reversed(_list(self.path).items()):
                if older < self.last_good:
                    path.unlink()
        self.last_good, self._snapshot_bytes = number, sum(map(len, pieces))

    def _close_journal(self) -> None:
        if self._journal is not None:
            # Only an entry whose failure was reported can still be waiting to be written.
            with contextlib.suppress(OSError):
                self._journal.close()
            self._journal = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_journal()
        os.close(self._descriptor)
