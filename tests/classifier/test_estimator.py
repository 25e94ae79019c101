import copy
import doctest
import enum
import json
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from river import checks, datasets, evaluate, metrics, preprocessing

from streamnb import Classifier
from streamnb.classifier import estimator
from streamnb.core import limits
from streamnb.engine.roles.label_book import LONG_ABSENT
from streamnb.models.registry import MODEL_NAMES
from tests.engine.streams import answers, mixed_records, new_engine
from tests.support import json_lines, run_command


def split(records):
    return [
        ({name: value for name, value in record.items() if name != "y"}, record["y"]) for record in records
    ]


def by_row(model, pairs):
    served = []
    for x, y in pairs:
        served.append(model.predict_proba_one(x))
        model.learn_one(x, y)
    return served


@pytest.mark.parametrize("model", sorted({"nb", "blend"} & set(MODEL_NAMES)))
def test_passes_rivers_checks(model):
    checks.check_estimator(Classifier(model))


def test_the_example_in_the_docstring_runs():
    assert doctest.testmod(estimator) == (0, 4)


def test_importing_the_package_loads_no_library():
    program = "import sys, streamnb; print(sorted({'river', 'numpy', 'polars'} & set(sys.modules)))"
    assert subprocess.check_output([sys.executable, "-c", program], text=True).strip() == "[]"


@pytest.mark.parametrize("model", MODEL_NAMES)
def test_rows_and_frames_give_the_engines_predictions(model):
    records = mixed_records(300)
    expected = [answer.probabilities for answer in answers(new_engine(model), records)]
    served = by_row(Classifier(model), split(records))
    assert [{name: p for name, p in row.items() if p} for row in served] == [
        {name: p for name, p in row.items() if p} for row in expected
    ]
    frame = pl.DataFrame(records, infer_schema_length=None)
    table = Classifier(model).test_then_train(frame.drop("y"), frame["y"])
    assert table.to_dicts() == [{name: row.get(name, 0.0) for name in table.columns} for row in expected]


def test_runs_in_a_pipeline_under_progressive_validation():
    pipeline = preprocessing.StandardScaler() | Classifier("nb")
    score = evaluate.progressive_val_score(datasets.Phishing(), pipeline, metrics.ROCAUC(), delay=20)
    assert score.get() > 0.85


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


@pytest.mark.parametrize(
    "labels", [(True, False), (0, 7), (1.0, 2.5), ("007", "7"), tuple(Colour), ((1, 2), "a")]
)
def test_labels_come_back_as_given(labels):
    model = Classifier("nb")
    by_row(model, [({"x": place}, label) for place, label in enumerate(labels)] * 5)
    for twin in (model, pickle.loads(pickle.dumps(model)), copy.deepcopy(model)):
        predicted = [twin.predict_one({"x": place}) for place in range(2)]
        assert [(label, type(label)) for label in predicted] == [(label, type(label)) for label in labels]


