"""What a release saved keeps opening, and carries on as that release did. Kafka's turn is in tests/kafka."""

import contextlib
import json

import pytest

from tests.frozen.folders import FIXED_PLACE, HERE, carry_on, changes, differences, fixed_place

FIXTURES = sorted(path for path in HERE.glob("format-*/*") if path.is_dir() and path.name != "kafka")


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: f"{path.parent.name}-{path.name}")
def test_a_frozen_folder_carries_on_as_recorded(fixture, tmp_path):
    plan = json.loads(fixture.with_suffix(".json").read_text())
    if plan["outputs"] and FIXED_PLACE.resolve() != FIXED_PLACE:
        pytest.skip(f"{FIXED_PLACE.parent} is a link, so the state would not know its output files")
    with fixed_place() if plan["outputs"] else contextlib.nullcontext(tmp_path) as folder:
        assert changes(fixture, carry_on(fixture, plan, folder), plan["recorded"]) == []


def test_only_rounding_and_new_keys_of_a_description_go_unnoticed():
    recorded = {"description": {"rows": 3}, "lines": [{"a": 0.5}]}
    assert differences({"description": {"rows": 3, "new": 1}, "lines": [{"a": 0.5 + 1e-12}]}, recorded) == []
    assert differences({"description": {}, "lines": [{"a": 0.500001, "b": 0.3}]}, recorded) == [
        "/description/rows is '(absent)', not 3",
        "/lines/0/a is 0.500001, not 0.5",
        "/lines/0/b is 0.3, not '(absent)'",
    ]
    assert differences({**recorded, "lines": []}, recorded) == ["/lines has 0 items, not 1"]
