"""A state remembers the class that it flags, and from which probability."""

import pickle
import shutil
from fractions import Fraction

import numpy as np
import pytest

from streamnb import Classifier
from streamnb.core.errors import UsageError
from streamnb.daemon.progress import PROGRESS
from streamnb.daemon.saved_engine import Recovery, read_state
from streamnb.engine.config import EngineConfig
from streamnb.engine.saved_settings import SETTINGS
from streamnb.storage.folder import last_save
from streamnb.storage.spill_places import ScratchSegments
from tests.daemon.jobs import csv_rows, run_job, write_csv
from tests.engine.streams import answers, answers_of, new_engine, resumed
from tests.frozen.folders import HERE
from tests.support import json_lines, run_command

# No class has half of the rows, so no threshold stands for "the likeliest".
HISTORY = [{"channel": "web", "y": label} for label in ["fraud"] * 4 + ["none"] * 7 + ["fine"] * 9] * 5
WEB = {"channel": "web"}


def saved_flags(snapshot):
    settings = snapshot.read(SETTINGS)
    return settings["positive"], settings["threshold"]


@pytest.mark.parametrize("learn", [True, False])
@pytest.mark.parametrize(
    ("given", "prediction", "flags"),
    [
        ({}, "fraud", ("fraud", 0.1)),
        ({"positive": "Fraud"}, "fraud", ("Fraud", 0.1)),
        ({"threshold": np.float64(0.9)}, "fine", ("fraud", 0.9)),
        ({"threshold": 0}, "fraud", ("fraud", 0.0)),
        ({"threshold": "none"}, "fine", ("fraud", None)),
        ({"positive": ""}, "fine", (None, None)),
        ({"positive": "none"}, "fine", ("none", None)),
        ({"positive": "none", "threshold": Fraction(1, 4)}, "none", ("none", 0.25)),
    ],
)
def test_a_later_job_takes_or_replaces_them(given, prediction, flags, learn):
    first = new_engine(positive="fraud", threshold=0.1)
    answers(first, HISTORY)
    second = resumed(first, EngineConfig(learn=learn, **given))
    assert any("was for 'fraud'" in each for each in second.take_warnings()) == (
        given == {"positive": "none"}
    )
    assert answers(second, [WEB])[0].prediction == prediction
    third = resumed(second, new_engine().config)
    assert (third.config.positive, third.config.threshold) == (flags if learn else ("fraud", 0.1))


def test_a_threshold_still_needs_a_class():
    with pytest.raises(UsageError, match="needs --positive"):
        new_engine(threshold=0.2)
    with pytest.raises(UsageError, match="needs --positive"):
        resumed(new_engine(positive="a"), EngineConfig(positive="", threshold=0.2))


def test_the_command_shows_them_and_turns_them_off(tmp_path):
    def run(*options, records=(WEB,)):
        done = run_command("run", "--state", "state", *options, stdin=json_lines(records), cwd=tmp_path)
        assert done.returncode == 0, done.stderr
        return done

    run("--model", "nb", "--positive", "fraud", "--threshold", "0.1", records=HISTORY)
    assert "fraud, predicted from a threshold of 0.1" in run_command("inspect", tmp_path / "state").stdout
    assert "for class fraud" in run("--output", "out.csv", records=HISTORY[:1]).stderr
    header, line = (tmp_path / "out.csv").read_text().splitlines()
    assert (header.split(",")[3], line.split(",")[1]) == ("score", "fraud")
    assert '"prediction": "fine"' in run("--positive", "", "--threshold", "none").stdout
    assert saved_flags(read_state(tmp_path / "state")) == (None, None)


@pytest.mark.parametrize(("first", "then"), [(None, "high"), ("high", "")])
def test_a_csv_file_that_is_begun_keeps_its_columns(tmp_path, first, then):
    rows, output, state = (
        write_csv(tmp_path / "rows.csv", csv_rows(60)),
        tmp_path / "out.csv",
        tmp_path / "state",
    )
    run_job(rows, output=output, state=state, stop="30", replay=True, engine={"positive": first})
    with pytest.raises(UsageError, match="would change the columns"):
        run_job(rows, output=output, state=state, replay=True, engine={"positive": then})
    Classifier.load(state, positive=then).save(state)
    if first:
        # Without a positive class, every further score would be zero.
        with pytest.raises(UsageError, match="would change the columns"):
            run_job(rows, output=output, state=state, replay=True)
    run_job(rows, output=output, state=state, replay=True, engine={"positive": first})
    lines = output.read_text().splitlines()
    assert (len(lines), {line.count(",") for line in lines}) == (61, {3 if first else 2})


def test_the_journal_of_the_first_release_is_redone_with_them_but_saves_neither(tmp_path):
    state = shutil.copytree(HERE / "format-1" / "journal-of-json" / "state", tmp_path / "state")
    with last_save(state) as save:
        save.snapshot.read(PROGRESS)["config"].update(positive="high", threshold=0.0)
        recovery = Recovery(save, ScratchSegments())
        *_, (last, _) = recovery.redo()
        assert {answer.prediction for answer in answers_of(last.step)} == {"high"}
        assert saved_flags(recovery.snapshot()) == (None, None)


def test_python_takes_replaces_and_clears_them(tmp_path):
    model = Classifier("nb", positive=1, threshold=np.float32(0.125))
    for row in range(80):
        model.learn_one(WEB, int(row % 4 == 0))
    model.save(tmp_path)
    loaded = Classifier.load(tmp_path)
    assert (loaded.positive, loaded.threshold, loaded.predict_one(WEB)) == (1, 0.125, 1)
    for given in {"threshold": 0.5}, {"threshold": "none"}, {"positive": ""}:
        assert Classifier.load(tmp_path, **given).predict_one(WEB) == 0
    loaded.threshold = None
    loaded.save(tmp_path)
    for again in pickle.loads(pickle.dumps(loaded)), Classifier.load(tmp_path):
        assert (again.positive, again.threshold, again.predict_one(WEB)) == (1, None, 0)
