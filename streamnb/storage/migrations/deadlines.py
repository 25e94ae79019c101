"""The sections on deadlines, which the first release did not have."""

import math
from typing import Any

import numpy as np

from streamnb.core.saved import SavedSection


def split_off_clock(join: dict[str, Any], sections: dict[str, SavedSection]) -> None:
    time = join.pop("clock")
    del join["doubted_time"]
    clock = {
        "now": time,
        "latest": time,
        # A clock that is running is not to be taken for the work of a stream's first few records.
        "records": 0 if math.isnan(time) else 1 << 20,
        "starts.tickets": np.zeros(0, np.int64),
        "starts.times": np.zeros(0),
        "starts.floor": -math.inf,
        "prefixes": [],
        "times": np.zeros((0, 3)),
        "counts": np.zeros((0, 6), np.int64),
        "doubted_times": np.zeros((0, 1_000)),
        "doubted_tickets": np.zeros((0, 1_000), np.int64),
    }
    clock |= dict.fromkeys(
        ("unsupported", "disowned", "starts.used", "starts.ceiling_before", "busy_others"), 0
    )
    clock |= dict.fromkeys(("starts.ceiling", "others_now", "others_latest"), 0.0)
    sections["event_clock"] = SavedSection(1, clock)
