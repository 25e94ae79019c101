import gzip
import io
import json
import os
import re
from datetime import date

import numpy as np
import pandas as pd
import polars as pl
import pytest
import zstandard

from streamnb.core.batch import NUMBER
from streamnb.core.errors import StreamnbError, UsageError
from streamnb.core.limits import CELLS
from streamnb.formats.decoders.dataframe import dataframe_batches
from streamnb.formats.framing.compression import decompressed
from streamnb.formats.framing.file import FileReader
from streamnb.formats.writers.records import row_objects
from tests.formats.reading import HINTS, gather, read, read_every_way, rows_of

TABLE = pl.DataFrame({"x": range(3_000), "note": "é" * 200, "y": ["a", "b"] * 1_500})
ROWS = [{name: str(cell) for name, cell in row.items()} for row in TABLE.to_dicts()]
COMPRESSORS = {"plain": bytes, "gzip": gzip.compress, "zstd": zstandard.compress}


def table_bytes(form):
    if form == "arff":
        header = "@relation r\n@attribute x real\n@attribute note string\n@attribute y {a,b}\n@data\n"
        return (header + TABLE.write_csv(include_header=False)).encode()
    getattr(TABLE, f"write_{form}")(buffer := io.BytesIO())
    return buffer.getvalue()


def read_archive(path, bookmark=None, first_position=0):
    with FileReader(path, HINTS, bookmark, first_position) as reader:
        reader.batch_rows = 900
        found = list(reader)
        assert reader.progress == 1
    return found


@pytest.mark.parametrize("compression", COMPRESSORS)
@pytest.mark.parametrize("form", ["csv", "ndjson", "arff", "parquet"])
def test_every_archive_gives_the_same_rows_and_resumes(tmp_path, form, compression):
    path = tmp_path / "data[1].bin"
    path.write_bytes(COMPRESSORS[compression](table_bytes(form)))
    found = read_archive(path, first_position=7)
    whole = gather(found)
    assert (whole.rows, whole.positions) == (ROWS, list(range(7, 3_007)))
    assert max(parsed.batch.rows for parsed in found) == 900
    for done in (1, len(found) - 1, len(found)):
        bookmark = json.loads(json.dumps(found[done - 1].bookmark))
        assert gather(found[:done] + read_archive(path, bookmark)) == whole


@pytest.mark.parametrize("compression", ["gzip", "zstd"])
def test_joined_and_padded_members_are_all_read(tmp_path, compression):
    path = tmp_path / "joined"
    path.write_bytes(COMPRESSORS[compression](table_bytes("csv")) * 2 + bytes(100))
    assert gather(read_archive(path)).rows == ROWS * 2


@pytest.mark.parametrize(("form", "compression"), [("csv", "gzip"), ("csv", "zstd"), ("parquet", "plain")])
def test_a_cut_off_archive_is_an_error_that_names_it(tmp_path, form, compression):
    path = tmp_path / "cut"
    path.write_bytes(COMPRESSORS[compression](table_bytes(form))[:-9])
    with pytest.raises(StreamnbError, match=r"cut: .*cut off"):
        read_archive(path)


def test_the_records_before_the_damage_are_read(tmp_path):
    path = tmp_path / "cut"
    path.write_bytes(gzip.compress(table_bytes("csv"))[:-8])
    found = []
    with FileReader(path, HINTS) as reader, pytest.raises(StreamnbError, match="cut off"):
        found.extend(reader)
    assert gather(found).rows == ROWS


def test_a_wrong_checksum_is_an_error(tmp_path):
    path = tmp_path / "damaged"
    path.write_bytes(gzip.compress(b"x,y\n1,a\n")[:-8] + b"12345678")
    with pytest.raises(StreamnbError, match="damaged"):
        read_archive(path)


def test_a_missing_file_is_a_wrong_call(tmp_path):
    with pytest.raises(UsageError, match="No such file"):
        FileReader(tmp_path / "absent.csv", HINTS)


def test_an_empty_file_has_no_rows(tmp_path):
    (tmp_path / "empty").touch()
    with FileReader(tmp_path / "empty", HINTS) as reader:
        assert gather(reader).rows == []


def test_a_compressed_pipe_is_not_held_up():
    reading, writing = os.pipe()
    with open(reading, "rb") as source, open(writing, "wb", 0) as sink, gzip.open(sink, "wb") as packer:
        packer.write(b"x,y\n")
        packer.flush()
        assert decompressed(source).read1(100) == b"x,y\n"


ARFF = r"""% Votes, by class, y
@RELATION 'a survey'

@attribute 'net size' NUMERIC % in metres
@attribute town{ 'New York', "O'Hare" , Bern }
@attribute note string
@attribute party {left,right} % {sic}
@DATA
1.5, 'New York', 'it\'s, 5%', left
% a comment
?,"O'Hare",'?',right % another
{0 7, 2 'a b', 3 right}
{}
1,Bern
{4 1}
1,'Bern,x,left
2	Bern	x	left
"""


