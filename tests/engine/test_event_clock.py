import random

import pytest

from tests.engine.payments import DAY, START, fraud_engine, merged, payments, risk
from tests.engine.streams import answers, answers_of, resumed
from tests.support import make_batch

ROWS, REPORTS = payments(80)


def restamped(change):
    return [(day, row | {"at": change(row["id"], row["at"])}) for day, row in ROWS]


def run(records):
    engine = fraud_engine()
    return answers(engine, records), engine.stats().counts


def assert_whole_waits(counts, slack=0.03):
    """No report came too late, and about the rows that are due have been learned."""
    assert counts.expired_labels == 0
    assert counts.learned == pytest.approx(sum(day < 50 for day, _ in ROWS), rel=slack)


@pytest.mark.parametrize("days", [-20_000, -5, 3, 240])
@pytest.mark.parametrize("strays", [[2000], range(2000, 2012), range(1000, 3900, 100)], ids=str)
def test_stray_times_are_as_good_as_none_and_are_counted(strays, days):
    served, counts = run(merged(restamped(lambda row, at: at + days * DAY * (row in strays)), REPORTS))
    expected, _ = run(merged(restamped(lambda row, at: None if row in strays else at), REPORTS))
    assert served == expected
    assert counts.stray_times == len(strays)


@pytest.mark.parametrize("days", [-20_000, -240, 10, 240, 20_000])
def test_a_stray_first_record_is_outvoted(days):
    _, counts = run(merged(restamped(lambda row, at: at + days * DAY * (row == 0)), REPORTS))
    assert_whole_waits(counts, slack=0.002)
    assert counts.stray_times == 1


def test_a_large_stream_needs_a_longer_burst():
    rows, burst = 100_000, range(90_000, 91_200)
    engine = fraud_engine()
    answers(engine, [{"id": row, "at": START + 10 * row + 365 * DAY * (row in burst)} for row in range(rows)])
    assert (engine.stats().counts.learned, engine.stats().counts.stray_times) == (0, len(burst))


def test_rows_do_not_stay_stuck_behind_a_burst_that_was_believed():
    engine = fraud_engine()
    answers(engine, merged(restamped(lambda row, at: at + 240 * DAY * (row < 60)), REPORTS))
    assert_whole_waits(engine.stats().counts, slack=0.002)


@pytest.mark.parametrize(
    "stamp",
    [lambda row, at: at + random.Random(row).uniform(-6, 6) * 3600, lambda _, at: at - at % DAY],
    ids=["out of order", "dates"],
)
def test_rough_times_still_work(stamp):
    _, counts = run(merged(restamped(stamp), REPORTS))
    assert_whole_waits(counts)
    assert counts.stray_times == 0


def test_rows_that_come_while_a_real_pause_is_doubted_get_their_whole_wait():
    engine = fraud_engine()
    later = [row | {"id": f"later {row['id']}", "at": row["at"] + 200 * DAY} for day, row in ROWS if day < 29]
    answers(engine, merged(ROWS, REPORTS) + later)
    counts = engine.stats().counts
    assert (counts.learned, counts.pending, counts.stray_times) == (len(ROWS), len(later), 0)


def test_rows_from_before_the_first_time_begin_their_wait_with_it():
    engine = fraud_engine()
    answers(engine, [{"id": f"untimed {row}", "channel": "web"} for row in range(40)])
    answers(engine, [row for day, row in ROWS if day < 29.9])
    assert engine.stats().counts.learned == 0
    answers(engine, [row for day, row in ROWS if 29.9 <= day < 30.5])
    assert engine.stats().counts.learned > 40


def read_in_turns(engine, partitions, turn):
    served = []
    for start in range(0, max(map(len, partitions)), turn):
        for number, records in enumerate(partitions):
            batch = make_batch(records[start : start + turn])
            batch.id_prefix = f"{number}:"
            served += answers_of(engine.step(batch))
    return served


@pytest.mark.parametrize("turn", [40, 500])
def test_a_backlog_read_partition_by_partition_cuts_no_wait_short(turn):
    records, engine = merged(ROWS, REPORTS), fraud_engine()
    # The first is the thinnest, and so gets weeks ahead.
    shares = [{0}, {1, 2}, {3, 4}]
    read_in_turns(engine, [[each for each in records if each["id"] % 5 in own] for own in shares], turn)
    counts = engine.stats().counts
    assert (counts.expired_labels, counts.stray_times) == (0, 0)
    assert risk(engine) == pytest.approx(0.6, abs=0.1)


@pytest.mark.parametrize("rows_before", [1, 400])
def test_an_idle_partition_lets_go_of_the_clock(rows_before):
    records, engine = merged(ROWS, REPORTS), fraud_engine()
    idle = records[: 2 * rows_before : 2]
    read_in_turns(engine, [[each for each in records if each not in idle], idle], 20)
    assert_whole_waits(engine.stats().counts)


@pytest.mark.parametrize(("seed", "room"), [(0, 10_000), (1, 10_000), (2, 150)])
def test_wild_times_give_one_result_however_they_are_cut_and_restored(seed, room):
    rng, time, records = random.Random(seed), START, []
    for row in range(1500):
        time += rng.choice([-90, 3, 150]) * DAY if rng.random() < 0.005 else rng.randrange(DAY // 10)
        at = time + (rng.random() < 0.1) * rng.randrange(-50 * DAY, 50 * DAY)
        records.append((row // 70 % 3, {"id": row, "at": at, "channel": "web", "y": rng.choice("ab")}))

    def served(size, restore):
        engine, found = fraud_engine(pending_rows=room), []
        for start in range(0, len(records), size):
            batch = make_batch([record for _, record in records[start : start + size]])
            batch.id_prefix = f"{records[start][0]}:"
            found += answers_of(engine.step(batch))
            engine = resumed(engine) if restore and start % 98 == 0 else engine
        return found, engine.stats().counts

    assert served(70, restore=False) == served(14, restore=True)
