"""Until the first row's wait ends, nothing is amiss, and the user is told when that will be."""

import pytest

from streamnb.core.errors import UsageError
from streamnb.engine.stats import Deadline
from tests.engine.streams import answers, new_engine, resumed, warnings_of
from tests.support import json_lines, make_batch, run_command

NEW_YEAR = 1_767_225_600


def payments(start, stop):
    return [{"id": row, "at": NEW_YEAR + 60 * row, "amount": row % 7} for row in range(start, stop)]


def waiting_engine(wait, **settings):
    return new_engine(time="at", label_wait=wait, default_label="fine", **settings)


@pytest.mark.parametrize(
    ("wait", "deadline"), [("1000", Deadline(rows=701)), ("1000m", Deadline(time="2026-01-01T16:40:00Z"))]
)
def test_learning_begins_when_it_was_said_to(wait, deadline):
    engine = waiting_engine(wait)
    assert engine.stats().learning_begins is None
    assert warnings_of(engine, payments(0, 300)) == []
    engine = resumed(engine)
    assert engine.stats().learning_begins == deadline
    assert {answer.prediction for answer in answers(engine, payments(300, 1_001))} == {None}
    assert answers(engine, payments(1_001, 1_002))[0].prediction == "fine"
    assert engine.stats().learning_begins is None


def test_a_label_column_that_never_comes_is_told_after_the_wait():
    engine = waiting_engine("500", label="y")
    assert "no column is named 'y'" in engine.step(make_batch(payments(0, 600))).warnings[0]
    with pytest.raises(UsageError, match="no column is named 'y'"):
        engine.finish()


def test_reports_under_another_name_are_told_during_the_wait():
    engine = waiting_engine("500")
    step = engine.step(make_batch([*payments(0, 300), {"id": 3, "verdict": "fraud"}]))
    assert "name the label with --label" in step.warnings[0]


def test_a_trained_model_is_not_said_to_have_lost_its_label_column():
    engine = new_engine(time="at")
    answers(engine, [row | {"y": "fraud" if row["amount"] else "fine"} for row in payments(0, 50)])
    assert warnings_of(resumed(engine, waiting_engine("500").config), payments(50, 400)) == []


@pytest.mark.parametrize(("reported", "warned"), [(1_900, False), (99_999, True)])
def test_one_class_is_no_fault_while_the_other_waits_for_its_deadline(reported, warned):
    stream = [*payments(0, 2_000), {"id": reported, "y": "fraud"}, *payments(2_000, 2_100)]
    engine = waiting_engine("1000", positive="fraud")
    warnings = warnings_of(engine, stream)
    assert any("ONE CLASS" in warning for warning in warnings) == warned


def test_the_summary_and_inspect_say_when_learning_begins(tmp_path):
    options = "--model", "nb", "--time", "at", "--label-wait", "30d", "--default-label", "fine"
    done = run_command("run", *options, "--state", tmp_path, stdin=json_lines(payments(0, 300)))
    assert (done.returncode, "warning" in done.stderr) == (0, False)
    for text in done.stderr, run_command("inspect", tmp_path).stdout:
        assert "begins after event time 2026-01-31T00:00:00Z" in text
        assert "300 null predictions" in text
