"""Snapshots as bytes: versioned, checksummed, compressed, and free of anything that runs when loaded.

After the magic word, the format number and the checksum comes one zstd frame. It holds the length of a JSON
index, the index, and then the arrays. An entry of the index is named `SECTION/FIELD`.
"""

import json
import math
import struct
from collections.abc import Iterable
from typing import Any

import numpy as np
import xxhash
import zstandard
from numpy.typing import NDArray

from streamnb.core.errors import StreamnbError
from streamnb.core.saved import SavedSection, Snapshot
from streamnb.storage.migrations.upgrades import EARLIER_FORMATS, upgrade
from streamnb.telemetry.version import VERSION

FORMAT = 2

_MAGIC = b"streamnb"
_HEAD = struct.Struct("<8sIQ")
_LENGTH = struct.Struct("<Q")
# Small pieces fit the gaps that others have left in the heap.
_PIECE_BYTES = 1 << 18

# A snapshot that no longer shares anything with its owner.
Frozen = list[NDArray[np.uint8]]


class DamagedStateError(StreamnbError):
    """The bytes are not what was written."""


def encode_snapshot(snapshot: Snapshot) -> bytes:
    """It copies no array, so the snapshot's owner must stand still until it returns."""
    return pack(_parts(snapshot))


def encode_in_pieces(snapshot: Snapshot) -> list[bytes]:
    """As `encode_snapshot`, without the time and memory that joining them takes."""
    return _pieces(_parts(snapshot))


def freeze(snapshot: Snapshot) -> Frozen:
    """A copy for `pack`. This costs the owner a shorter pause than `encode_snapshot`, and more memory."""
    return [part.copy() for part in _parts(snapshot)]


def _parts(snapshot: Snapshot) -> list[NDArray[np.uint8]]:
    sections = snapshot.sections.items()
    entries = {f"{name}/{field}": value for name, saved in sections for field, value in saved.fields.items()}
    arrays = {name: value for name, value in entries.items() if isinstance(value, np.ndarray)}
    index = json.dumps(
        {
            "release": VERSION,
            "versions": {name: saved.version for name, saved in sections},
            "values": {name: value for name, value in entries.items() if name not in arrays},
            "arrays": {name: (array.dtype.str, array.shape) for name, array in arrays.items()},
        }
    ).encode()
    head = np.frombuffer(_LENGTH.pack(len(index)) + index, np.uint8)
    return [head, *(array.ravel().view(np.uint8) for array in arrays.values())]


def pack(frozen: Frozen) -> bytes:
    return b"".join(_pieces(frozen))


def _pieces(frozen: Frozen) -> list[bytes]:
    compressor = zstandard.ZstdCompressor(level=-1).compressobj()
    slices = (part[at : at + _PIECE_BYTES] for part in frozen for at in range(0, len(part), _PIECE_BYTES))
    body = [*(compressor.compress(each.data) for each in slices), compressor.flush()]
    return [_HEAD.pack(_MAGIC, FORMAT, _checksum(FORMAT, body)), *body]


def _checksum(version: int, body: Iterable[bytes | memoryview]) -> int:
    """It covers the format number, so that damage to that does not pass for another format."""
    checksum = xxhash.xxh3_64(seed=version ^ 1)
    for piece in body:
        checksum.update(piece)
    return checksum.intdigest()


def decode_snapshot(data: bytes) -> Snapshot:
    """An earlier release's is migrated. Raises DamagedStateError, or StreamnbError for a newer format."""
    if len(data) < _HEAD.size or not data.startswith(_MAGIC):
        raise DamagedStateError("it does not begin as a streamnb state does")
    _, version, checksum = _HEAD.unpack_from(data)
    body = memoryview(data)[_HEAD.size :]
    if _checksum(version, [body]) != checksum:
        raise DamagedStateError("its checksum is wrong")
    if version != FORMAT and version not in EARLIER_FORMATS:
        raise StreamnbError(
            f"the state was saved by a newer streamnb: it has format {version}, and this streamnb"
            f" reads up to format {FORMAT}. Upgrade to open it"
        )
    index, entries = _unpack(body)
    snapshot = _sections(index, entries) if version == FORMAT else EARLIER_FORMATS[version](entries)
    upgrade(snapshot)
    return snapshot


def _sections(index: dict[str, Any], entries: dict[str, Any]) -> Snapshot:
    sections = {name: SavedSection(version, {}) for name, version in index["versions"].items()}
    for entry, value in entries.items():
        name, field = entry.split("/")
        sections[name].fields[field] = value
    return Snapshot(sections, index["release"])


def _unpack(body: memoryview) -> tuple[dict[str, Any], dict[str, Any]]:
    """The index, and every entry that it names."""
    with zstandard.ZstdDecompressor().stream_reader(body) as stream:
        (length,) = _LENGTH.unpack(stream.read(_LENGTH.size))
        index = json.loads(stream.read(length))
        entries = dict(index["values"])
        for name, (dtype, shape) in index["arrays"].items():
            # Viewing bytes, rather than filling a typed array, rules out arrays of Python objects.
            raw = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize, np.uint8)
            if len(raw):
                stream.readinto(raw.data)
            entries[name] = raw.view(dtype).reshape(shape)
    return index, entries
