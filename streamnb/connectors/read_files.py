"""Which files a state has read, and how far. Files are recognised by their content."""

import logging
import os
from dataclasses import dataclass, replace
from pathlib import Path

import xxhash

from streamnb.connectors.delivery import Position
from streamnb.core import limits
from streamnb.formats.parsed import Bookmark

log = logging.getLogger("streamnb")


@dataclass(frozen=True)
class Reading:
    """One file, and the progress through it."""

    path: str
    size: int = 0
    digest: str = ""
    # Changes whenever the file does. While it stays the same, the content need not be read to be recognised.
    stamp: str = ""
    # Empty if the model learned from the file. If it only predicted, where the predictions went.
    scored_into: str = ""

    first_position: int = 0
    bookmark: Bookmark | None = None
    # Records after the bookmark and before this position have been consumed too.
    skip_to: int = 0
    finished: bool = False
    # The bookmark before the last record, if that had no line end.
    last_record: Bookmark | None = None

    @property
    def begun(self) -> bool:
        return bool(self.bookmark or self.skip_to)

    @property
    def records(self) -> int:
        """How many lie before the bookmark."""
        return int(self.bookmark["position"]) - self.first_position if self.bookmark else 0


@dataclass(frozen=True)
class Plan:
    readings: list[Reading]  # one for each file of the job
    others: list[Reading]  # files of earlier jobs
    carries_on: bool


def plan_readings(paths: list[Path], known_files: list[Reading], scored_into: str) -> Plan:
    """Match each file with what is known of it. No entry is matched twice."""
    # Once the model learns, predictions that it made before are no reason to skip a file.
    others = [entry for entry in known_files if scored_into or not entry.scored_into]
    readings, resumed = [], []
    for path in paths:
        candidates = [entry for entry in others if entry.scored_into == scored_into]
        reading, known = _recognise(path, candidates)
        if known is not None:
            others.remove(known)
        readings.append(replace(reading, scored_into=scored_into))
        if not reading.finished:
            resumed.append(known is not None and not known.finished)
    return Plan(readings, others[-limits.REMEMBERED_FILES :], any(resumed[:1]))


def _recognise(path: Path, known_files: list[Reading]) -> tuple[Reading, Reading | None]:
    """Where to start in the file, and the entry that says so."""
    name, status = str(path.resolve()), path.stat()
    stamp = f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
    here = [entry for entry in known_files if entry.path == name]
    digests = {entry.size: entry.digest for entry in here if entry.stamp == stamp} or _prefix_digests(
        path, {status.st_size, *(entry.size for entry in here if 0 < entry.size < status.st_size)}
    )
    fresh = Reading(name, status.st_size, digests[status.st_size], stamp)

    # A file under another name must be the same throughout. Under the same name, it may have grown.
    same = [entry for entry in here + known_files if entry.digest == fresh.digest]
    grown = [entry for entry in here if digests.get(entry.size) == entry.digest]
    known = same[0] if same else max(grown, key=lambda entry: entry.size, default=None)
    if known is None:
        if here and not here[-1].finished and here[-1].begun:
            log.warning("%s has changed since it was left half done, so it is read from its start", path)
        return fresh, None
    finished = known.finished and known.size == fresh.size
    if finished:
        alias = "" if known.path == name else f" (as {known.path})"
        log.warning("skipping %s: this state has already been through all of it%s", path, alias)
    elif known.finished:
        log.info("%s has grown; reading what was added", path)
    elif known.begun:
        log.info("resuming %s where it was left", path)
    reading = replace(known, path=name, size=fresh.size, digest=fresh.digest, stamp=stamp, finished=finished)
    return reading if finished else _at_whole_record(reading), known


def _at_whole_record(reading: Reading) -> Reading:
    """A file that has grown may have gone on with its last record, or with its header."""
    if reading.last_record and reading.bookmark:
        with Path(reading.path).open("rb") as file:
            if os.pread(file.fileno(), 1, reading.bookmark["offset"]) not in b"\r\n":
                log.warning("the last record of %s was half written, and is read again", reading.path)
                reading = replace(reading, bookmark=reading.last_record, skip_to=0, last_record=None)
    return reading if reading.records else replace(reading, bookmark=None)


def rewound(position: Position, path: str, scored_into: str, bookmark: Bookmark, finished: bool) -> Position:
    """A `FileSource`'s position, with a finished file put back to a bookmark."""
    back = {"bookmark": bookmark, "skip_to": 0, "last_record": None, "finished": finished}
    files = list(position.get("files", ()))
    for index in reversed(range(len(files))):
        reading = Reading(**files[index])
        if (reading.path, reading.scored_into) == (path, scored_into):
            files[index] = files[index] | (back if reading.finished else {})
            break
    return {"files": files}


def _prefix_digests(path: Path, sizes: set[int]) -> dict[int, str]:
    digests, digest = {}, xxhash.xxh3_128()
    with path.open("rb", buffering=0) as file:
        for size in sorted(sizes):
            while block := os.read(file.fileno(), min(1 << 18, size - file.tell())):
                digest.update(block)
            digests[size] = digest.hexdigest()
    return digests
