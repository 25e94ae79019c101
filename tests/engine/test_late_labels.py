import math
import random
from datetime import datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.core import limits
from streamnb.core.errors import UsageError
from streamnb.engine.config import EngineConfig
from streamnb.engine.late_labels import known_ids
from streamnb.features.timestamps import parse_time
from streamnb.storage.codec import encode_snapshot
from tests.engine.streams import (
    answers,
    labels_sent_late,
    mixed_records,
    new_engine,
    resumed,
    warnings_of,
    with_ids,
)
from tests.support import make_batch


def counts(engine, *names):
    return tuple(getattr(engine.stats().counts, name) for name in names)


def learning_order(records, wait, default, room):
    """The slow twin of the join: rows to predict, rows to learn at once, and their corrections."""
    order, pending, early, finished, resent, predicted = [], {}, {}, set(), set(), 0
    recurred, versions, expired, unlabelled = set(), {}, set(), 0
    lessons = {}

    def leave(key):
        _, x, label = pending.pop(key)
        finished.add(key)
        (expired.discard if label else expired.add)(key)
        lessons.pop(key, None)
        if label or default:
            lessons[key] = len(order), label or default
            order.append({"id": len(order), "x": x, "y": label or default})

    def is_label(key, x):
        """For a record that has features too."""
        if pending[key][1] == x if key in pending else (key, x) in resent:
            resent.add((key, x))
            if key not in pending:
                return True
        elif 2 * len(recurred) > len(ids):
            return False
        elif key not in pending or pending[key][2]:
            if key in versions:
                if len(versions[key]) >= 3 and versions[key][-1] != x:
                    return False
            elif not (2 * unlabelled > len(ids) if key in pending else key in expired and unlabelled):
                return False
        if versions.get(key, [])[-1:] != [x]:
            versions.setdefault(key, []).append(x)
        return True

    ids = set()
    for record in records:
        key, x, label = record["id"], record.get("x"), record.get("y")
        if x is None or (label and is_label(key, x)):
            if key in pending:
                pending[key][2] = label
                if not default:
                    leave(key)
            elif key in lessons and lessons[key][1] != label:
                lessons[key] = lessons[key][0], label
                expired.discard(key)
                order.append({"id": lessons[key][0], "y": label})
            elif key not in finished:
                early[key] = label
            continue
        for old in [
            old for old, (row, _, _) in pending.items() if wait is not None and predicted - row > wait
        ]:
            leave(old)
        order.append({"x": x})
        if key in ids and (key not in pending or pending[key][1] != x):
            recurred.add(key)
            versions.pop(key, None)
        ids.add(key)
        unlabelled += not label
        if key in pending:
            # A replaced row that has its label is still learned, at its deadline.
            pending = {
                object() if old == key else old: row for old, row in pending.items() if old != key or row[2]
            }
        early_label = early.pop(key, None)
        pending[key] = [predicted, x, early_label or label]
        predicted += 1
        if pending[key][2] and not default:
            leave(key)
        if len(pending) > room:
            leave(next(iter(pending)))
    return order


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(
    seed=st.integers(0, 10_000),
    ids=st.sampled_from([5, 40, 150]),
    wait=st.none() | st.integers(0, 12),
    default=st.sampled_from([None, "a"]),
    cuts=st.lists(st.integers(1, 199), max_size=8),
    stop=st.integers(1, 199),
)
def test_the_join_equals_its_slow_twin(seed, ids, wait, default, cuts, stop):
    rng, records, room = random.Random(seed), [], 14
    for row in range(200):
        record = {"id": row // 8 + rng.randrange(ids), "x": rng.choice("uvw"), "y": rng.choice("abc")}
        records.append(
            {name: record[name] for name in rng.choice([("id", "x"), ("id", "y"), ("id", "x", "y")])}
        )
    engine = new_engine(
        label_wait=wait if wait is None else str(wait), default_label=default, pending_rows=room
    )
    served = answers(engine, records[:stop], cuts)
    engine = resumed(engine)
    served += answers(engine, records[stop:], cuts)

    twin, expected = new_engine(label="y", id="id"), []
    for record in learning_order(records, wait, default, room):
        answered = answers(twin, [record])
        expected += [] if "y" in record else answered
    assert [answer.probabilities for answer in served] == [answer.probabilities for answer in expected]
    assert counts(engine, "predictions", "late_labels") == (len(served), len(records) - len(served))


def test_each_oddity_has_its_counter_and_nothing_is_learned_twice():
    engine = new_engine(label_wait="2")
    records = [
        {"id": "early", "y": "a"},
        {"id": "early", "x": 1},
        {"id": "early", "y": "a"},
        {"id": "slow", "x": 2},
        {"id": "resent", "x": 3},
        {"id": "resent", "x": "3.0", "y": "b"},
        {"id": "resent", "x": 3, "y": "b"},
        {"id": "reused", "x": 4},
        {"id": "reused", "x": 5},
        {"id": "slow", "y": "b"},
        {"id": None, "y": "b"},
    ]
    assert [answer.id for answer in answers(engine, records)] == [
        "early",
        "slow",
        "resent",
        "reused",
        "reused",
    ]
    oddities = "early_labels", "repeated_labels", "expired_labels", "unmatched_labels", "replaced_rows"
    assert counts(engine, *oddities) == (1, 2, 1, 1, 1)
    assert counts(engine, "rows", "learned", "scored", "pending", "expired_rows") == (11, 2, 2, 1, 1)


def test_a_label_alone_is_a_row_when_there_is_no_id_column():
    engine = new_engine()
    assert [answer.prediction for answer in answers(engine, [{"y": "a"}, {"y": "a"}])] == [None, "a"]


def test_a_bare_id_does_not_replace_the_row_that_waits():
    engine = new_engine()
    answers(engine, [{"id": 1, "x": "u"}, {"id": 1, "y": None}, {"id": 1, "y": "a"}])
    assert engine.describe()["columns"] == {"x": "category"}


def test_a_second_source_gives_only_ids_and_labels():
    records = with_ids(mixed_records(100))
    engine, served = new_engine(label_source=True), []
    for start in range(0, 100, 10):
        served += answers(engine, [record | {"y": None} for record in records[start : start + 10]])
        step = engine.step_labels(
            make_batch([record | {"size": 9} for record in records[start : start + 10]])
        )
        assert (step.predictions, step.late_labels) == (0, 10)
    assert counts(engine, "learned", "pending") == (100, 0)
    assert engine.stats().scores.overall.label_delay_rows == 4.5


def test_a_second_source_without_the_right_columns_is_reported():
    engine = new_engine(label="y", label_source=True)
    (warning,) = engine.step_labels(make_batch([{"key": 1, "y": "a"}])).warnings
    assert "'id'" in warning
    assert "'key'" in warning


def test_ids_join_as_they_are_spelled():
    engine = new_engine()
    rows = [{"id": name, "x": 1} for name in ("17", "007", "12345678901234567890", "1e3")]
    labels = [{"id": name, "y": "a"} for name in ("17.0", "7", "12345678901234567891", "1000")]
    assert [answer.id for answer in answers(engine, rows + labels)] == [row["id"] for row in rows]
    assert counts(engine, "learned", "early_labels") == (1, 3)


def test_delay_goes_by_position_even_if_ids_repeat():
    records = mixed_records(200)
    devices = [record | {"id": row % 3} for row, record in enumerate(records)]
    served = answers(new_engine(delay=7), devices)
    assert [answer[1:] for answer in served] == [
        answer[1:] for answer in answers(new_engine(delay=7), records)
    ]
    assert [bool(answer.probabilities) for answer in served[7:9]] == [False, True]
    assert any("'id' keeps repeating" in warning for warning in warnings_of(new_engine(), devices))


def test_a_delay_beyond_the_store_is_refused():
    with pytest.raises(UsageError, match="--delay 90"):
        answers(new_engine(delay=90, pending_bytes=2000), mixed_records(100))


def test_rows_of_any_size_come_back_whole():
    wide = [
        {"id": row, "y": "ab"[row % 2]} | {f"c{n}": (n * row) % 7 / 3 for n in range(900)}
        for row in range(90)
    ]
    long = [{"id": "long", "text": "word " * 500_000, "y": "a"}, {"id": "after", "text": "word", "y": "b"}]
    records = long + wide + long
    assert answers(new_engine(), labels_sent_late(records, 0), [7]) == answers(new_engine(), records)


def test_silence_and_a_wait_equal_a_delay():
    records = with_ids(mixed_records(300))
    rare_only = [record for record in labels_sent_late(records, 10) if record.get("y") != "low"]
    waiting = new_engine(label_wait="30", default_label="low")
    assert answers(waiting, rare_only) == answers(new_engine(delay=30), records)


def test_a_label_can_be_corrected_before_the_deadline_and_after():
    engine = new_engine(time="at", label_wait="1h", default_label="fine")
    records = [
        {"id": 1, "at": "2026-03-01T12:00:00Z", "x": 1},
        {"id": 1, "y": "fraud"},
        {"id": 1, "at": "2026-03-01T12:59:00Z", "y": "disputed"},
        {"id": 2, "at": "2026-03-01T14:00:00+01:00", "x": 1},
        {"id": 3, "at": "2026-03-01T13:00:01Z", "x": 1},
        {"id": 1, "y": "fraud"},
        {"id": 4, "at": "2026-03-02", "x": 1},
    ]
    served = answers(engine, records)
    assert [list(answer.probabilities) for answer in served[:3]] == [[], [], ["disputed"]]
    assert served[3].probabilities["disputed"] == 0 < served[3].probabilities["fraud"]
    assert counts(engine, "corrected_labels", "repeated_labels", "default_labels") == (2, 0, 2)
    assert list(engine.describe()["columns"]) == ["x"]


def test_one_wild_time_ends_no_wait():
    engine = new_engine(time="at", label_wait="60s", default_label="fine")
    answers(engine, [{"id": row, "at": at, "x": 1} for row, at in enumerate([0, 1, "9999-12-31", 2, 3])])
    assert counts(engine, "learned", "pending") == (0, 5)
    answers(engine, [{"id": 9, "at": 100, "x": 1}])
    assert counts(engine, "learned", "pending") == (5, 1)


def test_a_duration_needs_times_that_can_be_read():
    with pytest.raises(UsageError, match="needs --time"):
        answers(new_engine(label_wait="1d"), [{"id": 1, "x": 1}])
    warnings = warnings_of(new_engine(label_wait="1d", time="at"), [{"at": "last week", "y": "a"}])
    assert any("no readable time in 'at'" in warning for warning in warnings)
    with pytest.raises(UsageError, match="30d"):
        EngineConfig(label_wait="soon")


@settings(derandomize=True, deadline=None, database=None)
@given(
    moment=st.datetimes(datetime(1600, 1, 1), datetime(4000, 1, 1)),
    zone=st.sampled_from(["Z", "+05:30", "-0800", "+01"]),
    separator=st.sampled_from("T "),
)
def test_timestamps_are_read_as_python_reads_them(moment, zone, separator):
    spelled = moment.isoformat(separator) + zone
    assert parse_time(spelled) == pytest.approx(datetime.fromisoformat(spelled).timestamp(), abs=1e-4, rel=0)


def test_epoch_times_may_be_in_any_usual_unit():
    assert {parse_time("1772366400" + "000" * unit) for unit in range(4)} == {
        parse_time("2026/03/01 12:00 UTC")
    }
    assert all(math.isnan(parse_time(text)) for text in ("", "noon", "03/01/2026", "2026-13-01", "2026-"))


def test_a_wait_beyond_the_store_keeps_an_unbiased_sample():
    records = [{"id": row, "x": row % 3, "y": "rare" if row % 10 == 0 else "common"} for row in range(20_000)]
    stream = [record for record in labels_sent_late(records, 900) if record.get("y") != "common"]
    engine = new_engine(label_wait="1000", default_label="common", pending_rows=300)
    assert any("hash sample" in warning for warning in warnings_of(engine, stream))
    predictions, learned, sampled_out, pending = counts(
        engine, "predictions", "learned", "sampled_out", "pending"
    )
    assert predictions == learned + sampled_out + pending == 20_000
    overall = engine.stats().scores.overall
    assert 3000 < learned < 6000
    assert overall.label_delay_rows == 1000
    assert overall.classes[1].rows / learned == pytest.approx(0.1, abs=0.015)


def test_the_sample_grows_back_when_rows_slow_down():
    engine = new_engine(time="at", label_wait="100s", default_label="a", pending_rows=100)
    answers(engine, [{"id": row, "at": row / 10, "x": 1} for row in range(2000)])
    answers(engine, [{"id": f"slow{row}", "at": 200 + 10 * row, "x": 1} for row in range(500)])
    before = counts(engine, "sampled_out")
    answers(engine, [{"id": f"last{row}", "at": 5200 + 10 * row, "x": 1} for row in range(100)])
    assert counts(engine, "sampled_out") == before > (1000,)


def test_the_state_levels_off_when_labels_never_come(monkeypatch):
    monkeypatch.setattr(limits, "REMEMBERED_IDS", 3000)
    engine, sizes = new_engine(label="y", pending_rows=2000), []
    for start in range(0, 30_000, 6000):
        answers(
            engine,
            [{"id": f"r{row}", "x": row % 97, f"k{row % 5}": "v"} for row in range(start, start + 6000)],
        )
        sizes.append(len(encode_snapshot(engine.snapshot())))
    assert max(sizes) < 1.2 * min(sizes)
    engine = resumed(engine)
    answers(engine, [{"id": f"r{row}", "y": "a"} for row in range(24_000, 30_000)])
    assert counts(engine, "learned", "expired_labels", "early_labels") == (2000, 3000, 1000)


def test_labels_whose_rows_never_come_make_room_in_time(monkeypatch):
    monkeypatch.setattr(limits, "EARLY_LABELS", 800)
    monkeypatch.setattr(known_ids, "SWEEP_ROWS", 1000)
    engine = new_engine(label="y", label_source=True)
    engine.step_labels(make_batch([{"id": f"lost{row}", "y": "a"} for row in range(limits.EARLY_LABELS)]))
    assert (engine.label_room, *counts(engine, "unmatched_labels")) == (0, 0)
    engine.step(make_batch([{"id": row, "x": 1} for row in range(2001)]))
    assert engine.label_room == limits.EARLY_LABELS


def test_past_the_limit_the_oldest_early_labels_are_given_up(monkeypatch):
    monkeypatch.setattr(limits, "EARLY_LABELS", 799)
    engine = new_engine()
    answers(
        engine, [{"id": row, "y": "a"} for row in range(850)] + [{"id": row, "x": 1} for row in range(850)]
    )
    assert counts(engine, "unmatched_labels", "learned", "pending") == (100, 750, 100)


def test_a_model_with_one_class_says_so():
    stream = labels_sent_late([{"id": row, "x": row, "y": "fraud"} for row in range(80)], 3)
    (warning,) = warnings_of(new_engine(), stream)
    assert "ONLY ONE CLASS" in warning
    assert "--default-label" in warning


def test_a_resumed_state_keeps_its_wait_and_default_label_even_past_a_frozen_run():
    records = labels_sent_late(with_ids(mixed_records(200)), 5)
    records = [record for record in records if record.get("y") != "low"]
    unbroken, first = (new_engine(label_wait="30", default_label="low") for _ in range(2))
    expected = answers(unbroken, records[:100]), answers(unbroken, records[100:])
    answers(first, records[:100])
    frozen = resumed(first, EngineConfig(learn=False))
    assert frozen.config.label_wait is None
    assert answers(resumed(frozen, EngineConfig()), records[100:]) == expected[1]
    assert resumed(first, EngineConfig(label_wait="9")).describe()["settings"]["label_wait"] == "9"


def test_a_frozen_run_leaves_the_labels_that_wait_for_their_deadline():
    engine = new_engine(label_wait="5", default_label="fine")
    answers(engine, [{"id": 1, "x": 1}, {"id": 2, "x": 2}, {"id": 1, "y": "fraud"}])
    frozen = resumed(engine, EngineConfig(learn=False))
    answers(frozen, [{"x": 3}, {"id": 3, "x": 3}, {"id": 3, "y": "fine"}])
    assert counts(frozen, "pending", "scored") == (3, 1)
    thawed = resumed(frozen, EngineConfig())
    answers(thawed, [{"x": 3}] * 6)
    assert thawed.classes == ("fraud", "fine")


def test_one_class_is_no_news_while_labels_read_ahead_hold_another():
    engine = new_engine(label_source=True)
    engine.step_labels(make_batch([{"id": row, "y": "a" if row < 200 else "b"} for row in range(201)]))
    assert not warnings_of(engine, [{"id": row, "x": 1} for row in range(201)], range(0, 200, 50))


def blocked_payments(count):
    """Each payment with its report, if any. Most by phone are blocked, and so never disputed."""
    rng = random.Random(0)
    for row in range(count):
        channel = rng.choice(["shop", "web", "phone"])
        report = None if channel != "phone" else "blocked" if rng.random() < 0.7 else "fraud"
        yield {"id": row, "channel": channel}, report


@pytest.mark.parametrize("rows_late", [-3, 0, 5])
def test_rows_with_the_void_label_teach_nothing(rows_late):
    payments, stream = list(blocked_payments(600)), []
    for row, (payment, report) in enumerate(payments):
        stream.append((row, payment | ({"y": report} if not rows_late else {})))
        if report and rows_late:
            stream.append((row + rows_late + 0.5, {"id": row, "y": report}))
    engine = new_engine(label="y", label_wait="20", default_label="fine", void_label="Blocked")
    answers(engine, [record for _, record in sorted(stream, key=lambda entry: entry[0])])
    engine = resumed(engine, EngineConfig())
    *_, answer = answers(engine, [{"channel": "other"}] * 21 + [{"channel": "phone"}])
    blocked = sum(report == "blocked" for _, report in payments)
    assert counts(engine, "voided_rows", "learned") == (blocked, 600 - blocked + 1)
    assert (set(engine.classes), engine.config.void_label) == ({"fine", "fraud"}, "Blocked")
    assert answer.probabilities["fraud"] > 0.95


@pytest.mark.parametrize("early", [False, True])
def test_the_void_label_overrules_a_report_and_is_not_undone(early):
    engine = new_engine(label_wait="5", default_label="fine", void_label="blocked")
    rows, labels = [{"id": 1, "x": 1}], [{"id": 1, "y": label} for label in ("fraud", "blocked", "fraud")]
    answers(engine, labels + rows if early else rows + labels)
    assert counts(engine, "voided_rows", "pending", "repeated_labels", "learned") == (1, 0, 1, 0)


@pytest.mark.parametrize("delay", [0, 3])
def test_a_row_that_brings_the_void_label_is_only_predicted(delay):
    records = [record | {"y": "void"} if row % 3 else record for row, record in enumerate(mixed_records(90))]
    unlabelled = [record | {"y": None} if record["y"] == "void" else record for record in records]
    engine, twin = new_engine(void_label="void", delay=delay), new_engine(delay=delay)
    assert answers(engine, records) == answers(twin, unlabelled)
    assert engine.stats().scores == twin.stats().scores
    assert counts(engine, "voided_rows") == (60,)


@pytest.mark.parametrize("option", ["default_label", "positive"])
def test_the_void_label_cannot_be_a_class(option):
    with pytest.raises(UsageError, match="--void-label"):
        new_engine(void_label="Fine", **{option: "fine"})
