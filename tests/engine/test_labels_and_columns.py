import polars as pl
import pytest

from streamnb.core import limits
from streamnb.core.errors import UsageError
from streamnb.engine.config import EngineConfig
from streamnb.engine.results import BAD_LABEL, CLASS_LIMIT
from streamnb.engine.roles.label_book import LONG_ABSENT
from streamnb.formats.decoders.dataframe import dataframe_batches
from tests.engine.streams import (
    answers,
    answers_of,
    mixed_records,
    new_engine,
    resumed,
    steps,
    warnings_of,
    with_ids,
)


def labelled(*labels):
    return [{"x": 1, "y": label} for label in labels]


@pytest.mark.parametrize(
    ("labels", "classes", "warns"),
    [
        ((1.0, "1", " 1 ", "1.00", True), ("1", "True"), False),
        (("007", "7", "1.10", "1.1", "-1"), ("007", "7", "1.10", "1.1", "-1"), False),
        (("NA", "None", "inf", "", " ", None, "NaN"), ("NA", "None", "inf"), False),
        (("Spam", "ham", "SPAM", "spam"), ("Spam", "ham"), True),
        (("a", "A"), ("a", "A"), True),
        (("high", "ｈｉｇｈ"), ("high",), True),
        (("high", "high."), ("high", "high."), True),
        (("C", "C+", "C-", "?", "!"), ("C", "C+", "C-", "?", "!"), False),
    ],
)
def test_spellings_of_labels(labels, classes, warns):
    engine = new_engine()
    assert bool(warnings_of(engine, labelled(*labels))) == warns
    assert engine.classes == classes


def test_numbers_without_text_serve_as_labels_and_ids():
    frame = pl.DataFrame(
        {"id": [7.0, 2.5, -3.0, None], "x": [0.5, 1.5, 0.5, 0.5], "y": [1.0, 0.0, None, 1.0]}
    )
    engine = new_engine(explain=True)
    served = answers_of(engine.step(next(dataframe_batches(frame))))
    assert [answer.id for answer in served] == ["7", "2.5", "-3", "3"]
    assert engine.classes == ("1", "0")
    assert served[-1].terms[0][0] == "x = 0.5"


def test_past_the_class_limit_a_record_is_refused_until_a_class_is_long_absent():
    engine = new_engine(window=100)
    (step,) = steps(engine, labelled(*range(limits.CLASSES + 10)))
    assert step.predictions == limits.CLASSES
    assert [refusal[:2] for refusal in step.refused] == [(limits.CLASSES + n, CLASS_LIMIT) for n in range(10)]
    assert "is this the label column?" in step.refused[0].message
    steps(engine, labelled(0) * LONG_ABSENT, range(0, LONG_ABSENT, 2000))
    own, following = answers(engine := resumed(engine), labelled("new", "new"))
    assert set(own.probabilities) ^ set(following.probabilities) == {"1", "new"}
    assert engine.stats().counts.rows == limits.CLASSES + 10 + LONG_ABSENT + 2


def test_a_label_that_is_no_class_costs_only_its_record():
    (step,) = steps(new_engine(), labelled("a", ["b", "c"], "x" * 5000, "d"))
    assert [refusal[:2] for refusal in step.refused] == [(1, BAD_LABEL), (2, BAD_LABEL)]
    assert [answer.id for answer in answers_of(step)] == ["0", "3"]


def test_the_label_column_may_first_appear_late_and_in_any_case():
    engine = new_engine()
    served = answers(engine, [{"x": 1}, {"x": 1, "Target": "a"}, {"x": 1, "TARGET": "b"}, {"x": 1}])
    assert list(served[-1].probabilities) == ["a", "b"]
    assert (engine.describe()["label"].lower(), list(engine.describe()["columns"])) == ("target", ["x"])


@pytest.mark.parametrize(
    ("settings", "header", "message"),
    [
        ({}, ["age", "churn"], "--label.*'age', 'churn'"),
        ({}, ["x", "y", "Class"], "'y', 'Class'"),
        ({"label": "chrun"}, ["age", "churn"], "'chrun'.*'age', 'churn'"),
        ({"ignore": ("agee",)}, ["age", "y"], "--ignore names 'agee'"),
        ({"id": "key"}, ["age", "y"], "--id names 'key'"),
    ],
)
def test_a_header_that_does_not_fit_the_call_is_refused(settings, header, message):
    with pytest.raises(UsageError, match=message):
        new_engine(**settings).expect_columns(header)


