"""Rows on disk behave as rows in memory do, which is the slow twin here."""

import dataclasses
import random

import pytest

from streamnb.core import limits
from streamnb.engine.config import EngineConfig
from streamnb.engine.engine import Engine
from streamnb.engine.late_labels import store
from streamnb.engine.late_labels.segments import LostSegmentError
from streamnb.storage.codec import decode_snapshot, encode_snapshot
from streamnb.storage.segment_folder import SegmentFolder
from tests.engine.streams import answers, warnings_of

ROOM = 200


def engine_on(folder, **settings):
    config = EngineConfig(**{"model": "nb", "label": "y", "pending_rows": ROOM} | settings)
    return Engine(config, SegmentFolder(folder))


def resumed_on(folder, engine, **changes):
    snapshot = decode_snapshot(encode_snapshot(engine.snapshot()))
    return Engine.restore(dataclasses.replace(engine.config, **changes), snapshot, SegmentFolder(folder))


def disk_used(folder):
    return sum(path.stat().st_size for path in folder.iterdir())


def outcome(engine):
    stats = engine.stats()
    return stats.counts._replace(spilled=0, spilled_bytes=0), stats.scores


def untidy_stream(rows, labelled, seed, latest=1_500):
    """Labels that are late, repeated, changed or void; ids that return or are missing; rows of many sizes."""
    rng, timeline = random.Random(seed), []
    for row in range(rows):
        name = rng.choice([None, f"r{rng.randrange(row + 1)}"]) if rng.random() < 0.04 else f"r{row}"
        x = rng.randrange(6)
        timeline.append((row, {"id": name, "at": row, "x": x, "note": "word " * rng.randrange(6)}))
        for _ in range(rng.choice([1, 1, 1, 2]) * (rng.random() < labelled)):
            label = rng.choice(["a", "b", "void"]) if rng.random() < 0.2 else "ab"[x % 2]
            timeline.append((row + rng.uniform(0, latest), {"id": name, "y": label}))
    return [record for _, record in sorted(timeline, key=lambda each: each[0])]


@pytest.mark.parametrize(
    ("labelled", "settings"),
    [
        (0.1, {"label_wait": "1200s", "time": "at", "default_label": "a"}),
        (0.6, {"label_wait": "1200"}),
        (0.97, {"label_wait": "9000"}),
        (0.5, {"label_wait": "1200", "default_label": "a", "delay": 120}),
        (0.5, {"label_wait": "1200", "delay": 20, "model": "blend"}),
    ],
)
def test_the_disk_changes_no_result_however_the_stream_is_cut_and_resumed(tmp_path, labelled, settings):
    records, rng = untidy_stream(4_000, labelled, seed=len(settings)), random.Random(1)
    twin = engine_on(tmp_path / "unused", void_label="void", pending_rows=10_000, **settings)
    engine, served, most_spilled = engine_on(tmp_path / "rows", void_label="void", **settings), [], 0
    for start in range(0, len(records), 900):
        served += answers(engine, records[start : start + 900], rng.sample(range(900), 12), start)
        most_spilled = max(most_spilled, engine.stats().counts.spilled)
        engine = resumed_on(tmp_path / "rows", engine)
    assert served == answers(twin, records)
    assert outcome(engine) == outcome(twin)
    assert most_spilled > ROOM
    assert not (tmp_path / "unused").exists()


def test_rows_too_large_to_load_together_come_back_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_LOADED_BYTES", 100)
    records = untidy_stream(700, 0.5, seed=0, latest=500)
    engine = engine_on(tmp_path, label_wait="400", default_label="a", pending_rows=50)
    assert answers(engine, records) == answers(
        engine_on(tmp_path, label_wait="400", default_label="a", pending_rows=999), records
    )


