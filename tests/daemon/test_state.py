"""`--state` from one job to the next: the rules that a nightly job relies on."""

import gzip
import os

import polars as pl
import pytest

from streamnb.core.errors import StreamnbError, UsageError
from streamnb.daemon.saved_engine import read_state, write_state
from tests.daemon.jobs import contents, csv_rows, ids_in, output_of, run_job, saved_counts, write_csv

LINES = csv_rows(2_000, bad_every=450)


@pytest.fixture
def state(tmp_path):
    return tmp_path / "state"


@pytest.fixture
def source(tmp_path):
    return write_csv(tmp_path / "in.csv", LINES)


@pytest.fixture
def output(tmp_path):
    return tmp_path / "out.jsonl"


@pytest.mark.parametrize("kind", ["csv", "gzip", "parquet"])
def test_a_half_done_file_is_resumed(tmp_path, source, state, output, kind):
    if kind == "gzip":
        source.write_bytes(gzip.compress(source.read_bytes()))
    elif kind == "parquet":
        pl.read_csv(source, infer_schema=False).write_parquet(source)
    for stop in ("1", "450", "452", "1300", "900", None):
        run_job(source, output=output, state=state, stop=stop, engine={"delay": 40})
    assert output.read_bytes() == output_of(tmp_path, source, engine={"delay": 40})


def test_csv_output_keeps_one_header(tmp_path, source, state):
    for stop in ("700", None):
        run_job(source, output=tmp_path / "out.csv", state=state, stop=stop)
    run_job(source, output=tmp_path / "whole.csv")
    assert (tmp_path / "out.csv").read_bytes() == (tmp_path / "whole.csv").read_bytes()


def test_a_finished_file_is_not_learned_twice_under_any_name(tmp_path, source, state, output, caplog):
    run_job(source, output=output, state=state)
    written, counts = output.read_bytes(), saved_counts(state)
    run_job(
        write_csv(tmp_path / "next.csv", csv_rows(10, seed=1)), output=tmp_path / "next.jsonl", state=state
    )
    for again in (source, write_csv(tmp_path / "copy.csv", LINES)):
        assert run_job(again, output=output, state=state).records == 0
    assert "already been through" in caplog.text
    assert output.read_bytes() == written
    assert saved_counts(state).rows == counts.rows + 10


def test_a_new_file_under_the_old_name_is_learned_and_appended(source, state, output):
    run_job(source, output=output, state=state)
    first, status = output.read_bytes(), source.stat()
    # Only one digit differs, and the file keeps its size and its date.
    write_csv(source, [*LINES[:1_000], b"1" + LINES[1_000][1:], *LINES[1_001:]])
    os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    run_job(source, output=output, state=state)
    assert output.read_bytes().startswith(first)
    assert ids_in(output.read_bytes()) == 2 * ids_in(first)


def test_a_changed_file_is_never_skipped_into(tmp_path, source, state, caplog):
    run_job(source, state=state, stop="1000")
    write_csv(source, csv_rows(2_000, seed=5))
    assert run_job(source, state=state).records == 2_000
    assert "changed since it was left half done" in caplog.text


def test_of_a_grown_file_only_the_new_part_is_read(tmp_path, source, state, output):
    expected = output_of(tmp_path, source)
    for rows in (500, 1_200, 2_000):
        run_job(write_csv(source, LINES[:rows]), output=output, state=state)
    assert output.read_bytes() == expected


def test_a_longer_list_of_archives_carries_on(tmp_path, source, state, output):
    days = [write_csv(tmp_path / f"day{day}.csv", LINES[day * 500 :][:500]) for day in range(4)]
    for count, stop in ((1, None), (3, "1200"), (4, None)):
        run_job(*days[:count], output=output, state=state, stop=stop)
    assert output.read_bytes() == output_of(tmp_path, source)


def test_a_half_done_archive_is_resumed_without_those_before_it(tmp_path, source, state):
    second = write_csv(tmp_path / "second.csv", csv_rows(3_000, seed=1))
    run_job(source, second, state=state, stop="2100")
    assert run_job(second, state=state).records == 2_900


