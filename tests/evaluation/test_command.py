import gzip
import json
import os
import pty
import re
import signal

import numpy as np
import pytest
from sklearn import metrics

from streamnb.cli.evaluate import EvaluateSettings, execute
from streamnb.cli.sources import load_settings
from streamnb.core.errors import UsageError
from tests.evaluation.samples import evaluate, noisy_rows, without_speed, write_csv
from tests.support import json_lines, run_command, start_command

NB = ("--model", "nb")


@pytest.fixture
def rows_csv(tmp_path):
    return write_csv(tmp_path / "rows.csv", noisy_rows(600))


@pytest.mark.parametrize(("classes", "delay"), [("ab", 0), ("abcd", 40)])
def test_scores_are_those_of_the_predictions_that_replay_publishes(tmp_path, classes, delay):
    records = noisy_rows(2_000, classes)
    for record in records[5::7]:
        record["label"] = ""
    path = write_csv(tmp_path / "rows.csv", records)
    lines = map(json.loads, run_command("replay", path, *NB, "--delay", delay).stdout.splitlines())
    labelled = [(r["label"], line) for r, line in zip(records, lines, strict=True) if r["label"]]
    truth, lines = zip(*(pair for pair in labelled if pair[1]["prediction"]), strict=True)
    truth, guess = np.array(truth), [line["prediction"] for line in lines]
    chances = {name: [line["probabilities"].get(name, 0) for line in lines] for name in classes}
    ranked = "b" if len(classes) == 2 else classes

    model, majority, no_change = evaluate(path, *NB, "--delay", delay)
    expected = {
        "rows": len(labelled),
        "null_predictions": len(labelled) - len(truth),
        "accuracy": metrics.accuracy_score(truth, guess),
        "kappa": metrics.cohen_kappa_score(truth, guess),
        "macro_f1": metrics.f1_score(truth, guess, labels=list(classes), average="macro"),
        "auc": np.mean([metrics.roc_auc_score(truth == name, chances[name]) for name in ranked]),
        "average_precision": np.mean(
            [metrics.average_precision_score(truth == name, chances[name]) for name in ranked]
        ),
        "log_loss": -np.log([max(chances[name][row], 1e-6) for row, name in enumerate(truth)]).mean(),
    }
    assert {key: model[key] for key in expected} == pytest.approx(expected, abs=1e-5)
    assert (model["data"], majority["model"], no_change["model"]) == (str(path), "majority", "no-change")
    assert model["null_predictions"] == majority["null_predictions"] == no_change["null_predictions"] > 0
    assert model["accuracy"] > majority["accuracy"] > no_change["accuracy"]


@pytest.mark.parametrize("method", [(), ("--cv", 3, "--repeats", 2)])
def test_every_format_gives_the_same_scores(tmp_path, rows_csv, method):
    spreadsheet, packed = tmp_path / "saved.csv", tmp_path / "rows.jsonl.gz"
    spreadsheet.write_text(
        rows_csv.read_text().replace(",", ";").replace(".", ","), "utf-8-sig", newline="\r\n"
    )
    packed.write_bytes(gzip.compress(json_lines(noisy_rows(600)).encode()))
    results = without_speed(
        evaluate(rows_csv, spreadsheet, packed, "-", *NB, *method, stdin=rows_csv.read_text())
    )
    assert results == results[:3] * 4
    assert {result["rows"] for result in results} == {600}


def test_a_sweep_tries_every_combination(rows_csv):
    results = evaluate(rows_csv, *NB, "--set", "bins=2,8", "--set", "window=20,500")
    assert [result["parameters"] for result in results[:4]] == [
        {"bins": bins, "window": window} for bins in (2, 8) for window in (20, 500)
    ]
    assert len({result["log_loss"] for result in results}) == 6
    alone = evaluate(rows_csv, *NB, "--window", 20, env={"STREAMNB_PARAMETERS_BINS": "8"})
    assert alone[0]["log_loss"] == results[2]["log_loss"]


def test_small_classes_and_refused_rows_are_told_once(tmp_path):
    path = write_csv(tmp_path / "rows.csv", [*noisy_rows(100), {"x": 1, "tint": "t1", "label": "rare"}])
    path.write_text(path.read_text() + "1,2\n")
    done = run_command("evaluate", path, *NB, "--cv", 5, "--repeats", 2)
    assert done.returncode == 0
    assert done.stderr.count("'rare' (1)") == done.stderr.count("refused line 103") == 1
    assert "101 labelled rows, 3 classes" in done.stdout


def test_names_cannot_drive_the_terminal(tmp_path):
    path = write_csv(tmp_path / "\x1b[2J.csv", noisy_rows(50, ["a", "\x1b]0;b\x07"]))
    done = run_command("evaluate", path, *NB)
    assert "no-change" in done.stdout
    assert "\x1b" not in done.stdout + done.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--model", "forest"], "choose from: "),
        (["--set", "depth=1,2"], "bins"),
        (["--set", "bins=1,8"], "from 2 to"),
        (["--set", "window=many"], "--set window should be"),
        (["--set", "bins"], "KEY=A,B"),
        (["--cv", 3, "--delay", 5], "cannot go with --cv"),
        (["--repeats", 3], "needs --cv"),
        (["--report", "rows.csv"], "should end in .html"),
        (["--report", "absent/report.html"], "cannot write"),
    ],
)
def test_a_wrong_call_is_refused_before_any_work(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    settings = load_settings("evaluate", EvaluateSettings, ["rows.csv", *NB, *map(str, arguments)], {}, [])
    with pytest.raises(UsageError, match=re.escape(message)):
        execute(settings)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--cv", 601], "has 600"),
        (["--label", "churn", "--cv", 3], "rows.csv: no column is named 'churn'"),
        (["--positive", "z"], "not among the classes"),
        (["absent.csv"], "cannot read absent.csv"),
    ],
)
def test_a_wrong_call_gets_one_line(rows_csv, arguments, message):
    done = run_command("evaluate", "rows.csv", *NB, *arguments, cwd=rows_csv.parent)
    assert (done.returncode, done.stdout) == (2, "")
    assert message in done.stderr.splitlines()[-1]
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,label\n", "no labelled row"),
        ("x,label\n1,a\n1,2,3\n4,5,6\n", "more than half"),
        ("id,x,label\n1,5,\n1,,a\n", "come apart from their rows"),
    ],
)
def test_data_that_cannot_be_scored_is_a_failure(text, message):
    done = run_command("evaluate", "-", *NB, stdin=text)
    assert (done.returncode, done.stdout) == (1, "")
    assert message in done.stderr


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_terminal_sees_progress_and_a_signal_ends_the_workers(rows_csv, number):
    screen, terminal = pty.openpty()
    arguments = "evaluate", rows_csv, *NB, "--cv", 100, "--repeats", 1_000
    with start_command(*arguments, stderr=terminal, env={"TERM": "xterm"}) as process:
        os.close(terminal)
        try:
            while b"evaluating" not in os.read(screen, 4_096):
                pass
            process.send_signal(number)
            # The workers hold stdout too, so it ends only once they have.
            assert process.communicate(timeout=30)[0] == b""
        finally:
            process.kill()
    os.close(screen)
    assert process.returncode == (-number if number == signal.SIGKILL else 128 + number)
