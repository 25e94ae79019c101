"""Fills the kernel cache, by taking a few rows through every model and every format."""

import json
import os
import sys
import tempfile
from pathlib import Path

from streamnb.cli.main import main
from streamnb.core import limits
from streamnb.models.registry import MODEL_NAMES

ROWS = [
    {"id": row, "time": row, "size": row + 0.5, "note": f"this is note number {row}", "label": row % 2}
    for row in range(100)
]
SAMPLES = {
    "rows.jsonl": "".join(json.dumps(row) + "\n" for row in ROWS),
    "rows.csv": "size;label\n1,5;a\n2,5;b\n1.234,5;a\n",
    "rows.arff": "@relation rows\n@attribute size numeric\n@attribute label {a,b}\n@data\n1,a\n2,b\n",
}
LATE_LABELS = ("--time", "time", "--label-wait", "10s", "--state", "state")


def replay(*arguments: str) -> None:
    if status := main(["replay", "--log-level", "error", "--output", os.devnull, *arguments]):
        sys.exit(status)


def spill() -> None:
    """Enough rows to fill a small disk, most of which then get their label."""
    rows = range(2 * limits.PENDING_ROWS)
    lines = ["id,size,label", *(f"{row},1," for row in rows), *(f"{row},,a" for row in rows)]
    Path("waiting.csv").write_text("\n".join(lines) + "\n")
    replay(
        "waiting.csv",
        "--model",
        "nb",
        "--label-wait",
        "10000000",
        "--spill-limit",
        "16MiB",
        "--state",
        "spilled",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        for name, text in SAMPLES.items():
            Path(name).write_text(text)
            replay(name, "--output", f"{name}.csv")
        replay("rows.jsonl", *LATE_LABELS)
        spill()
        replay("rows.jsonl", "--model", "nb", "--binning", "mdl")
        for model in MODEL_NAMES:
            replay("rows.jsonl", "--model", model, "--explain")
