"""`--labels` as a second source."""

import json
import os
import threading

from streamnb.core import limits
from streamnb.daemon.loop import label_order
from tests.daemon.jobs import (
    HEADER,
    PATIENCE,
    csv_rows,
    output_of,
    read_lines,
    run_job,
    running,
    saved_counts,
    split_labels,
    wait_until,
    write_csv,
)


def inline_output(folder, lines):
    with_ids = [b"r%d,%b" % pair for pair in enumerate(lines)]
    return output_of(folder, write_csv(folder / "inline.csv", with_ids, b"id," + HEADER))


def test_a_file_of_labels_larger_than_the_early_store_acts_like_inline_labels(tmp_path):
    lines = csv_rows(limits.EARLY_LABELS + 30_000)
    rows, labels = split_labels(tmp_path, lines)
    labels[:1_000] = reversed(labels[:1_000])
    joined = output_of(tmp_path, rows, labels=write_csv(tmp_path / "labels.csv", labels, b"id,y\n"))
    assert joined == inline_output(tmp_path, lines)


def test_labels_on_a_pipe_wait_for_a_backlog_and_none_is_lost(tmp_path):
    rows, labels = split_labels(tmp_path, csv_rows(limits.EARLY_LABELS + 60_000))
    os.mkfifo(pipe := tmp_path / "labels")
    writer = threading.Thread(target=write_csv, args=(pipe, labels, b"id,y\n"), daemon=True)
    writer.start()
    counts = run_job(rows, labels=pipe).shard().stats.counts
    assert (counts.learned, counts.unmatched_labels, counts.pending) == (len(labels), 0, 0)


def test_live_labels_are_not_held_up_for_ever_by_labels_whose_rows_never_come(tmp_path, monkeypatch):
    monkeypatch.setattr(label_order, "QUIET_SECONDS", 0.1)
    os.mkfifo(rows := tmp_path / "rows")
    os.mkfifo(labels := tmp_path / "labels")
    # More than the engine and the queues can hold.
    orphans = [b"o%040d,x\n" % number for number in range(limits.EARLY_LABELS + 100_000)]

    def write():
        # The input stays open and silent until the last label has been taken.
        with rows.open("wb", buffering=0) as pipe:
            pipe.write(b"id,a\nr,1\n")
            write_csv(labels, [*orphans, b"r,x\n"], b"id,y\n")

    threading.Thread(target=write, daemon=True).start()
    assert run_job(rows, labels=labels).shard().stats.counts.learned == 1


def test_tomorrows_labels_join_the_rows_that_wait_in_the_state(tmp_path):
    rows, labels = split_labels(tmp_path, csv_rows(100))
    state = tmp_path / "state"
    run_job(rows, labels=write_csv(tmp_path / "first.csv", labels[:30], b"id,y\n"), state=state)
    assert (saved_counts(state).learned, saved_counts(state).pending) == (30, 70)
    run_job(rows, labels=write_csv(tmp_path / "second.csv", labels[30:], b"id,y\n"), state=state)
    counts = saved_counts(state)
    assert (counts.predictions, counts.learned, counts.pending) == (100, 100, 0)


def test_the_order_of_live_sources_survives_a_kill(tmp_path):
    os.mkfifo(pipe := tmp_path / "labels")
    state = tmp_path / "state"
    with (
        running("run", "--labels", pipe, "--state", state) as process,
        pipe.open("wb", buffering=0) as labels,
    ):
        process.stdin.write(b'{"id": "a", "x": 1}\n{"id": "b", "x": 2}\n')
        read_lines(process.stdout, 2)
        labels.write(b'{"id": "b", "y": "late"}\n')
        wait_until(lambda: saved_counts(state).learned == 1)
        process.stdin.write(b'{"id": "c", "x": 2}\n')
        assert json.loads(read_lines(process.stdout, 1))["prediction"] == "late"
        process.kill()
        process.wait(PATIENCE)
    counts = saved_counts(state)
    assert (counts.predictions, counts.learned, counts.early_labels, counts.pending) == (3, 1, 0, 2)


def test_a_file_beside_live_labels_is_resumed_from_the_journal(tmp_path):
    rows, labels = split_labels(tmp_path, csv_rows(3_000, bad_every=700))
    os.mkfifo(pipe := tmp_path / "labels")
    places = {
        "output": tmp_path / "out.jsonl",
        "rejects": tmp_path / "bad.jsonl",
        "state": tmp_path / "state",
    }
    options = [part for name, place in places.items() for part in (f"--{name}", place)]
    with running("run", rows, "--labels", pipe, *options), pipe.open("wb", buffering=0) as live:
        live.write(b"id,y\n" + b"".join(labels[:500]))
        wait_until(lambda: places["output"].exists() and places["output"].read_bytes().count(b"\n") == 2_996)
        wait_until(lambda: saved_counts(places["state"]).learned == 500)
    before = places["output"].read_bytes(), places["rejects"].read_bytes()
    run_job(rows, labels=write_csv(tmp_path / "none.csv", [], b"id,y\n"), **places)
    assert (places["output"].read_bytes(), places["rejects"].read_bytes()) == before
    assert saved_counts(places["state"]).predictions == 2_996
