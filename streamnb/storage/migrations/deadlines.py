"""The sections on deadlines, which the first release did not have."""

import math
from typing import Any

import numpy as np

from streamnb.core.saved import SavedSection


def add_sections(join: dict[str, Any], sections: dict[str, SavedSection]) -> None:
    del join["doubted_time"]
    join.update(oldest_number=-1, oldest_start=math.nan)
    sections["event_clock"] = SavedSection(1, _clock(join.pop("clock")))
    sections["silence"] = SavedSection(1, _silence())


def _silence() -> dict[str, Any]:
    whole = "reports timely heard phase owed_before suspect_before"
    real = (
        "rate rows due_rows due_reports time elapsed gap_start expected shortfall longest_gap usual_gap"
        " resumed_at catch_up_until owed credit lately_expected lately_heard"
    )
    flags = dict.fromkeys(("seen_live", "holds_all", "alarm"), False)
    return dict.fromkeys(whole.split(), 0) | dict.fromkeys(real.split(), 0.0) | flags


def _clock(time: float) -> dict[str, Any]:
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
    return clock
