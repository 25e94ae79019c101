"""Tells the monitor and the user what became of each batch."""

import logging
import time

from streamnb.connectors.delivery import Delivery
from streamnb.core.errors import StreamnbError
from streamnb.daemon.processor import Processed
from streamnb.formats.parsed import Reject
from streamnb.telemetry.monitor import Monitor

# So many refused records are reported at once, and then one for each interval.
_BURST = 10
_INTERVAL_SECONDS = 5.0

log = logging.getLogger("streamnb")


def check_refused_share(monitor: Monitor, half_written: int = 0) -> None:
    """For input that has ended. Refused records that may yet be completed do not count."""
    refused, records = monitor.rejects.total() - half_written, monitor.records - half_written
    if 2 * refused > records:
        raise StreamnbError(f"more than half of the input was refused: {refused:,} of {records:,} records")


class Reporter:
    def __init__(self, monitor: Monitor, shard: int = 0) -> None:
        self._monitor = monitor
        self._shard = shard
        self._allowance = float(_BURST)
        self._checked = time.monotonic()
        self._withheld = 0

    def published(self, delivery: Delivery, processed: Processed) -> None:
        self._monitor.shard(self._shard).stats = processed.stats
        self._done(delivery, len(processed.positions), processed.step.late_labels, processed.warnings)
        self._refused(delivery, processed.rejects)

    def fed(self, delivery: Delivery, rows: int, rejects: list[Reject]) -> None:
        """For `--feed`, which publishes the rows themselves."""
        self._done(delivery, rows, 0, delivery.parsed.warnings)
        self._refused(delivery, rejects)

    def _done(self, delivery: Delivery, rows: int, late_labels: int, warnings: list[str]) -> None:
        self._monitor.batch_done(rows, late_labels, time.perf_counter() - delivery.arrived)
        for warning in warnings:
            log.warning("%s", warning)

    def _refused(self, delivery: Delivery, rejects: list[Reject]) -> None:
        if not rejects:
            return
        now = time.monotonic()
        self._allowance = min(_BURST, self._allowance + (now - self._checked) / _INTERVAL_SECONDS)
        self._checked = now
        for reject in rejects:
            self._monitor.rejected(reject.reason)
            if self._allowance < 1:
                self._withheld += 1
                continue
            self._allowance -= 1
            self.close()
            log.warning(
                "refused %s %d of %s: %s", delivery.unit, reject.line, delivery.source, reject.message
            )

    def close(self) -> None:
        """Own up to the refusals that went unreported."""
        if self._withheld:
            log.warning("%s more refused and not listed here", f"{self._withheld:,}")
            self._withheld = 0
