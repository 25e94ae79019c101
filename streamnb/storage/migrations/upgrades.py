"""Bringing each section of a snapshot up to the version that its owner declares."""

from collections.abc import Callable
from typing import Any

from streamnb.core.saved import SavedSection, Snapshot
from streamnb.storage.migrations import format_1

# By the format's number: from its entries to sections.
EARLIER_FORMATS: dict[int, Callable[[dict[str, Any]], Snapshot]] = {1: format_1.to_sections}

# By a section's name and version: changes its fields to the next version's. It may add or drop sections too.
STEPS: dict[tuple[str, int], Callable[[dict[str, Any], dict[str, SavedSection]], None]] = {}


def upgrade(snapshot: Snapshot) -> None:
    """Steps are taken in the order of their entry, so each finds what those before it have left."""
    sections = snapshot.sections
    for (name, version), step in STEPS.items():
        if name in sections and sections[name].version == version:
            sections[name] = SavedSection(version + 1, sections[name].fields)
            step(sections[name].fields, sections)