def test_arff_rows_dense_and_sparse():
    result = read_every_way(ARFF)
    assert result.rows == [
        {"net size": "1.5", "town": "New York", "note": "it's, 5%", "party": "left"},
        {"town": "O'Hare", "note": "?", "party": "right"},
        {"net size": "7", "town": "New York", "note": "a b", "party": "right"},
        {"net size": "0", "town": "New York", "party": "left"},
        {"net size": "2", "town": "Bern", "note": "x", "party": "left"},
    ]
    assert result.refused == [(14, "ragged"), (15, "syntax"), (16, "quote")]


def test_arff_declares_its_label_and_nominal_values(tmp_path):
    (tmp_path / "survey").write_text(ARFF)
    with FileReader(tmp_path / "survey", HINTS) as reader:
        assert reader.default_label == "party"
        assert reader.nominal == {"town": ["New York", "O'Hare", "Bern"], "party": ["left", "right"]}


@pytest.mark.parametrize("header", ["@attribute bag relational\n@data", "@data", "@attribute a real"])
def test_a_bad_arff_header_is_an_error(header):
    with pytest.raises(StreamnbError, match=r"attribute|@data"):
        read(f"@relation r\n{header}\n")


def test_a_csv_header_may_start_like_an_arff_comment():
    assert read("% change,y\n1,a\n").rows == [{"% change": "1", "y": "a"}]


def test_every_uci_file_loads_with_only_its_declared_values(shared_data):
    paths = sorted((shared_data / "uci").glob("*.arff"))
    assert paths
    for path in paths:
        body = re.split(r"(?im)^@data", path.read_text("latin-1"))[1]
        with FileReader(path, HINTS) as reader:
            found = list(reader)
        assert not any(parsed.rejects for parsed in found)
        assert sum(parsed.batch.rows for parsed in found) == len(re.findall(r"(?m)^[ \t]*[^%\s]", body))
        found[0].batch.rows = min(found[0].batch.rows, 50)
        for row in rows_of(found[0].batch):
            assert all(
                row.get(name.casefold(), values[0]) in values for name, values in reader.nominal.items()
            )


def frame_rows(frame):
    return [row for batch in dataframe_batches(frame) for row in rows_of(batch)]


def test_polars_columns_keep_their_meaning():
    frame = pl.DataFrame(
        {
            "__index_level_0__": [0, 1],
            "single": pl.Series([0.1, None], dtype=pl.Float32),
            "long": [2**53 + 1, 7],
            "epoch": [1_700_000_000_123, None],
            "flag": [True, None],
            "kind": pl.Series(["NA", None], dtype=pl.Categorical),
            "day": [date(2024, 1, 2), None],
            "at": [{"town": "Bern", "tags": ["a", None, "b"]}, None],
            "items": [[], [{"sku": [1, 2]}, {"sku": [3]}]],
            "nothing": [None, None],
        }
    )
    expected = [
        {"single": "0.1", "long": "9007199254740993", "epoch": "1700000000123", "flag": "true", "kind": "NA"}
        | {"day": "2024-01-02", "at.town": "Bern", "at.tags": ["a", "b"]},
        {"long": "7", "items.sku": ["1", "2", "3"]},
    ]
    assert frame_rows(frame) == expected
    (batch,) = dataframe_batches(frame)
    assert batch.kind[0] == NUMBER
    assert read(b"\n".join(row_objects(batch))).rows == expected


def test_pandas_columns_keep_their_meaning():
    frame = pd.DataFrame(
        {
            0: np.array([0.1, np.nan], np.float32),
            "long": pd.array([2**53 + 1, None], "Int64"),
            "flag": pd.array([True, None], "boolean"),
            "text": ["NA", None],
            "kind": pd.Categorical([None, "b"]),
            "mixed": [1.5, "x"],
            "when": pd.to_datetime(["2024-01-02 03:00+01:00", None]),
            "wait": pd.to_timedelta(["90s", None]),
            "tags": [["a", "b"], np.nan],
            "at": [{"town": "Bern"}, {"zip": 3}],
        },
    ).set_axis([5, 5])
    assert frame_rows(frame) == [
        {"0": "0.1", "long": "9007199254740993", "flag": "true", "text": "NA", "mixed": "1.5", "wait": "90"}
        | {"when": "2024-01-02 02:00:00.000000+00:00", "tags": ["a", "b"], "at.town": "Bern"},
        {"kind": "b", "mixed": "x", "at.zip": "3"},
    ]


def test_untidy_pandas_cells():
    frame = pd.DataFrame({"tags": [[1, "a"], "b"], "text": ["\ud83d", ""]})
    assert frame_rows(frame) == [{"tags": ["1", "a"], "text": "?"}, {"tags": ["b"]}]
    with pytest.raises(UsageError, match="'at' nest in different ways"):
        frame_rows(pd.DataFrame({"at": [{"town": "Bern"}, "Thun"]}))


@pytest.mark.parametrize("library", [pl, pd])
def test_a_long_frame_comes_in_order_in_bounded_batches(library):
    numbers = np.arange(300_000)
    batches = list(dataframe_batches(library.DataFrame(dict.fromkeys("abcdefghijklmnop", numbers)), 5))
    assert max(batch.offsets[batch.rows] for batch in batches) <= CELLS
    assert (np.concatenate([batch.value[::16] for batch in batches]) == numbers).all()
    assert (np.concatenate([batch.position for batch in batches]) == numbers + 5).all()
