"""Real processes on real pipes."""

import contextlib
import gzip
import json
import os
import select
import signal
import socket
import zlib

import pytest
import zstandard

from tests.daemon.jobs import (
    HEADER,
    PATIENCE,
    csv_rows,
    ids_in,
    output_of,
    read_lines,
    running,
    saved_counts,
    write_csv,
)
from tests.support import run_command


def send(process, data):
    rest = memoryview(data)
    while rest:
        rest = rest[process.stdin.write(rest) :]


def test_a_lone_row_is_answered_and_half_a_line_is_waited_for():
    with running("run") as process:
        send(process, HEADER + b"0.1,0.2,red,low\n")
        assert json.loads(read_lines(process.stdout, 1))["prediction"] is None
        send(process, b"0.3,0.4,re")
        assert not select.select([process.stdout], [], [], 0.2)[0]
        send(process, b"d,high\n")
        assert json.loads(read_lines(process.stdout, 1))["prediction"] == "low"
        assert process.communicate(timeout=PATIENCE)[0] == b""
        assert process.returncode == 0


def test_a_live_gzip_stream_is_answered_as_it_comes(tmp_path):
    lines, packer = csv_rows(300), zlib.compressobj(wbits=31)
    with running("run") as process:
        send(process, packer.compress(HEADER + b"".join(lines)) + packer.flush(zlib.Z_SYNC_FLUSH))
        assert read_lines(process.stdout, 300) == output_of(tmp_path, write_csv(tmp_path / "in.csv", lines))
        process.terminate()
        assert process.wait(PATIENCE) == 0


@pytest.mark.parametrize("pack", [bytes, gzip.compress, zstandard.compress])
def test_a_backlog_on_stdin_gives_what_the_file_gives(tmp_path, pack):
    source = write_csv(tmp_path / "in.csv", csv_rows(40_000, bad_every=9_000))
    result = run_command("run", "--model", "nb", stdin=pack(source.read_bytes()))
    assert result.returncode == 0
    assert result.stdout == output_of(tmp_path, source)


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_saves_and_never_learns_from_half_a_record(tmp_path, number):
    with running("run", "--state", tmp_path) as process:
        send(process, HEADER + b"".join(csv_rows(50)) + b"0.1,0.2,red,hi")
        read_lines(process.stdout, 50)
        process.send_signal(number)
        assert process.wait(PATIENCE) == 0
        assert process.stdout.read() == b""
        assert b"in the middle of a record" in process.stderr.read()
    assert saved_counts(tmp_path).rows == 50


def test_a_signal_does_not_wait_for_the_compiler(tmp_path):
    with running("run", env={"NUMBA_CACHE_DIR": str(tmp_path)}) as process:
        assert b"compiling" in read_lines(process.stderr, 1)
        process.terminate()
        assert process.wait(PATIENCE) == 0
        assert b"Traceback" not in process.stderr.read()


def test_a_closed_stdout_ends_it_quietly_and_a_rerun_misses_nothing(tmp_path):
    source, state = write_csv(tmp_path / "in.csv", csv_rows(60_000)), tmp_path / "state"
    with running("run", source, "--state", state) as process:
        read_lines(process.stdout, 1)
        process.stdout.close()
        assert process.wait(PATIENCE) == 0
        assert b"rror" not in process.stderr.read()
    # No more than what the pipe took can count as delivered.
    assert saved_counts(state).rows < 25_000


def fill(process, block):
    """Write until the process has taken nothing for a while. Returns how many bytes it took."""
    os.set_blocking(process.stdin.fileno(), False)
    sent = 0
    while sent < 50 << 20 and select.select([], [process.stdin], [], 1)[1]:
        with contextlib.suppress(BlockingIOError):
            sent += os.write(process.stdin.fileno(), block[sent % len(block) :])
    os.set_blocking(process.stdin.fileno(), True)
    return sent


def test_a_stalled_reader_pauses_the_input_and_nothing_is_lost():
    block = b"".join(csv_rows(5_000))
    with running("run") as process:
        send(process, HEADER + b"0.1,0.2,red,low\n")
        read_lines(process.stdout, 1)
        sent = fill(process, block)
        assert sent < 8 << 20
        output, _ = process.communicate(block[sent % len(block) :], timeout=PATIENCE)
    assert output.count(b"\n") == 5_000 * (sent // len(block) + 1)


def test_sigterm_does_not_wait_for_ever_on_a_stalled_reader(tmp_path):
    with running("run", "--state", tmp_path) as process:
        send(process, HEADER + b"0.1,0.2,red,low\n")
        read_lines(process.stdout, 1)
        fill(process, b"".join(csv_rows(5_000)))
        process.terminate()
        assert process.wait(PATIENCE) == 0
        assert b"nothing is reading stdout" in process.stderr.read()
        assert saved_counts(tmp_path).rows > process.stdout.read().count(b"\n") > 0


def test_a_socket_serves_as_stdin_and_stdout():
    ours, theirs = socket.socketpair()
    with ours, theirs, running("run", stdin=theirs, stdout=theirs) as process:
        ours.sendall(b'{"a": 1, "y": "x"}\n{"a": 2}\n')
        assert ids_in(read_lines(ours, 2)) == ["0", "1"]
        ours.shutdown(socket.SHUT_WR)
        assert process.wait(PATIENCE) == 0


def test_mostly_refused_input_fails_and_stderr_is_not_flooded(tmp_path):
    text = HEADER + b"".join(csv_rows(10)) + b"ragged\n" * 5_000
    result = run_command("run", "--model", "nb", "--rejects", tmp_path / "bad.jsonl", stdin=text.decode())
    assert result.returncode == 1
    assert len(result.stdout.splitlines()) == 10
    assert "refused line 12 of stdin" in result.stderr
    assert "more than half of the input was refused" in result.stderr
    assert len(result.stderr.splitlines()) < 25
    assert len((tmp_path / "bad.jsonl").read_bytes().splitlines()) == 5_000


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_output_ends_it_though_stdin_stays_open():
    with running("run", "--output", "/dev/full") as process:
        send(process, HEADER + csv_rows(1)[0])
        assert process.wait(PATIENCE) == 1
        assert b"cannot write to /dev/full: No space left" in process.stderr.read()
