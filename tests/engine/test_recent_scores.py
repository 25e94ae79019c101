import math
import random

import numpy as np
import pytest

from streamnb.engine.scores import marks
from tests.engine.streams import answers, new_engine, resumed
from tests.support import make_batch


def labelled(count, shares, seed=0):
    rng = random.Random(seed)
    labels = rng.choices(range(len(shares)), shares, k=count)
    return [{"x": f"v{int(rng.gauss(4 * label, 1))}", "y": f"c{label}"} for label in labels]


def recent_of(engine):
    recent = engine.stats().scores.recent
    return recent, {each.name: each for each in recent.classes}


@pytest.mark.parametrize(
    ("shares", "positive", "rare"), [((99, 1), None, "c1"), ((95, 5), None, "c1"), ((50, 49, 1), "c2", "c2")]
)
def test_recent_scores_reach_back_for_a_rare_class(shares, positive, rare):
    records, engine = labelled(15_050, shares), new_engine(positive=positive, delay=7)
    served = answers(engine, records)
    recent, classes = recent_of(engine)
    assert 100 <= classes[rare].rows <= 125
    pairs = [(record["y"], answer) for record, answer in zip(records, served, strict=True)]
    pairs = pairs[-7 - recent.rows : -7]
    found = [answer.prediction == rare for truth, answer in pairs if truth == rare]
    claims = [truth == rare for truth, answer in pairs if answer.prediction == rare]
    assert (classes[rare].rows, recent.label_delay_rows) == (len(found), 7)
    assert (classes[rare].recall, classes[rare].precision) == pytest.approx((np.mean(found), np.mean(claims)))
    assert recent.accuracy == pytest.approx(np.mean([truth == answer.prediction for truth, answer in pairs]))
    losses = [-math.log(max(answer.probabilities.get(truth, 0), 1e-6)) for truth, answer in pairs]
    assert recent.log_loss == pytest.approx(np.mean(losses))


@pytest.mark.parametrize("shares", [(1, 1), (80, 20), (1,) * 26, (50, 49.9, 0.1)])
def test_balanced_classes_keep_a_thousand_labels(shares):
    engine = new_engine()
    for seed in range(4):
        engine.step(make_batch(labelled(1_033, shares, seed)))
        assert recent_of(engine)[0].rows == 1_000


def test_the_reach_follows_the_class_and_is_bounded():
    engine, quiet = new_engine(), make_batch(labelled(20_000, (1,)))
    engine.step(make_batch(labelled(3_000, (1, 1))))
    for _ in range(60):
        engine.step(quiet)
    assert 1_000_000 <= recent_of(engine)[0].rows <= 1_100_000
    assert engine.scores.marks.per_class.shape == (2, 3 * marks.MARKS)
    engine.step(make_batch(labelled(1_000, (1, 1))))
    assert recent_of(engine)[0].rows == 1_000


def test_the_reach_is_the_same_however_the_stream_is_cut_and_saved():
    records = labelled(6_000, (60, 37, 3))
    unbroken, engine = new_engine(positive="c2"), new_engine(positive="c2")
    answers(unbroken, records)
    for start in range(0, len(records), 777):
        answers(engine, records[start : start + 777], cuts=(1, 50))
        engine = resumed(engine)
    assert engine.stats().scores == unbroken.stats().scores
    assert 2_000 < recent_of(engine)[0].rows < 5_000


def test_null_predictions_are_counted_apart_and_still_teach_the_baselines():
    records = [{"x": "a", "y": "a"}] * 10 + [{"x": "b", "y": "b"}] * 4
    engine = new_engine(delay=9)
    answers(engine, records[:12])
    stats = engine.stats()
    assert (stats.counts.null_predictions, stats.counts.scored) == (10, 3)
    assert (stats.scores.overall.rows, stats.scores.recent.accuracy) == (0, None)
    answers(engine, [*records[12:], *records[:9]])
    overall = engine.stats().scores.overall
    assert (overall.rows, overall.label_coverage) == (4, 14 / 23)
    assert engine.scores.majority == engine.labels.find("a")
