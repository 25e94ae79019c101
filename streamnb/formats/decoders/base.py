"""The contract between framing and a decoder."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, NamedTuple, TypeVar

from streamnb.core.batch import Batch
from streamnb.formats.mending.mender import Mender
from streamnb.formats.parsed import Reject

Records = TypeVar("Records")


class Decoded(NamedTuple):
    batch: Batch
    rejects: list[Reject]
    warnings: list[str]
    # How much of what the decoder was given is done with: bytes, messages or rows.
    consumed: int
    # Names a row of the batch in a warning.
    place: Callable[[int], str]
    # False spares the mender a pass, if `may_be_marked` has turned down every cell.
    marked_numbers: bool = True


class Decoder(ABC, Generic[Records]):
    """Turns records into rows of cells. Where they come from, and where to resume, is for framing to know."""

    def __init__(self, mender: Mender) -> None:
        self.mender = mender

    @abstractmethod
    def decode_raw(self, records: Records) -> Iterator[Decoded]:
        """Bounded batches, in order, with cells as they were written. A bad record is a reject."""

    def decode(self, records: Records) -> Iterator[Decoded]:
        """The same batches, mended."""
        for decoded in self.decode_raw(records):
            decoded.warnings.extend(self.mender.mend(decoded.batch, decoded.place, decoded.marked_numbers))
            yield decoded


class MessageDecoder(Decoder[Sequence[bytes]]):
    """Takes messages that hold one record each, and consumes them all.

    The position of a row or a reject is its message's index. An empty message gives neither.
    """

    def warm_up(self) -> None:
        """Load or compile the kernels now."""
