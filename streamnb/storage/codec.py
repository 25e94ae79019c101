"""Snapshots as bytes: versioned, checksummed, compressed, and free of anything that runs when loaded.

After the magic word, the format number and the checksum comes one zstd frame. It holds the length of a JSON
index, the index, and then the arrays. Tables are mostly empty, so only blocks that hold something are kept.
"""

import json
import math
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import xxhash
import zstandard
from numpy.typing import NDArray

from streamnb.core.errors import StreamnbError
from streamnb.core.saved import Snapshot

FORMAT = 1

_MAGIC = b"streamnb"
_HEAD = struct.Struct("<8sIQ")
_LENGTH = struct.Struct("<Q")
_BLOCK = 4096

# A snapshot that no longer shares anything with its owner.
Frozen = list[memoryview]


class DamagedStateError(StreamnbError):
    """The bytes are not what was written."""


def encode_snapshot(snapshot: Snapshot) -> bytes:
    return pack(freeze(snapshot))


def freeze(snapshot: Snapshot) -> Frozen:
    """The quick half of encoding. Once it returns, the snapshot's owner may move on."""
    arrays = {name: value for name, value in snapshot.items() if isinstance(value, np.ndarray)}
    index = json.dumps(
        {
            "values": {name: value for name, value in snapshot.items() if name not in arrays},
            "arrays": {name: (array.dtype.str, array.shape) for name, array in arrays.items()},
        }
    ).encode()
    parts = [memoryview(_LENGTH.pack(len(index)) + index)]
    for array in arrays.values():
        blocks, rest = _split(np.ascontiguousarray(array))
        used = blocks.max(axis=1) > 0
        parts += used.data, blocks[used].reshape(-1).data, rest.copy().data
    return parts


def pack(frozen: Frozen) -> bytes:
    """The slow half of encoding, for any thread."""
    compressor = zstandard.ZstdCompressor(level=-1).compressobj()
    body = [*map(compressor.compress, frozen), compressor.flush()]
    checksum = xxhash.xxh3_64()
    for piece in body:
        checksum.update(piece)
    return b"".join((_HEAD.pack(_MAGIC, FORMAT, checksum.intdigest()), *body))


def decode_snapshot(data: bytes) -> Snapshot:
    """Raises DamagedStateError, or StreamnbError for a format that this version does not know."""
    if len(data) < _HEAD.size or not data.startswith(_MAGIC):
        raise DamagedStateError("it does not begin as a streamnb state does")
    _, version, checksum = _HEAD.unpack_from(data)
    if version != FORMAT:
        raise StreamnbError(f"the state has format {version}, and this streamnb reads format {FORMAT}")
    body = memoryview(data)[_HEAD.size :]
    if xxhash.xxh3_64_intdigest(body) != checksum:
        raise DamagedStateError("its checksum is wrong")
    with zstandard.ZstdDecompressor().stream_reader(body) as stream:
        (length,) = _LENGTH.unpack(stream.read(_LENGTH.size))
        index = json.loads(stream.read(length))
        return dict(index["values"], **dict(_read_arrays(stream, index["arrays"])))


def _read_arrays(
    stream: zstandard.ZstdDecompressionReader, layouts: dict[str, tuple[str, list[int]]]
) -> Iterator[tuple[str, NDArray[Any]]]:
    for name, (dtype, shape) in layouts.items():
        # Viewing bytes, rather than filling a typed array, rules out arrays of Python objects.
        raw = np.zeros(math.prod(shape) * np.dtype(dtype).itemsize, np.uint8)
        blocks, rest = _split(raw)
        used = np.frombuffer(stream.read(len(blocks)), np.bool_)
        content = stream.read(int(used.sum()) * _BLOCK)
        blocks[used] = np.frombuffer(content, np.uint64).reshape(-1, blocks.shape[1])
        rest[:] = np.frombuffer(stream.read(len(rest)), np.uint8)
        yield name, raw.view(dtype).reshape(shape)


def _split(array: NDArray[Any]) -> tuple[NDArray[np.uint64], NDArray[np.uint8]]:
    """The array's memory as whole blocks, and what is left over."""
    raw = array.reshape(-1).view(np.uint8)
    whole = len(raw) - len(raw) % _BLOCK
    return raw[:whole].view(np.uint64).reshape(-1, _BLOCK // 8), raw[whole:]
