"""Cuts, trees and probabilities against Weka's."""

import csv
import json

import numpy as np
import pytest

from streamnb.models.encoding.mdl import MdlBinning
from tests.engine.streams import answers
from tests.models.twins import fitted, unlabelled
from tests.support import json_lines, run_command

nominal_data = pytest.mark.parametrize("name", ["weather.nominal", "vote", "tic-tac-toe", "car"])


def read_arff(shared_data, name):
    """The class is renamed `y`."""
    lines = [line.strip() for line in (shared_data / f"uci/{name}.arff").read_text().splitlines()]
    names = [line.split()[1].strip("'") for line in lines if line.lower().startswith("@attribute")]
    rows = csv.reader((line for line in lines if line[:1] not in "@%"), quotechar="'", skipinitialspace=True)
    cells = ([None if cell == "?" else cell for cell in row] for row in rows)
    return [dict(zip([*names[:-1], "y"], row, strict=True)) for row in cells]


def oracle(shared_data, name):
    with (shared_data / f"uci/oracle/{name}.csv").open() as file:
        return list(csv.DictReader(file))


def check_probabilities(served, expected):
    for probabilities, row in zip(served, expected, strict=True):
        wekas = {label: float(chance) for label, chance in row.items() if label != "row"}
        assert probabilities == pytest.approx(wekas, abs=1e-5)


def test_mdl_cuts_where_the_classes_part_and_not_in_noise():
    labels = np.arange(300) // 100
    numbers = np.array([np.arange(300.0), np.random.default_rng(0).random(300), np.full(300, np.nan)])
    edges = MdlBinning().cut(numbers, labels)
    assert [row[np.isfinite(row)].tolist() for row in edges] == [[99.5, 199.5], [], []]


@pytest.mark.parametrize("name", ["iris", "labor", "bupa", "diabetes", "credit-g", "ionosphere"])
def test_mdl_cuts(shared_data, name):
    model = fitted("nb", read_arff(shared_data, name), binning="mdl").learner.model
    edges = {model.encoder.columns.name(column): row for column, row in enumerate(model.book.edges)}
    for row in oracle(shared_data, f"{name}.mdl-cuts"):
        cuts = edges[row["attribute"]]
        assert cuts[np.isfinite(cuts)].tolist() == pytest.approx(list(map(float, row["cuts"].split())))


def test_rs_drops_the_column_that_no_strong_rule_of_wekas_apriori_uses(shared_data):
    engine = fitted("rs", read_arff(shared_data, "weather.nominal"))
    assert engine.describe()["selected_attributes"] == ["humidity", "outlook", "windy"]


@nominal_data
@pytest.mark.parametrize(("model", "wekas_name"), [("nb", "NaiveBayes"), ("aode", "AODE")])
def test_probabilities_through_the_pipe(shared_data, name, model, wekas_name):
    records = read_arff(shared_data, name)
    done = run_command("run", "--model", model, stdin=json_lines(records + unlabelled(records[:60])))
    served = [json.loads(line)["probabilities"] for line in done.stdout.splitlines()[len(records) :]]
    check_probabilities(served, oracle(shared_data, f"{name}.{wekas_name}"))


@nominal_data
def test_tan_from_wekas_structure(shared_data, name):
    records = read_arff(shared_data, name)
    engine = fitted("tan", records)
    model = engine.learner.model
    names = [model.encoder.columns.name(column) for column in range(model.book.width)]
    wekas = {row["attribute"]: row["parent"] for row in oracle(shared_data, f"{name}.TAN-structure")}
    # The board's symmetry makes ties, which Weka breaks by the order of the columns.
    if name != "tic-tac-toe":
        edges = {
            frozenset([child, *above]) for child, above in engine.describe()["details"]["parents"].items()
        }
        assert edges == {frozenset(edge) for edge in wekas.items() if edge[1]}
    model.adopt(np.array([names.index(wekas[child]) if wekas[child] else -1 for child in names]))
    served = [answer.probabilities for answer in answers(engine, unlabelled(records[:60]))]
    check_probabilities(served, oracle(shared_data, f"{name}.TAN"))
