"""Late labels that bring fields of their own, or the whole row again with some of it changed."""

import random

import pytest

from tests.engine.streams import answers, new_engine, resumed, warnings_of
from tests.support import run_command

SILENCE = {"label_wait": "40", "default_label": "small"}
# What a label has beside the id and the class.
FORMS = {
    "own": lambda _: {"closed_by": "desk 4"},
    "own and one more": lambda row: {"closed_by": "desk 4", "status": "closed"},
    "changed": lambda row: row | {"status": "closed"},
    "changed and own": lambda row: row | {"status": "closed", "closed_by": "desk 4"},
}


def tickets(count, seed=0):
    rng = random.Random(seed)
    for number in range(count):
        size = rng.randrange(100)
        row = {"size": size, "team": rng.choice("uvw"), "status": "open"}
        yield f"t{number}", row, "big" if size > 60 else "small"


def stream(fields, delays, count=300):
    """Each ticket's label is sent once for each of its `delays`, which count rows."""
    timed = []
    for number, (name, row, label) in enumerate(tickets(count)):
        timed.append((number, {"id": name, **row}))
        timed += [(number + delay + 0.5, {"id": name, **fields(row), "y": label}) for delay in delays(number)]
    return [record for _, record in sorted(timed, key=lambda entry: entry[0])]


def assert_as_if_bare(form, delays, **settings):
    bare, engine = new_engine(label="y", **settings), new_engine(label="y", **settings)
    expected, records = answers(bare, stream(lambda _: {}, delays)), stream(FORMS[form], delays)
    served = answers(engine, records[:333], range(0, 333, 7))
    engine = resumed(engine)
    assert served + answers(engine, records[333:]) == expected
    assert engine.describe() == bare.describe()


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("settings", [{}, {"label_wait": "40"}, SILENCE], ids=["plain", "wait", "default"])
def test_a_label_with_fields_is_a_label_when_in_time_repeated_or_too_late(form, settings):
    delays = [[3], [3, 9], [3, 60, 61, 62, 63], [60], [60, 70], []]
    assert_as_if_bare(form, lambda number: delays[number % 6], **settings)


@pytest.mark.parametrize("form", ["own", "own and one more", "changed and own"])
def test_a_label_with_fields_of_its_own_may_come_before_its_row(form):
    assert_as_if_bare(form, lambda number: [-5, -4] if number > 20 and number % 3 == 0 else [3])


def test_labels_for_rows_that_came_before_the_job_are_no_rows():
    engine = new_engine(label="y")
    records = []
    for name, row, label in tickets(200):
        records += [{"id": name, **row}, {"id": f"old {name}", "y": label, "closed_by": "desk 4"}]
    assert len(answers(engine, records)) == 200
    assert engine.stats().counts.early_waiting == 200


def test_the_fields_of_labels_cause_no_warning():
    records = stream(FORMS["changed and own"], lambda _: [150], count=500)
    assert not warnings_of(new_engine(label="y"), records, range(0, 1000, 50))


@pytest.mark.parametrize("form", FORMS)
def test_a_label_with_fields_corrects_an_earlier_one(form):
    def outcome(fields):
        engine = new_engine(label="y", label_wait="500", default_label="small")
        rows = list(tickets(60))
        records = [{"id": name, **row} for name, row, _ in rows]
        records += [{"id": name, **fields(row), "y": "junk"} for name, row, _ in rows]
        records += [{"id": name, **fields(row), "y": label} for name, row, label in rows]
        return answers(engine, records + [row for _, row, _ in tickets(600)]), engine.stats().counts

    assert outcome(FORMS[form]) == outcome(lambda _: {})


@pytest.mark.parametrize("cuts", [(), range(200)])
def test_a_row_that_brought_its_label_can_get_another_with_fields(cuts):
    def outcome(fields):
        engine, records = new_engine(), []
        for name, row, label in tickets(60):
            records += [{"id": name, **row, "y": "junk"}, {"id": name, **fields, "y": label}]
        return answers(engine, records, cuts), engine.stats().counts

    assert outcome({"corrected_by": "desk 4"}) == outcome({})


@pytest.mark.parametrize("settings", [{}, SILENCE, {"delay": 150}], ids=["plain", "default", "delay"])
@pytest.mark.parametrize("rows", [20, 100])
def test_labelled_files_that_restart_their_ids_hold_rows(settings, rows):
    records = [
        {"id": name, **row, f"day {seed}": 1, "y": label}
        for seed in range(3)
        for name, row, label in tickets(rows, seed)
    ]
    anonymous = [record | {"id": number} for number, record in enumerate(records)]
    served, expected = (answers(new_engine(**settings), each) for each in (records, anonymous))
    assert [answer.probabilities for answer in served] == [answer.probabilities for answer in expected]


def test_where_most_ids_recur_a_labelled_record_is_a_new_row():
    readings = [
        {"id": number % 7, "level": number, "y": "ab"[number % 2] if number > 20 and number % 3 else None}
        for number in range(200)
    ]
    assert len(answers(new_engine(), readings)) == 200


def test_devices_are_recognised_even_if_only_their_first_rows_lack_a_label():
    engine = new_engine()
    readings = [
        {"id": number % 5, "level": number, "y": "a" if number >= 5 else None} for number in range(99)
    ]
    assert len(answers(engine, readings)) == 99 - 5 * 3


@pytest.mark.parametrize("repeats", [[{"id": "unknown", "size": n} for n in range(900)], None])
def test_neither_one_busy_id_nor_retries_make_ids_devices(repeats):
    rows = [{"id": name, **row} for name, row, _ in tickets(50)]
    engine = new_engine(label="y")
    answers(engine, rows + (repeats or rows))
    assert not answers(engine, [row | {"status": "closed", "y": "a"} for row in rows])


def test_sparse_rows_with_new_columns_stay_rows():
    rng = random.Random(0)
    records = [
        {"id": n, f"word {rng.randrange(500)}": 1, "y": "a" if n > 2 and n % 2 else None} for n in range(400)
    ]
    assert len(answers(new_engine(), records)) == 400


def test_renamed_columns_cost_few_labelled_rows():
    engine = new_engine(label="y")
    answers(engine, [{"id": n, "old": n} for n in range(500)])
    assert len(answers(engine, [{"id": n, "new": n, "y": "a"} for n in range(500, 900)])) == 400 - 64


def test_a_csv_file_may_have_columns_that_only_its_labels_fill():
    def run(closing):
        lines = ["id,size,team,closed_by,y"]
        for record in stream(lambda _: {"closed_by": closing}, lambda number: [3, 9] if number % 9 else [-2]):
            lines.append(",".join(str(record.get(name, "")) for name in lines[0].split(",")))
        return run_command("run", "--model", "nb", stdin="\n".join([lines[0], *lines[2:]]) + "\n")

    done = run("desk 4")
    assert done.stdout == run("").stdout
    assert len(done.stdout.splitlines()) == 300
    assert "closed_by" not in done.stderr
