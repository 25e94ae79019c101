"""A run that does not learn uses nothing up."""

import dataclasses
import random

import pytest

from streamnb.daemon.saved_engine import read_state
from streamnb.engine.config import EngineConfig
from streamnb.engine.engine import Engine
from streamnb.storage.codec import decode_snapshot, encode_snapshot
from streamnb.storage.segment_folder import SegmentFolder
from tests.engine.streams import answers, new_engine, resumed
from tests.support import json_lines, make_batch, run_command

BY_TIME = {"time": "at", "label_wait": "100s", "default_label": "fine"}
BY_ROWS = {"label_wait": "100", "default_label": "fine"}
WAITS = pytest.mark.parametrize("wait", [{}, BY_TIME, BY_ROWS], ids=["plain", "seconds", "rows"])
# Whether the frozen run is given the learning run's options too.
TOLD = pytest.mark.parametrize("told", [False, True], ids=["untold", "told"])


def payments(start, stop, reported_only=False):
    """One a second. Each label follows 20 rows later, the last few after the last row."""
    timed = []
    for number in range(start, stop):
        rng = random.Random(number)
        channel = rng.choice(["shop", "web", "phone"])
        label = "fraud" if channel == "phone" and rng.random() < 0.6 else "fine"
        timed.append((number, {"id": number, "at": number, "channel": channel}))
        if label == "fraud" or not reported_only:
            timed.append((number + 20.5, {"id": number, "y": label}))
    return [record for _, record in sorted(timed, key=lambda entry: entry[0])]


def rows_of(records):
    return [record for record in records if "y" not in record]


def labels_of(records):
    return [record for record in records if "y" in record]


def started(wait, **settings):
    engine = new_engine(label="y", ignore=() if "time" in wait else ("at",), **wait, **settings)
    answers(engine, payments(0, 200, bool(wait)))
    return engine


