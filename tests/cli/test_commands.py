"""The installed behaviour: real processes, pipes, terminals and signals."""

import contextlib
import json
import os
import pty
import random
import re
import socket
import subprocess
import sys

import pytest
from prometheus_client.parser import text_string_to_metric_families

from streamnb.cli.main import COMMANDS
from tests.daemon.jobs import contents
from tests.deploy.support import http_get
from tests.support import COMMAND, json_lines, run_command, start_command

NB = ("--model", "nb")
ESCAPE = "\x1b]0title\x07\x9b2J"


def copying_rows(count, rare_share=0.5, names=("no", "yes")):
    chance = random.Random(1)
    flags = [chance.random() < rare_share for _ in range(count)]
    return json_lines({"flag": f"f{flag}", "noise": chance.random(), "y": names[flag]} for flag in flags)


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["runn"],
        ["--label", "y"],
        ["run", "--nonsense"],
        ["run", "--model", "nonsense"],
        ["run", "--threshold", "0.5"],
        ["run", "absent.csv"],
        ["run", "--state", "kafka://localhost:9092/state"],
        ["replay"],
        ["inspect", "absent"],
        ["demo", "--emit", "rows.jsonl"],
    ],
)
def test_a_wrong_call_gets_one_line_and_status_2(arguments, tmp_path):
    result = run_command(*arguments, cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert re.fullmatch(r"streamnb: error: .+\n", result.stderr)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("arguments", [["--version"], ["--help"], *([name, "--help"] for name in COMMANDS)])
def test_help_needs_no_heavy_library(arguments):
    command = [sys.executable, "-X", "importtime", "-m", "streamnb", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "streamnb" in result.stdout
    assert not re.search(r"\| +(numpy|numba|polars|aiohttp|aiokafka)$", result.stderr, re.MULTILINE)


def test_a_plain_pipe_imports_only_what_it_needs():
    result = run_command("run", *NB, stdin=copying_rows(3), env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = set(re.findall(r"\| +(\w+)$", result.stderr, re.MULTILINE))
    assert "numba" in imported
    assert imported.isdisjoint({"polars", "aiohttp", "aiokafka", "prometheus_client", "rich", "river"})


def test_the_summary_agrees_with_the_predictions():
    rows = copying_rows(300)
    result = run_command("run", *NB, "--log-format", "json", stdin=rows + "{broken\n")
    pairs = zip(rows.splitlines(), result.stdout.splitlines(), strict=True)
    hits = sum(json.loads(row)["y"] == json.loads(line)["prediction"] for row, line in pairs)
    entries = [json.loads(line) for line in result.stderr.splitlines()]
    assert all({"time", "level", "message"} <= entry.keys() for entry in entries)
    flow, scores = (next(entry for entry in entries if key in entry) for key in ("records", "accuracy"))
    assert (flow["records"], flow["predictions"], flow["rejected"]) == (301, 300, 1)
    assert scores["accuracy"] == pytest.approx(hits / 299)


def test_a_wrong_call_is_json_too():
    for result in (
        run_command("run", "--log-format", "json", "--window", "0"),
        run_command("run", "--nonsense", env={"STREAMNB_LOG_FORMAT": "json"}),
    ):
        assert json.loads(result.stderr)["level"] == "error"


def test_lopsided_classes_lead_with_average_precision():
    summary = run_command("run", *NB, stdin=copying_rows(3_000, rare_share=0.02)).stderr
    assert re.search(r"average precision .*, recall .*, precision .* for class yes .*\n.*accuracy", summary)
    assert "average precision" not in run_command("run", *NB, stdin=copying_rows(300)).stderr


def test_a_resumed_run_tells_its_own_accuracy(tmp_path):
    run_command("run", *NB, "--state", tmp_path, stdin=copying_rows(300))
    swapped = copying_rows(100, names=("yes", "no"))
    summary = run_command("run", "--state", tmp_path, "--no-learn", stdin=swapped).stderr
    assert "this run: accuracy 0.0% over 100 labels" in summary
    assert re.search(r"all runs: accuracy 7\d\.\d% over 399 labels", summary)


def test_a_state_takes_its_settings_in_any_order_and_refuses_others_by_name(tmp_path):
    settings, state = ['model = "nb"', 'label = "y"', 'ignore = ["noise", "id"]'], tmp_path / "state"

    def resume(lines):
        (tmp_path / "settings.toml").write_text("\n".join(lines))
        return run_command("run", "--config", tmp_path / "settings.toml", "--state", state, stdin=rows)

    rows = copying_rows(5)
    assert resume(settings).returncode == 0
    assert "after 5 records" in resume(['ignore = ["id", "noise"]', *settings[1::-1]]).stderr
    before = contents(state)
    refused = resume(['label = "flag"'])
    assert (refused.returncode, "--label" in refused.stderr, contents(state)) == (2, True, before)


def test_text_from_the_data_cannot_drive_the_terminal(tmp_path):
    rows = json_lines({ESCAPE: f"{ESCAPE}{n % 50 == 0}", "y": f"{ESCAPE}{n % 50 == 0}"} for n in range(2_000))
    learned = run_command("run", *NB, "--state", tmp_path, stdin=rows)
    outputs = [
        learned.stderr,
        run_command("run", *NB, "--label", "absent", stdin=f"{ESCAPE},b\n1,2\n").stderr,
        run_command("inspect", tmp_path).stdout,
        run_command("inspect", tmp_path, "--json").stdout,
    ]
    for output in outputs:
        assert "0title" in output
        assert output.replace("\n", "").isprintable()


def test_a_terminal_gets_a_status_line_that_is_then_removed(tmp_path):
    archive = tmp_path / "rows.jsonl"
    archive.write_text(json_lines({"at": n / 100, "x": n % 2, "y": n % 2} for n in range(150)))
    screen, terminal = pty.openpty()
    arguments = ("replay", archive, *NB, "--time", "at", "--speed", "1", "--output", tmp_path / "out.csv")
    with start_command(*arguments, stderr=terminal, env={"TERM": "xterm"}) as process:
        os.close(terminal)
        shown = b""
        with contextlib.suppress(OSError):  # how Linux tells that the other side has closed
            while chunk := os.read(screen, 4096):
                shown += chunk
    os.close(screen)
    assert process.returncode == 0
    assert re.search(r"\d+%.* rows  [\d,]+/s\s+recent accuracy .*majority .*no-change", shown.decode())
    assert shown.decode().rpartition("\x1b[J")[2].startswith("streamnb: 150 records")


def test_endpoints_of_a_live_pipe():
    with start_command("run", *NB, "--listen", "127.0.0.1:0") as process:
        port = int(re.search(rb":(\d+)/metrics", process.stderr.readline())[1])
        process.stdin.write(b"{broken\n".join([copying_rows(10).encode()] * 2))
        process.stdin.flush()
        for _ in range(20):
            process.stdout.readline()
        assert json.loads(http_get(port, "/model")[1])["rows"] >= 20
        assert [http_get(port, path)[0] for path in ("/readyz", "/healthz")] == [200, 200]
        families = {
            family.name: family for family in text_string_to_metric_families(http_get(port, "/metrics")[1])
        }
        outcomes = {s.labels["outcome"]: s.value for s in families["streamnb_records"].samples}
        process.terminate()
        assert process.wait(60) == 0
    assert outcomes == {"predicted": 20, "late_label": 0, "rejected": 1}


def test_closed_standard_streams_do_no_harm(tmp_path):
    command = ["sh", "-c", '"$@" >&- 2>&-', "sh", *COMMAND, "run", *NB, "--state", tmp_path]
    subprocess.run(command, input=copying_rows(20), text=True, check=True)
    assert json.loads(run_command("inspect", tmp_path, "--json").stdout)["rows"] == 20


def test_sigterm_during_the_imports_is_a_clean_stop():
    with start_command("run", *NB, env={"PYTHONPROFILEIMPORTTIME": "1"}) as process:
        next(line for line in process.stderr if b"numpy" in line)
        process.terminate()
        assert b"Traceback" not in process.stderr.read()
        assert process.wait(60) == 0


def test_inspect_speaks_in_the_names_of_the_data(tmp_path):
    run_command("run", "--state", tmp_path, stdin=copying_rows(2_000))
    text = run_command("inspect", tmp_path).stdout
    for line in (
        "model +blend",
        "rows +2,000 consumed",
        "flag +category +yes",
        r"yes +[\d,]+ +9\d|yes .* 100",
    ):
        assert re.search(f"^{line}", text, re.MULTILINE), text
    assert re.search(r"^yes .* flag = fTrue", text, re.MULTILINE), text


def test_a_port_in_use_is_a_clear_error():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = run_command("run", *NB, "--listen", address, stdin=copying_rows(3))
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith(f"streamnb: error: cannot listen on {address}: the port is in use")


def test_the_demo_shows_each_rule_and_recovers_from_it():
    result = run_command("demo", "--rate", "0")
    assert (result.returncode, result.stdout) == (0, "")
    assert re.findall(r"from row ([\d,]+),", result.stderr) == ["0", "3,000", "6,000", "9,000"]
    assert "drift detected" in result.stderr
    assert float(re.search(r"accuracy ([\d.]+)% over 11,999 labels", result.stderr)[1]) > 85


def test_the_demo_emits_until_its_reader_leaves():
    with start_command("demo", "--emit", "-", "--rows", "0", "--rate", "0") as process:
        assert json.loads(process.stdout.readline())["label"] in ("late", "on time")
        process.stdout.close()
        assert (process.wait(60), process.stderr.read()) == (0, b"")
