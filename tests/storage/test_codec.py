import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from streamnb.core.errors import StreamnbError
from streamnb.core.saved import SavedSection, Snapshot
from streamnb.storage.codec import DamagedStateError, decode_snapshot, encode_snapshot, freeze, pack


def holding(fields):
    return Snapshot({"sample": SavedSection(1, fields)})


def fields_in(encoded):
    return decode_snapshot(encoded).sections["sample"].fields


SAMPLE = holding({"counts": np.arange(3_000.0).reshape(30, 100), "classes": ["ja", "否"], "rows": 7})


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    dtype=st.sampled_from(["bool", "uint8", "int16", "int32", "uint64", "float32", "float64"]),
    shape=st.lists(st.sampled_from([0, 1, 3, 64, 513]), max_size=2),
    density=st.sampled_from([0, 0.0005, 1]),
)
def test_arrays_come_back_exactly(dtype, shape, density):
    random = np.random.default_rng(0)
    array = np.asarray(random.integers(1, 100, shape) * (random.random(shape) < density)).astype(dtype)
    loaded = fields_in(encode_snapshot(holding({"a": array, "transposed": array.T})))
    np.testing.assert_array_equal(loaded["a"], array, strict=True)
    np.testing.assert_array_equal(loaded["transposed"], array.T, strict=True)
    assert loaded["a"].flags.writeable


def test_odd_values_come_back_exactly():
    values = {"big": 1 << 100, "inf": float("inf"), "none": None, "nested": {"a": [1, 0.1, "\ud800"]}}
    zeros = np.array([-0.0, np.nan] * 1_000)
    loaded = fields_in(encode_snapshot(holding({**values, "zeros": zeros})))
    assert loaded.pop("zeros").tobytes() == zeros.tobytes()
    assert loaded == values


def test_the_owner_may_move_on_once_a_snapshot_is_frozen():
    counts, names = np.ones(1_000), ["a"]
    frozen = freeze(holding({"counts": counts, "names": names}))
    counts[:] = 2
    names.append("b")
    loaded = fields_in(pack(frozen))
    assert (loaded["counts"] == 1).all()
    assert loaded["names"] == ["a"]


def test_empty_tables_take_no_room():
    table = np.zeros(4_000_000)
    table[123_456] = 1
    encoded = encode_snapshot(holding({"table": table}))
    assert len(encoded) < 5_000
    np.testing.assert_array_equal(fields_in(encoded)["table"], table)


def test_any_cut_or_flipped_bit_is_noticed():
    encoded = encode_snapshot(SAMPLE)
    for at in [*range(40), *range(40, len(encoded), 97)]:
        with pytest.raises(DamagedStateError):
            decode_snapshot(encoded[:at])
        with pytest.raises(DamagedStateError):
            decode_snapshot(encoded[:at] + bytes([encoded[at] ^ 4]) + encoded[at + 1 :])


def test_another_format_is_named_and_not_taken_for_damage(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("streamnb.storage.codec.FORMAT", 99)
        encoded = encode_snapshot(SAMPLE)
    with pytest.raises(StreamnbError, match="has format 99") as raised:
        decode_snapshot(encoded)
    assert not isinstance(raised.value, DamagedStateError)
