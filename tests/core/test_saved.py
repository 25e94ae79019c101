import numpy as np
import pytest

from streamnb.core.errors import StreamnbError
from streamnb.core.saved import Saved, SavedSection, load, save
from streamnb.core.sections import RANDOM_STATE, Array, At, Axis, Dict, Length, List, Section, UpTo
from streamnb.storage.codec import decode_snapshot, encode_snapshot

ROWS, COLUMNS = Axis("rows"), Axis("columns")


class Table(Saved):
    section = Section(
        "table",
        1,
        cells=Array(np.float64, ROWS, COLUMNS),
        names=List(COLUMNS),
        width=Length(COLUMNS),
        filled=UpTo(ROWS),
    )

    def __init__(self, rows=0, columns=0):
        self.cells, self.names = np.ones((rows, columns)), ["é"] * columns
        self.width, self.filled, self.cache = columns, rows, None


class Summary(Saved):
    section = Section(
        "summary",
        1,
        bits=Array(np.uint8, ROWS.in_groups_of(8), COLUMNS * 2 + 1),
        spare=Array(np.int32, COLUMNS, 3, optional=True),
        options=Dict(["a", "b"]),
        random=RANDOM_STATE,
    )

    def __init__(self, rows=0, columns=0):
        self.table = Table(rows, columns)
        self.tables = (self.table,)
        self.bits, self.spare = (
            np.ones((-(-rows // 8), 2 * columns + 1), np.uint8),
            np.zeros((0, 0), np.int32),
        )
        self.options, self.random = {"a": 1, "b": rows}, np.random.default_rng(0)


def stored(root):
    return decode_snapshot(encode_snapshot(save(root)))


def test_what_is_declared_comes_back_and_nothing_else():
    summary, twin = Summary(9, 2), Summary()
    summary.table.cache = 7
    summary.random.random()
    load(twin, stored(summary))
    assert (twin.table.cells.tolist(), twin.table.names) == ([[1, 1]] * 9, ["é", "é"])
    assert (twin.bits.shape, twin.options, twin.table.cache) == ((2, 5), {"a": 1, "b": 9}, None)
    assert twin.random.random() == summary.random.random()


def test_a_loaded_object_shares_nothing_with_its_snapshot():
    snapshot, twin = stored(Table(2, 2)), Table()
    load(twin, snapshot)
    twin.cells[:] = 5
    assert snapshot.sections["table"].fields["cells"].sum() == 4


def test_renaming_and_moving_attributes_changes_no_format():
    class Inner:
        pass

    class Reworked(Saved):
        section = Section(
            "table",
            1,
            cells=At("inner.matrix", Array(np.float64, ROWS, COLUMNS)),
            names=At("_headings", List(COLUMNS)),
            width=Length(COLUMNS),
            filled=UpTo(ROWS),
        )

    holder = Saved()
    holder.part = Reworked()
    holder.part.inner = Inner()
    load(holder, stored(Table(3, 1)))
    assert (holder.part.inner.matrix.shape, holder.part._headings) == ((3, 1), ["é"])


@pytest.mark.parametrize(
    ("section", "field", "value", "told"),
    [
        ("summary", "bits", np.ones((1, 5), np.uint8), r"bits as uint8\[1, 5\], not uint8\[2, 5\]"),
        ("summary", "bits", np.ones((2, 4), np.uint8), r"bits as uint8\[2, 4\], not uint8\[2, 5\]"),
        ("summary", "bits", np.ones((2, 5), np.int8), r"bits as int8\[2, 5\]"),
        ("summary", "bits", np.ones(10, np.uint8), r"bits as uint8\[10\]"),
        ("summary", "spare", np.ones((2, 4), np.int32), r"spare as int32\[2, 4\], not int32\[2, 3\]"),
        ("summary", "options", {"a": 1}, "not dict of a, b"),
        ("table", "names", ["a"], r"names as list\[1\], not list\[2\]"),
        ("table", "width", 3, "width as 3, not int = 2"),
        ("table", "width", "private", "width as str, not int"),
        ("table", "filled", 10, "filled as 10, not int up to 9"),
        ("table", "filled", -1, "filled as -1"),
        ("table", "further", 0, "unknown field 'further'"),
    ],
)
def test_a_field_that_does_not_fit_is_named_before_anything_is_loaded(section, field, value, told):
    snapshot, twin = stored(Summary(9, 2)), Summary()
    snapshot.sections[section].fields[field] = value
    with pytest.raises(StreamnbError, match=f"section '{section}' has .*{told}"):
        load(twin, snapshot)
    assert (twin.bits.size, twin.table.cells.size) == (0, 0)


def test_what_is_missing_is_named():
    snapshot = stored(Summary())
    del snapshot.sections["table"].fields["width"]
    with pytest.raises(StreamnbError, match="section 'table' lacks 'width'"):
        load(Summary(), snapshot)
    del snapshot.sections["table"]
    with pytest.raises(StreamnbError, match="section 'table' is missing"):
        load(Summary(), snapshot)


@pytest.mark.parametrize(
    ("name", "version", "told"),
    [
        ("table", 2, "newer streamnb .*'table' has version 2"),
        ("table", 0, "'table' has version 0, and nothing migrates"),
        ("histories", 1, "newer streamnb .*section 'histories'"),
    ],
)
def test_another_version_or_an_unknown_section_is_named(name, version, told):
    snapshot = stored(Summary())
    snapshot.sections[name] = SavedSection(version, {})
    with pytest.raises(StreamnbError, match=told):
        load(Summary(), snapshot)
