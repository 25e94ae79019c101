"""A state remembers the class that it flags, and from which probability."""

import csv
import shutil

import pytest

from streamnb import Classifier
from tests.support import json_lines, run_command

# A quarter of the web's payments are fraud.
HISTORY = [{"channel": "web", "y": "fine" if row % 4 else "fraud"} for row in range(80)]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    state = tmp_path_factory.mktemp("state")
    options = "--model", "nb", "--positive", "fraud", "--threshold", "0.2", "--state", state
    run_command("run", *options, stdin=json_lines(HISTORY)).check_returncode()
    return state


def ask(folder, *options):
    options = "--state", "state", "--output", "out.csv", "--no-learn", *options
    done = run_command("run", *options, stdin='{"channel": "web"}\n', cwd=folder)
    assert done.returncode == 0, done.stderr
    *_, last = csv.DictReader((folder / "out.csv").read_text().splitlines())
    return last, done.stderr


@pytest.mark.parametrize(
    ("options", "prediction", "score"),
    [
        ((), "fraud", 0.25),
        (("--positive", "Fraud"), "fraud", 0.25),
        (("--threshold", "0.5"), "fine", 0.25),
        (("--positive", "fine"), "fine", 0.75),
        (("--positive", "fine", "--threshold", "0.9"), "fraud", 0.75),
    ],
)
def test_a_later_job_takes_or_replaces_them(trained, tmp_path, options, prediction, score):
    shutil.copytree(trained, tmp_path / "state")
    line, told = ask(tmp_path, *options)
    assert (line["prediction"], float(line["score"])) == (prediction, pytest.approx(score, abs=0.01))
    assert ("the saved --threshold was for 'fraud'" in told) == (options == ("--positive", "fine"))
    assert ask(tmp_path)[0] | {"id": line["id"]} == line


def test_python_takes_or_replaces_them(trained):
    model = Classifier.load(trained)
    assert (model.positive, model.threshold, model.predict_one({"channel": "web"})) == ("fraud", 0.2, "fraud")
    assert Classifier.load(trained, threshold=0.5).predict_one({"channel": "web"}) == "fine"


def test_a_threshold_still_needs_a_class():
    done = run_command("run", "--threshold", "0.2", stdin=json_lines(HISTORY))
    assert (done.returncode, done.stdout) == (2, "")
    assert "--threshold needs --positive" in done.stderr
