"""Streams to feed the daemon, and ways to run it: in this process, or in a real one."""

import asyncio
import contextlib
import json
import os
import select
import time

import numpy as np

from streamnb.daemon.job import Job
from streamnb.daemon.saved_engine import read_state
from streamnb.daemon.serve import serve
from streamnb.engine.config import EngineConfig
from streamnb.engine.engine import Engine
from streamnb.telemetry.monitor import Monitor
from tests.support import start_command

HEADER = b"a,b,colour,y\n"
# Long enough for a first start, which compiles.
PATIENCE = 120


def csv_rows(count, seed=0, bad_every=0):
    """Lines under `HEADER`, with a rule that changes half-way."""
    random = np.random.default_rng(seed)
    a, b, colour = random.random(count), random.random(count), random.choice(["red", "green", "blue"], count)
    high = np.where(np.arange(count) < count // 2, a, b) + 0.2 * random.random(count) > 0.6
    lines = [
        f"{a:.4f},{b:.4f},{colour},{'high' if high else 'low'}\n".encode()
        for a, b, colour, high in zip(a.tolist(), b.tolist(), colour.tolist(), high.tolist(), strict=True)
    ]
    for row in range(bad_every, count, bad_every) if bad_every else ():
        lines[row] = b"ragged,%d\n" % row
    return lines


def write_csv(path, lines, header=HEADER):
    path.write_bytes(header + b"".join(lines))
    return path


def split_labels(folder, lines):
    """A file of rows with ids and no labels, and the lines of their labels."""
    parts = [line.rsplit(b",", 1) for line in lines]
    rows = [b"r%d,%b\n" % (row, features) for row, (features, _) in enumerate(parts)]
    labels = [b"r%d,%b" % (row, label) for row, (_, label) in enumerate(parts)]
    return write_csv(folder / "rows.csv", rows, b"id,a,b,colour\n"), labels


def make_job(*sources, output=os.devnull, labels=None, rejects=None, engine=None, **options):
    config = EngineConfig(**{"model": "nb", "label_source": labels is not None, **(engine or {})})
    labels, rejects = labels and str(labels), rejects and str(rejects)
    return Job(config, tuple(map(str, sources)), str(output), labels, rejects, **options)


def run_job(*sources, **options):
    monitor = Monitor()
    assert asyncio.run(serve(make_job(*sources, **options), monitor)) == 0
    return monitor


def output_of(folder, *sources, **options):
    """What a job without state writes."""
    run_job(*sources, output=folder / "reference.jsonl", **options)
    return (folder / "reference.jsonl").read_bytes()


def ids_in(output):
    return [json.loads(line)["id"] for line in output.splitlines()]


def saved_counts(state):
    return Engine.restore(EngineConfig(), read_state(state)).stats().counts


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@contextlib.contextmanager
def running(command, *arguments, **options):
    with start_command(command, "--model", "nb", *arguments, bufsize=0, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def read_lines(pipe, count):
    data = b""
    while data.count(b"\n") < count:
        assert select.select([pipe], [], [], PATIENCE)[0], "no answer"
        data += (more := os.read(pipe.fileno(), 1 << 20))
        assert more, "the output ended early"
    return data


def wait_until(condition, step=0.01):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(step)
