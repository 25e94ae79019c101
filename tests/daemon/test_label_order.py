"""No deadline passes while a row's label may lie unread."""

import json
import os
import threading
import time

import pytest

from streamnb.core import limits
from streamnb.daemon.loop import label_order
from streamnb.engine.late_labels import known_ids
from tests.daemon.jobs import output_of, read_lines, run_job, running, saved_counts, wait_until
from tests.payments import OPTIONS, SETTINGS, old_reports, payments_and_reports
from tests.support import json_lines

ROOM = 400
PAYMENTS, REPORTS = payments_and_reports(6_000, days=200)


@pytest.fixture(autouse=True)
def small_store(monkeypatch):
    monkeypatch.setattr(limits, "EARLY_LABELS", ROOM)
    monkeypatch.setattr(label_order, "BLOCK", 128)
    monkeypatch.setattr(known_ids, "TRIAL_ROWS", 128)


def written(path, records):
    path.write_text(json_lines(records))
    return path


def outcome(folder, labels, payments=PAYMENTS, settings=SETTINGS):
    rows = written(folder / "rows.jsonl", payments)
    labels = written(folder / "labels.jsonl", labels) if isinstance(labels, list) else labels
    counts = run_job(rows, labels=labels, output=folder / "out.jsonl", engine=settings).shard().stats.counts
    last = json.loads((folder / "out.jsonl").read_bytes().splitlines()[-1])
    return counts.learned, counts.default_labels, counts.expired_labels, last


@pytest.mark.parametrize("old", [0, ROOM - 3, ROOM + 1, 5 * ROOM])
def test_old_reports_that_fill_the_early_store_change_no_model(tmp_path, monkeypatch, old):
    found = outcome(tmp_path, old_reports(old) + REPORTS)
    monkeypatch.setattr(limits, "EARLY_LABELS", 10_000)
    assert found == outcome(tmp_path, REPORTS)


def test_old_reports_among_the_others_cost_no_row_its_label(tmp_path):
    mixed = REPORTS[:200] + old_reports(3 * ROOM) + REPORTS[200:]
    assert outcome(tmp_path, mixed)[:3] == outcome(tmp_path, REPORTS)[:3]


@pytest.mark.parametrize("old", [0, 2 * ROOM])
def test_a_sweep_spares_the_reports_that_quicker_ones_have_overtaken(tmp_path, monkeypatch, old):
    monkeypatch.setattr(known_ids, "SWEEP_ROWS", 200)
    found = outcome(tmp_path, old_reports(old) + REPORTS)
    monkeypatch.setattr(limits, "EARLY_LABELS", 10_000)
    assert found == outcome(tmp_path, REPORTS)


def test_no_row_expires_behind_old_reports(tmp_path):
    settings = {"time": "at", "label_wait": "30d"}
    learned, _, expired, _ = outcome(tmp_path, old_reports(3 * ROOM) + REPORTS, settings=settings)
    assert (learned, expired) == (len(REPORTS), 0)


def test_labels_that_begin_later_than_the_input_are_not_taken_for_old_reports(tmp_path):
    labels = [{"id": payment["id"], "y": payment["channel"]} for payment in PAYMENTS[2_000:]]
    assert outcome(tmp_path, labels, settings={"label_wait": "50"})[0] == len(labels)


def test_labels_for_every_row_hold_no_deadline_up(tmp_path, monkeypatch):
    rows = written(tmp_path / "rows.jsonl", PAYMENTS)
    labels = written(tmp_path / "labels.jsonl", [{"id": row["id"], "y": row["channel"]} for row in PAYMENTS])
    tight = output_of(tmp_path, rows, labels=labels, engine=SETTINGS)
    monkeypatch.setattr(limits, "EARLY_LABELS", 10_000)
    assert tight == output_of(tmp_path, rows, labels=labels, engine=SETTINGS)


@pytest.mark.parametrize("patience", [60.0, 0.0])
def test_a_pipe_that_starts_late_and_pauses_gives_the_files_model(tmp_path, monkeypatch, patience):
    monkeypatch.setattr(limits, "EARLY_LABELS", 10_000)
    monkeypatch.setattr(label_order, "PIPE_PATIENCE_SECONDS", (patience, patience))
    os.mkfifo(pipe := tmp_path / "pipe")

    def write():
        with pipe.open("wb", buffering=0) as labels:
            for part in (REPORTS[:100], REPORTS[100:]):
                time.sleep(0.2)
                labels.write(json_lines(part).encode())

    threading.Thread(target=write, daemon=True).start()
    # Rows that ran out of patience were predicted before anything was learned.
    compared = slice(4 if patience else 3)
    assert outcome(tmp_path, pipe)[compared] == outcome(tmp_path, REPORTS)[compared]


def test_live_rows_are_answered_and_take_the_default_beside_a_silent_pipe(tmp_path):
    os.mkfifo(pipe := tmp_path / "labels")
    state = tmp_path / "state"
    with running("run", "--labels", pipe, "--state", state, *OPTIONS) as process, pipe.open("wb"):
        for payment in PAYMENTS[::1_000]:
            process.stdin.write(json_lines([payment]).encode())
            read_lines(process.stdout, 1)
        wait_until(lambda: saved_counts(state).default_labels == 5)


@pytest.mark.soak
def test_a_journal_holds_the_deadlines_that_its_job_held(tmp_path):
    os.mkfifo(pipe := tmp_path / "labels")
    state, output = tmp_path / "state", tmp_path / "out.jsonl"
    options = ("--labels", pipe, "--state", state, "--output", output, *OPTIONS)
    with (
        written(tmp_path / "rows.jsonl", PAYMENTS).open("rb") as rows,
        running("run", *options, stdin=rows),
        pipe.open("wb"),
    ):
        wait_until(lambda: output.exists() and output.read_bytes().count(b"\n") == len(PAYMENTS))
    counts = saved_counts(state)
    assert (counts.pending, counts.default_labels) == (len(PAYMENTS), 0)
