"""Waiting rows on disk, through a job's life."""

import json
import resource
import shutil
import subprocess

import numpy as np
import pytest

import streamnb
from streamnb.cli.run import RunSettings
from streamnb.core import limits
from streamnb.core.errors import StreamnbError
from tests.daemon.jobs import PATIENCE, output_of, run_job, running, saved_counts, wait_until
from tests.daemon.test_kills import check_killed_replay
from tests.support import run_command

HEADER = b"id,amount,channel,y\n"
SMALL = {"label_wait": "2000", "default_label": "fine", "pending_rows": 200}


def payments(path, rows, wait):
    """One channel is often reported, at any time within the wait."""
    random = np.random.default_rng(0)
    amount, channel = random.integers(1_000, size=rows).tolist(), random.integers(20, size=rows)
    reported = np.flatnonzero((channel == 0) & (random.random(rows) < 0.6))
    lines = [b"p%d,%d,c%d,\n" % each for each in zip(range(rows), amount, channel.tolist(), strict=True)]
    for row in reported.tolist():
        if (arrives := row + int(random.integers(wait * 9 // 10))) < rows:
            lines[arrives] += b"p%d,,,fraud\n" % row
    path.write_bytes(HEADER + b"".join(lines))
    return path


def segments_under(folder):
    return sorted(folder.rglob("*.rows"))


@pytest.fixture
def source(tmp_path):
    return payments(tmp_path / "payments.csv", 5_000, 2_000)


@pytest.fixture
def half_done(tmp_path, source):
    run_job(source, state=tmp_path / "state", stop="2500", engine=SMALL)
    return tmp_path / "state"


def check_rest(folder, source, state, **options):
    run_job(source, state=state, output=folder / "rest.jsonl", **options)
    rest = (folder / "rest.jsonl").read_bytes()
    assert rest.count(b"\n") > 2_000
    assert output_of(folder, source, engine=SMALL | {"pending_rows": 9_000}).endswith(rest)


def test_without_a_state_the_folder_is_left_as_it_was_found(tmp_path, source):
    spilled = output_of(tmp_path, source, engine=SMALL, spill=tmp_path / "spill")
    assert spilled == output_of(tmp_path, source, engine=SMALL | {"pending_rows": 9_000})
    assert list((tmp_path / "spill").iterdir()) == []


def test_a_state_holds_its_rows_and_can_be_moved(tmp_path, source, half_done):
    counts = saved_counts(half_done)
    assert sum(path.stat().st_size for path in segments_under(half_done)) == counts.spilled_bytes > 0
    check_rest(tmp_path, source, half_done.rename(tmp_path / "moved"))


def test_rows_follow_the_spill_folder_and_a_copy_leaves_the_original_whole(tmp_path, source, half_done):
    run_job(source, state=half_done, stop="2600", spill=tmp_path / "spill")
    assert not segments_under(half_done)
    check_rest(tmp_path, source, shutil.copytree(half_done, tmp_path / "copy"))
    (tmp_path / "rest.jsonl").unlink()
    check_rest(tmp_path, source, half_done)
    assert not segments_under(half_done)


def test_a_spill_folder_can_be_moved_by_hand(tmp_path, source, half_done):
    run_job(source, state=half_done, stop="2600", spill=tmp_path / "spill")
    check_rest(tmp_path, source, half_done, spill=(tmp_path / "spill").rename(tmp_path / "elsewhere"))


def test_python_carries_the_rows_to_another_folder(tmp_path, source, half_done):
    streamnb.Classifier.load(half_done).save(tmp_path / "copy")
    shutil.rmtree(half_done)
    check_rest(tmp_path, source, tmp_path / "copy")


def test_a_lost_file_stops_the_job_until_its_rows_are_given_up(source, half_done):
    (lost := segments_under(half_done)[0]).unlink()
    with pytest.raises(StreamnbError, match=lost.name):
        run_job(source, state=half_done)
    streamnb.Classifier.load(half_done).save(half_done)
    run_job(source, state=half_done)
    assert saved_counts(half_done).predictions == 5_000


def test_the_save_before_a_damaged_one_still_has_its_rows(tmp_path, source, half_done):
    max(half_done.glob("snapshot-*")).write_bytes(b"damaged")
    check_rest(tmp_path, source, half_done)


@pytest.mark.parametrize(
    ("size", "expected"), [("500MB", 500_000_000), ("1.5 GiB", 3 << 29), ("2g", 2 << 30), ("0", 0)]
)
def test_sizes_are_read_as_people_write_them(size, expected):
    assert RunSettings(spill_limit=size).job(["-"]).engine.spill_limit == expected


def full_size(folder, waits):
    wait = 2 * limits.PENDING_ROWS
    options = "--model", "nb", "--label-wait", wait, "--default-label", "fine"
    return payments(folder / "payments.csv", waits * wait, wait), *options


@pytest.mark.soak
@pytest.mark.parametrize("limit", ["8GiB", "20MB"])
def test_kills_while_rows_spill(tmp_path, limit):
    check_killed_replay(tmp_path, [*full_size(tmp_path, 5), "--spill-limit", limit], kills=12)
    counts = saved_counts(tmp_path / "state")
    assert (counts.sampled_out > 0, counts.spilled > 0) == (limit == "20MB", True)
    assert sum(path.stat().st_size for path in segments_under(tmp_path)) == counts.spilled_bytes


@pytest.mark.soak
def test_a_killed_pipe_loses_no_waiting_row_and_leaves_no_litter(tmp_path):
    source, *options = full_size(tmp_path, 2)
    lines, state = source.read_bytes().splitlines(keepends=True), tmp_path / "state"
    for more in (("--state", state), ("--spill", tmp_path / "spill")):
        with running("run", *options, *more, stdout=subprocess.DEVNULL) as process:
            process.stdin.writelines(lines[:1_200_000])
            wait_until(lambda: segments_under(more[1]))  # noqa: B023
    done = saved_counts(state).rows
    resumed = run_command("run", "--state", state, stdin=HEADER + b"".join(lines[1 + done :]))
    unbroken = run_command("run", source, *options, "--spill", tmp_path / "spill", stdin=b"")
    assert resumed.stdout
    assert unbroken.stdout.endswith(resumed.stdout)
    assert list((tmp_path / "spill").iterdir()) == []


@pytest.fixture
def small_disk(tmp_path):
    (folder := tmp_path / "disk").mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=70m", "tmpfs", folder], check=False).returncode:
        pytest.skip("only root can mount a small disk")
    yield folder
    subprocess.run(["umount", folder], check=True)


@pytest.mark.soak
def test_a_state_that_fills_its_disk_stops_and_loses_nothing(tmp_path, small_disk):
    arguments = "replay", *full_size(tmp_path, 2)
    resumable = *arguments, "--state", small_disk / "state", "--output", tmp_path / "out.jsonl"
    stopped = run_command(*resumable)
    assert stopped.returncode == 1
    assert "the last good save is kept" in stopped.stderr
    assert "No space left on device" in stopped.stderr
    assert run_command(*resumable, "--spill", tmp_path / "spill").returncode == 0
    assert (tmp_path / "out.jsonl").read_bytes() == run_command(*arguments, stdin=b"").stdout


@pytest.mark.soak
def test_a_spill_folder_that_takes_nothing_ends_in_a_sample(tmp_path):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    arguments = *full_size(tmp_path, 2), "--spill", tmp_path, "--log-format", "json"
    with running("replay", *arguments, stdout=subprocess.DEVNULL, preexec_fn=limit_files) as process:
        _, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 0
    assert b"cannot be written" in errors
    assert any(json.loads(line).get("sampled_out") for line in errors.splitlines())
