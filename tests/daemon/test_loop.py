"""What the loop promises to any committer."""

import asyncio
import contextlib

import pytest

from streamnb.connectors.call_thread import CallThread
from streamnb.connectors.delivery import Delivery
from streamnb.core.errors import StreamnbError
from streamnb.daemon.loop.committer import LoadedEngine
from streamnb.daemon.loop.loop import Loop
from streamnb.daemon.progress import INPUT, Progress
from streamnb.engine.config import EngineConfig
from streamnb.engine.engine import Engine
from streamnb.formats.framing.messages import MessageReader
from streamnb.formats.parsed import Hints
from streamnb.telemetry.monitor import Monitor

ROWS = 20


class OneByOne:
    """A source of one row at a time. Its position is the number of rows read."""

    live, rereadable = False, True

    def __init__(self, fails_at=None):
        self._read, self._fails_at = 0, fails_at

    async def read(self):
        if self._read == self._fails_at:
            raise StreamnbError("the source failed")
        if self._read == ROWS:
            return None
        (parsed,) = MessageReader(Hints()).read([b'{"x": 1, "y": "a"}'], [self._read])
        read = self._read = self._read + 1
        return Delivery(parsed, "script", lambda _: {"read": read})


class Recorder:
    """A slow committer, which wants a snapshot every few rows. A step is its row's number, from 1."""

    keeps_state = True

    def __init__(self, loaded, commits_while_saving=False, fails_at=None):
        self.commits_while_saving = commits_while_saving
        self.committed, self.snapshots = [], []
        self.most_uncommitted = self.commits_during_saves = 0
        self._loaded, self._fails_at, self._saving = loaded, fails_at, False

    def stage(self, channel, delivery, processed):
        if delivery.end == self._fails_at:
            raise StreamnbError("the step failed")
        return delivery.end

    def is_full(self, uncommitted):
        self.most_uncommitted = max(self.most_uncommitted, len(uncommitted))
        return len(uncommitted) >= 3

    async def commit(self, steps):
        self.commits_during_saves += self._saving
        self.committed += steps
        await asyncio.sleep(0.01)
        assert self._loaded.progress.position(INPUT) == {"read": self.committed[-1]}

    def snapshot_due(self, uncommitted, unsaved):
        return unsaved.rows >= 4

    def last_snapshot_due(self, unsaved):
        return True

    async def take_snapshot(self, steps, last):
        assert not self._saving
        await self.commit(steps)
        self.snapshots.append(self._loaded.engine.stats().counts.rows)
        assert self.snapshots[-1] == self.committed[-1]
        return self.write

    async def write(self):
        self._saving = True
        await asyncio.sleep(0.2)
        self._saving = False


@pytest.fixture
def loaded():
    engine = Engine(EngineConfig(model="nb"))
    engine.warm_up()
    with contextlib.closing(CallThread("engine")) as thread:
        yield LoadedEngine(engine, thread, Progress())


async def run_loop(source, loaded, committer):
    monitor = Monitor()
    with contextlib.closing(Loop({INPUT: source}, loaded, committer, monitor)) as loop:
        await loop.run()
    return monitor


@pytest.mark.parametrize("commits_while_saving", [False, True])
async def test_each_step_is_committed_once_and_snapshots_agree(loaded, commits_while_saving):
    committer = Recorder(loaded, commits_while_saving)
    monitor = await run_loop(OneByOne(), loaded, committer)
    assert committer.committed == list(range(1, ROWS + 1))
    assert committer.snapshots[0] < committer.snapshots[-1] == ROWS
    assert committer.most_uncommitted <= 3
    assert bool(committer.commits_during_saves) == commits_while_saving
    assert monitor.shard().unsaved_since is None


async def test_what_precedes_a_sources_failure_is_saved(loaded):
    committer = Recorder(loaded)
    with pytest.raises(StreamnbError, match="the source failed"):
        await run_loop(OneByOne(fails_at=2), loaded, committer)
    assert (committer.committed, committer.snapshots) == ([1, 2], [2])


@pytest.mark.parametrize("fails_at", range(2, 8))
async def test_no_snapshot_follows_a_failed_step(loaded, fails_at):
    committer = Recorder(loaded, fails_at=fails_at)
    with pytest.raises(StreamnbError, match="the step failed"):
        await run_loop(OneByOne(), loaded, committer)
    assert all(rows < fails_at for rows in committer.snapshots)


async def test_a_failure_to_save_ends_the_loop(loaded):
    class FullDisk(Recorder):
        async def write(self):
            raise StreamnbError("the disk is full")

    committer = FullDisk(loaded, commits_while_saving=True)
    with pytest.raises(StreamnbError, match="the disk is full"):
        await run_loop(OneByOne(), loaded, committer)
    assert len(committer.committed) < ROWS
