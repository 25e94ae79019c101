"""A different label by id corrects the first."""

import random

import numpy as np
import pytest

from streamnb.engine.config import EngineConfig
from streamnb.models.base import CORRECTABLE_ROWS
from streamnb.models.registry import MODEL_NAMES
from tests.engine.streams import answers, mixed_records, new_engine, resumed, with_ids
from tests.support import make_batch


def counts(engine, *names):
    return tuple(getattr(engine.stats().counts, name) for name in names)


def corrected(records, wrong, rows_late, inline=True, share=1 / 3):
    """Some rows first get the label `wrong`, and their own so many rows later."""
    rng, stream = random.Random(1), []
    for row, record in enumerate(records):
        first = wrong if rng.random() < share else record["y"]
        stream.append((row, record | {"y": first if inline else None}))
        if not inline:
            stream.append((row + 1.2, {"id": record["id"], "y": first}))
        if first != record["y"]:
            stream.append((row + rows_late + 0.5, {"id": record["id"], "y": record["y"]}))
    return [record for _, record in sorted(stream, key=lambda entry: entry[0])]


def questions(records):
    return [{name: value for name, value in record.items() if name not in ("id", "y")} for record in records]


def chances(engine, records):
    """Of each record's own label."""
    served = answers(engine, questions(records))
    return np.array([answer.probabilities[row["y"]] for answer, row in zip(served, records, strict=True)])


def sizes(count, seed=0):
    rng = random.Random(seed)
    rows = [{"size": round(rng.gauss(0, 1), 2), "colour": rng.choice("rgb")} for _ in range(count)]
    return [
        row | {"y": "high" if row["size"] + (row["colour"] == "r") + rng.gauss(0, 0.5) > 0.3 else "low"}
        for row in rows
    ]


def payments(count, channels):
    rng = random.Random(0)
    rows = [{"id": row, "channel": f"c{rng.randrange(channels)}"} for row in range(count)]
    return [row | {"y": "fraud" if row["channel"] == "c0" and rng.random() < 0.6 else "fine"} for row in rows]


def risk(engine):
    return answers(engine, [{"channel": "c0"}])[0].probabilities["fraud"]


@pytest.mark.parametrize(
    ("wrong", "rows_late", "inline"),
    [("junk", 2, True), ("junk", 2000, False), ("low", 150, False), ("low", 2000, True)],
)
@pytest.mark.parametrize(("model", "margin"), [("nb", 1e-9), ("blend", 0.08)])
def test_corrected_labels_teach_what_clean_ones_do(model, margin, wrong, rows_late, inline):
    records, fresh = with_ids(sizes(1500)), sizes(400, seed=1)
    engine, clean = new_engine(model), new_engine(model)
    stream = corrected(records, wrong, rows_late, inline)
    answers(engine, stream)
    answers(clean, records)
    assert np.log(chances(engine, fresh)).mean() > np.log(chances(clean, fresh)).mean() - margin
    assert not any(answer.probabilities.get("junk") for answer in answers(engine, questions(fresh)))
    assert counts(engine, "learned", "corrected_labels") == (1500, len(stream) - (1500 if inline else 3000))


def test_blend_does_not_predict_a_label_that_is_always_corrected():
    served = answers(new_engine("blend"), corrected(with_ids(sizes(2500)), "junk", 50))
    assert not any(answer.prediction == "junk" for answer in served[1000:])


def test_blend_trusts_words_again_after_a_burst_of_corrections():
    rng = random.Random(0)
    words = ["".join(rng.choices("abcdefghijklmnop", k=5)) for _ in range(600)]
    records = with_ids(
        [
            {"note": " ".join(rng.choices(words, k=7) + rng.choices(words[kind::2], k=4)), "y": "ab"[kind]}
            for kind in rng.choices((0, 1), k=2500)
        ]
    )
    engine, clean = new_engine("blend"), new_engine("blend")
    answers(engine, corrected(records[:2000], "junk", 2000))
    answers(clean, records[:2000])
    assert chances(engine, records[2000:]).mean() > chances(clean, records[2000:]).mean() - 0.05


