"""Kafka message values: one JSON object each."""

from collections.abc import Iterator, Sequence

from streamnb.formats.parsed import Parsed


class MessageReader:
    """Its results depend on nothing that it read before, so one reader can serve every partition."""

    def read(
        self,
        values: Sequence[bytes | None],
        offsets: Sequence[int],
        times: Sequence[float] | None = None,
        id_prefix: str = "",
    ) -> Iterator[Parsed]:
        """Messages of one partition, in bounded batches. `times` are in seconds.

        `Batch.position` and `Reject.line` are offsets, and `bookmark["offset"]` is the offset after the last
        message consumed. A tombstone yields neither a row nor a reject.
        """
        raise NotImplementedError
