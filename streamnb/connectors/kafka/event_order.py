"""The `--time` of messages, roughly: enough to keep partitions abreast where message times do not.

A backfill publishes months of events within seconds.
"""

import math

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from streamnb.connectors.kafka.offset_range import OffsetRange
from streamnb.core.state import Floats
from streamnb.features.timestamps import event_times, parse_time
from streamnb.formats.framing.messages import MessageReader
from streamnb.formats.parsed import Hints

# One message in so many is parsed. A partition stands at the lowest of its last few, so no stray stalls it.
_STRIDE = 4
_SAMPLES = 4
# By how much of the wait one partition may lead another.
_LEAD = 1 / 64


class EventOrder:
    def __init__(self, hints: Hints, column: str, wait_seconds: float) -> None:
        self.lead = wait_seconds * _LEAD
        self._reader = MessageReader(hints)
        self._column = column
        self._last_samples: dict[int, Floats] = {}

    def warm_up(self) -> None:
        parse_time("0")

    def times(self, offset_range: OffsetRange) -> Floats:
        """For each message of a partition's next range. They do not depend on where ranges are cut."""
        sampled = np.flatnonzero(offset_range.offsets % _STRIDE == 0)
        samples = np.full(len(sampled), math.nan)
        values = [offset_range.values[index] for index in sampled.tolist()]
        for parsed in self._reader.read(values, np.arange(len(values))):
            samples[parsed.batch.position[: parsed.batch.rows]] = event_times(parsed.batch, self._column)
        readable = ~np.isnan(samples)
        before = self._last_samples.get(offset_range.partition, np.full(_SAMPLES, -math.inf))
        samples = np.concatenate((before, samples[readable]))
        self._last_samples[offset_range.partition] = samples[-_SAMPLES:]
        lowest = sliding_window_view(samples, _SAMPLES).min(axis=1)
        times: Floats = lowest[sampled[readable].searchsorted(np.arange(len(offset_range)), "right")]
        return times