def test_words_follow_their_row_to_its_new_class():
    rng, words = random.Random(0), {"a": ["pay", "now", "the"], "b": ["see", "you", "the"]}
    labels = ["a", "b", *rng.choices("ab", k=200)]
    records = with_ids([{"note": " ".join(rng.choices(words[y], k=4)), "y": y} for y in labels])
    engine, clean = new_engine(text=("note",)), new_engine(text=("note",))
    answers(engine, records[:2] + corrected(records[2:], "a", 30))
    answers(clean, records)
    assert chances(engine, records).tolist() == chances(clean, records).tolist()


@pytest.mark.parametrize("model", [name for name in MODEL_NAMES if name not in ("blend", "cluster")])
def test_every_model_ends_with_the_counts_of_its_corrected_window(model):
    records = with_ids(sizes(300))
    engine = new_engine(model, window=200)
    answers(engine, corrected(records, "junk", 20))
    window = engine.learner.model.window
    assert [engine.classes[label] for label in window.label[window.places()]] == [
        record["y"] for record in records[-window.size :]
    ]
    before = chances(engine, records)
    engine.learner.model.rebuild()
    assert before == pytest.approx(chances(engine, records))


@pytest.mark.parametrize("model", ["nb", "blend"])
def test_cuts_and_restores_change_nothing(model):
    records = with_ids(mixed_records(900))
    records = [record | {"y": "low"} if row % 40 else record for row, record in enumerate(records)]
    stream = corrected(records[:500], "junk", 30, share=0.02) + corrected(records[500:], "junk", 9)
    unbroken, engine, served = new_engine(model, window=200), new_engine(model, window=200), []
    for start in range(0, len(stream), 170):
        served += answers(engine, stream[start : start + 170], range(0, 170, 13))
        engine = resumed(engine)
    assert served == answers(unbroken, stream)
    assert engine.stats().counts == unbroken.stats().counts
    assert engine.stats().scores == unbroken.stats().scores


@pytest.mark.parametrize("model", ["nb", "blend"])
def test_reports_that_come_after_the_default_are_learned(model):
    """The window is short, so blend has thinned out many of the rows that are reported."""
    stream = [
        record if "channel" not in record else record | {"y": None}
        for record in corrected(payments(8000, 40), "fine", 150, share=1)
    ]
    engine = new_engine(model, label="y", label_wait="100", default_label="fine", window=2000)
    clean = new_engine(model, delay=100, window=2000)
    answers(clean, payments(8000, 40))
    answers(engine, stream)
    assert counts(engine, "corrected_labels")[0] > 0.95 * (len(stream) - 8000)
    assert risk(engine) == pytest.approx(risk(clean), abs=0.15)


def test_a_label_can_be_corrected_back_and_the_same_one_is_a_repeat():
    records = with_ids(sizes(50))
    engine, clean = new_engine(), new_engine()
    first, other = records[7]["y"], {"high": "low", "low": "high"}[records[7]["y"]]
    answers(engine, records + [{"id": "r7", "y": y} for y in (first, other, other, first, first)])
    answers(clean, records)
    assert counts(engine, "corrected_labels", "repeated_labels", "learned") == (2, 3, 50)
    assert engine.stats().scores.overall.accuracy == clean.stats().scores.overall.accuracy
    assert chances(engine, records).tolist() == chances(clean, records).tolist()


def test_a_withdrawn_class_returns_with_its_next_row():
    engine, question = new_engine(), {"x": "u"}
    rows = [{"id": 1, "x": "u", "y": "a"}, {"id": 1, "y": "b"}, question, question | {"y": "a"}, question]
    assert [answer.probabilities.get("a") for answer in answers(engine, rows)] == [None, 0, 0, 0.5]


@pytest.mark.parametrize("model", ["nb", "blend"])
def test_a_correction_for_a_row_that_has_left_the_model_is_counted(model):
    engine = new_engine(model, window=40, void_label="void")
    answers(engine, [*with_ids(sizes(100)), {"id": "r0", "y": "new"}, {"id": "r99", "y": "void"}])
    assert counts(engine, "expired_labels", "corrected_labels") == (2, 0)
    assert "new" not in engine.classes


