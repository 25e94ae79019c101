"""From version 1 of the running scores, which had no marks and counted a null prediction as wrong."""

import math
from typing import Any

import numpy as np

from streamnb.core.saved import SavedSection

_MARKS = 11
_ACTUAL, _SERVED = 0, 3


def upgrade_scores(fields: dict[str, Any], sections: dict[str, SavedSection]) -> None:
    """What has been scored stays as it is, since the sums cannot be taken apart. Every mark is set here."""
    per_class = fields["per_class"]
    fields.update(
        nulls=fields["served"] - int(per_class[:, _SERVED].sum()),
        labelled=fields["scored"],
        labelled_before=fields.pop("scored_before"),
        per_class=np.column_stack([per_class, per_class[:, _ACTUAL]]),
    )
    loss = fields["loss"] - math.log(fields["chances"])
    sums = [fields["scored"], fields["majority_hits"], fields["no_change_hits"], loss, fields["delay"]]
    counts = per_class[: len(sections["labels"].fields["names"]), :_SERVED]
    sections["scores.marks"] = SavedSection(
        1, {"newest": 0, "sums": np.tile(sums, (_MARKS, 1)), "per_class": np.tile(counts, _MARKS)}
    )
