import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb.core.errors import StreamnbError
from streamnb.formats.framing.stream import StreamReader
from streamnb.formats.parsed import Hints
from tests.formats.reading import HINTS, cut_points, gather, parse, read, read_every_way, seeded

CLEAN = "size,town,y\n1.5,Zürich,a\n-20,NA,b\n"
ROWS = [{"size": "1.5", "town": "Zürich", "y": "a"}, {"size": "-20", "town": "NA", "y": "b"}]
BOM = "\ufeff"

SAVED_FORMS = {
    "clean": CLEAN,
    "byte-order mark": BOM + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "doubled CR": CLEAN.replace("\n", "\r\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no final line end": CLEAN.rstrip(),
    "blank lines": "\n \n" + CLEAN.replace("\n", "\n\n  \n"),
    "empty rows": CLEAN.replace("\n", '\n,,\n"",""\n'),
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "decimal comma": CLEAN.replace(",", ";").replace(".", ","),
    "quoted decimal comma": CLEAN.replace("1.5", '"1,5"'),
    "spaces": CLEAN.replace(",", " , "),
    "all quoted": BOM + '"size", "town", "y"\n"1.5", "Zürich" , "a"\r\n"-20","NA","b"',
    "title": "Towns of 2024\n\n" + CLEAN,
    "title with commas": "Towns, sizes, and more\nmade today\n" + CLEAN,
    "padded title": "Towns,,\n,,\n" + CLEAN,
    "comments": "# made: Monday, 9:00\n# by: us, again\n" + CLEAN,
    "notes": "Exported,2024-01-01\nSource:,survey\n" + CLEAN,
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "two-row header": "Details,,Outcome\n" + CLEAN,
    "upper-case names": CLEAN.replace("size,town,y", "SIZE,Town,Y"),
    "pandas index": ",size,town,y\n0,1.5,Zürich,a\n1,-20,NA,b\n",
    "pandas index, tabs": "\tsize\ttown\ty\n0\t1.5\tZürich\ta\n1\t-20\tNA\tb\n",
    "pandas index, saved twice": ",Unnamed: 0,size,town,y\n0,0,1.5,Zürich,a\n1,1,-20,NA,b\n",
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "trailing delimiter in rows": "size,town,y\n1.5,Zürich,a,\n-20,NA,b,\n",
    "trailing delimiter in header": CLEAN.replace("y\n", "y,,\n"),
    "header again": CLEAN.replace("a\n", "a\nsize,town,y\n"),
    "header again, marked": BOM + CLEAN.replace("a\n", f'a\n{BOM}"Size",TOWN,y\r\n'),
    "header again, reordered": "size,town,y\n1.5,Zürich,a\ny,size,town\nb,-20,NA\n",
    "header again, other dialect": "size,town,y\n1.5,Zürich,a\nsize;town;y\n-20;NA;b\n",
    "header again, with an index": "size,town,y\n1.5,Zürich,a\n,size,town,y\n0,-20,NA,b\n",
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_a_file_as_people_save_it_equals_the_clean_one(form):
    result = read_every_way(SAVED_FORMS[form])
    assert (result.rows, result.positions, result.rejects) == (ROWS, [0, 1], [])


@pytest.mark.parametrize("form", ["title", "padded title", "comments", "notes", "semicolons", "pandas index"])
def test_the_header_is_found_without_a_label_column(form):
    assert read(SAVED_FORMS[form], hints=Hints()).rows == ROWS


def test_a_value_does_not_pass_for_the_label_column():
    assert read("vote,party\ny,left\nn,right\n").rows[0] == {"vote": "y", "party": "left"}


def test_values_that_equal_column_names_stay_values():
    assert len(read_every_way("a,b,y\nb,a,a\na,b,no\ny,y,y\n").rows) == 3
    assert len(read_every_way("text,spam\nhello,spam\ntext,ham\n", Hints(["spam"])).rows) == 2


def test_a_second_header_may_add_or_rename_columns():
    result = read_every_way("age,town,class\n1,x,a\nage,city,class\n2,z,b\nage,city,zip,class\n3,z,9,a\n")
    assert result.rows[1:] == [
        {"age": "2", "city": "z", "class": "b"},
        {"age": "3", "city": "z", "zip": "9", "class": "a"},
    ]
    assert [warning[:6] for warning in result.warnings] == ["line 3", "line 5"]


def test_repeated_and_empty_names_get_their_own():
    result = read("a,A,,a.1,y\n1,2,3,4,5\n")
    assert result.rows == [{"a": "1", "a.2": "2", "column 3": "3", "a.1": "4", "y": "5"}]
    assert "column 2 repeats" in result.warnings[0]


def test_two_label_columns_are_an_error():
    with pytest.raises(StreamnbError, match="two columns are named 'Y'"):
        read("y,a,Y\n1,2,1\n")


def test_a_name_may_hold_a_line_break_or_another_delimiter():
    result = read_every_way('"net\nsize";price, each;y\n1;2;a\n')
    assert result.rows == [{"net\nsize": "1", "price, each": "2", "y": "a"}]
    assert result.places == [(3, b"1;2;a")]


def test_a_header_with_no_rows_still_names_its_columns():
    assert [parsed.columns for parsed in parse(b"a,b")] == [["a", "b"]]


def test_ragged_rows_are_refused_by_line_and_the_rest_go_on():
    result = read_every_way('Churn,name\nno,"Doe, J"\nno\n\nyes,a,b\nno,c,\nyes,d\n', Hints(["churn"]))
    assert result.rows == [{"churn": "no", "name": "Doe, J"}, {"churn": "yes", "name": "d"}]
    assert result.positions == [0, 4]
    assert result.refused == [(3, "ragged"), (5, "ragged"), (6, "ragged")]
    assert result.rejects[1].record == b"yes,a,b"
    assert result.rejects[1].message == "the header has 2 cells, but this row has 3"


@pytest.mark.parametrize("header", ["x,y", "x,z", "x;z", "text", "y"])
def test_a_lone_row_comes_out_at_once(header):
    row = header.replace("x", "1").replace("y", "2").replace("z", "3").encode()
    reader = StreamReader(HINTS)
    assert gather(reader.feed(header.encode() + b"\n" + row[:1])).rows == []
    assert len(gather(reader.feed(row[1:] + b"\n")).rows) == 1


@pytest.mark.parametrize("later", ["3,c", '"3",c', '3",c,d', '"3,c'])
def test_an_open_quote_costs_one_record(later):
    result = read_every_way(f'x,y\n"1,a\n2,b\n{later}\n4,d\n')
    assert (result.rejects[0].line, result.rejects[0].record) == (2, b'"1,a')
    assert result.rejects[0].reason == "quote"
    assert (result.rows[0], result.rows[-1]) == ({"x": "2", "y": "b"}, {"x": "4", "y": "d"})
    assert len(result.rows) + len(result.rejects) == 4


def test_quotes_inside_unquoted_text_are_text():
    rows = read_every_way('text\ty\n"Hi" she said\ta\n5" nail\tb\n').rows
    assert [row["text"] for row in rows] == ['"Hi" she said', '5" nail']


def test_a_long_value_is_one_record():
    value = "word " * 400_000 + "end"
    assert read(f'x,y\n1,a\n"{value}",b\n', range(0, len(value), 65_536)).rows[1] == {"x": value, "y": "b"}


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32", "latin-1"])
@pytest.mark.parametrize("text", ["größe,y\n1,a\n", "Title\ngröße;y\r\n1;a\r\n"])
def test_a_header_in_another_encoding_names_the_cause(encoding, text):
    with pytest.raises(StreamnbError, match="not UTF-8"):
        read(text.encode(encoding))


def test_a_row_in_another_encoding_is_refused_alone():
    result = read_every_way(CLEAN.encode("latin-1") + "3,Genève,c\n".encode())
    assert result.refused == [(2, "encoding")]
    assert result.rejects[0].record == b"1.5,Z\xfcrich,a"
    assert [row["town"] for row in result.rows] == ["NA", "Genève"]


@pytest.mark.parametrize(
    ("delimiter", "cells", "expected"),
    [
        (";", "12,5 -0,125 1.234,5 1\u00a0234,5 1,5E-03 1,234", "12.5 -0.125 1234.5 1234.5 1.5E-03 1.234"),
        (";", "0,5 1.234 1.234.567", "0.5 1234 1234567"),
        (";", "0.5 1.234 1,234 1.234.567 1'234.5", "0.5 1.234 1234 1.234.567 1234.5"),
        (",", "1,234.5 1,234 12,345,678 1.234", "1234.5 1234 12345678 1.234"),
        (",", "0,5 1,234 1.234", "0.5 1.234 1.234"),
        (";", "0,5 1,2,3 01.02.2024 10.0.0.1 a,5 5,a 5, 007", "0.5 1,2,3 01.02.2024 10.0.0.1 a,5 5,a 5, 007"),
    ],
)
def test_decimal_commas_and_thousands_marks(delimiter, cells, expected):
    result = read_every_way(
        f"x{delimiter}y\n" + "".join(f'"{cell}"{delimiter}a\n' for cell in cells.split(" "))
    )
    assert [row["x"] for row in result.rows] == expected.split()
    assert result.warnings == []


def test_a_number_with_two_readings_is_named():
    assert "line 3: a number like 1,234" in read_every_way("x;y\n5;a\n1,234;a\n2,345;b\n").warnings[0]
    guessed, refuted = read_every_way("x;y\n1.234;a\n0,5;b\n").warnings
    assert "line 2: a number like 1,234 or 1.234" in guessed
    assert "line 3 has another decimal mark" in refuted


@pytest.mark.parametrize("delimiter", ",\t")
def test_numbers_as_spreadsheets_show_them(delimiter):
    numbers = {"\u221212.5": "-12.5", "(3)": "-3", "4.5-": "-4.5", "-$7": "-7", "($1,200.50)": "-1200.50"}
    numbers |= {"12 %": "12", "5\u00a0€": "5", "£0.25": "0.25"}
    texts = ["5+", "(5", "5)", ")5(", "--5", "1-5", "$", "-", "(a)", "5 kg", "2024-01-02", "$1e", "1.5e-3"]
    table = "".join(f'"{cell}"{delimiter}10%\n' for cell in [*numbers, *texts])
    result = read_every_way(f"x{delimiter}y\n{table}")
    assert result.rows == [{"x": cell, "y": "10%"} for cell in [*numbers.values(), *texts]]


def test_a_row_of_totals_is_named():
    assert "line 4 is read as a record" in read("town,x,y\nBern,1,a\nThun,2,b\nTotal,3,\n\n").warnings[0]


def test_ids_are_never_respelled():
    assert read("id;x;y\n1,5;1,5;a\n").rows == [{"id": "1,5", "x": "1.5", "y": "a"}]


cells = st.text("ab7é😀,;\t|\"' \n\r{", max_size=6)


@seeded
@given(
    st.lists(st.lists(cells, min_size=3, max_size=3), max_size=8),
    st.sampled_from(",;\t|"),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    cut_points,
)
def test_framing_equals_pythons_csv_module_under_any_cut(table, delimiter, quoting, cuts):
    table = [["id", "other", "y"]] + [[first, "z" + second, "z" + third] for first, second, third in table]
    text = io.StringIO(newline="")
    csv.writer(text, delimiter=delimiter, quoting=quoting).writerows(table)
    records = csv.DictReader(io.StringIO(text.getvalue(), newline=""), delimiter=delimiter)
    expected = [{name: cell.strip() for name, cell in row.items() if cell.strip()} for row in records]
    result = read(text.getvalue(), cuts)
    assert [{name: cell.strip() for name, cell in row.items()} for row in result.rows] == expected
    assert result.rejects == []


@pytest.mark.parametrize("units", [",kg,", "-,(kg),-", "name,weight in kg,class"])
def test_a_row_of_units_is_named(units):
    (warning,) = read_every_way(f"town,x,y\n{units}\nBern,1,a\nThun,2,b\n").warnings
    assert "above line 3" in warning
    assert "row of units" in warning


@pytest.mark.parametrize("first", ["Bern,,,a", "Bern,NA,2,a"])
def test_a_first_row_with_gaps_is_no_row_of_units(first):
    assert read(f"town,x,z,y\n{first}\nThun,2,3,b\n").warnings == []
