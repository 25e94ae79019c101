"""Messages, such as Kafka's: records that arrive already apart, each with an offset."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike

from streamnb.formats.decoders.base import Decoded, MessageDecoder
from streamnb.formats.decoders.json_messages import JsonMessageDecoder
from streamnb.formats.parsed import Hints, Parsed, Reject


class MessageReader:
    """Its results depend on nothing that it read before, so one reader can serve every partition."""

    def __init__(self, hints: Hints, decoder: Callable[[Hints], MessageDecoder] = JsonMessageDecoder) -> None:
        self._decoder = decoder(hints)

    def warm_up(self) -> None:
        """Load or compile the kernels now."""
        self._decoder.warm_up()

    def read(
        self,
        values: Sequence[bytes | None],
        offsets: ArrayLike,
        times: ArrayLike | None = None,
        id_prefix: str = "",
    ) -> Iterator[Parsed]:
        """Messages of one partition, in bounded batches. `times` are in seconds.

        `Batch.position` and `Reject.line` are offsets, and `bookmark["offset"]` is the offset after the last
        message consumed. A tombstone or a blank value yields neither a row nor a reject.
        """
        if not values:
            return
        messages = _Messages([value or b"" for value in values], offsets, times, id_prefix)
        for decoded in self._decoder.decode(messages.values):
            yield messages.by_offset(decoded)


class _Messages:
    """A decoder knows each only by its index."""

    def __init__(
        self, values: list[bytes], offsets: ArrayLike, times: ArrayLike | None, id_prefix: str
    ) -> None:
        self.values = values
        self._offsets = np.asarray(offsets, np.int64)
        self._times = None if times is None else np.asarray(times, np.float64)
        self._id_prefix = id_prefix

    def by_offset(self, decoded: Decoded) -> Parsed:
        batch, indices = decoded.batch, decoded.batch.position[: decoded.batch.rows]
        batch.position, batch.id_prefix = self._offsets[indices], self._id_prefix
        if self._times is not None:
            batch.time = self._times[indices]
        rejects = [self._reject_by_offset(reject) for reject in decoded.rejects]
        bookmark = {"offset": int(self._offsets[decoded.consumed - 1]) + 1}
        return Parsed(batch, lambda row: self._locate(indices[row]), rejects, decoded.warnings, bookmark)

    def _locate(self, index: int) -> tuple[int, bytes]:
        return int(self._offsets[index]), self.values[index]

    def _reject_by_offset(self, reject: Reject) -> Reject:
        offset = int(self._offsets[reject.position])
        return replace(reject, line=offset, position=offset)