def test_the_disk_holds_little_more_than_the_rows_that_wait(tmp_path):
    engine = engine_on(tmp_path, label_wait="100000")
    for start in range(0, 12_000, 1_000):
        rows = [{"id": row, "x": row % 5} for row in range(start, start + 1_000)]
        answers(engine, rows + [{"id": row, "y": "a"} for row in range(start, start + 1_000) if row % 50])
    assert engine.stats().counts.pending == 240
    assert disk_used(tmp_path) == engine.stats().counts.spilled_bytes < 2_000 * 80


def rare_reports(rows, late):
    for row in range(rows):
        yield {"id": row, "x": row % 7}
        if row >= late and (row - late) % 10 == 0:
            yield {"id": row - late, "y": "rare"}


@pytest.mark.parametrize("cause", ["limit", "no folder"])
def test_without_room_a_fair_sample_waits_and_a_resumed_run_takes_the_same(tmp_path, cause):
    folder, limit, records = tmp_path / "rows", 80_000, list(rare_reports(12_000, 2_900))
    if cause == "no folder":
        folder.touch()
    settings = {"label_wait": "3000", "default_label": "common", "spill_limit": limit}
    unbroken = engine_on(folder, **settings)
    told = [warning for warning in warnings_of(unbroken, records) if "hash sample" in warning]
    assert ("--spill-limit" if cause == "limit" else "cannot be written") in told[0]
    counts, overall = unbroken.stats().counts, unbroken.stats().scores.overall
    assert counts.predictions == counts.learned + counts.sampled_out + counts.pending
    assert counts.learned > (1_800 if cause == "limit" else 300)
    assert overall.classes[1].rows / overall.rows == pytest.approx(0.1, abs=0.03)

    engine = engine_on(folder, **settings)
    for start in range(0, len(records), 1_100):
        answers(engine, records[start : start + 1_100], first=start)
        assert cause != "limit" or disk_used(folder) <= limit
        engine = resumed_on(folder, engine)
    assert outcome(engine) == outcome(unbroken)


def test_a_raised_limit_ends_the_sampling(tmp_path):
    records = list(rare_reports(6_000, 2_900))
    engine = engine_on(tmp_path, label_wait="3000", default_label="common", spill_limit=0)
    answers(engine, records[:3_000])
    left_out = engine.stats().counts.sampled_out
    engine = resumed_on(tmp_path, engine, spill_limit=1 << 20)
    answers(engine, records[3_000:])
    assert engine.stats().counts.sampled_out == left_out > 2_000


@pytest.mark.parametrize("remembered", [10_000, 100])
def test_without_a_wait_rows_spill_once_labels_prove_to_be_that_late(tmp_path, monkeypatch, remembered):
    monkeypatch.setattr(limits, "REMEMBERED_IDS", remembered)
    prompt, slow = engine_on(tmp_path / "prompt"), engine_on(tmp_path / "slow")
    answers(prompt, list(rare_reports(5_000, 50)))
    assert prompt.stats().counts.pending == ROOM
    assert not (tmp_path / "prompt").exists()
    answers(slow, list(rare_reports(5_000, 1_000)))
    # Only the rows that had left by then are lost.
    assert 300 < slow.stats().counts.learned < 400


def test_without_a_wait_the_oldest_rows_leave_a_full_disk(tmp_path):
    engine = engine_on(tmp_path, spill_limit=150_000)
    told = warnings_of(engine, list(rare_reports(8_000, 1_000)))
    assert any("the oldest rows stop waiting" in warning for warning in told)
    assert disk_used(tmp_path) <= 150_000
    assert engine.stats().counts.learned > 600


@pytest.mark.parametrize("harm", ["deleted", "changed"])
def test_a_lost_segment_is_named(tmp_path, harm):
    engine = engine_on(tmp_path, label_wait="3000")
    answers(engine, list(rare_reports(1_000, 900)))
    engine, file = resumed_on(tmp_path, engine), min(tmp_path.iterdir())
    file.unlink() if harm == "deleted" else file.write_bytes(file.read_bytes()[::-1])
    with pytest.raises(LostSegmentError, match=file.name):
        engine.open_segments()
