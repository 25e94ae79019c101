"""Bringing each section of a snapshot up to the version that its owner declares."""

from collections.abc import Callable
from typing import Any

import numpy as np

from streamnb.core.saved import SavedSection, Snapshot
from streamnb.storage.migrations import corrections, deadlines, format_1, id_use
from streamnb.storage.migrations.scores_1 import upgrade_scores

# By the format's number: from its entries to sections.
EARLIER_FORMATS: dict[int, Callable[[dict[str, Any]], Snapshot]] = {1: format_1.to_sections}

Upgrade = Callable[[dict[str, Any], dict[str, SavedSection]], None]


def _adding(inside: str | None = None, /, **defaults: Any) -> Upgrade:
    """New fields, or new keys of the field `inside`."""
    return lambda fields, _: (fields if inside is None else fields[inside]).update(defaults)


def _progress(fields: dict[str, Any], _: dict[str, SavedSection]) -> None:
    del fields["filled_block"]
    fields["provisional"] = []
    fields["config"].update(trust_silence=False, void_label=None, saves_flagging=False, spill_limit=None)


def _nothing_on_disk(_: dict[str, Any], sections: dict[str, SavedSection]) -> None:
    sections["spilling"] = SavedSection(1, {"spilling": False, "limit": 0, "disk_rows": 0, "next_spill": 0})
    sections["spilled_rows"] = SavedSection(
        1, {"segments": np.zeros((0, 3), np.int64), "marks": np.zeros(0, np.int16)}
    )


# By a section's name and version: changes its fields to the next version's. It may add or drop sections too.
STEPS: dict[tuple[str, int], Upgrade] = {
    ("settings", 1): _adding(void_label=None, positive=None, threshold=None, spill_limit=None),
    ("counters", 1): _adding(voided_rows=0, distrusted_rows=0, report_stops=0, stray_times=0),
    ("join", 1): deadlines.add_sections,
    ("scores", 1): upgrade_scores,
    ("label_column", 1): id_use.add_sections,
    ("daemon.progress", 1): _progress,
    ("known_ids", 1): _adding(first_met=0, overtaken_earlier=0, marked_at=0.0),
    ("model", 1): corrections.add_to_any_model,
    ("nb", 1): corrections.add_key_log,
    ("blend", 1): corrections.add_to_blend,
    ("blend.terms", 1): corrections.add_to_terms,
    ("blend.final_mixer", 1): corrections.add_probation,
    ("waiting_columns", 1): _nothing_on_disk,
}


def upgrade(snapshot: Snapshot) -> None:
    """Steps are taken in the order of their entry, so each finds what those before it have left."""
    sections = snapshot.sections
    for (name, version), step in STEPS.items():
        if name in sections and sections[name].version == version:
            sections[name] = SavedSection(version + 1, sections[name].fields)
            step(sections[name].fields, sections)
