"""What must hold for every model."""

import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.models.registry import MODEL_NAMES
from tests.engine.streams import answers, labels_sent_late, mixed_records, new_engine, resumed, with_ids

ROWS = 300
SUPERVISED = [name for name in MODEL_NAMES if name != "cluster"]
every_model = pytest.mark.parametrize("model", MODEL_NAMES)
every_supervised_model = pytest.mark.parametrize("model", SUPERVISED)
few_examples = settings(derandomize=True, deadline=None, max_examples=3, database=None)
seeds = st.integers(0, 1000)
rows = st.integers(1, ROWS - 1)


def late_stream(seed):
    """A third of the labels come with their rows, and the others 25 rows later."""
    records = with_ids(mixed_records(ROWS, seed))
    return records[: ROWS // 3] + labels_sent_late(records[ROWS // 3 :], 25)


@every_model
@few_examples
@given(seed=seeds, cuts=st.lists(rows, min_size=3, max_size=40))
def test_batch_cuts_change_nothing(model, seed, cuts):
    records = late_stream(seed)
    whole, cut = (new_engine(model, window=120, explain=True) for _ in range(2))
    assert answers(cut, records, cuts) == answers(whole, records)
    assert cut.describe() == whole.describe()


@every_model
def test_rows_one_at_a_time_change_nothing(model):
    records = mixed_records(ROWS)
    assert answers(new_engine(model), records, range(ROWS)) == answers(new_engine(model), records)


@every_model
@few_examples
@given(seed=seeds, row=rows)
def test_no_label_reaches_its_own_or_an_earlier_prediction(model, seed, row):
    records = mixed_records(ROWS, seed)
    altered = records[:row] + [record | {"y": "never seen"} for record in records[row:]]
    assert answers(new_engine(model), altered)[: row + 1] == answers(new_engine(model), records)[: row + 1]


@every_model
@few_examples
@given(seed=seeds)
def test_the_order_of_columns_changes_nothing(model, seed):
    records, rng = late_stream(seed), random.Random(seed)
    shuffled = [dict(rng.sample(list(record.items()), len(record))) for record in records]
    assert answers(new_engine(model), shuffled) == answers(new_engine(model), records)


@every_model
@few_examples
@given(seed=seeds, stops=st.lists(rows, min_size=2, max_size=2, unique=True))
def test_save_and_resume_at_any_row_with_labels_pending(model, seed, stops):
    records, unbroken = late_stream(seed), new_engine(model, window=120)
    engine, served, start = new_engine(model, window=120), [], 0
    for stop in [*(ROWS // 2 + stop for stop in sorted(stops)), len(records)]:
        served += answers(engine, records[start:stop], first=start)
        engine, start = resumed(engine), stop
    assert served == answers(unbroken, records)
    assert engine.describe() == unbroken.describe()


@every_supervised_model
def test_labels_sent_40_rows_late_equal_a_delay_of_40(model):
    records = with_ids(mixed_records(ROWS))
    by_id, delayed = new_engine(model), new_engine(model, delay=40)
    assert answers(by_id, labels_sent_late(records, 40)) == answers(delayed, records)
    assert by_id.stats().scores == delayed.stats().scores


@every_model
def test_no_learn_leaves_the_model_as_it_is(model):
    engine = new_engine(model)
    answers(engine, mixed_records(ROWS))
    frozen = resumed(engine, new_engine(model, learn=False).config)
    probe = mixed_records(40, seed=1)
    before = answers(frozen, probe)
    answers(frozen, [record | {"y": "other"} for record in mixed_records(ROWS, seed=2)])
    assert answers(frozen, probe) == before


@every_model
def test_thousands_of_columns_stay_finite(model):
    def row(negatives):
        return {f"c{column}": "n" if column < negatives else "p" for column in range(2001)}

    records = [row(2001) | {"y": "a"}] * 2 + [row(0) | {"y": "b"}] * 2 + [row(1001)]
    probabilities = answers(new_engine(model), records)[-1].probabilities
    assert sum(probabilities.values()) == pytest.approx(1)
    if model == "nb":
        assert probabilities["a"] == pytest.approx(0.75)


@every_supervised_model
def test_two_constant_values_tell_their_neighbours_apart(model):
    records = [{"t": 20.0, "k": 1, "y": "ok"}, {"t": 90.0, "k": 1, "y": "hot"}] * 50 + [{"t": 20.5}]
    assert answers(new_engine(model), records)[-1].prediction == "ok"


def accuracy(served, records):
    return sum(
        answer.prediction == record["y"] for answer, record in zip(served, records, strict=True)
    ) / len(records)


def threshold_records(count, seed=0):
    rng = random.Random(seed)
    values = [rng.random() for _ in range(count)]
    return [{"x": value, "y": "high" if value > 0.5 else "low"} for value in values]


@every_model
def test_huge_and_non_finite_numbers_do_no_harm(model):
    clean = threshold_records(1500)
    odd = ["1e200", "1e999", "NaN", "-inf"]
    spoiled = [
        record | {"x": odd[row % 4]} if row in range(0, 500, 25) else record
        for row, record in enumerate(clean)
    ]
    served = answers(new_engine(model), spoiled)
    assert all(math.isfinite(chance) for answer in served for chance in answer.probabilities.values())
    expected = accuracy(answers(new_engine(model), clean)[500:], clean[500:])
    assert accuracy(served[500:], clean[500:]) >= expected - 0.02


@every_supervised_model
def test_unlabelled_rows_in_between_change_nothing(model):
    records = mixed_records(ROWS)
    strangers = [{"size": 1e6 + row, "colour": f"c{row}", f"new{row}": row} for row in range(ROWS)]
    mixed = [record for pair in zip(strangers, records, strict=True) for record in pair]
    served = answers(new_engine(model), mixed)[1::2]
    assert [answer[1:] for answer in served] == [answer[1:] for answer in answers(new_engine(model), records)]


@every_supervised_model
def test_the_model_follows_the_column_that_the_label_copies(model):
    rng, engine = random.Random(0), new_engine(model, window=1000)
    for column in "pqrp":
        records = [{name: rng.choice("uv") for name in "pqr"} for _ in range(5000)]
        records = [record | {"y": record[column]} for record in records]
        assert accuracy(answers(engine, records)[-500:], records[-500:]) > 0.97
        assert column in engine.describe()["selected_attributes"]


@every_model
def test_the_unseen_gets_an_ordinary_answer(model):
    records = [{"x": "u", "y": "a"}, {"x": "v", "y": "b"}, {"x": "w"}, {"z": "u"}, {}]
    for answer in answers(new_engine(model), records)[2:]:
        assert sum(answer.probabilities.values()) == pytest.approx(1)
        if model in ("nb", "aode"):
            assert answer.probabilities == pytest.approx({"a": 0.5, "b": 0.5})


@every_supervised_model
def test_a_late_class_appears_at_once(model):
    records = [*threshold_records(3000), {"x": 0.5, "y": "new"}, {"x": 0.5}]
    own, following = answers(new_engine(model), records)[-2:]
    assert "new" not in own.probabilities
    assert "new" in following.probabilities


@every_supervised_model
def test_a_column_that_was_blank_becomes_useful(model):
    records = threshold_records(4000)
    records[:1000] = [record | {"x": None} for record in records[:1000]]
    assert accuracy(answers(new_engine(model), records)[-500:], records[-500:]) > 0.9
