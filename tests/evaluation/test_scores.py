from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from streamnb.evaluation import ranking
from streamnb.evaluation.baselines import Baselines
from streamnb.evaluation.contenders import MAJORITY, NO_CHANGE
from streamnb.evaluation.friedman import Friedman, friedman
from streamnb.evaluation.scores import detail, ranked_classes, scores
from streamnb.evaluation.sheet import Classes, Sheet


def named(count):
    classes = Classes()
    classes.numbers([f"c{label}" for label in range(count)])
    return classes


def predictions(rows, count, sharpness):
    random = np.random.default_rng(count)
    truth = random.integers(count, size=rows, dtype=np.int32)
    odds = np.exp(sharpness * (random.normal(size=(rows, count)) + np.eye(count)[truth]))
    return truth, (odds / odds.sum(axis=1, keepdims=True)).round(6)


def filled(truth, probabilities, portion=500):
    sheet = Sheet(named(probabilities.shape[1]))
    for start in range(0, len(truth), portion):
        part = probabilities[start : start + portion]
        classes = np.arange(part.shape[1], dtype=np.int32)
        sheet.add(truth[start : start + portion], classes, part, part.argmax(axis=1))
    return sheet


def mean_over(score, truth, probabilities, labels):
    return np.mean([score(truth == label, probabilities[:, label]) for label in labels])


@pytest.mark.parametrize(("count", "sharpness"), [(2, 1), (2, 12), (7, 1), (7, 12)])
def test_scores_equal_scikit_learns(count, sharpness):
    truth, probabilities = predictions(3_000, count, sharpness)
    sheet, guess = filled(truth[:1_700], probabilities[:1_700]), probabilities.argmax(axis=1)
    sheet.merge(filled(truth[1_700:], probabilities[1_700:]))
    ranked = [np.bincount(truth).argmin()] if count == 2 else list(range(count))
    assert ranked_classes(sheet, None) == ranked

    confidence = probabilities.max(axis=1)
    bins = np.digitize(confidence, np.arange(1, 10) / 10)
    assert scores(sheet, ranked) == pytest.approx(
        (
            metrics.accuracy_score(truth, guess),
            metrics.cohen_kappa_score(truth, guess),
            metrics.f1_score(truth, guess, average="macro"),
            mean_over(metrics.roc_auc_score, truth, probabilities, ranked),
            mean_over(metrics.average_precision_score, truth, probabilities, ranked),
            -np.log(probabilities[np.arange(len(truth)), truth].clip(1e-6)).mean(),
            sum(abs((confidence - (guess == truth))[bins == each].sum()) for each in range(10)) / len(truth),
        )
    )
    assert (sheet.confusion[:, 1:] == metrics.confusion_matrix(truth, guess)).all()


def test_curves_agree_with_the_scores():
    truth, probabilities = predictions(5_000, 3, 1)
    sheet = filled(truth, probabilities)
    curves = detail(sheet, [0, 1, 2])
    assert np.trapezoid(curves.roc[1], curves.roc[0]) == pytest.approx(scores(sheet, [0, 1, 2]).auc, abs=1e-3)
    ends, accuracy = curves.over_time
    hits = probabilities.argmax(axis=1) == truth
    assert ends[-1] == 5_000
    assert accuracy[-1] == pytest.approx(hits[int(ends[-5]) :].mean())


def test_ranking_stays_bounded_and_close(monkeypatch):
    monkeypatch.setattr(ranking, "_MOST_KEYS", 5_000)
    truth, probabilities = predictions(60_000, 3, 2)
    sheet = filled(truth, probabilities)
    assert sum(len(sheet.levels.histogram(label, 60_000, 60_000)[0]) for label in range(3)) <= 5_003
    exact = mean_over(metrics.roc_auc_score, truth, probabilities, range(3))
    assert scores(sheet, [0, 1, 2]).auc == pytest.approx(exact, abs=1e-3)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(-1, 3), min_size=1, max_size=60), st.integers(0, 9), st.sets(st.integers(1, 59)))
def test_baselines_equal_a_loop_however_rows_are_cut(labels, delay, cuts):
    baselines = Baselines(named(4), delay)
    answered = np.arange(len(labels)) % 5 > 0
    for start, stop in pairwise([0, *sorted(cut for cut in cuts if cut < len(labels)), len(labels)]):
        baselines.test_then_train(np.array(labels[start:stop], np.int32), answered[start:stop])

    expected = {name: np.zeros((4, 5)) for name in (MAJORITY, NO_CHANGE)}
    counts, leader, last = Counter(), -1, -1
    for row, label in enumerate(labels):
        if label >= 0:
            expected[MAJORITY][label, answered[row] * (max(leader, 0) + 1)] += 1
            expected[NO_CHANGE][label, answered[row] * (max(last, 0) + 1)] += 1
        if row >= delay and labels[row - delay] >= 0:
            last = labels[row - delay]
            counts[last] += 1
            leader = last if counts[last] > counts[leader] else leader
    for name, confusion in expected.items():
        assert (baselines.sheets[name].confusion == confusion).all()


def test_friedman_equals_scipys_with_ties():
    table = np.random.default_rng(0).integers(6, size=(14, 4)) + np.arange(4.0)
    test = friedman(table)
    assert (test.statistic, test.p_value) == pytest.approx(tuple(stats.friedmanchisquare(*table.T)))
    assert test.mean_ranks.argmin() == 3
    # Nemenyi's q for four models is 2.569.
    assert test.critical_difference == pytest.approx(2.569 * (4 * 5 / (6 * 14)) ** 0.5, abs=1e-3)
    assert friedman(np.ones((3, 2))).p_value == 1


def test_groups_are_the_widest_spans_within_the_critical_difference():
    assert Friedman(np.array([5.0, 1.0, 1.5, 2.0, 2.8]), 0, 0, 1.1).groups() == [(1.0, 2.0), (2.0, 2.8)]