def test_an_output_that_the_state_did_not_write_is_moved_aside(tmp_path, source, state, output, caplog):
    output.write_text("precious\n")
    (tmp_path / "out.old-1.jsonl").write_text("older\n")
    run_job(source, output=output, state=state)
    assert output.read_bytes() == output_of(tmp_path, source)
    assert [path.read_text() for path in sorted(tmp_path.glob("out.old-*"))] == ["older\n", "precious\n"]
    assert "out.old-2.jsonl" in caplog.text


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 100)])
def test_a_half_done_job_is_not_continued_into_a_harmed_output(tmp_path, source, state, output, harm):
    run_job(source, output=output, state=state, stop="1000")
    harm(output)
    with pytest.raises(StreamnbError, match="lost or changed lines"):
        run_job(source, output=output, state=state)
    run_job(source, output=tmp_path / "rest.jsonl", state=state)
    assert ids_in((tmp_path / "rest.jsonl").read_bytes())[0] == "1000"


def test_a_frozen_model_scores_the_file_that_it_learned_from(source, state, output):
    run_job(source, state=state)
    learned, frozen = saved_counts(state).learned, {"learn": False}
    assert [run_job(source, state=state, engine=frozen).records for _ in range(2)] == [2_000, 2_000]
    assert [run_job(source, output=output, state=state, engine=frozen).records for _ in range(2)] == [
        2_000,
        0,
    ]
    assert saved_counts(state).learned == learned


def test_a_frozen_model_needs_a_state_to_load(source, state):
    with pytest.raises(UsageError, match="needs a trained model"):
        run_job(source, state=state, engine={"learn": False})


def test_a_file_that_was_only_scored_can_still_be_learned(tmp_path, source, state, output):
    run_job(write_csv(tmp_path / "first.csv", csv_rows(50, seed=2)), state=state)
    run_job(source, output=output, state=state, engine={"learn": False})
    assert run_job(source, state=state).records == 2_000


@pytest.mark.parametrize(
    ("change", "named"), [({"label": "colour"}, "--label"), ({"model": "aode"}, "--model")]
)
def test_a_mismatched_state_is_refused_by_name_and_left_untouched(source, state, output, change, named):
    run_job(source, output=output, state=state, stop="100")
    before = contents(state), output.read_bytes()
    with pytest.raises(UsageError, match=named):
        run_job(source, output=output, state=state, engine=change)
    assert (contents(state), output.read_bytes()) == before


def test_a_mistyped_first_call_does_not_spoil_the_folder(tmp_path, source, state, output):
    with pytest.raises(UsageError):
        run_job(source, output=output, state=state, engine={"label": "churn"})
    run_job(source, output=output, state=state)
    assert output.read_bytes() == output_of(tmp_path, source)


def cut_in_half(path):
    os.truncate(path, path.stat().st_size // 2)


def test_a_damaged_last_save_loses_nothing(tmp_path, source, state, output, caplog):
    for stop in ("600", "1500"):
        run_job(source, output=output, state=state, stop=stop)
    cut_in_half(max(state.iterdir()))
    assert run_job(source, output=output, state=state).records == 500
    assert "is damaged" in caplog.text
    assert output.read_bytes() == output_of(tmp_path, source)


def test_a_wholly_damaged_state_is_refused_and_left_untouched(source, state, output):
    run_job(source, output=output, state=state)
    for path in state.iterdir():
        cut_in_half(path)
    before = contents(state), output.read_bytes()
    with pytest.raises(StreamnbError, match="is damaged"):
        run_job(source, output=output, state=state)
    assert (contents(state), output.read_bytes()) == before


def test_a_state_can_be_read_and_written_elsewhere(tmp_path, source, state):
    with pytest.raises(UsageError, match="no state"):
        read_state(tmp_path)
    run_job(source, state=state, stop="700")
    write_state(tmp_path / "copy", read_state(state))
    assert run_job(source, state=tmp_path / "copy").records == 1_300
