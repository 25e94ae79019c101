"""The examples in the manual, run as they are printed."""

import json
import os
import re
import subprocess
import sysconfig
from pathlib import Path

import pytest

from streamnb.cli.run import RunSettings
from streamnb.cli.sources import load_settings
from tests.support import run_command

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def run_examples(page, folder):
    """The lines of stdout. Examples that need `make` are left out."""
    script = "".join(example for example in examples(page, "sh") if not example.startswith("make "))
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    command = ["bash", "-euo", "pipefail", "-c", script]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | {"PATH": path}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


def test_a_model_is_trained_inspected_and_used_frozen(tmp_path):
    answer = json.loads(run_examples("command-line.md", tmp_path)[-1])
    assert answer["prediction"] == "late"
    assert any("distance_km" in term["term"] for term in answer["evidence"])


def test_the_settings_file_loads(tmp_path):
    (tmp_path / "settings.toml").write_text(*examples("command-line.md", "toml"))
    settings = load_settings("run", RunSettings, ["--config", str(tmp_path / "settings.toml")], {})
    assert (settings.label, settings.kafka.sasl_username) == ("fraud", "streamnb")


def test_a_replay_carries_on(tmp_path):
    assert any("2,000 consumed" in line for line in run_examples("state.md", tmp_path))
    assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 2_001


def test_records_come_out_as_shown(tmp_path):
    prediction, reject = map(json.loads, examples("input-output.md", "json"))
    lines = run_examples("input-output.md", tmp_path)
    assert [json.loads(line).keys() for line in lines] == [prediction.keys()] * 3
    options = "--model", "nb", "--rejects", "-", "--output", os.devnull
    assert json.loads(run_command("run", *options, stdin="a,b,y\n1,2,3\n1,2\n").stdout) == reject


def test_the_readme_classifies_churn_spam_and_fraud(tmp_path):
    lines = [json.loads(line) for line in run_examples("../README.md", tmp_path)]
    (shown,), churn, spam, fraud = map(json.loads, examples("../README.md", "json")), *lines[4:6], lines[-1]
    assert churn["probabilities"] == pytest.approx(shown["probabilities"], abs=1e-3)
    assert (spam["prediction"], spam["evidence"][0]["term"]) == ("spam", "text has prize")
    assert (fraud["id"], fraud["prediction"]) == ("p4", "fraud")


def test_the_readme_has_the_kafka_example_that_is_run_against_a_broker():
    assert examples("../README.md", "sh")[-1].endswith(examples("kafka.md", "sh")[0])
