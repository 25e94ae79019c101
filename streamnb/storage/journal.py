"""An append-only file of checksummed entries: what was consumed since a snapshot."""

import json
import struct
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

import xxhash

from streamnb.storage.codec import DamagedStateError

# The sizes of the notes and of the payload, a checksum of those two numbers, and one of the content.
_SIZES = struct.Struct("<II")
_HEAD = struct.Struct("<8sQQ")


class Entry(NamedTuple):
    notes: dict[str, Any]
    payload: bytes


def append_entry(file: BinaryIO, entry: Entry) -> None:
    """Once this returns, the entry survives the death of the process."""
    notes = json.dumps(entry.notes).encode()
    sizes = _SIZES.pack(len(notes), len(entry.payload))
    file.write(_HEAD.pack(sizes, xxhash.xxh3_64_intdigest(sizes), _checksum(notes, entry.payload)) + notes)
    file.write(entry.payload)
    file.flush()


def read_entries(file: BinaryIO) -> Iterator[Entry]:
    """A kill may have cut the last entry short. It is left out: none of its predictions was written."""
    while len(head := file.read(_HEAD.size)) == _HEAD.size:
        sizes, sizes_checksum, checksum = _HEAD.unpack(head)
        if xxhash.xxh3_64_intdigest(sizes) != sizes_checksum:
            raise DamagedStateError(f"{file.name} is damaged")
        notes_size, payload_size = _SIZES.unpack(sizes)
        notes, payload = file.read(notes_size), file.read(payload_size)
        if len(notes) + len(payload) < notes_size + payload_size:
            return
        if _checksum(notes, payload) != checksum:
            raise DamagedStateError(f"{file.name} is damaged")
        yield Entry(json.loads(notes), payload)


def _checksum(notes: bytes, payload: bytes) -> int:
    return xxhash.xxh3_64_intdigest(payload, xxhash.xxh3_64_intdigest(notes))
