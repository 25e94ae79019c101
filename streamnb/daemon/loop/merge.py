"""The order in which the engine gets the input and `--labels`."""

import asyncio
from collections.abc import AsyncIterator, Mapping

from streamnb.connectors.base import Source
from streamnb.connectors.delivery import Delivery
from streamnb.core.errors import StreamnbError
from streamnb.daemon.loop.label_order import LabelOrder
from streamnb.daemon.loop.read_ahead import ReadAhead
from streamnb.daemon.processor import Processor
from streamnb.daemon.progress import INPUT, LABELS, Progress


class Merge:
    def __init__(self, sources: Mapping[str, Source], progress: Progress) -> None:
        self.stopped = False
        self.failure: StreamnbError | None = None
        self._progress = progress
        self._arrival = asyncio.Event()
        self._sources = {channel: ReadAhead(source, self._arrival) for channel, source in sources.items()}

    def stop(self) -> None:
        self.stopped = True
        for source in self._sources.values():
            source.stop()

    def close(self) -> None:
        for source in self._sources.values():
            source.abandon()

    async def until_failure(self, processor: Processor) -> AsyncIterator[tuple[str, Delivery]]:
        """Each delivery with its channel. The engine must have taken one before the next is asked for.

        A source's failure is left in `failure`: what came before it is sound, and is still to be saved.
        """
        rows, labels = self._sources[INPUT], self._sources.get(LABELS)
        order = labels and LabelOrder(rows, labels, processor, self._progress.position(INPUT))
        try:
            while True:
                if order and (item := order.next()):
                    yield item
                elif not order and rows.waiting:
                    yield INPUT, rows.take(processor.step_rows)
                elif (labels is None or labels.ended) and rows.ended:
                    return
                else:
                    self._arrival.clear()
                    await (order.wait(self._arrival) if order else self._arrival.wait())
        except StreamnbError as failure:
            self.failure = failure
