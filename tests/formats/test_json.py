import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb.core.cells import MISSING_BITS, type_cells
from streamnb.core.errors import StreamnbError
from streamnb.formats.framing.messages import MessageReader
from streamnb.formats.framing.stream import StreamReader
from streamnb.formats.writers.records import row_objects
from tests.formats.reading import HINTS, cut_points, gather, parse, read, read_every_way, seeded

RECORDS = [{"size": 1.5, "at": {"town": "Zürich"}, "y": "a"}, {"y": True, "size": None, "tags": ["x", 2]}]
ROWS = [{"size": "1.5", "at.town": "Zürich", "y": "a"}, {"y": "true", "tags": ["x", "2"]}]
LINES = [json.dumps(record) for record in RECORDS]

SAVED_FORMS = {
    "clean": "\n".join(LINES) + "\n",
    "Windows": "".join(f"\ufeff{line}\r\n\r\n" for line in LINES),
    "CR": "\r".join(LINES),
    "padded": "\n \n".join(f" {line} " for line in LINES),
    "commas": ",\n".join(LINES),
    "pretty": "\n".join(json.dumps(record, indent=2, ensure_ascii=False) for record in RECORDS),
    "array": json.dumps(RECORDS),
    "pretty array": "\ufeff" + json.dumps(RECORDS, indent=2) + "\n",
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_as_people_save_it_equals_the_clean_one(form):
    result = read_every_way(SAVED_FORMS[form])
    assert (result.rows, result.positions, result.rejects) == (ROWS, [0, 1], [])


@pytest.mark.parametrize(
    ("record", "reason", "message"),
    [
        (b'{"a": 1', "syntax", "Expecting ',' delimiter at character 8"),
        (b'{"a": "x', "syntax", "Unterminated string"),
        (b"{'a': 1}", "syntax", "double quotes"),
        (b'{"a": 1} {"a": 2}', "syntax", "Extra data"),
        (b"// made, today", "syntax", "not valid JSON"),
        (b"[1, 2]", "not_object", "not an object"),
        (b'{"a": "\xfc"}', "encoding", "not UTF-8"),
        (b'{"a": 1, "A": 2}', "duplicate_key", "'A' occurs twice"),
        (b'{"a.b": 1, "a": {"b": 2}}', "duplicate_key", "'a.b' occurs twice"),
    ],
)
def test_a_bad_record_is_refused_alone(record, reason, message):
    result = read_every_way(b'%b\n{"b": 1}\n%b\n{"b": 2}' % (record, record))
    assert (result.rows, result.positions) == ([{"b": "1"}, {"b": "2"}], [1, 3])
    assert result.refused == [(1, reason), (3, reason)]
    assert message in result.rejects[0].message
    assert result.rejects[0].record == record


def test_a_refused_record_names_no_column():
    (parsed,) = parse(b'{"a": 1, "b": }\n{"c": 1}\n')
    assert list(parsed.batch.names.values()) == ["c"]


@pytest.mark.parametrize(
    "text",
    [
        '{\n "a": 1\n}\n{\n "a": oops,\n "b": [\n  {"c": "}"}\n ]\n}\n{\n "a": 2\n}',
        '{\n "a": 1\n}\n{\n "a": "cut\n{\n "a": 2\n}',
        '[\n\n {"a": 1},\n {"a": 3,\n {"a": 2}\n]',
    ],
)
def test_a_broken_record_of_several_lines_costs_one_record(text):
    result = read_every_way(text)
    assert (result.rows, result.refused) == ([{"a": "1"}, {"a": "2"}], [(4, "syntax")])


def test_a_lone_record_comes_out_at_once():
    reader = StreamReader(HINTS)
    assert gather(reader.feed(b'{"a":')).rows == []
    assert gather(reader.feed(b"1}\n")).rows == [{"a": "1"}]


def test_utf16_names_the_cause():
    for encoding in ("utf-16", "utf-16-le", "utf-16-be"):
        with pytest.raises(StreamnbError, match="not UTF-8"):
            read(SAVED_FORMS["clean"].encode(encoding))


def test_values_keep_their_spelling():
    (row,) = read(r'{"id": 12345678901234567890, "t": 1700000000123, "s": "007", "e": "\ud83d!"}').rows
    assert row == {"id": "12345678901234567890", "t": "1700000000123", "s": "007", "e": "\ufffd!"}


def test_non_finite_numbers_are_missing():
    (parsed,) = parse(b'{"a": 1e200, "b": 1e999, "c": NaN, "d": -Infinity}\n')
    type_cells(parsed.batch)
    assert parsed.batch.value[0] == 1e200
    assert parsed.batch.value[1:4].view("i8").tolist() == [MISSING_BITS] * 3


def flatten(value, path, in_array, row):
    if isinstance(value, dict):
        for key, inner in value.items():
            flatten(inner, [*path, key], in_array, row)
    elif isinstance(value, list):
        for inner in value:
            flatten(inner, path, True, row)
    elif value not in (None, ""):
        text = value if isinstance(value, str) else json.dumps(value)
        name = ".".join(path)
        row[name] = [*row.get(name, []), text] if in_array else text
    return row


keys = st.text('abé"\\😀', min_size=1, max_size=3)
scalars = (
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=12).map(lambda s: s and f"x{s}")
)
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(keys, inner), max_leaves=6)
objects = st.lists(st.dictionaries(keys, values, max_size=4), max_size=5)


