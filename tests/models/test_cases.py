"""Inputs that break streaming classifiers, each with its right result, for every model."""

import copy
import functools
import itertools
import json
import math
import random

import numpy as np
import pytest

from streamnb.core import limits
from streamnb.engine.roles import label_book
from streamnb.models.registry import MODEL_NAMES
from tests.engine.streams import answers, answers_of, mixed_records, new_engine, steps
from tests.models.twins import fitted
from tests.support import make_batch

every_model = pytest.mark.parametrize("model", MODEL_NAMES)
every_classifier = pytest.mark.parametrize("model", [name for name in MODEL_NAMES if name != "cluster"])


def threshold_records(count, seed=0):
    rng = random.Random(seed)
    values = [round(rng.random(), 4) for _ in range(count)]
    return [{"x": value, "y": "high" if value > 0.5 else "low"} for value in values]


def copying_records(count, names, copied, seed=0):
    cells = np.random.default_rng(seed).choice(["u", "v"], (count, len(names))).tolist()
    return [dict(zip(names, row, strict=True)) | {"y": row[names.index(copied)]} for row in cells]


@functools.cache
def batch_of(make_records, *arguments):
    """Building a long batch takes longer than classifying it."""
    return make_batch(make_records(*arguments))


def accuracy(engine, batch, last):
    runs = engine.step(copy.deepcopy(batch)).runs
    return np.concatenate([run.predicted == run.label for run in runs])[-last:].mean()


def state_bytes(engine):
    fields = [value for saved in engine.snapshot().sections.values() for value in saved.fields.values()]
    return sum(value.nbytes for value in fields if isinstance(value, np.ndarray))


@every_model
def test_thousands_of_columns_stay_finite_and_bounded(model):
    def row(negatives):
        return {f"c{column}": "n" if column < negatives else "p" for column in range(2001)}

    engine = new_engine(model)
    records = [row(2001) | {"y": "a"}] * 2 + [row(0) | {"y": "b"}] * 2 + [row(1001)]
    probabilities = answers(engine, records)[-1].probabilities
    assert sum(probabilities.values()) == pytest.approx(1)
    assert state_bytes(engine) < 150e6
    if model == "nb":
        assert probabilities["a"] == pytest.approx(0.75)


@every_model
def test_constant_columns_and_equal_bin_edges_do_no_harm(model):
    records = [{"t": 20.0, "k": 1, "y": "ok"}, {"t": 90.0, "k": 1, "y": "hot"}] * 50
    cool, near = answers(new_engine(model), [*records, {"t": 20.0}, {"t": 20.5}])[-2:]
    assert near.prediction == (cool.prediction if model == "cluster" else "ok")


def spoiled_records(odd):
    records = threshold_records(1500)
    for row, cell in zip(range(0, 500, 25), itertools.cycle(odd)):
        records[row]["x"] = cell
    return records


@every_model
def test_non_finite_numbers_are_missing(model):
    served = answers(new_engine(model), spoiled_records(("1e999", "NaN", "-inf"))[:600])
    assert served == answers(new_engine(model), spoiled_records([None])[:600])


@every_model
def test_huge_numbers_do_no_harm(model):
    huge = batch_of(spoiled_records, ("1e200", "-1.7e308", "1.7e308"))
    served = answers_of(new_engine(model).step(copy.deepcopy(huge)))
    assert all(math.isfinite(chance) for answer in served for chance in answer.probabilities.values())
    clean = accuracy(new_engine(model), batch_of(threshold_records, 1500), 1000)
    assert model == "cluster" or accuracy(new_engine(model), huge, 1000) >= clean - 0.02


@every_classifier
def test_unlabelled_rows_in_between_change_nothing(model):
    records = mixed_records(300)
    strangers = [{"size": 1e6 + row, "colour": f"c{row}", f"new{row}": row} for row in range(300)]
    mixed = [record for pair in zip(strangers, records, strict=True) for record in pair]
    served = answers(new_engine(model), mixed)[1::2]
    assert [answer[1:] for answer in served] == [answer[1:] for answer in answers(new_engine(model), records)]


@every_classifier
def test_selection_follows_the_column_that_the_label_copies(model):
    # These two never cut their window, so it must be shorter than a concept.
    engine = new_engine(model, window=2000 if model in ("nb", "aode") else None)
    for seed, column in enumerate("pqrp"):
        assert accuracy(engine, batch_of(copying_records, 5000, "pqr", column, seed), 500) > 0.97
        selected = engine.describe()["selected_attributes"]
        assert selected == [column] if model in ("gnbc", "rs", "ehs") else column in selected


