import csv

import numpy as np
import pytest

from streamnb.core import limits
from streamnb.core.errors import StreamnbError
from streamnb.engine.config import EngineConfig
from streamnb.evaluation.contenders import Contender
from streamnb.evaluation.data import DataSet
from streamnb.evaluation.folds import split, stratified_folds, validate
from streamnb.evaluation.scores import scores
from streamnb.evaluation.table import Table
from tests.evaluation.samples import noisy_rows, write_csv


def table_of(path):
    return Table(DataSet(path.name, path), EngineConfig())


def cross_validate(table, fold_of, model="nb"):
    total, *others = (
        validate(table, split(fold_of, fold, 0), Contender(model), EngineConfig(model=model), history=False)
        for fold in np.unique(fold_of).tolist()
    )
    for other in others:
        total.merge(other)
    return scores(total.sheet, [])


def accuracy(table, fold_of, model="nb"):
    return cross_validate(table, fold_of, model).accuracy


def test_folds_are_stratified_and_follow_the_seed(tmp_path):
    table = table_of(write_csv(tmp_path / "rows.csv", noisy_rows(503, "abcde")))
    fold_of = stratified_folds(table, 7, seed=0, repeat=0)
    for rows in (fold_of, *(fold_of[table.truth == label] for label in range(5))):
        assert np.ptp(np.bincount(rows, minlength=7)) <= 1
    assert (fold_of == stratified_folds(table, 7, 0, 0)).all()
    assert (fold_of != stratified_folds(table, 7, 0, 1)).any()
    assert (fold_of != stratified_folds(table, 7, 1, 0)).any()


def test_equals_naive_bayes_counted_by_hand(tmp_path):
    records = [{"tint": row["tint"], "label": row["label"]} for row in noisy_rows(900, "abc")]
    table = table_of(write_csv(tmp_path / "rows.csv", records))
    tints, fold_of = np.array([int(record["tint"][1]) for record in records]), np.arange(900) % 4
    loss = 0
    for fold in range(4):
        counts, test = np.zeros((3, 3)), fold_of == fold
        np.add.at(counts, (tints[~test], table.truth[~test]), 1)
        joint = (counts.sum(axis=0) + 1) * (counts + 1) / (counts.sum(axis=0) + 3)
        loss -= np.log((joint / joint.sum(axis=1, keepdims=True))[tints[test], table.truth[test]]).sum()
    assert cross_validate(table, fold_of).log_loss == pytest.approx(loss / 900, rel=1e-4)


def test_no_test_row_is_learned_and_ids_are_no_feature(tmp_path):
    # Each key occurs twice in one fold and nowhere else, and the id spells the label.
    labels = np.random.default_rng(0).choice(["a", "b"], 100).repeat(2)
    records = [{"id": label, "key": f"k{row // 2}", "label": label} for row, label in enumerate(labels)]
    table = table_of(write_csv(tmp_path / "rows.csv", records))
    assert accuracy(table, np.arange(200) // 2 % 5) < 0.65
    assert accuracy(table, np.arange(200) % 2) == 1


def test_nominal_attributes_are_not_binned(tmp_path):
    path, values = tmp_path / "parity.arff", ",".join(map(str, range(40)))
    rows = "".join(f"{row % 40},{row % 2}\n" for row in range(160))
    path.write_text(f"@relation r\n@attribute n {{{values}}}\n@attribute odd {{0,1}}\n@data\n{rows}")
    assert accuracy(table_of(path), np.arange(160) // 40) == 1


def test_too_many_cells_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "CROSS_VALIDATION_CELLS", 1_000)
    with pytest.raises(StreamnbError, match="leave out --cv"):
        table_of(write_csv(tmp_path / "rows.csv", noisy_rows(400)))


# Some value that these declare is absent from a training fold. Weka's smoothing counts it, and ours does not.
ABSENT_VALUES = [
    "breast-cancer",
    "credit-g",
    "soybean",
    "hypothyroid",
    "sick",
    "kr-vs-kp",
    "mushroom",
    "splice",
]
QUICK = ["iris", "labor", "bupa", "vote", "diabetes", "tic-tac-toe", "car"]
SLOW = ["weather.nominal", "ionosphere", "nursery", "segment", "supermarket", *ABSENT_VALUES]


@pytest.mark.parametrize(("model", "theirs"), [("nb", "NaiveBayes"), ("aode", "AODE")])
@pytest.mark.parametrize("name", [*QUICK, *(pytest.param(name, marks=pytest.mark.soak) for name in SLOW)])
def test_reproduces_wekas_errors_on_its_folds(shared_data, name, model, theirs):
    with (shared_data / "uci/weka-cv.csv").open() as file:
        weka = next(row for row in csv.DictReader(file) if (row["dataset"], row["model"]) == (name, theirs))
    table = table_of(shared_data / f"uci/{name}.arff")
    seeds = np.loadtxt(shared_data / f"uci/folds/{name}.csv", int, delimiter=",", skiprows=1).T
    error = 100 - 100 * np.mean([accuracy(table, fold_of, model) for fold_of in seeds])
    assert error == pytest.approx(float(weka["error_pct"]), abs=0.3 if name in ABSENT_VALUES else 1e-3)
