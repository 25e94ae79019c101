"""What an engine knows, as JSON values in the user's own names."""

import dataclasses
from typing import Any

from streamnb.engine.saved_settings import OPTIONAL
from streamnb.engine.stats import EngineStats
from streamnb.models.base import ModelReport


def description(settings: dict[str, Any], stats: EngineStats, report: ModelReport) -> dict[str, Any]:
    scores = dataclasses.asdict(stats.scores)
    for span in ("overall", "recent"):
        scores[span]["classes"] = list(scores[span]["classes"])
    return {
        "model": stats.model_name,
        "label": settings["label"],
        "rows": stats.counts.rows,
        "columns": report.columns,
        "classes": list(stats.classes),
        "selected_attributes": report.selected,
        "patterns": [
            {
                "conditions": pattern.conditions,
                "class": stats.classes[pattern.label],
                "support": pattern.support,
                "growth_rate": pattern.growth_rate,
            }
            for pattern in report.patterns
            # The newest cluster has no name until it shows in a prediction.
            if pattern.label < len(stats.classes)
        ],
        "scores": scores,
        "learning_begins": stats.learning_begins and stats.learning_begins._asdict(),
        "drift": {"events": stats.model.drift_events, "rows": report.drift_rows},
        "fitness": report.fitness,
        "window_rows": stats.model.window_rows,
        "counts": stats.counts._asdict(),
        "settings": {
            name: value for name, value in settings.items() if value is not None or name not in OPTIONAL
        },
        "details": report.details,
    }
