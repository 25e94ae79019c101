import base64
import json

import pytest

from streamnb.connectors.base import Lines
from streamnb.connectors.kafka.line_messages import lines_as_messages, truncated
from streamnb.connectors.kafka.producer import Destination


@pytest.mark.parametrize("room", [200, 1000, 5000])
def test_a_truncated_reject_keeps_its_offset_and_reason(room):
    record = base64.b64encode(b"\xff" * 9000).decode()
    reject = {"offset": 7, "reason": "encoding", "record": "\u2028é" * 9000, "record_base64": record}
    message = truncated(json.dumps(reject).encode(), room)
    short = json.loads(message)
    assert len(message) <= room
    assert (short["offset"], short["reason"], short["truncated"]) == (7, "encoding", True)
    assert set(base64.b64decode(short["record_base64"], validate=True)) == {0xFF}


def test_only_the_line_that_does_not_fit_is_changed():
    large = {"id": "1", "prediction": "c0", "probabilities": {f"c{n}": 0.001 for n in range(1000)}}
    message_set = lines_as_messages(
        Lines(b'{"id": "0"}\n%b\n' % json.dumps(large).encode(), [0, 1]), Destination("t", 1, 100)
    )
    assert message_set.values[0] == b'{"id": "0"}'
    assert json.loads(message_set.values[1]) == {"id": "1", "prediction": "c0", "truncated": True}
