"""Writes outcomes in order, while the engine gets on with the next batch."""

import asyncio
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamnb.connectors.base import Lines
from streamnb.connectors.delivery import Delivery
from streamnb.connectors.worker import Worker
from streamnb.core.errors import StreamnbError
from streamnb.daemon.processor import Processed
from streamnb.daemon.reporter import Reporter
from streamnb.daemon.wiring import Connections
from streamnb.telemetry.monitor import Monitor


class Publication(NamedTuple):
    delivery: Delivery
    processed: Processed
    reject_lines: bytes


class Publisher:
    """Once the output's reader has gone, it calls `on_reader_gone` and drops all further predictions."""

    def __init__(
        self, connections: Connections, monitor: Monitor, on_reader_gone: Callable[[], None]
    ) -> None:
        self.queue: asyncio.Queue[Publication] = asyncio.Queue(1)
        self.reader_gone = False
        self._output, self._rejects = connections.output, connections.rejects
        self._writer = connections.writer
        self._speller = Worker("spell")
        self._monitor = monitor
        self._reporter = Reporter(monitor)
        self._on_reader_gone = on_reader_gone

    async def run(self) -> None:
        """Runs until it is cancelled, or a write fails."""
        try:
            while True:
                await self._publish(*await self.queue.get())
                self.queue.task_done()
        finally:
            self._speller.close()
            self._reporter.close()

    async def _publish(self, delivery: Delivery, processed: Processed, reject_lines: bytes) -> None:
        with self._monitor.busy("writing predictions"):
            if reject_lines and self._rejects is not None:
                rejects = delivery.parsed.further_parts + processed.rejects
                positions = np.array([reject.position for reject in rejects])
                try:
                    await self._rejects.write(Lines(reject_lines, positions, delivery.origin))
                except BrokenPipeError:
                    raise StreamnbError("nothing is reading --rejects any more") from None
            if len(processed.positions) and not self.reader_gone:
                lines = processed.lines or await self._speller.run(self._writer.write, processed.step.runs)
                try:
                    await self._output.write(Lines(lines, processed.positions, delivery.origin))
                except BrokenPipeError:
                    self.reader_gone = True
                    self._on_reader_gone()
        self._reporter.published(processed, delivery.arrived, delivery.source, delivery.unit)
