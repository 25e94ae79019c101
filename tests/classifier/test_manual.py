"""The examples on the pages for Python and for late labels run as they are printed."""

import json
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.support import COMMAND

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.parametrize(
    ("page", "last_predictions"), [("python", ["hot"]), ("late-labels", ["fraud", "fraud"])]
)
def test_examples(page, last_predictions, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names, printed = {}, []
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (DOCS / f"{page}.md").read_text(), re.DOTALL):
        if language == "python":
            exec(code, names)
        else:
            script = f'streamnb() {{ {shlex.join(COMMAND)} "$@"; }}\n{code}'
            printed.append(json.loads(subprocess.check_output(["sh", "-c", script]).splitlines()[-1]))
    assert [line["prediction"] for line in printed] == last_predictions
