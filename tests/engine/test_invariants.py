"""What must hold for every model."""

import random

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from streamnb.models.registry import MODEL_NAMES
from tests.engine.streams import answers, labels_sent_late, mixed_records, new_engine, resumed, with_ids

ROWS = 300
SUPERVISED = [name for name in MODEL_NAMES if name != "cluster"]
every_model = pytest.mark.parametrize("model", MODEL_NAMES)
every_supervised_model = pytest.mark.parametrize("model", SUPERVISED)
few_examples = settings(
    derandomize=True, deadline=None, max_examples=3, database=None, phases=[Phase.generate]
)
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
