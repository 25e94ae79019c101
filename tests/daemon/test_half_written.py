"""Nightly jobs on files whose last line has no line end."""

import itertools
import json

import pytest

from streamnb.daemon.saved_engine import read_state
from streamnb.engine.config import EngineConfig
from streamnb.engine.engine import Engine
from streamnb.storage.folder import StateFolder
from tests.daemon.jobs import run_job

# Cut at each bar.
TEXTS = {
    "label last": b'n,note,y\n1,a,spam\n2,b,ham\n35,"\xc3|\xa9,\n|z",sp||am|\n4,d,ham\n',
    "number last": b"y,|n\r\nspam,1\r\nham,2\r\nspam,3|57\r|\nham,4\r\n",
    "json": b'{"n": 1, "y": "spam"}\n{"n": 3|5, "y": "h|am"}|\n{"n": 4, "y": "ham"}\n',
}
HEAD, REST = b"n,y\n1,spam\n2,ham\n3,sp", b"am\n4,ham\n"


def growing(text):
    return itertools.accumulate(text.split(b"|"))


class Nights:
    def __init__(self, folder):
        folder.mkdir()
        self.folder = folder

    def run(self, *sources, labels=None, output="out.jsonl", **engine):
        """Each source is a file's name and its content tonight."""
        for name, content in filter(None, (*sources, labels)):
            (self.folder / name).write_bytes(content)
        run_job(
            *(self.folder / name for name, _ in sources),
            labels=labels and self.folder / labels[0],
            output=self.folder / output,
            rejects=self.folder / "bad.jsonl",
            state=self.folder / "state",
            engine=engine,
        )
        return self

    def model(self):
        described = Engine.restore(EngineConfig(), read_state(self.folder / "state")).describe()
        return {key: described[key] for key in ("classes", "counts", "scores")}

    def outcome(self):
        return self.model(), {path.name: path.read_bytes() for path in self.folder.glob("*.jsonl")}


@pytest.fixture
def nights(tmp_path):
    return Nights(tmp_path / "nights")


@pytest.fixture
def whole(tmp_path):
    return Nights(tmp_path / "whole")


@pytest.mark.parametrize("kind", TEXTS)
def test_a_file_that_is_cut_anywhere_each_night_is_learned_as_the_whole_file(nights, whole, kind):
    for text in growing(TEXTS[kind]):
        nights.run(("in", text))
    assert nights.outcome() == whole.run(("in", text)).outcome()


@pytest.mark.parametrize(
    "cut", [b"id,y\nr1,spam\nr1|2,ham\nr2,sp|am|\n", b"y,id\nspam,r2\nham,r1|2\nspam,r1|\n"]
)
def test_so_is_a_file_of_labels(nights, whole, cut):
    rows = ("in", b"id,n\nr1,1\nr2,2\nr12,3\n")
    for job in (nights, whole):
        job.run(rows, labels=("labels", cut[:5]))
    for text in growing(cut):
        nights.run(rows, labels=("labels", text))
    found, expected = nights.model(), whole.run(rows, labels=("labels", text)).model()
    assert found == expected


def test_a_finished_file_loses_nothing_whatever_follows(nights, whole):
    first, second = b"n,y\n1,spam\n2,ham\n3,eggs", b"n,y\n3,ham\n5,spam"
    for night in (
        lambda job, end: job.run(("a", first + end)),
        lambda job, end: job.run(("a", first + end)),
        lambda job, end: job.run(("b", second + end), output="scores.jsonl", learn=False),
        lambda job, end: job.run(("b", second + end)),
        lambda job, end: job.run(("a", first + end), ("b", second + end), ("c", b"n,y\n7,ham" + end)),
        lambda job, end: job.run(("c", b"n,y\n7,ham\n8,spam" + end)),
        lambda job, end: job.run(("c", b"n,y\n9,eggs" + end)),
    ):
        assert night(nights, b"").outcome() == night(whole, b"\n").outcome()


@pytest.mark.parametrize("learn", [True, False])
def test_a_cut_label_outlasts_a_job_on_another_file(nights, learn):
    nights.run(("a", HEAD)).run(("b", b"n,y\n9,ham\n"), output="other.jsonl", learn=learn)
    model = nights.run(("a", HEAD + REST)).model()
    assert (len(model["classes"]), model["counts"]["learned"]) == (2, 4 + learn)


def test_a_cut_label_in_a_file_that_another_follows(nights):
    other = ("b", b"n,y\n9,ham\n")
    model = nights.run(("a", HEAD), other).run(("a", HEAD + REST), other).model()
    assert (len(model["classes"]), model["counts"]["learned"]) == (2, 5)


def test_the_output_may_be_taken_away_each_night(nights):
    (nights.run(("a", HEAD)).folder / "out.jsonl").unlink()
    lines = (nights.run(("a", HEAD + REST)).folder / "out.jsonl").read_bytes().splitlines()
    assert [json.loads(line)["id"] for line in lines] == ["2", "3"]


@pytest.mark.parametrize("later", [HEAD, HEAD + REST])
def test_a_kill_after_the_last_save_repeats_no_line(nights, whole, monkeypatch, later):
    with monkeypatch.context() as killed:
        killed.setattr(StateFolder, "journal", lambda *_: None)
        nights.run(("a", HEAD))
    assert nights.run(("a", later)).outcome() == whole.run(("a", later)).outcome()
