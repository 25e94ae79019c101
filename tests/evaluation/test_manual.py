"""The pages on the models and on evaluation say what the product does."""

import json
import math
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from streamnb.models.base import ModelOptions
from streamnb.models.registry import MODEL_NAMES, create_model
from tests.evaluation.samples import noisy_rows, write_csv
from tests.support import COMMAND

DOCS = Path(__file__).parents[2] / "docs"


def run_example(page, number, folder):
    code = re.findall(r"```sh\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)[number]
    script = f'streamnb() {{ {shlex.join(COMMAND)} "$@"; }}\n{code}'
    return subprocess.check_output(["bash", "-ec", script], cwd=folder, text=True)


def table_under(heading):
    section = (DOCS / "models.md").read_text().split(f"## {heading}\n")[1].split("\n#")[0]
    rows = [line.strip("|").split("|") for line in section.splitlines() if line.startswith("|")]
    return [[cell.strip().replace("`", "") for cell in row] for row in rows[2:]]


@pytest.mark.parametrize(("page", "printed"), [("evaluation.md", "no-change"), ("models.md", '"evidence"')])
def test_the_first_example_runs(tmp_path, page, printed):
    records = [{"x": row["x"], "tint": row["tint"], "churn": row["label"]} for row in noisy_rows(100)]
    write_csv(tmp_path / "rows.csv", records)
    assert printed in run_example(page, 0, tmp_path)


def test_every_parameter_is_listed_with_its_default_and_range():
    listed = {
        (model, name, default, span)
        for name, models, default, span, _ in table_under("Parameters")
        for model in models.split(", ")
    }
    assert listed == {
        (model, name, "chosen" if math.isnan(default) else f"{default:g}", f"{least:g} to {most:g}")
        for model in MODEL_NAMES
        if model != "blend"
        for name, (default, least, most) in create_model(model, ModelOptions()).parameter_ranges.items()
    }


@pytest.mark.soak
@pytest.mark.usefixtures("shared_data")
def test_the_table_of_errors_is_what_its_command_gives(tmp_path):
    results = json.loads(run_example("models.md", 1, tmp_path))
    for model, *figures in table_under("Cross-validation"):
        errors = [100 - 100 * result["accuracy"] for result in results if result["model"] == model]
        assert list(map(float, figures)) == pytest.approx([*errors, sum(errors) / 10], abs=0.051)
