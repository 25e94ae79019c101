"""Numbers saved as text mean the same in every format."""

import json

import polars as pl
import pytest

from streamnb.formats.framing.file import FileReader
from streamnb.formats.framing.messages import MessageReader
from streamnb.formats.parsed import Hints
from tests.formats.reading import gather, read_every_way

HINTS = Hints(("grade",), "order")
NUMBERS = {
    "12,5": "12.5",
    "1.234,5": "1234.5",
    "1,234.5": "1234.5",
    "1'234.5": "1234.5",
    "1 234.5": "1234.5",
    "1\u00a0234,5": "1234.5",
    "($7)": "-7",
    "4.5-": "-4.5",
    "－８８.６": "－８８.６",
    "－８８．６": "-88.6",
    "1.234": "1.234",
    "5 kg": "5 kg",
    "2024-01-02 10:00": "2024-01-02 10:00",
}


def as_csv(frame, _):
    return read_every_way(frame.write_csv(), HINTS)


def as_json(frame, _):
    return read_every_way(frame.write_ndjson(), HINTS)


def as_messages(frame, _):
    values = [json.dumps(row).encode() for row in frame.to_dicts()]
    return gather(MessageReader(HINTS).read(values, range(len(values))))


def as_parquet(frame, folder):
    frame.write_parquet(folder / "rows")
    with FileReader(folder / "rows", HINTS) as reader:
        return gather(reader)


FORMATS = pytest.mark.parametrize("read", [as_csv, as_json, as_messages, as_parquet])


@FORMATS
def test_features_are_respelled_but_ids_and_labels_are_not(read, tmp_path):
    result = read(pl.DataFrame({"x": list(NUMBERS), "order": "1,5", "grade": "10%"}), tmp_path)
    assert result.rows == [{"x": number, "order": "1,5", "grade": "10%"} for number in NUMBERS.values()]
    assert result.warnings == []


@FORMATS
def test_a_guess_is_told_once(read, tmp_path):
    result = read(pl.DataFrame({"x": ["1,234", "2,345"], "grade": "a"}), tmp_path)
    assert [row["x"] for row in result.rows] == ["1234", "2345"]
    assert ["two readings" in warning for warning in result.warnings] == [True]


@pytest.mark.parametrize("read", [as_json, as_messages, as_parquet])
def test_outside_csv_only_the_record_itself_decides(read, tmp_path):
    result = read(pl.DataFrame({"x": "1,234", "z": ["0,5", "7"]}), tmp_path)
    assert [row["x"] for row in result.rows] == ["1.234", "1234"]
