"""Room for corrections in states that were saved without it. Their earlier rows cannot be corrected."""

from typing import Any

import numpy as np

from streamnb.core import limits
from streamnb.core.saved import SavedSection

Fields = dict[str, Any]
Sections = dict[str, SavedSection]


def _empty(**dtypes: type) -> Fields:
    return {name: np.zeros(0, dtype) for name, dtype in dtypes.items()}


def add_to_any_model(fields: Fields, sections: Sections) -> None:
    counts = {"issued": 0, "used": 0, "tickets_used": 0}
    notes = {"notes": np.zeros((0, 4), np.int32)}
    sections["receipts"] = SavedSection(1, counts | notes | _empty(by_ticket=np.int32))
    served = {"slots": np.zeros((0, 9), np.int16), "chances": np.zeros((0, 6), np.float32)}
    sections["scores.served"] = SavedSection(1, {"used": 0} | served | _empty(number=np.int32))
    fields.update({"withdrawn.classes": np.zeros(limits.CLASSES, np.bool_), "withdrawn.count": 0})


def add_key_log(_: Fields, sections: Sections) -> None:
    arrays = _empty(key=np.int64, column=np.int16, row=np.int32)
    sections["key_log"] = SavedSection(1, {"logged": 0, "used": 0} | arrays)


def add_to_blend(fields: Fields, sections: Sections) -> None:
    fields.update(relearned=0, relearning_due=0.0)
    doubt = dict.fromkeys(("corrections", "rows", "mean_age", "oldest"), 0.0)
    counts = dict.fromkeys(("learned", "where_used", "spare_used", "row_length", "spared", "first_spare"), 0)
    sections["blend.doubt"] = SavedSection(1, doubt)
    sections["blend.lessons"] = SavedSection(1, counts | _empty(where=np.int64, spare=np.float64))


def add_probation(fields: Fields, _: Sections) -> None:
    empty = {"patience": 0, "inputs": np.zeros((0, 0), np.float32)} | _empty(lesson=np.int64, label=np.int32)
    fields.update({f"probation.{name}": value for name, value in empty.items()})


def add_to_terms(fields: Fields, sections: Sections) -> None:
    add_probation(fields, sections)
    fields["counted_from"] = np.zeros(len(fields["subsets"]), np.int64)
