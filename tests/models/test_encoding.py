"""Encoder, codebook, bins, window and counts, against the records that went in."""

import bisect
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.core import limits
from streamnb.models.encoding.binning import Binning
from streamnb.models.encoding.column_slots import PROMPT_ADMISSIONS
from tests.engine.streams import answers, new_engine, warnings_of


def drifting_records(count, seed):
    rng = random.Random(seed)
    return [
        {
            "rising": round(row / 50 + rng.gauss(0, 1), 2),
            "few": rng.choice([1, 2, 5, None]),
            "mixed": rng.choice(["none", "many", rng.random(), rng.random()]),
            "shop": f"s{row // 3 + rng.randrange(40)}",
            **({"late": rng.choice("uv")} if row > count // 2 else {}),
            "y": rng.choice("abc" if row > 20 else "ab"),
        }
        for row in range(count)
    ]


def slow_code(book, column, entries, value):
    if value is None:
        return 0
    if isinstance(value, str):
        return entries.get(f"x = {value}", 0)
    if book.bins[column]:
        return 1 + bisect.bisect_left(book.edges[column].tolist(), value)
    numbers = {code: book.item_value[book.item[column, code]] for code in entries.values()}
    return min((abs(number - value), code) for code, number in numbers.items() if number == number)[1]


def slots(model):
    return {model.encoder.columns.name(slot): slot for slot in np.flatnonzero(model.encoder.columns.key)}


@settings(derandomize=True, deadline=None, max_examples=12, database=None)
@given(st.integers(0, 99), st.integers(1, 1500), st.integers(1, 400), st.sampled_from([2, 16, 17, 60]))
def test_window_and_counts_equal_a_slow_recount(seed, count, window, bins):
    records, engine = drifting_records(count, seed), new_engine(window=window, parameters={"bins": bins})
    answers(engine, records, range(0, count, 97))
    model, live = engine.learner.model, records[-window:]
    book, places = model.book, model.window.places()
    labels = [engine.classes.index(record["y"]) for record in live]
    assert model.window.label[places].tolist() == labels
    assert model.counts.classes.tolist() == np.bincount(labels, minlength=model.class_room).tolist()
    for name, column in slots(model).items():
        codes = model.window.codes[places, column].tolist()
        entries = {
            book.condition("x", column, [c]): c for c in range(book.bins[column] + 1, book.codes[column])
        }
        for code, record in zip(codes, live, strict=True):
            # A value may have met a full dictionary, and have got its entry only later.
            if code or not model.encoder.overflowed[column]:
                assert code == slow_code(book, column, entries, record.get(name))
        pairs = Counter(zip(codes, labels, strict=True))
        for code in range(book.codes[column]):
            counted = model.counts.single[book.item[column, code]].tolist()
            assert counted == [pairs[code, label] for label in range(model.class_room)]
        assert model.counts.values[column] == len(set(codes) - {0})


def bin_sizes(numbers, bins):
    (edges,) = Binning(bins, every_number=True).cut(
        np.array([numbers], float), np.zeros(len(numbers), np.int64)
    )
    return np.bincount(np.searchsorted(edges, [n for n in numbers if n == n])).tolist()


@pytest.mark.parametrize("bins", [2, 10, 60])
def test_bins_hold_equal_shares(bins):
    numbers = [*np.random.default_rng(0).lognormal(0, 3, 1200), *[np.nan] * 300]
    sizes = bin_sizes(numbers, bins)
    assert len(sizes) == bins
    assert max(sizes) - min(sizes) <= 2


def test_a_frequent_value_takes_one_bin_and_leaves_the_rest():
    frequent, *others = bin_sizes([0] * 9000 + list(range(1, 901)), 10)
    assert frequent < 9030
    assert others == pytest.approx([100] * 9, abs=25)


def test_few_values_get_a_bin_each():
    assert bin_sizes([-1e308, 1e308, 1e308, 3, 3, 3], 10) == [1, 3, 2]


def test_edges_follow_a_column_that_moves():
    rng, engine = random.Random(0), new_engine(window=500)
    for centre in (0, 1000, -1000):
        answers(engine, [{"x": rng.gauss(centre, 1), "y": rng.choice("ab")} for _ in range(11_000)])
        edges = engine.learner.model.book.edges[0]
        assert edges[np.isfinite(edges)].tolist() == pytest.approx([centre] * 15, abs=2)


def test_a_full_dictionary_makes_room_for_values_that_come_later():
    engine = new_engine(window=1000)
    answers(engine, [{"x": f"once{row}", "y": "ab"[row % 2]} for row in range(1000)])
    assert engine.learner.model.book.codes[0] == limits.VALUES_PER_COLUMN + 1
    answers(engine, [{"x": "uv"[row % 2], "y": "ab"[row % 2]} for row in range(4000)])
    assert {"x = u", "x = v"} <= {pattern["conditions"][0] for pattern in engine.describe()["patterns"]}


def test_conditions_are_worded_in_the_users_values():
    engine = new_engine(parameters={"bins": 4})
    answers(engine, [{"x": row if row < 100 else "n/a", "y": "a"} for row in range(101)])
    engine.settle()
    words = [engine.learner.model.book.condition("x", 0, codes) for codes in ([1], [2, 3], [1, 4], [0, 5])]
    assert words == ["x <= 24.5", "24.5 < x <= 74.5", "x <= 24.5 or x > 74.5", "x = n/a or x is missing"]


def test_a_fresh_column_in_every_row_is_left_out_and_a_lasting_one_still_learned():
    records = [
        {f"k{row}": 1, "y": "ab"[row % 2], **({"x": "uv"[row % 2]} if row > 300 else {})}
        for row in range(1200)
    ]
    engine = new_engine()
    assert any("appear only once" in warning for warning in warnings_of(engine, records))
    assert len(slots(engine.learner.model)) <= PROMPT_ADMISSIONS + 1
    assert [answer.prediction for answer in answers(engine, [{"x": "u"}, {"x": "v"}])] == ["a", "b"]


def test_a_column_that_vanishes_is_named():
    records = [{"old" if row < 500 else "new": row % 2, "y": row % 2} for row in range(1200)]
    assert [w for w in warnings_of(new_engine(), records, range(0, 1200, 50)) if "vanished" in w] == [
        "column 'old' has vanished from the input; was it renamed?"
    ]


@pytest.mark.parametrize(
    ("spelling", "options", "warnings"),
    [
        ("{}/01/2024", {}, 1),
        ("{} Jan 2024", {}, 1),
        ("2024-01-{:02}", {}, 0),
        ("{}.1.2024", {"ignore": ("day",)}, 0),
    ],
)
def test_dates_that_stay_text_are_named_once(spelling, options, warnings):
    records = [{"day": spelling.format(1 + row // 10), "x": row % 3, "y": row % 2} for row in range(300)]
    assert (
        sum("'day' has dates" in warning for warning in warnings_of(new_engine(**options), records))
        == warnings
    )
