"""Real processes, killed."""

import random
import resource
import signal
import subprocess
import sys
import time

import pytest

from streamnb.core import limits
from tests.daemon.jobs import (
    HEADER,
    PATIENCE,
    contents,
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
from tests.support import COMMAND, run_command

# The real command, saving all the time, so that kills fall on every part of a save.
EAGER_COMMAND = [
    sys.executable,
    "-c",
    "from streamnb.daemon.folder import folder_committer; "
    f"folder_committer.SAVE_SECONDS = 0.01; {COMMAND[-1]}",
]


def size(path):
    return path.stat().st_size if path.exists() else 0


def check_killed_replay(folder, arguments, kills):
    """Kill at random points of the output; every third time, in the next save after that point."""

    def command(name):
        places = "--output", folder / f"{name}.jsonl", "--rejects", folder / f"{name}-bad.jsonl"
        return ["replay", *map(str, (*arguments, *places))]

    assert run_command(*command("whole"), timeout=1_000).returncode == 0
    output, state, chance = folder / "killed.jsonl", folder / "state", random.Random(kills)
    resumable = [*command("killed"), "--state", str(state)]
    killed = 0
    for number, share in enumerate(sorted(chance.uniform(0, 0.5) for _ in range(kills))):
        target, started = share * size(folder / "whole.jsonl"), time.time()
        with subprocess.Popen([*EAGER_COMMAND, *resumable], stderr=subprocess.DEVNULL) as process:

            def reached(path, least):
                try:
                    return path.stat().st_mtime > started and size(path) >= least  # noqa: B023
                except FileNotFoundError:
                    return False

            try:
                wait_until(lambda: process.poll() is not None or reached(output, target), 0.001)  # noqa: B023
                if number % 3 == 1:
                    wait_until(lambda: process.poll() is not None or reached(state / "saving.tmp", 0), 0)
            finally:
                process.kill()
        killed += process.returncode == -signal.SIGKILL
    assert killed == kills
    assert run_command(*resumable, env={"PYTHONHASHSEED": "7"}, timeout=1_000).returncode == 0
    assert output.read_bytes() == (folder / "whole.jsonl").read_bytes()
    assert (folder / "killed-bad.jsonl").read_bytes() == (folder / "whole-bad.jsonl").read_bytes()
    assert not list(folder.glob("*.old-*"))


def archives(folder, rows):
    lines = csv_rows(100_000, bad_every=1_009) * (rows // 100_000)
    return write_csv(folder / "1.csv", lines[: rows // 5]), write_csv(folder / "2.csv", lines[rows // 5 :])


def test_a_killed_replay_ends_as_an_unbroken_one(tmp_path):
    check_killed_replay(tmp_path, [*archives(tmp_path, 400_000), "--model", "nb", "--delay", 40], kills=4)


@pytest.mark.soak
@pytest.mark.parametrize(("model", "rows"), [("nb", 5_000_000), ("blend", 1_500_000)])
def test_fifty_kills(tmp_path, model, rows):
    check_killed_replay(tmp_path, [*archives(tmp_path, rows), "--model", model, "--delay", 40], kills=50)


@pytest.mark.soak
def test_kills_while_two_files_merge(tmp_path):
    rows, labels = split_labels(tmp_path, csv_rows(3 * limits.EARLY_LABELS, bad_every=1_009))
    # So far out of order that the moment at which a label is read decides when it is learned.
    random.Random(0).shuffle(labels)
    labels[::5_000] = [b"ragged\n"] * len(labels[::5_000])
    second = write_csv(tmp_path / "labels.csv", labels, b"id,y\n")
    check_killed_replay(tmp_path, [rows, "--labels", second, "--model", "nb"], kills=10)


def test_a_kill_loses_no_row_of_stdin_that_was_answered(tmp_path):
    lines, state = csv_rows(3_000, bad_every=1_500), tmp_path / "state"
    with running("run", "--state", state) as process:
        process.stdin.write(HEADER + b"".join(lines[:1_999]) + lines[1_999][:5])
        read_lines(process.stdout, 1_998)
        process.stdin.write(lines[1_999][5:])
        read_lines(process.stdout, 1)
        second = run_command("run", "--state", state)
        assert (second.returncode, "another process" in second.stderr) == (1, True)
    assert saved_counts(state).rows == 2_000

    def answers(output):
        return [line.partition(b",")[2] for line in output.splitlines()]

    rest = run_command("run", "--state", state, stdin=HEADER + b"".join(lines[2_000:]))
    assert (
        answers(rest.stdout) == answers(output_of(tmp_path, write_csv(tmp_path / "all.csv", lines)))[1_999:]
    )


def test_the_journal_mends_a_file_and_is_redone_with_its_own_settings(tmp_path):
    lines, state, output = csv_rows(500), tmp_path / "state", tmp_path / "out.jsonl"
    expected = output_of(tmp_path, write_csv(tmp_path / "all.csv", lines))
    with running("run", "--state", state, "--output", output) as process:
        process.stdin.write(HEADER + b"".join(lines))
        wait_until(lambda: size(output) == len(expected))
    output.write_bytes(expected[:-30])  # as if the kill had come in the middle of the last write
    run_job(write_csv(tmp_path / "none.csv", []), output=output, state=state, engine={"learn": False})
    assert output.read_bytes() == expected
    assert saved_counts(state).learned == 500


def test_a_paced_replay_stops_at_the_very_row(tmp_path):
    lines = [b"%d,%b" % (3_600 * (row >= 7), line) for row, line in enumerate(csv_rows(20))]
    source, state = write_csv(tmp_path / "in.csv", lines, b"at," + HEADER), tmp_path / "state"
    with running("replay", source, "--time", "at", "--speed", 1, "--state", state) as process:
        read_lines(process.stdout, 7)
        process.terminate()
        assert process.wait(PATIENCE) == 0
    assert run_job(source, state=state).records == 13


def test_a_full_disk_is_one_clear_error_and_keeps_the_last_good_save(tmp_path):
    state, source = tmp_path / "state", write_csv(tmp_path / "in.csv", csv_rows(5_000))
    run_job(source, state=state, stop="2000")
    before = contents(state)

    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1_000, 1_000))

    with running("run", source, "--state", state, preexec_fn=limit_files) as process:
        _, errors = process.communicate(timeout=PATIENCE)
    assert process.returncode == 1
    assert b"the last good save is kept" in errors
    assert b"Traceback" not in errors
    assert contents(state) == before