def test_records_that_never_show_a_label_column_end_in_an_error():
    engine = new_engine()
    answers(engine, [{"age": 1, "churn": "no"}])
    with pytest.raises(UsageError, match="'age', 'churn'"):
        engine.finish()


def test_a_files_own_label_yields_to_the_users():
    for asked, expected in ((None, "play"), ("Y", "Y")):
        engine = new_engine(label=asked)
        engine.expect_columns(["y", "play"], "play")
        assert engine.describe()["label"] == expected


def test_ids_times_and_ignored_columns_are_no_features():
    records = mixed_records(100)
    extended = [record | {"key": record["y"], "at": record["y"], "leak": record["y"]} for record in records]
    served = answers(new_engine(id="KEY", time="at", ignore=("Leak",)), extended)
    assert [answer[1:] for answer in served] == [answer[1:] for answer in answers(new_engine(), records)]


def test_ignoring_an_object_leaves_out_all_in_it_but_the_label():
    records = mixed_records(100)
    nested = [
        {name: value for name, value in record.items() if name != "y"}
        | {"Outcome.y": record["y"], "Outcome.leak": record["y"], f"outcome.more.{row}": 1}
        for row, record in enumerate(records)
    ]
    engine = new_engine(label="outcome.y", ignore=("outcome",))
    engine.expect_columns(list(nested[0]))
    assert answers(engine, nested, (7, 50)) == answers(new_engine(), records)


@pytest.mark.parametrize("count", [10, 2_500])
def test_a_named_column_that_no_record_has_is_reported_once(count):
    records = labelled("a", "b") * (count // 2) + [{"x": 1, "y": "a"}]
    records[5] = records[5] | {"rare": 1}
    (warning,) = warnings_of(new_engine(ignore=("laek", "rare")), records, range(0, count, 500))
    assert "--ignore names 'laek'" in warning


def test_a_new_ignore_list_names_what_it_lets_back_in():
    records = [{"leak": 1, **record} for record in labelled("a", "b") * 300]
    engine = new_engine(ignore=("leak",))
    answers(engine, records)
    (warning,) = warnings_of(resumed(engine, EngineConfig(ignore=("x",))), records, range(0, 600, 50))
    assert "'leak' is no longer left out" in warning


def test_id_none_makes_the_id_column_a_feature():
    engine = new_engine(id="none")
    assert [answer.id for answer in answers(engine, [{"id": "u", "y": "a"}] * 2, first=5)] == ["5", "6"]
    assert list(engine.describe()["columns"]) == ["id"]


def test_a_label_column_that_vanishes_is_named_once():
    renamed = labelled("a", "b") * 50 + [{"x": 1, "outcome": "a"}] * 600
    (warning,) = warnings_of(new_engine(), renamed, range(0, 700, 50))
    assert "'y' is missing" in warning


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"label": "colour"}, "--label 'y', not --label 'colour'"),
        ({"model": "blend"}, "--model 'nb'"),
        ({"window": 9}, "--window"),
    ],
)
def test_a_state_refuses_settings_that_would_change_its_meaning(settings, message):
    engine = new_engine()
    answers(engine, mixed_records(20))
    with pytest.raises(UsageError, match=message):
        resumed(engine, EngineConfig(**settings))


def test_a_state_supplies_what_a_later_run_leaves_out():
    records = [record | {"outcome": record["y"]} for record in with_ids(mixed_records(200))]
    engine = new_engine(label="outcome", window=50, ignore=("y",), categorical=("shop", "colour"))
    answers(engine, records[:100])
    later = resumed(engine, EngineConfig(explain=True, categorical=("Colour", "shop")))
    assert [answer[:3] for answer in answers(later, records[100:])] == [
        answer[:3] for answer in answers(engine, records[100:])
    ]


def test_a_second_usual_label_column_that_comes_later_is_reported():
    records = [{"target": "host"}, {"target": "host", "label": "attack"}]
    assert any("'target' came first" in warning for warning in warnings_of(new_engine(), records))
