"""The real command stays within bounded memory, whatever it is fed."""

import functools
import gzip
import json
import os
import random
import tempfile

import pytest

from benchmarks.process import STREAMNB, attempt
from streamnb.core import limits
from tests.daemon.jobs import contents
from tests.support import run_command

MODELS = pytest.mark.parametrize("model", ["nb", "blend"])
# A runaway is ended by the system: by a gigabyte of data, or by ten minutes of CPU time.
CAPPED = "sh", "-c", 'ulimit -d 1000000 && ulimit -t 600 && exec "$@"', "sh"


def run_capped(folder, model, pieces, *options):
    with (folder / "input").open("wb") as file:
        file.writelines(piece.encode() if isinstance(piece, str) else piece for piece in pieces)
    compile_kernels(model)
    command = [*CAPPED, *STREAMNB, "run", "--model", model, *options]
    ending = attempt(command, [folder / "input"])
    (folder / "input").unlink()
    assert "internal error" not in ending.said
    return ending


@functools.cache
def compile_kernels(model):
    """The compiler would count towards the peak."""
    with tempfile.TemporaryDirectory() as state:
        for text in ('{"id": 1, "a": "1,5", "b": ["x"]}\n{"id": 1, "y": 1}\n' * 3, "a,y\n1,2\n"):
            assert run_command("run", "--model", model, "--state", state, stdin=text).returncode == 0


def fresh_values(rows):
    yield "session,x,y\n"
    for start in range(0, rows, 1_000):
        yield "".join(f"s{row},{row % 7},{row % 7 < 3}\n" for row in range(start, start + 1_000))


def fresh_keys(rows):
    return (f'{{"k{row}": 1, "x": {row % 7}, "y": "{row % 7 < 3}"}}\n' for row in range(rows))


def unlabelled_ids(rows):
    yield "id,x,y\nfirst,1,a\nsecond,2,b\n"
    yield from (f"order-{row},{row % 7},\n" for row in range(rows))


@pytest.mark.parametrize(
    ("model", "records", "rows", "named"),
    [
        ("nb", fresh_values, (1_500_000, 3_000_000), "column 'session' has a new value"),
        ("nb", fresh_keys, (50_000, 500_000), "many columns appear only once, such as 'k"),
        pytest.param("nb", fresh_values, (2_000_000, 20_000_000), "'session'", marks=pytest.mark.soak),
        pytest.param("blend", fresh_values, (2_000_000, 20_000_000), "'session'", marks=pytest.mark.soak),
        pytest.param("blend", fresh_keys, (100_000, 1_000_000), "only once", marks=pytest.mark.soak),
    ],
)
def test_memory_is_flat_with_something_fresh_in_every_row(tmp_path, model, records, rows, named):
    short, long = (run_capped(tmp_path, model, records(count)) for count in rows)
    assert (short.status, long.status) == (0, 0)
    assert named in long.said
    assert long.usage.megabytes < min(300, 1.1 * short.usage.megabytes)


def test_a_useful_value_is_learned_after_a_flood_of_fresh_ones():
    flood = [f"s{row},{'ab'[row % 2]}\n" for row in range(20_000)]
    later = [f"{value},{label}\n" for value, label in [("gold", "a"), ("lead", "b")] * 3_000]
    result = run_command("run", "--model", "nb", stdin="".join(["session,y\n", *flood, *later]))
    assert [json.loads(line)["prediction"] for line in result.stdout.splitlines()[-2:]] == ["a", "b"]


@pytest.mark.soak
@MODELS
def test_memory_and_state_level_off_when_labels_never_come(tmp_path, model):
    peaks, sizes = [], []
    for rows in (1_500_000, 3_000_000):
        ending = run_capped(tmp_path, model, unlabelled_ids(rows), "--state", state := tmp_path / str(rows))
        assert ending.status == 0
        peaks.append(ending.usage.megabytes)
        sizes.append(max(map(len, contents(state).values())))
    assert peaks[1] < min(300, 1.1 * peaks[0])
    assert sizes[1] < 1.1 * sizes[0]


def among_good_records(record):
    return ['{"x": 1, "y": "a"}\n' * 3, record, '\n{"x": 2, "y": "b"}\n']


def table(columns, rows):
    chance = random.Random(0)
    yield ",".join(f"c{column}" for column in range(columns - 1)) + ",y\n"
    for _ in range(rows):
        yield ",".join(chance.choices("0123456789", k=columns - 1)) + f",{chance.choice('ab')}\n"


def inflating_record():
    zeros = gzip.compress(b"0" * (1 << 24))
    return [gzip.compress(b"x,y\n1,a\n"), *[zeros] * 64, gzip.compress(b",a\n2,b\n")]


# The input, the exit status, and what stderr must say.
LIMITS = {
    "record within": (
        lambda: among_good_records(json.dumps({"t": "some words " * (limits.RECORD_BYTES // 12), "y": "a"})),
        0,
        "0 rejected",
    ),
    "record": (lambda: among_good_records(json.dumps({"t": "x" * 10 * limits.RECORD_BYTES})), 0, "16 MiB"),
    "decompressed record": (inflating_record, 0, "16 MiB"),
    "no line end": (lambda: ["x" * 10 * limits.RECORD_BYTES], 1, "16 MiB"),
    "nesting": (lambda: among_good_records('{"a":' * 1_000_000), 0, "nested deeper"),
    "columns within": (lambda: table(limits.COLUMNS, 300), 0, "0 rejected"),
    "columns": (lambda: table(100 * limits.COLUMNS, 2), 1, "10,000 columns"),
    "keys": (
        lambda: among_good_records(json.dumps(dict.fromkeys(range(100 * limits.COLUMNS), 1))),
        0,
        "10,000 columns",
    ),
    "elements": (lambda: among_good_records(json.dumps({"a": [1] * 30 * limits.CELLS})), 0, "100,000 values"),
    "name": (lambda: among_good_records(json.dumps({"n" * 1_000_000: 1})), 0, "1,024 bytes"),
    "open quote": (lambda: ['x,y\n"1,a\n', "2,b\n" * 100_000], 0, "quote is left open"),
    "classes": (lambda: ["x,y\n", *(f"{row % 7},c{row}\n" for row in range(10_000))], 1, "the label column?"),
    "label": (lambda: among_good_records(json.dumps({"x": 1, "y": "c" * 1_000_000})), 0, "1,000 characters"),
    "refusals": (lambda: ["x,y\n", "ragged\n" * 1_000_000], 1, "more than half"),
    "early labels": (
        lambda: ["id,x,y\nr,1,a\n", *(f"{row},,a\n" for row in range(3 * limits.EARLY_LABELS))],
        0,
        "matched no row",
    ),
}


@pytest.mark.soak
@MODELS
@pytest.mark.parametrize("limit", LIMITS)
def test_each_limit_under_a_cap_on_memory_and_time(tmp_path, model, limit):
    pieces, status, said = LIMITS[limit]
    ending = run_capped(tmp_path, model, pieces(), "--rejects", os.devnull)
    assert (ending.status, said in ending.said) == (status, True), ending.said
    assert ending.usage.megabytes < 500