def test_a_missing_label_teaches_nothing():
    model = Classifier("nb")
    for label in (None, float("nan"), " ", pd.NA):
        model.learn_one({"x": 1}, label)
    model.learn_many(pd.DataFrame({"x": [1, 2]}), pd.Series([None, np.nan]))
    model.learn_many(pl.DataFrame({"x": [1, 2]}), pl.Series([None, None], dtype=pl.String))
    assert (model.predict_one({"x": 1}), model.predict_proba_one({"x": 1})) == (None, {})
    assert model.predict_many(pl.DataFrame({"x": [1]})).to_list() == [None]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (True, False),
        (2**60, 2**60 + 1),
        (10**400, 10**400 + 1),
        (np.int8(1), np.float16(2)),
        ("a\ud800", "b"),
        ({"deep": {"er": 1}}, {"deep": {"er": 2}}),
        (["red", "round"], {"blue", "square"}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_any_kind_of_value_teaches(one, other):
    model = Classifier("nb")
    by_row(model, [({"x": one, 3: None}, "one"), ({"x": other, 3: None}, "other")] * 20)
    assert [model.predict_one({"x": value}) for value in (one, other)] == ["one", "other"]


def test_a_record_changed_after_its_prediction_is_learned_as_it_then_is():
    model, record = Classifier("nb"), {}
    for value, label in [(1, "one"), (2, "two")] * 10:
        record["x"] = 3 - value
        model.predict_proba_one(record)
        record["x"] = value
        model.learn_one(record, label)
    assert model.predict_one({"x": 1}) == "one"


def test_features_may_have_the_names_of_label_columns():
    model = Classifier("nb")
    by_row(model, [({"y": 1, "class": 0}, "up"), ({"y": -1, "class": 0}, "down")] * 10)
    assert model.predict_one({"y": -1}) == "down"


def test_a_threshold_applies_to_rows_and_frames():
    model = Classifier("nb", positive=True, threshold=0.1)
    by_row(model, [({"x": 0}, False)] * 7 + [({"x": 0}, True)] * 3)
    frame = pd.DataFrame({"x": [0, 0]}, index=["p", "q"])
    assert model.predict_one({"x": 0}) is True
    assert model.predict_many(frame).to_dict() == {"p": True, "q": True}
    assert model.predict_proba_many(frame)[True]["q"] == model.predict_proba_one({"x": 0})[True] < 0.5


def test_a_class_long_absent_frees_its_place():
    model = Classifier("nb", window=100)
    model.learn_many(pl.DataFrame({"x": [0] * limits.CLASSES}), range(limits.CLASSES))
    with pytest.raises(ValueError, match="limit"):
        model.learn_one({"x": 1}, "new")
    model.learn_many(pl.DataFrame({"x": [0] * LONG_ABSENT}), [0] * LONG_ABSENT)
    by_row(model, [({"x": 1}, "new")] * 50)
    assert (model.predict_one({"x": 1}), model.predict_one({"x": 0})) == ("new", 0)
    assert 1 not in model.classes


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Classifier("forest"), "choose from"),
        (lambda: Classifier("nb", threshold=0.2), "positive"),
        (lambda: Classifier("nb").learn_one({"a": 1, "A": 2}, 0), "count as one name"),
        (lambda: Classifier("nb").learn_many(pl.DataFrame({"x": [1, 2]}), [1]), "2 rows"),
        (lambda: Classifier("nb").learn_many(pl.DataFrame({"x": [1]}), "y"), "one column"),
        (lambda: Classifier("nb").predict_many(np.zeros((2, 2))), "DataFrame"),
        (lambda: Classifier.load("no-such-folder"), "no state"),
    ],
)
def test_a_wrong_call_is_a_clear_error(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_state_passes_to_the_daemon_and_back(tmp_path):
    records = [record | {"y": record["y"] == "high"} for record in mixed_records(300)]
    expected = by_row(Classifier("nb"), split(records))
    model = Classifier("nb")
    by_row(model, split(records[:100]))
    model.save(tmp_path)

    done = run_command("run", "--state", tmp_path, stdin=json_lines(records[100:200]))
    served = [json.loads(line)["probabilities"]["true"] for line in done.stdout.splitlines()]
    assert served == pytest.approx([row[True] for row in expected[100:200]], abs=1e-6)

    model = Classifier.load(tmp_path)
    assert (model.model, model.describe()["rows"]) == ("nb", 200)
    assert by_row(model, split(records[200:])) == expected[200:]


def test_ignoring_an_object_leaves_out_all_in_it():
    rows, labels = [{"x": row % 3, "after": {"leak": row % 2}} for row in range(40)], [0, 1] * 20
    by_row, by_frame = Classifier("nb", ignore="after"), Classifier("nb", ignore="after")
    for row, label in zip(rows, labels, strict=True):
        by_row.learn_one(row, label)
    by_frame.learn_many(pl.DataFrame(rows), labels)
    assert list(by_row.describe()["columns"]) == list(by_frame.describe()["columns"]) == ["x"]


@pytest.mark.parametrize(
    "column",
    [
        pd.to_timedelta([0, 90] * 20, unit="s"),
        pd.to_datetime([0, 5] * 20, unit="h"),
        pd.to_datetime([0, 5] * 20, unit="h", utc=True).tz_convert("Asia/Tokyo"),
        ["$1,200.50", "7%"] * 20,
    ],
)
def test_a_row_is_read_as_the_same_row_of_a_frame(column):
    frame, model = pd.DataFrame({"x": column}), Classifier("nb")
    model.learn_many(frame, [0, 1] * 20)
    assert model.predict_proba_one(frame.to_dict("records")[1])[1] > 0.9


def test_amounts_in_text_are_numbers_as_in_the_daemon():
    model = Classifier("nb")
    for _ in range(20):
        model.learn_one({"price": "$1,200.50", "note": ""}, "dear")
        model.learn_one({"price": "$3", "note": ""}, "cheap")
    assert model.predict_proba_one({"price": 1100})["dear"] > 0.9


def test_a_row_that_is_no_dict_and_an_unknown_binning_are_wrong_calls():
    for row in (pd.Series({"x": 1}), [1], None):
        with pytest.raises(ValueError, match="must be a dict"):
            Classifier("nb").predict_one(row)
    with pytest.raises(ValueError, match="quantile or mdl"):
        Classifier("nb", binning="equal")


def test_the_void_label_teaches_nothing(tmp_path):
    model = Classifier("nb", void_label=-1)
    model.test_then_train(pl.DataFrame({"x": range(5)}), [0, 1, -1, 0, 1])
    model.save(tmp_path)
    model = Classifier.load(tmp_path)
    model.learn_one({"x": 1}, -1)
    counts = model.describe()["counts"]
    assert (model.classes, counts["learned"], counts["voided_rows"]) == ([0, 1], 4, 1)
