"""A decoder needs to know nothing of framing or of mending."""

import polars as pl

from streamnb.formats.decoders.base import Decoded, MessageDecoder
from streamnb.formats.decoders.dataframe import dataframe_batches
from streamnb.formats.framing.messages import MessageReader
from streamnb.formats.mending.mender import Mender
from streamnb.formats.parsed import Reject
from tests.formats.reading import HINTS, gather, parse


class PriceDecoder(MessageDecoder):
    """A message is `price=` and a value."""

    def __init__(self, hints):
        super().__init__(Mender(hints))

    def decode_raw(self, values):
        good = [index for index, value in enumerate(values) if value.startswith(b"price=")]
        (batch,) = dataframe_batches(pl.DataFrame({"price": [values[index][6:].decode() for index in good]}))
        batch.position[:] = good
        rejects = [
            Reject(index, index, "syntax", "no price", value)
            for index, value in enumerate(values)
            if value and index not in good
        ]
        yield Decoded(batch, rejects, [], len(values), lambda row: f"price {row}")


def test_another_message_decoder_gets_offsets_and_mending():
    values = [b"price=$7", None, b"\0\0\0\0\x07junk", b"price=1,234"]
    (parsed,) = MessageReader(HINTS, PriceDecoder).read(values, [10, 11, 15, 20], [1.0, 2.0, 3.0, 4.0])
    result = gather([parsed])
    assert result.rows == [{"price": "7"}, {"price": "1234"}]
    assert (result.positions, result.refused) == ([10, 20], [(15, "syntax")])
    assert result.places == [(10, values[0]), (20, values[3])]
    assert [warning.partition(":")[0] for warning in result.warnings] == ["price 1"]
    assert (parsed.batch.time.tolist(), parsed.bookmark) == ([1.0, 4.0], {"offset": 21})


def test_bookmarks_keep_the_keys_that_saved_states_hold():
    csv, json, arff = (
        next(parse(data)).bookmark
        for data in (b"x;y\n1,5;a\n", b'{"x": "1,234"}\n', b"@relation r\n@attribute y {a,b}\n@data\na\n")
    )
    marks = {
        "by_row": False,
        "delimiter": 59,
        "guess": 0,
        "seen_comma": True,
        "seen_point": False,
        "warned": False,
    }
    assert csv == {
        "offset": 10,
        "line": 3,
        "position": 1,
        "newline": 10,
        "oversized": None,
        "scanner": {
            "format": "csv",
            "header": ["x", "y"],
            "delimiter": ";",
            "spare": 0,
            "marks": marks,
            "first_rows": ["1a"],
        },
    }
    assert json["scanner"] == {"format": "json", "spread": False, "warned": True}
    assert arff["scanner"] == {
        "format": "arff",
        "attributes": [{"name": "y", "values": ["a", "b"], "omitted": "a"}],
    }
