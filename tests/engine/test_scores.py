import json
import math
import random
from collections import Counter

import pytest
from sklearn import metrics

from tests.engine.streams import answers, mixed_records, new_engine, resumed


@pytest.mark.parametrize("delay", [0, 30])
def test_scores_are_those_of_the_served_predictions(delay):
    records, engine = mixed_records(2500), new_engine(delay=delay)
    served = answers(engine, records)
    labels = [record["y"] for record in records]
    leaders, seen = [None], Counter()
    for label in labels:
        seen[label] += 1
        leaders.append(label if seen[label] > seen[leaders[-1]] else leaders[-1])
    scores = engine.stats().scores
    for quality, first in ((scores.overall, delay + 1), (scores.recent, 1500 - delay)):
        rows = range(first, 2500 - delay)
        truth, guess = [labels[row] for row in rows], [served[row].prediction or "" for row in rows]
        losses = [-math.log(max(served[row].probabilities.get(labels[row], 0), 1e-6)) for row in rows]
        unchanged = [row > delay and labels[row] == labels[row - delay - 1] for row in rows]
        common = [labels[row] == leaders[max(row - delay, 0)] for row in rows]
        assert (quality.rows, quality.label_delay_rows) == (len(rows), delay)
        assert quality.accuracy == pytest.approx(metrics.accuracy_score(truth, guess))
        assert quality.kappa == pytest.approx(metrics.cohen_kappa_score(truth, guess))
        assert quality.log_loss == pytest.approx(sum(losses) / len(rows))
        assert quality.no_change_accuracy == pytest.approx(sum(unchanged) / len(rows))
        assert quality.majority_accuracy == pytest.approx(sum(common) / len(rows))
        names = [each.name for each in quality.classes]
        precision, recall, _, support = metrics.precision_recall_fscore_support(truth, guess, labels=names)
        assert [each.precision for each in quality.classes] == pytest.approx(precision)
        assert [each.recall for each in quality.classes] == pytest.approx(recall)
        assert [each.rows for each in quality.classes] == list(support)
    guesses = [answer.prediction for answer in served[-1000:]]
    assert all(each.predicted_share == guesses.count(each.name) / 1000 for each in scores.recent.classes)
    assert scores.overall.label_coverage == (2500 - delay) / 2500
    assert not scores.lopsided


def payments(count):
    rng = random.Random(0)
    frauds = [rng.random() < 0.03 for _ in range(count)]
    return [
        {"amount": rng.gauss(2 * fraud, 1), "hour": rng.gauss(fraud, 1), "y": "fraud" if fraud else "fine"}
        for fraud in frauds
    ]


@pytest.mark.parametrize("delay", [0, 30])
def test_a_rare_class_is_ranked(delay):
    records, engine = payments(5000), new_engine(delay=delay)
    scored = slice(delay + 1, 5000 - delay)
    chances = [answer.probabilities.get("fraud", 0) for answer in answers(engine, records)][scored]
    truth = [record["y"] == "fraud" for record in records[scored]]
    scores = engine.stats().scores
    assert (scores.lopsided, scores.ranking.name) == (True, "fraud")
    assert scores.ranking.auc == pytest.approx(metrics.roc_auc_score(truth, chances), abs=0.002)
    assert scores.ranking.average_precision == pytest.approx(
        metrics.average_precision_score(truth, chances), abs=0.01
    )


def test_the_positive_class_is_ranked_among_many():
    rng, engine = random.Random(0), new_engine(positive="9", delay=5)
    values = [*range(10), *(rng.randrange(10) for _ in range(2000))]
    answers(engine, [{"x": value, "y": value} for value in values])
    ranking = engine.stats().scores.ranking
    assert (ranking.name, round(ranking.auc, 1)) == ("9", 1)


@pytest.mark.parametrize("threshold", [0.05, 0.9])
def test_a_threshold_decides_the_positive_class(threshold):
    served = answers(new_engine(positive="Fraud", threshold=threshold), payments(2000))[1:]
    reached = [answer.probabilities.get("fraud", 0) >= threshold for answer in served]
    assert [answer.prediction for answer in served] == ["fraud" if each else "fine" for each in reached]


def test_a_frozen_model_is_still_scored():
    engine = new_engine()
    answers(engine, payments(100))
    frozen = resumed(engine, new_engine(learn=False).config)
    answers(frozen, [*payments(49), {"amount": 1, "y": "unknown"}])
    stats = frozen.stats()
    assert (stats.counts.learned, stats.counts.scored, stats.classes) == (100, 150, ("fine", "fraud"))


def test_stats_stay_as_they_were_taken_and_descriptions_are_json():
    engine = new_engine()
    assert json.loads(json.dumps(engine.describe(), allow_nan=False))["scores"]["overall"]["accuracy"] is None
    answers(engine, payments(100))
    stats = engine.stats()
    answers(engine, payments(100))
    assert stats.scores.overall.rows == stats.scores.recent.rows == 99
    assert json.loads(json.dumps(engine.describe(), allow_nan=False)) == engine.describe()


def test_explanations_use_the_rows_own_names_and_values():
    long = "é" * 100
    records = [{"Day": "Tue", "code": long, "y": "a"}, {"Day": "Wed", "code": "x", "y": "b"}] * 10
    terms = answers(new_engine(explain=True), [*records, {"Day": "Tue", "code": long}])[-1].terms
    assert {text for text, _ in terms} == {"Day = Tue", f"code = {long[:40]}…"}
    terms = answers(new_engine(explain=True), mixed_records(200))[-1].terms
    assert [weight for _, weight in terms] == sorted((weight for _, weight in terms), reverse=True)