def test_a_label_beyond_its_receipt_corrects_no_other_row():
    engine, part = new_engine(), 1 << 14
    for start in range(0, CORRECTABLE_ROWS + 1, part):
        engine.step(make_batch([{"id": row, "x": 1, "y": "a"} for row in range(start, start + part)]))
    answers(engine, [{"id": part - 1, "y": "b"}, {"id": part - 1, "y": "a"}])
    assert counts(engine, "expired_labels", "repeated_labels", "corrected_labels") == (1, 1, 0)


@pytest.mark.parametrize(("settings", "rows_late"), [({"delay": 10}, 4), ({}, -3)])
def test_a_label_that_is_not_yet_learned_is_replaced(settings, rows_late):
    records = with_ids(sizes(200))
    engine, clean = new_engine(label="y", **settings), new_engine(label="y", **settings)
    stream = corrected(records, "junk", rows_late)
    served = answers(engine, stream[:99])
    engine = resumed(engine)
    assert served + answers(engine, stream[99:]) == answers(clean, records)
    assert counts(engine, "corrected_labels") == (len(stream) - 200,)


def test_a_delayed_label_can_be_voided_in_time_and_corrected_afterwards():
    engine = new_engine(delay=2, void_label="void")
    records = with_ids([{"x": "u", "y": "a"}] * 6)
    answers(engine, [records[0], {"id": "r0", "y": "void"}, *records[1:], {"id": "r1", "y": "b"}])
    assert counts(engine, "voided_rows", "learned", "corrected_labels") == (1, 3, 2)
    assert engine.classes == ("a", "b")


def test_a_frozen_run_leaves_the_model_and_a_later_run_takes_the_correction():
    records, engine = with_ids(sizes(50)), new_engine()
    answers(engine, records)
    expected = chances(engine, records).tolist()
    frozen = resumed(engine, EngineConfig(learn=False))
    answers(frozen, [{"id": "r7", "y": "new"}])
    assert chances(frozen, records).tolist() == expected
    assert "new" not in frozen.classes
    thawed = resumed(frozen, EngineConfig())
    answers(thawed, [{"id": "r7", "y": "new"}])
    assert "new" in thawed.classes


def figures(scores):
    """Those that do not depend on when the labels came, as one flat list."""
    found = [scores.ranking.average_precision, scores.ranking.auc, scores.ranking.share]
    for quality in (scores.overall, scores.recent):
        found += [quality.rows, quality.accuracy, quality.kappa, quality.log_loss]
        for each in sorted(quality.classes, key=lambda each: each.name):
            found += [each.rows, each.precision, each.recall]
    return found


@pytest.mark.parametrize(("inline", "rows_late"), [(True, 2), (False, 700), (True, 5000)])
def test_the_scores_are_those_of_the_served_predictions_against_the_last_labels(inline, rows_late):
    """The model is frozen, so both engines serve the same predictions."""
    taught, records = new_engine(positive="high"), with_ids(sizes(2500))
    answers(taught, sizes(200, seed=2))
    engine, clean = (resumed(taught, EngineConfig(learn=False, positive="high")) for _ in range(2))
    stream = corrected(records, "junk", rows_late, inline)
    answers(engine, stream[:1500])
    engine = resumed(engine)
    answers(engine, stream[1500:])
    answers(clean, corrected(records, "junk", rows_late, inline, share=0))
    found, expected = engine.stats().scores, clean.stats().scores
    assert figures(found) == pytest.approx(figures(expected), rel=1e-4)


def test_recent_scores_that_reach_back_for_a_rare_class_follow_corrections():
    engine = new_engine(label="y", positive="fraud")
    records = payments(9000, 30)
    served = answers(engine, corrected(records, "fine", 400, share=0.5))
    recent = engine.stats().scores.recent
    pairs = list(zip(served, records, strict=True))[-recent.rows :]
    assert 1000 < recent.rows < 8000
    assert recent.classes[1].rows == sum(row["y"] == "fraud" for _, row in pairs)
    assert recent.accuracy == pytest.approx(np.mean([answer.prediction == row["y"] for answer, row in pairs]))
    losses = [-np.log(max(answer.probabilities[row["y"]], 1e-6)) for answer, row in pairs]
    assert recent.log_loss == pytest.approx(np.mean(losses), rel=1e-4)
