"""Each limit admits what is just within it, and refuses what is past it in bounded memory."""

import gzip
import json
import tracemalloc
from pathlib import Path

import pytest
import zstandard

from streamnb.core import limits
from streamnb.core.errors import StreamnbError
from streamnb.formats.framing.file import FileReader
from streamnb.formats.framing.messages import MessageReader
from streamnb.formats.framing.stream import StreamReader
from tests.formats.reading import HINTS, gather, parse, read

JSON_OF_SIZE = {
    "NESTING": lambda size: '{"a":' * size + "1" + "}" * size,
    "COLUMNS": lambda size: json.dumps({f"c{number}": 1 for number in range(size)}),
    "NAME_BYTES": lambda size: json.dumps({"a": {"b" * (size - 2): 1}}),
    "CELLS": lambda size: json.dumps({"a": [1] * size}),
    "RECORD_BYTES": lambda size: json.dumps({"a": "x" * (size - 9)}),
}


@pytest.mark.parametrize("name", JSON_OF_SIZE)
def test_json_limits(name):
    within, past = (JSON_OF_SIZE[name](getattr(limits, name) + extra) for extra in (0, 1))
    result = read("\n".join(['{"z":1}', within, past, '{"z":2}']))
    assert (result.positions, result.refused) == ([0, 1, 3], [(3, "limit")])
    assert "limit" in result.rejects[0].message
    result = gather(MessageReader(HINTS).read([past.encode(), within.encode()], [4, 5]))
    assert (result.positions, result.refused) == ([5], [(4, "limit")])


def test_a_message_with_a_line_break_at_the_limit_is_refused_whole():
    long = b'{"a":"' + b"x" * (limits.RECORD_BYTES - 6) + b'\n{"tail":1}'
    result = gather(MessageReader(HINTS).read([long, b'{"z":1}'], [4, 5]))
    assert (result.positions, result.refused) == ([5], [(4, "limit")])


def test_fresh_keys_in_every_record_stay_within_the_name_table():
    data = "".join(f'{{"k{number}a":1,"k{number}b":1,"k{number}c":1}}\n' for number in range(20_000))
    found = list(parse(data.encode()))
    assert sum(parsed.batch.rows for parsed in found) == 20_000
    assert max(len(parsed.batch.names) for parsed in found) <= 2 * limits.COLUMNS


def test_csv_columns():
    def table(width):
        return ",".join(f"c{number}" for number in range(width - 1)) + ",y\n" + "1," * (width - 1) + "a\n"

    assert len(read(table(limits.COLUMNS)).rows[0]) == limits.COLUMNS
    with pytest.raises(StreamnbError, match="10,000 columns"):
        read(table(limits.COLUMNS + 1))


def test_an_open_quote_holds_up_a_pipe_for_the_stated_lines_only():
    assert len(read('x,y\n"' + "line\n" * (limits.QUOTED_LINES - 1) + 'end",a\n').rows) == 1
    result = gather(StreamReader(HINTS).feed(b'x,y\n"1,a\n' + b"2,b\n" * (limits.QUOTED_LINES - 1)))
    assert (len(result.rows), result.refused) == (limits.QUOTED_LINES - 1, [(2, "quote")])


def test_an_endless_arff_header_is_refused_at_the_limit():
    header = b"@relation r\n" + b"@attribute a real\n" * (limits.COLUMNS + 2)
    with pytest.raises(StreamnbError, match="10,000 columns"):
        list(StreamReader(HINTS).feed(header))


def test_title_lines():
    assert read("A title\n" * limits.TITLE_LINES + "x,y\n1,a\n").rows == [{"x": "1", "y": "a"}]


def test_input_with_no_line_end_is_refused_at_the_limit():
    with pytest.raises(StreamnbError, match="limit of 16 MiB"):
        list(StreamReader(HINTS).feed(b"x" * (limits.RECORD_BYTES + 1)))


@pytest.mark.parametrize("opener", [gzip.open, zstandard.open], ids=["gzip", "zstd"])
@pytest.mark.parametrize("start", [b"", b'"'])
def test_a_record_that_inflates_without_end_costs_bounded_memory(tmp_path, opener, start):
    path = tmp_path / "bomb"
    with opener(path, "wb") as file:
        file.write(b"x,y\n" + start)
        for _ in range(200):
            file.write(b"x" * (1 << 20))
        file.write(b",a\n1,b\n")
    read("x,y\n1,a\n")  # compiles outside the measurement
    tracemalloc.start()
    try:
        with FileReader(path, HINTS) as reader:
            found = [(parsed.batch.rows, parsed.rejects) for parsed in reader]
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sum(rows for rows, _ in found) == 1
    assert [(reject.line, reject.reason) for _, rejects in found for reject in rejects] == [(2, "limit")]
    assert peak < 10 * limits.RECORD_BYTES


def test_the_manual_states_every_limit():
    table = (Path(__file__).parents[2] / "docs/input-output.md").read_text("utf-8").partition("## Limits")[2]
    stated = " ".join(row.split("|")[2] for row in table.strip().splitlines())
    for name, value in vars(limits).items():
        if name.isupper():
            assert (f" {value:,} " if value % (1 << 20) else f" {value >> 20} MiB") in stated, name