def after_a_frozen_run(engine, records, **settings):
    """The frozen run is stopped and resumed half way."""
    config, learned = EngineConfig(learn=False, **settings), engine.stats().counts.learned
    for part in (records[: len(records) // 2], records[len(records) // 2 :]):
        engine = resumed(engine, config)
        answers(engine, part, range(0, len(part), 37))
    assert engine.stats().counts.learned == learned
    return resumed(engine, EngineConfig())


def outcome(engine, wait):
    """What it has learned and scored, once every wait so far has ended."""
    answers(engine, payments(400, 700, bool(wait)))
    counts, scores = engine.stats().counts, engine.stats().scores.overall
    classes = {each.name: each.rows for each in scores.classes}
    return counts.learned, counts.default_labels, counts.scored, classes, engine.describe()["classes"]


@WAITS
@TOLD
@pytest.mark.parametrize("again", [False, True])
def test_labels_sent_to_a_frozen_run_are_learned_and_scored_once(wait, told, again):
    records = payments(200, 280, bool(wait))
    control, engine = started(wait), started(wait)
    answers(control, rows_of(records) + labels_of(records))
    answers(engine, rows_of(records))
    engine = after_a_frozen_run(engine, labels_of(records), **(wait if told else {}))
    answers(engine, labels_of(records) if again else [])
    probes = payments(280, 400, bool(wait))
    assert answers(engine, probes) == answers(control, probes)
    assert outcome(engine, wait) == outcome(control, wait)


@WAITS
@TOLD
@pytest.mark.parametrize(
    "again",
    [
        "nothing",
        "both",
        "labels ahead",
        *(pytest.param(part, marks=pytest.mark.soak) for part in ("rows", "labels")),
    ],
)
def test_rows_that_a_frozen_run_served_are_learned_and_scored_once(wait, told, again):
    records, control = payments(200, 400, bool(wait)), started(wait)
    answers(control, records)
    engine = after_a_frozen_run(started(wait), records, **(wait if told else {}))
    if again == "labels ahead":
        engine.step_labels(make_batch(labels_of(records)))
    resent = {"nothing": [], "labels": labels_of(records), "both": records}.get(again, rows_of(records))
    assert len(answers(engine, resent)) == len(rows_of(resent))
    assert outcome(engine, wait) == outcome(control, wait)


@WAITS
@TOLD
def test_a_learning_run_with_the_labels_that_a_frozen_one_lacked_learns_as_if_it_were_first(wait, told):
    records, control = payments(200, 400, bool(wait)), started(wait)
    engine = after_a_frozen_run(started(wait), rows_of(records), **(wait if told else {}))
    assert answers(engine, records) == answers(control, records)
    assert outcome(engine, wait)[:2] == outcome(control, wait)[:2]


@WAITS
@TOLD
def test_early_labels_outlast_a_frozen_run_that_serves_their_rows(wait, told):
    records, control, engine = payments(200, 400, bool(wait)), started(wait), started(wait)
    answers(control, labels_of(records) + rows_of(records))
    answers(engine, labels_of(records))
    engine = after_a_frozen_run(engine, rows_of(records), **(wait if told else {}))
    answers(engine, rows_of(records))
    assert outcome(engine, wait) == outcome(control, wait)


@pytest.mark.parametrize("wait", [BY_TIME, BY_ROWS, {"label_wait": "100"}])
@TOLD
@pytest.mark.parametrize("start", [-9_000, 9_000])
def test_a_frozen_run_neither_shortens_nor_lengthens_a_wait(wait, told, start):
    records, control, engine = payments(200, 400, True), started(wait), started(wait)
    for each in (control, engine):
        answers(each, records[:50])
    others = [{"at": start + number, "channel": "web"} for number in range(600)]
    engine = after_a_frozen_run(engine, others, **(wait if told else {}))
    assert answers(engine, records[50:], first=50) == answers(control, records[50:], first=50)


@pytest.mark.parametrize("wait", [BY_TIME, BY_ROWS])
def test_a_frozen_run_with_a_default_label_scores_rows_at_their_deadline(wait):
    records, control = payments(200, 500, True), started(wait)
    engine = resumed(control, EngineConfig(learn=False, **wait))
    for each in (control, engine):
        answers(each, records)
    rows = [{each.name: each.rows for each in e.stats().scores.overall.classes} for e in (control, engine)]
    assert rows[0] == rows[1]


@WAITS
@TOLD
def test_scoring_the_rows_that_were_learned_does_not_teach_them_again(wait, told):
    engine = after_a_frozen_run(started(wait), payments(0, 200, bool(wait)), **(wait if told else {}))
    assert outcome(engine, wait)[0] == outcome(started(wait), wait)[0]


@pytest.mark.parametrize("wait", [{}, {"label_wait": "5000"}])
def test_a_frozen_run_pushes_no_row_out_of_a_full_store(wait):
    records, engine = (
        payments(200, 290),
        resumed(started({}, pending_rows=100), EngineConfig(pending_rows=100, **wait)),
    )
    answers(engine, rows_of(records))
    frozen = resumed(engine, EngineConfig(learn=False, pending_rows=100, **wait))
    step = frozen.step(make_batch(rows_of(payments(1_000, 1_500))))
    assert any("--no-learn" in warning for warning in step.warnings)
    engine = resumed(frozen, EngineConfig(pending_rows=100))
    answers(engine, labels_of(records))
    assert engine.stats().counts.learned == 290


@WAITS
@TOLD
def test_the_rows_and_labels_of_a_frozen_run_spill_to_disk(wait, told, tmp_path):
    records, control, engine = payments(200, 400, bool(wait)), started(wait), started(wait, pending_rows=120)
    answers(control, records)
    for config in (EngineConfig(learn=False, **(wait if told else {})), EngineConfig()):
        snapshot = decode_snapshot(encode_snapshot(engine.snapshot()))
        engine = Engine.restore(
            dataclasses.replace(config, pending_rows=120), snapshot, SegmentFolder(tmp_path)
        )
        assert config.learn == (engine.joiner.store.table.spilled.rows > 0)
        answers(engine, records, range(0, 400, 37))
    assert outcome(engine, wait) == outcome(control, wait)


def test_a_frozen_run_that_never_ends_goes_on_scoring():
    engine = resumed(started({}, pending_rows=100), EngineConfig(learn=False, pending_rows=100))
    before = engine.stats().counts.scored
    answers(engine, payments(200, 1_200))
    assert engine.stats().counts.scored - before >= 999


@pytest.mark.parametrize("again", [False, True])
def test_a_correction_sent_to_a_frozen_run_reaches_the_model(again):
    corrections, control = [{"id": number, "y": "fraud"} for number in range(100, 200)], started({})
    answers(control, corrections)
    engine = after_a_frozen_run(started({}), corrections)
    answers(engine, corrections if again else [])
    probes = [{"channel": "web"}, {"channel": "phone"}]
    assert answers(engine, probes) == answers(control, probes)
    assert outcome(engine, {}) == outcome(control, {})


@pytest.mark.parametrize("early", [False, True])
def test_a_row_that_was_void_in_a_frozen_run_stays_void(early):
    row, void = {"id": "x", "at": 200, "channel": "web"}, {"id": "x", "y": "blocked"}
    control, engine = (started(BY_TIME, void_label="blocked") for _ in range(2))
    engine = after_a_frozen_run(engine, [void, row] if early else [row, void])
    answers(engine, [void, row])
    assert outcome(engine, BY_TIME) == outcome(control, BY_TIME)


@WAITS
@TOLD
def test_a_labelled_file_that_was_scored_can_be_learned(wait, told):
    records = [row | {"y": "fraud"} for row in rows_of(payments(200, 400))]
    control = started(wait)
    engine = after_a_frozen_run(started(wait), records, **(wait if told else {}))
    assert answers(engine, records) == answers(control, records)
    assert outcome(engine, wait)[0] == outcome(control, wait)[0]


@pytest.mark.soak
def test_a_file_of_labels_is_learned_after_a_frozen_run_has_read_it(tmp_path):
    records = payments(0, 100)
    (tmp_path / "labels.jsonl").write_text(json_lines(labels_of(records)))
    run = ("run", "--model", "nb", "--label", "y", "--state", "state", "--labels", "labels.jsonl")
    run_command(
        *run[:-2], stdin=json_lines([{"channel": "web", "y": "fine"}, *rows_of(records)]), cwd=tmp_path
    )
    for options in (["--no-learn"], []):
        assert run_command(*run, *options, cwd=tmp_path).returncode == 0
    counts = Engine.restore(EngineConfig(), read_state(tmp_path / "state")).stats().counts
    assert (counts.learned, counts.scored, counts.pending) == (101, 101, 0)
