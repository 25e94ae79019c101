"""The sections on how ids are used and on frozen runs, for a state that has none."""

from typing import Any

import numpy as np

from streamnb.core.saved import SavedSection


def add_sections(_: dict[str, Any], sections: dict[str, SavedSection]) -> None:
    """It counted the rows that reused an id, but not the ids that they reused."""
    counters = sections["counters"].fields
    ids = max(counters["predictions"] - counters["reused_ids"], 1)
    use = {"ids": ids, "recurred": min(counters["reused_ids"], ids), "guesses_left": 0}
    unlabelled = max(counters["predictions"] - counters["learned"], 0) + counters["late_labels"]
    sections["id_use"] = SavedSection(1, {**use, "unlabelled": unlabelled, **_empty_index("returned", 3)})
    sections["row_columns"] = SavedSection(1, {**_empty_index("columns", 2), "rows": 0, "squares": 0})
    runs = {"runs": 0, "spans": np.zeros((16, 3), np.int64), "left_out": 0, "reports": 0}
    sections["frozen_runs"] = SavedSection(1, runs | _empty_index("settled", 1))


def _empty_index(name: str, notes: int) -> dict[str, Any]:
    keys, table = np.zeros(0, np.int64), np.zeros((0, notes), np.int32)
    return {f"{name}.used": 0, f"{name}.following": 0, f"{name}.keys": keys, f"{name}.notes": table}
