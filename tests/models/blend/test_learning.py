"""What blend promises, on streams whose truth is known."""

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from streamnb.models.blend.model import PARTS
from tests.engine.streams import answers, mixed_records, new_engine
from tests.models.blend.streams import Run, named


@pytest.fixture
def random():
    return np.random.default_rng(0)


def test_coin_flips_score_chance_and_get_no_confidence(random):
    run = Run(named(random.random((10_000, 6))), random.integers(2, size=10_000))
    assert run.hits.mean() == pytest.approx(0.5, abs=0.02)
    assert np.abs(run.chance_of("1")[2000:] - 0.5).mean() < 0.08


def test_probabilities_are_near_the_true_ones(random):
    numbers = random.normal(size=(15_000, 5))
    truth = 1 / (1 + np.exp(-numbers[:, 0] - numbers[:, 1] * numbers[:, 2]))
    run = Run(named(numbers), random.random(len(truth)) < truth)
    assert np.abs(run.chance_of("1") - truth)[5000:].mean() < 0.06


def test_the_search_finds_two_columns_of_many_that_say_nothing_alone(random):
    bits = random.integers(2, size=(5000, 100))
    run = Run(named(bits), bits[:, 17] ^ bits[:, 61])
    assert run.hits[-1000:].mean() > 0.98
    report = run.model.report()
    assert ["x17", "x61"] in report.details["subsets"]
    assert {"x17", "x61"} <= set(report.selected)
    assert len(report.selected) < 30
    assert Run(named(bits), bits[:, 17] ^ bits[:, 61], parameters={"ga": 0}).hits[-1000:].mean() < 0.6


def test_a_deep_concept_over_categories(random):
    values, table = random.integers(7, size=(8000, 5)), random.integers(3, size=(7, 7, 7))
    run = Run(named(np.char.add("v", values.astype(str))), table[values[:, 0], values[:, 2], values[:, 3]])
    assert run.hits[-1000:].mean() > 0.97


def test_a_reversed_concept_is_noticed_and_learned_again(random):
    numbers = random.random((6000, 4))
    run = Run(named(numbers), (numbers[:, 0] > numbers[:, 1]) ^ (np.arange(6000) >= 5000))
    assert run.hits[5400:].mean() > 0.9
    assert run.model.report().drift_rows[0] == pytest.approx(5000, abs=100)


@pytest.mark.parametrize("delay", [100, 3000])
def test_late_labels_do_not_teach_it_to_trust_the_last_label(random, delay):
    """Runs are shorter than the delay, so the last known label says nothing."""
    labels = np.repeat(random.integers(2, size=1500), 20)
    run = Run({"x": labels + random.normal(size=len(labels)) * 0.5}, labels, delay=delay)
    assert run.hits[-10_000:].mean() > 0.8


def test_numeric_ids_are_recognised_as_codes(random):
    shop = random.zipf(1.2, 20_000) % 3000
    risky = (random.random(3000) < 0.2)[shop]
    columns = {"shop": random.permutation(10**6)[shop], "amount": random.random(len(shop)).round(3)}
    run = Run(columns, random.random(len(shop)) < np.where(risky, 0.6, 0.02))
    assert run.model.report().columns == {"amount": "number", "shop": "code"}
    strongest = run.model.report().patterns[0]
    assert risky[columns["shop"] == int(strongest.conditions[0].removeprefix("shop = "))].all()
    assert run.engine.classes[strongest.label] == "1"
    assert roc_auc_score(risky[10_000:], run.chance_of("1")[10_000:]) > 0.95


def test_codes_are_counted_among_many_columns_though_they_seldom_repeat(random):
    shop = random.integers(8000, size=30_000)
    risky = (random.random(8000) < 0.01)[shop]
    columns = named(random.random((len(shop), 60))) | {"shop": np.char.add("s", shop.astype(str))}
    assert roc_auc_score(risky[20_000:], Run(columns, risky).chance_of("1")[20_000:]) > 0.9


def test_a_column_that_never_repeats_does_no_harm(random):
    numbers = random.random((4000, 3))
    labels = numbers[:, 0] + numbers[:, 1] > 1
    sessions = [f"s{number:x}" for number in random.integers(2**40, size=len(labels))]
    with_sessions = Run(named(numbers) | {"session": sessions}, labels)
    assert with_sessions.hits.mean() > Run(named(numbers), labels).hits.mean() - 0.01


def test_a_rare_class_keeps_room_in_the_window_and_stays_calibrated(random):
    numbers = random.random((60_000, 3))
    labels = random.random(len(numbers)) < np.where(numbers[:, 0] > 0.98, 0.2, 0.001)
    run = Run(named(numbers), labels, window=2048)
    window = run.model.window
    assert np.mean(window.label[window.places()] == run.engine.classes.index("1")) > 5 * labels.mean()
    chances, risky = run.chance_of("1")[30_000:], numbers[30_000:, 0] > 0.985
    assert chances.mean() == pytest.approx(labels.mean(), rel=0.25)
    assert chances[risky].mean() == pytest.approx(0.2, abs=0.07)


def test_words_teach_in_forms_that_were_never_seen(random):
    filler = ["please", "help", "with", "my", "the", "today", "again"]
    records = [
        {"text": " ".join([*random.choice(filler, 5), word]), "y": word}
        for word in random.choice(["refund", "deliver", "cancel"], 300).tolist()
    ]
    engine = new_engine("blend", explain=True)
    *_, answer = answers(engine, [*records, {"text": "help with my cancellation today please"}])
    assert answer.prediction == "cancel"
    assert answer.terms[0][0] == "text has cancellation"
    (twice,) = answers(engine, [{"text": "refund refund"}])
    assert [term for term, _ in twice.terms].count("text has refund") == 1


def test_short_messages_full_of_digits_are_text(random):
    words = random.choice(["timeout", "refused", "denied"], 300).tolist()
    records = [{"line": f"request {random.random()} from host: {word}", "y": word} for word in words]
    answered = answers(new_engine("blend"), records)
    assert [answer.prediction for answer in answered[100:]] == words[100:]


def test_patterns_are_told_in_the_users_terms(random):
    columns = {"price": random.random(3000).round(2), "day": random.choice(["Mon", "Tue", "Wed"], 3000)}
    run = Run(columns, (columns["price"] > 0.5) & (columns["day"] == "Tue"))
    strongest = next(p for p in run.model.report().patterns if run.engine.classes[p.label] == "1")
    assert "day = Tue" in strongest.conditions[0]
    assert strongest.conditions[1].startswith(("price > 0.4", "price > 0.5"))
    assert strongest.support > 0.9


@pytest.mark.parametrize("part", PARTS)
def test_each_part_can_be_left_out(part):
    records = mixed_records(600)
    records += [record | {"y": "high" if record["y"] == "low" else "low"} for record in records]
    without = answers(new_engine("blend", parameters={part: 0}), records)
    assert without != answers(new_engine("blend"), records)
    assert (
        np.mean([a.prediction == r["y"] for a, r in zip(without[-200:], records[-200:], strict=True)]) > 0.6
    )
