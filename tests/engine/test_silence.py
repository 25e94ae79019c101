import json
import math
import random

import pytest

from tests.engine.payments import fraud_engine, merged, payments, risk
from tests.engine.streams import answers, resumed, warnings_of
from tests.support import json_lines, make_batch, run_command

DAYS = 140
ROWS, REPORTS = payments(DAYS)


def delivered(when, reports=REPORTS):
    """Each report on the day that `when` gives for its own, unless that is None."""
    return [(moved, report) for day, report in reports if (moved := when(day)) is not None and moved < DAYS]


def until(stop):
    return delivered(lambda day: day if day < stop else None)


def caught_up(day):
    return 81 if 60 < day < 81 else day


def lost(day):
    return None if 60 < day < 81 else day


def weekly(day):
    return math.ceil(day / 7) * 7


def run(rows, reports, read_ahead=False, **settings):
    engine = fraud_engine(window=2000, label_source=read_ahead, **settings)
    if read_ahead:
        engine.step_labels(make_batch([report for _, report in reports]))
    warnings = warnings_of(engine, merged(rows) if read_ahead else merged(rows, reports))
    return engine, engine.stats().counts, warnings


@pytest.mark.parametrize(
    ("reports", "settings"),
    [
        (until(60), {}),
        (until(60), {"read_ahead": True}),
        (until(60), {"label_wait": "1500"}),
        (delivered(weekly, until(60)), {}),
        (until(60) + REPORTS[len(until(60)) :: 80], {}),
    ],
    ids=["live", "read ahead", "a wait in rows", "weekly", "but for a trickle"],
)
def test_when_reports_stop_the_model_keeps_what_it_knew(reports, settings):
    engine, counts, warnings = run(ROWS, reports, **settings)
    assert (counts.reports_stopped, counts.learned + counts.pending) == (1, len(ROWS))
    assert sum("--trust-silence" in warning for warning in warnings) == 1
    assert risk(engine) > 0.4
    assert "have stopped" in resumed(engine).take_warnings()[0]


def test_a_stop_within_the_first_wait_leaves_a_model_of_the_rows_before_it():
    rows, reports = payments(60, per_day=200)
    engine, counts, _ = run(rows, [(day, report) for day, report in reports if day < 25])
    assert counts.reports_stopped
    assert risk(engine) > 0.4


def test_trusted_silence_is_learned_and_still_told_of():
    engine, counts, warnings = run(ROWS, until(60), trust_silence=True)
    assert risk(engine) < 0.05
    assert counts.reports_stopped
    assert any("still take the default label" in warning for warning in warnings)


def test_reports_that_catch_up_give_the_model_of_an_unbroken_feed():
    engine, counts, _ = run(ROWS, delivered(caught_up))
    unbroken, expected, _ = run(ROWS, REPORTS)
    assert (counts.report_stops, counts.reports_stopped, counts.expired_labels) == (1, 0, 0)
    assert (counts.learned, counts.default_labels) == (expected.learned, expected.default_labels)
    assert risk(engine) == risk(unbroken)


@pytest.mark.parametrize("read_ahead", [False, True])
def test_rows_whose_reports_were_lost_teach_no_false_calm(read_ahead):
    rows, reports = payments(DAYS, per_day=100, delay=(2, 6))
    engine, counts, warnings = run(rows, delivered(lost, reports), read_ahead)
    assert 1200 < counts.distrusted_rows < 2300
    assert counts.pending == pytest.approx(30 * 100, rel=0.05)
    assert any("left unlearned" in warning for warning in warnings)
    assert risk(engine) > 0.45


@pytest.mark.parametrize(
    ("stream", "when", "read_ahead"),
    [
        ({}, weekly, False),
        ({}, lambda day: day if day % 7 < 5 else weekly(day), False),
        ({}, float, True),
        ({"fraud": lambda _: 0.03}, float, False),
        ({"fraud": lambda day: 0.6 if day < 60 else 0.3}, float, False),
        ({"fraud": lambda day: 0.6 if day < 60 else 0.3}, weekly, False),
        ({"fraud": lambda day: 0.6 if day < 100 else 0.3}, float, True),
        ({"per_day": lambda day: 15 if day < 80 else 120}, float, False),
    ],
    ids=["weekly", "weekdays", "file", "rare", "halves", "halves, weekly", "halves, file", "volume grows"],
)
def test_a_feed_that_is_alive_is_learned_as_if_silence_were_trusted(stream, when, read_ahead):
    rows, reports = payments(DAYS, seed=1, **stream)
    _, counts, warnings = run(rows, delivered(when, reports), read_ahead)
    assert (counts.report_stops, counts.distrusted_rows, warnings) == (0, 0, [])
    assert counts.learned == pytest.approx(sum(day < DAYS - 30 for day, _ in rows), abs=10)


@pytest.mark.parametrize("when", [caught_up, lost])
def test_an_outage_gives_one_result_however_it_is_cut_and_restored(when):
    records, rng = merged(ROWS, delivered(when)), random.Random(0)
    unbroken, engine, served = fraud_engine(), fraud_engine(), []
    for start in range(0, len(records), 500):
        served += answers(engine, records[start : start + 500], rng.sample(range(500), 20))
        engine = resumed(engine)
    assert served == answers(unbroken, records)
    assert engine.stats().counts == unbroken.stats().counts


def test_the_command_tells_of_stopped_reports_and_stray_times(tmp_path):
    records = merged(ROWS, until(60))
    records.insert(2000, {"id": "stray", "at": "2031-01-01", "channel": "web"})
    job = ("run", "--model", "nb", "--state", tmp_path)
    options = ("--label", "y", "--time", "at", "--label-wait", "30d", "--default-label", "fine")
    held = run_command(*job, *options, stdin=json_lines(records))
    assert json.loads(held.stdout.splitlines()[-1])["probabilities"]
    assert held.stderr.count("reports that used to come have stopped") == 2
    assert "1 record had a stray time" in held.stderr
    last = json_lines([{"id": "last", "channel": "phone"}])
    trusting = run_command(*job, stdin=last, env={"STREAMNB_TRUST_SILENCE": "true"})
    assert json.loads(trusting.stdout)["probabilities"]["fraud"] < 0.3