@every_model
def test_the_unseen_gets_an_ordinary_answer(model):
    records = [{"x": "u", "y": "a"}, {"x": "v", "y": "b"}, {"x": "w"}, {"z": "u"}, {}]
    served = answers(new_engine(model), records)[2:]
    assert [sum(answer.probabilities.values()) for answer in served] == pytest.approx([1, 1, 1])
    if model in ("nb", "aode"):
        assert [answer.probabilities for answer in served] == [{"a": 0.5, "b": 0.5}] * 3


@every_classifier
def test_a_late_class_appears_at_once(model):
    engine = new_engine(model)
    engine.step(copy.deepcopy(batch_of(threshold_records, 50_000)))
    own, following = answers(engine, [{"x": 0.5, "y": "new"}, {"x": 0.5}])
    assert "new" not in own.probabilities
    assert following.probabilities["new"] > 0


@every_classifier
def test_spellings_of_a_number_are_one_class_and_a_blank_is_none(model):
    records = [{"x": "u", "y": label} for label in (1, "1", 1.0, "true", None, "")]
    assert set(answers(new_engine(model), records)[-1].probabilities) == {"1", "true"}


@every_classifier
def test_classes_past_the_limit_are_refused_until_one_has_long_been_absent(model, monkeypatch):
    engine = new_engine(model, window=200)
    (step,) = steps(engine, [{"x": row % 7, "y": f"c{row}"} for row in range(limits.CLASSES + 50)])
    assert len(step.refused) == 50
    assert "label column" in step.refused[0].message
    monkeypatch.setattr(label_book, "LONG_ABSENT", 100)
    served = answers(engine, [{"x": "u", "y": "new"}] * 100)[-1]
    assert served.prediction == "new"
    assert len(served.probabilities) == limits.CLASSES
    assert "c0" not in served.probabilities


@every_classifier
def test_a_column_that_was_blank_becomes_useful(model):
    engine = new_engine(model)
    answers(engine, [record | {"x": None} for record in threshold_records(1000, seed=1)])
    assert accuracy(engine, batch_of(threshold_records, 3000), 500) > 0.9


@every_model
def test_a_support_is_met_exactly_and_infinite_growth_is_valid_json(model):
    # 0.55 * 100 exceeds 55 in floating point.
    records = [{"x": "u" if row < 55 else "v", "y": "a"} for row in range(100)] + [{"x": "v", "y": "b"}] * 100
    random.Random(0).shuffle(records)
    parameters = {}
    if model in ("nbsp", "aodsp", "bcep"):
        parameters = {"support": 0.55, "opposing_support": 0}
    elif model in ("rs", "ehs"):
        parameters = {"support": 0.55, "confidence": 1}
    engine = fitted(model, records, parameters=parameters)
    patterns = json.loads(json.dumps(engine.describe(), allow_nan=False))["patterns"]
    if model != "cluster":
        assert {"conditions": ["x = u"], "class": "a", "support": 0.55, "growth_rate": None} in patterns
    if parameters:
        assert engine.stats().model.patterns == 1


@every_model
def test_identical_wide_rows_keep_mining_within_its_limit(model):
    # Every one of 2^40 itemsets is frequent. The other class makes the columns worth mining.
    records = [dict.fromkeys((f"c{column}" for column in range(40)), cell) | {"y": cell} for cell in "uv"]
    for rows in ([records[0]] * 5, [records[0]] * 5 + [records[1]] * 5):
        engine = new_engine(model, window=10)
        answers(engine, rows)
        engine.settle()
        assert state_bytes(engine) < 50e6
        assert model == "cluster" or answers(engine, records[:1])[0].prediction == "u"


def one_class_records(count, names):
    return [record | {"y": "u"} for record in copying_records(count, names, names[0], seed=1)]


@every_classifier
def test_one_column_of_200_is_found_and_kept_when_there_is_no_evidence(model):
    engine, names = new_engine(model, window=400), tuple(f"c{column}" for column in range(200))
    assert accuracy(engine, batch_of(copying_records, 1000, names, "c77"), 200) > 0.95
    selected = engine.describe()["selected_attributes"]
    assert selected == ["c77"] if model == "gnbc" else "c77" in selected
    accuracy(engine, batch_of(one_class_records, 600, names), 1)
    selected = engine.describe()["selected_attributes"]
    assert accuracy(engine, batch_of(one_class_records, 600, names), 200) == 1
    assert selected
    assert model != "gnbc" or engine.describe()["selected_attributes"] == selected


def test_patterns_name_neither_heaps_of_ids_nor_blanks_that_never_occur():
    records = [{"session": f"s{row}", **record} for row, record in enumerate(threshold_records(2_000))]
    engine = new_engine(model="blend")
    steps(engine, records)
    conditions = [each for pattern in engine.describe()["patterns"] for each in pattern["conditions"]]
    assert conditions
    assert not [each for each in conditions if "session" in each or "missing" in each]
