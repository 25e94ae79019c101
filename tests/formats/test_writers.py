import base64
import csv
import io
import json
import unicodedata

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from streamnb.engine.results import Explanations, Predictions
from streamnb.formats.parsed import Reject
from streamnb.formats.writers.predictions import CsvWriter, JsonWriter
from streamnb.formats.writers.records import reject_lines
from tests.formats.reading import seeded


def spans(texts):
    lengths = np.array([len(text.encode()) for text in texts], np.int32)
    ends = np.cumsum(lengths, dtype=np.int32)
    return np.frombuffer("".join(texts).encode(), np.uint8), ends - lengths, ends


def predictions(ids, classes, probabilities, positive=-1, explanations=None):
    probabilities = np.array(probabilities, float).reshape(len(ids), len(classes))
    predicted = probabilities.argmax(axis=1) if classes else np.full(len(ids), -1)
    rows = np.arange(len(ids), dtype=np.int32)
    numbers = 2**62 + np.arange(len(ids))
    return Predictions(
        tuple(classes), probabilities, predicted.astype(np.int32), positive, rows,
        *spans(ids), numbers, "3:", rows, (), explanations,
    )  # fmt: skip


def drives_a_terminal(text):
    return any(unicodedata.category(mark) in ("Cc", "Zl", "Zp") or mark == "\u202e" for mark in text)


def test_the_documented_line():
    assert JsonWriter().write([predictions(["17"], ["UP", "DOWN"], [0.93, 0.07])]) == (
        b'{"id": "17", "prediction": "UP", "confidence": 0.930000, '
        b'"probabilities": {"DOWN": 0.070000, "UP": 0.930000}}\n'
    )


def test_before_any_label_there_is_no_prediction():
    run = predictions(["a"], [], [])
    line = json.loads(JsonWriter().write([run]))
    assert line == {"id": "a", "prediction": None, "confidence": None, "probabilities": {}}
    assert CsvWriter(scored=True).write([run]) == b"a,,,\n"


texts = st.text(
    st.sampled_from('a"\\,\n\x00\x1b\x7f\x9b\u2028\u202e£€😀') | st.characters(codec="utf-8"), max_size=8
)
writer = JsonWriter()


@seeded
@given(st.lists(texts, max_size=4), st.lists(texts, min_size=1, max_size=4, unique=True), st.integers(0, 99))
def test_json_reads_back_and_holds_no_control_character(ids, classes, seed):
    run = predictions(ids, classes, np.random.default_rng(seed).dirichlet([0.2] * len(classes), len(ids)))
    messages = writer.write([run]).splitlines()
    assert writer.write([run, run]) == b"".join(message + b"\n" for message in messages) * 2
    for message, name, probabilities in zip(messages, run.ids(), run.probabilities.tolist(), strict=True):
        assert not drives_a_terminal(message.decode())
        assert json.loads(message) == {
            "id": name,
            "prediction": classes[np.argmax(probabilities)],
            "confidence": round(max(probabilities), 6),
            "probabilities": {
                name: round(share, 6) for name, share in zip(classes, probabilities, strict=True)
            },
        }


def test_evidence():
    text, start, end = spans(['town = "\x1b"', "size = 3", "", ""])
    terms = Explanations(text, start.reshape(2, 2), end.reshape(2, 2), np.array([[12.5, 0.25], [0, 0]]))
    messages = JsonWriter().write([predictions(["a", "b"], ["x"], [1, 1], explanations=terms)]).splitlines()
    assert [json.loads(message)["evidence"] for message in messages] == [
        [{"term": 'town = "\x1b"', "weight": 12.5}, {"term": "size = 3", "weight": 0.25}],
        [],
    ]


def test_csv_has_the_positive_class_as_score():
    writer = CsvWriter(scored=True)
    runs = [predictions(["007"], ["ok"], [1]), predictions([""], ["ok", "fraud"], [0.75, 0.25], positive=1)]
    assert writer.header + writer.write(runs) == (
        b"id,prediction,confidence,score\n007,ok,1.000000,0.000000\n3:%d,ok,0.750000,0.250000\n" % 2**62
    )


@pytest.mark.parametrize(
    ("text", "cell"),
    [(text, text) for text in ["-1", "+2.5e-3", "-", "a=b", 'say "hi", twice', "two\nlines", "<=50K", "a;=1"]]
    + [(text, "'" + text) for text in ["=1+1", "@SUM(A1)", "-1+2", "+cmd|x", "-e1", '=HYPERLINK("a","b")']]
    + [("\x1b[2J\x9b", "\\u001b[2J\\u009b")],
)
def test_csv_cells_stay_text(text, cell):
    line = CsvWriter().write([predictions([text], [text], [1])]).decode()
    assert list(csv.reader(io.StringIO(line))) == [[cell, cell, "1.000000"]]
    assert ";" not in text or line.startswith('"')


def test_a_reject_keeps_its_whole_record():
    rejects = [Reject(3, 1, "ragged", "why", "é\x1b\x9b".encode()), Reject(4, 2, "encoding", "why", b"a\xff")]
    first, second = reject_lines(rejects, "in.csv").decode().splitlines()
    assert not drives_a_terminal(first)
    assert json.loads(first) == {
        "source": "in.csv",
        "line": 3,
        "reason": "ragged",
        "message": "why",
        "record": "é\x1b\x9b",
    }
    assert base64.b64decode(json.loads(second)["record_base64"]) == b"a\xff"