@seeded
@given(objects, st.booleans(), st.sampled_from(["lines", "pretty", "array"]), cut_points)
def test_cells_equal_pythons_json_module_under_any_cut(records, escaped, layout, cuts):
    lines = [
        json.dumps(record, ensure_ascii=escaped, indent=1 if layout == "pretty" else None)
        for record in [{"a": 1}, *records]
    ]
    result = read(f"[{','.join(lines)}]" if layout == "array" else "\n".join(lines), cuts)
    assert result.rejects == []
    assert result.rows[1:] == [flatten(record, [], False, {}) for record in records]


@seeded
@given(objects)
def test_rows_written_as_objects_read_back_the_same(records):
    (parsed,) = parse("".join(json.dumps(record) + "\n" for record in [{"a": 1}, *records]).encode())
    written = row_objects(parsed.batch)
    assert all(isinstance(json.loads(line), dict) for line in written)
    assert read(b"\n".join(written)).rows == gather([parsed]).rows


@seeded
@given(st.lists(st.tuples(values, scalars, scalars), max_size=8), cut_points)
def test_records_that_share_a_layout_equal_pythons_json_module(cells, cuts):
    records = [{"first": a, "at": {"long name": b, "tags": [c, 1]}} for a, b, c in [(1, 2, 3), *cells]]
    result = read("\n".join(map(json.dumps, records)), cuts)
    assert (result.rows, result.rejects) == ([flatten(record, [], False, {}) for record in records], [])


tokens = st.sampled_from([*'{}[]:,"\\ -+.e01', '"k"', "null", "tru", "NaN", "\\u00e", "\t"])


@seeded
@given(st.lists(st.lists(tokens, max_size=5).map("".join), min_size=20, max_size=20))
def test_exactly_what_python_refuses_is_refused(fragments):
    lines = [f'{{"a":{fragment}}}' for fragment in fragments]
    invalid = []
    for number, line in enumerate(lines, 1):
        try:
            json.loads(line)
        except ValueError:
            invalid.append((number, "syntax"))
    assert read("\n".join(lines)).refused == invalid


def test_kafka_values_are_refused_by_offset_and_progress_passes_all():
    values = [b'{\n "a": 1\r\n}', None, b"\xff\xfe", b"[1,2]", b'\0\0\0\0\x07{"a":1}', b'{"a": 2}\n', b""]
    offsets = [10, 11, 12, 15, 16, 17, 20]
    found = list(MessageReader(HINTS).read(values, offsets, [float(offset) for offset in offsets], "3:"))
    result = gather(found)
    assert (result.rows, result.positions) == ([{"a": "1"}, {"a": "2"}], [10, 17])
    assert result.refused == [(12, "encoding"), (15, "not_object"), (16, "framing")]
    assert [reject.record for reject in result.rejects] == values[2:5]
    assert result.places == [(10, values[0]), (17, values[5])]
    assert (found[0].batch.time.tolist(), found[0].batch.id_prefix) == ([10.0, 17.0], "3:")
    assert found[-1].bookmark == {"offset": 21}


def test_a_kafka_value_is_exactly_one_record():
    values = [b'{"a":1}\n{"a":2}', b'{"a":', b"1}", b'{"a":"x\ny"}']
    assert gather(MessageReader(HINTS).read(values, range(4))).refused == [
        (offset, "syntax") for offset in range(4)
    ]


def test_a_long_poll_comes_in_batches_that_each_tell_their_progress():
    found = list(MessageReader(HINTS).read([b'{"a":1}'] * 20_000, range(5, 20_005)))
    assert len(found) > 1
    assert [parsed.bookmark["offset"] for parsed in found] == [
        parsed.batch.position[-1] + 1 for parsed in found
    ]
    assert sum(parsed.batch.rows for parsed in found) == 20_000
