"""State saved by a release keeps opening, whole: with its pending labels, and able to go on learning."""

import json
import shutil
from pathlib import Path

import pytest

from tests.frozen.record import predictions

HERE = Path(__file__).parent
STATES = sorted(path.parent for path in HERE.glob("format-*/*/snapshot-*"))


@pytest.mark.parametrize("state", STATES, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_a_saved_state_gives_its_recorded_predictions(state, tmp_path):
    shutil.copytree(state, tmp_path, dirs_exist_ok=True)
    lines = predictions(tmp_path, (state.parent / "following.jsonl").read_text()).splitlines()
    recorded = json.loads(state.with_suffix(".json").read_text())
    assert [json.loads(line)["id"] for line in lines] == list(recorded)
    for line in map(json.loads, lines):
        assert line["probabilities"] == pytest.approx(recorded[line["id"]], abs=1e-4)
