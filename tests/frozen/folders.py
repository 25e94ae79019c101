"""Carrying on from a frozen folder. The release that wrote it and today's code go through the same calls."""

import contextlib
import fcntl
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from tests.support import run_command

HERE = Path(__file__).parent
# A state knows its output files by their whole path, so those are made and continued in one fixed place.
FIXED_PLACE = Path("/tmp/streamnb-frozen")
_DESCRIBED = (
    *("model", "label", "settings", "columns", "classes", "selected_attributes"),
    *("rows", "window_rows", "counts", "scores", "drift"),
)
# So many lines are kept from each end of a long output. The scores in `inspect` answer for the rest.
_END_LINES = 25
# Probabilities must agree in every printed digit. This spares only the last bits of unrounded scores.
_ROUNDING = 1e-9
# In these, null predictions meet their labels after the last snapshot. 0.1.0 scored them as wrong.
_SCORED_NULLS = ("journal-of-batches", "journal-of-json", "killed", "killed-at-once")
_ACCURACIES = ("accuracy", "majority_accuracy", "no_change_accuracy")


@contextlib.contextmanager
def fixed_place():
    """Empty, and ours alone: tests in another checkout wait."""
    lock = os.open(FIXED_PLACE.parent, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX)
        shutil.rmtree(FIXED_PLACE, ignore_errors=True)
        FIXED_PLACE.mkdir()
        yield FIXED_PLACE
    finally:
        shutil.rmtree(FIXED_PLACE, ignore_errors=True)
        os.close(lock)


def call(command, folder, stdin=""):
    """The stdout of `streamnb COMMAND`, or of `python_user.py` if the first word is `python`."""
    program, *arguments = words = command.split()
    if program == "python":
        script = [sys.executable, HERE / "python_user.py", *arguments]
        done = subprocess.run(script, input=stdin, cwd=folder, capture_output=True, text=True, check=False)
    else:
        done = run_command(*words, stdin=stdin, cwd=folder)
    assert done.returncode == 0, f"{command}: {done.stderr}"
    return done.stdout


def described(description):
    return {key: description[key] for key in _DESCRIBED}


def carry_on(fixture, plan, folder):
    """Copy the fixture to `folder`, and return what the plan's commands print and leave in its files.

    A command may end in `< FILE...`, which are beside the fixture.
    """
    shutil.copytree(fixture, folder, dirs_exist_ok=True)
    printed = []
    for line in plan["commands"]:
        command, _, inputs = line.partition("<")
        text = call(command, folder, "".join((fixture.parent / name).read_text() for name in inputs.split()))
        if command.startswith("inspect"):
            printed.append({"description": described(json.loads(text))})
        else:
            lines = [json.loads(line) for line in text.splitlines()]
            count = len(lines)
            del lines[_END_LINES:-_END_LINES]
            printed.append({"count": count, "lines": lines})
    files = {name: (folder / name).read_text().splitlines() for name in plan["outputs"]}
    return {"printed": printed, "files": files}


def without_null_scores(value):
    """Of the scores, only what stays the same whether a null prediction is wrong or is left out."""
    if isinstance(value, list):
        return [without_null_scores(each) for each in value]
    if not isinstance(value, dict):
        return value
    if "overall" not in value:
        return {key: without_null_scores(each) for key, each in value.items()}
    return {
        span: {
            "hits": [round((quality[name] or 0) * quality["rows"]) for name in _ACCURACIES],
            "label_coverage": quality["label_coverage"],
            "classes": {
                each["name"]: [each["precision"], each["predicted_share"]]
                for each in quality["classes"]
                if each["predicted_share"]
            },
        }
        for span in ("overall", "recent")
        if (quality := value[span])
    }


def changes(fixture, found, recorded):
    """The `differences` that are not meant."""
    if fixture.stem in _SCORED_NULLS:
        found, recorded = without_null_scores(found), without_null_scores(recorded)
    return differences(found, recorded)


def differences(found, recorded, path=""):
    """Where two JSON values differ. A description may have gained keys since it was recorded."""
    if isinstance(recorded, dict) and isinstance(found, dict):
        keys = recorded if "/description" in path else recorded | found
        pairs = [(key, found.get(key, "(absent)"), recorded.get(key, "(absent)")) for key in keys]
    elif isinstance(recorded, list) and isinstance(found, list):
        if len(found) != len(recorded):
            return [f"{path} has {len(found)} items, not {len(recorded)}"]
        pairs = zip(range(len(found)), found, recorded, strict=True)
    else:
        close = type(found) is type(recorded) is float and abs(found - recorded) <= _ROUNDING
        return [] if close or found == recorded else [f"{path} is {found!r}, not {recorded!r}"]
    return [line for key, *pair in pairs for line in differences(*pair, f"{path}/{key}")]
