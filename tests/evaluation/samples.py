"""Small made-up data sets, and the command's JSON about them."""

import csv
import json

import numpy as np

from tests.support import run_command


def noisy_rows(rows, classes=("a", "b"), seed=0):
    """Class shares fall off, `x` leans towards the class, and `tint` often names it."""
    random = np.random.default_rng(seed)
    shares = 1 / np.arange(1, len(classes) + 1)
    labels = random.choice(len(classes), rows, p=shares / shares.sum())
    tints = np.where(random.random(rows) < 0.4, labels, random.integers(len(classes), size=rows))
    return [
        {"x": round(label + random.normal(), 3), "tint": f"t{tint}", "label": classes[label]}
        for label, tint in zip(labels.tolist(), tints.tolist(), strict=True)
    ]


def write_csv(path, records):
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, records[0])
        writer.writeheader()
        writer.writerows(records)
    return path


def evaluate(*arguments, **options):
    done = run_command("evaluate", *arguments, "--json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def without_speed(results):
    return [
        {key: value for key, value in result.items() if key not in ("data", "rows_per_second")}
        for result in results
    ]
