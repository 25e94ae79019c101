"""Files in and out, without state."""

import gzip
import json
import os
import time

import polars as pl
import pytest
import zstandard

from streamnb.core import limits
from streamnb.core.errors import StreamnbError, UsageError
from tests.daemon.jobs import HEADER, csv_rows, ids_in, output_of, run_job, write_csv


def test_archives_of_any_kind_in_order_equal_one_file(tmp_path):
    lines = csv_rows(4_000)
    plain = [write_csv(tmp_path / f"{part}.csv", lines[part * 1_000 :][:1_000]) for part in range(4)]
    (tmp_path / "1.gz").write_bytes(gzip.compress(plain[1].read_bytes()))
    (tmp_path / "2.zst").write_bytes(zstandard.compress(pl.read_csv(plain[2]).write_ndjson().encode()))
    pl.read_csv(plain[3]).write_parquet(tmp_path / "3.parquet")
    archives = plain[0], tmp_path / "1.gz", tmp_path / "2.zst", tmp_path / "3.parquet"
    assert output_of(tmp_path, *archives) == output_of(tmp_path, write_csv(tmp_path / "all.csv", lines))
    assert run_job(*archives).fraction_done == 1
    assert run_job(*plain, stop="1500").fraction_done == pytest.approx(1.5 / 4, abs=0.01)


def test_every_record_is_a_prediction_or_a_whole_reject(tmp_path):
    source = tmp_path / "in.jsonl"
    source.write_text('{"a": 1, "y": "x"}\n{"a": 2, "y": ["x", "z"]}\n{"a": \n{"a": 3}\n')
    monitor = run_job(source, output=tmp_path / "out.jsonl", rejects=tmp_path / "bad.jsonl")
    rejects = [json.loads(line) for line in (tmp_path / "bad.jsonl").read_text().splitlines()]
    assert ids_in((tmp_path / "out.jsonl").read_bytes()) == ["0", "3"]
    assert [(reject["line"], reject["record"]) for reject in rejects] == [
        (2, '{"a": 2, "y": ["x", "z"]}'),
        (3, '{"a": '),
    ]
    assert (monitor.predictions, monitor.rejects.total()) == (2, 2)


@pytest.mark.parametrize(
    ("start", "end"), [("a,y\n1,x\n", "\r\n2,z"), ('{"y": 1}\n{"y": 2}\n', '\n{"y": 3}')]
)
def test_a_record_past_the_size_limit_reaches_the_rejects_in_parts(tmp_path, start, end):
    record = '{"a": "' + "€" * (limits.RECORD_BYTES // 2) + '"}'
    source, rejects = tmp_path / "in", tmp_path / "bad.jsonl"
    source.write_bytes(f"{start}{record}{end}{end}\nragged".encode())
    assert run_job(source, rejects=rejects).rejects.total() == 2
    *parts, last = map(json.loads, rejects.read_bytes().splitlines())
    assert "".join(part["record"] for part in parts) == record
    assert [(part["line"], part["part"]) for part in parts] == [(3, n + 1) for n in range(len(parts))]
    assert (last["line"], last["record"]) == (6, "ragged")
    run_job(source, rejects=rejects, start="3")
    assert [json.loads(line) for line in rejects.read_bytes().splitlines()] == [last]


def test_old_output_is_replaced_even_by_nothing_but_not_by_a_wrong_call(tmp_path):
    output, rejects = tmp_path / "out.csv", tmp_path / "bad.jsonl"
    output.write_text("old\n")
    rejects.write_text("old\n")
    source = write_csv(tmp_path / "in.csv", [])
    with pytest.raises(UsageError, match="--label"):
        run_job(source, output=output, rejects=rejects, engine={"label": "churn"})
    assert output.read_text() == rejects.read_text() == "old\n"
    run_job(source, output=output, rejects=rejects)
    assert (output.read_text(), rejects.read_text()) == ("id,prediction,confidence\n", "")


@pytest.mark.parametrize("option", ["output", "rejects"])
@pytest.mark.parametrize("link", [os.symlink, os.link])
def test_an_input_is_never_overwritten_under_any_name(tmp_path, option, link):
    source = write_csv(tmp_path / "in.csv", csv_rows(3))
    link(source, tmp_path / "alias.csv")
    with pytest.raises(UsageError, match="is also the input"):
        run_job(source, **{option: tmp_path / "alias.csv"})
    assert source.read_bytes() == HEADER + b"".join(csv_rows(3))


@pytest.mark.parametrize(
    ("sources", "options", "message"),
    [
        (["in.csv", "absent.csv"], {}, "cannot read absent.csv: No such file"),
        (["."], {}, "is a folder"),
        (["in.csv"], {"output": "absent/out.jsonl"}, "cannot write to"),
        (["in.csv"], {"output": "out.jsonl", "rejects": "./out.jsonl"}, "a place of its own"),
        (["in.csv"], {"output": "out.parquet"}, "JSON lines or CSV"),
        (["-"], {"labels": "-"}, "stdin cannot be both"),
        (["in.csv"], {"speed": 2.0}, "--speed needs --time"),
        (["in.csv"], {"start": "2024-01-01"}, "needs --time"),
        (["in.csv"], {"stop": "soon"}, "neither a record number nor a time"),
        (["in.csv"], {"start": "5", "stop": "2"}, "must come before"),
    ],
)
def test_wrong_calls(tmp_path, monkeypatch, sources, options, message):
    monkeypatch.chdir(tmp_path)
    write_csv(tmp_path / "in.csv", csv_rows(3))
    with pytest.raises(UsageError, match=message):
        run_job(*sources, **options)


def test_what_precedes_damage_is_still_written(tmp_path):
    source = write_csv(tmp_path / "in.csv", csv_rows(30_000))
    (tmp_path / "cut.gz").write_bytes(gzip.compress(source.read_bytes())[:-2_000])
    with pytest.raises(StreamnbError, match="cut off"):
        run_job(tmp_path / "cut.gz", output=tmp_path / "out.jsonl")
    written = (tmp_path / "out.jsonl").read_bytes()
    assert written.count(b"\n") > 29_000
    assert output_of(tmp_path, source).startswith(written)


@pytest.fixture
def timed(tmp_path):
    """A row each minute from noon."""
    lines = [b"2024-05-01T12:%02d:00Z,%b" % pair for pair in enumerate(csv_rows(60))]
    return write_csv(tmp_path / "timed.csv", lines, b"at," + HEADER)


@pytest.mark.parametrize(
    ("start", "stop"), [("10", "25"), ("2024-05-01T12:09:30", "2024-05-01 14:25+02:00"), ("1714565400", "25")]
)
def test_from_is_included_and_to_is_not(tmp_path, timed, start, stop):
    output = output_of(tmp_path, timed, start=start, stop=stop, engine={"time": "at"})
    assert ids_in(output) == [str(row) for row in range(10, 25)]


def test_speed_holds_rows_back_and_changes_no_prediction(tmp_path, timed):
    expected = output_of(tmp_path, timed, engine={"time": "at"})
    started = time.monotonic()
    assert output_of(tmp_path, timed, speed=59 * 60 / 0.4, engine={"time": "at"}) == expected
    assert time.monotonic() - started >= 0.4
