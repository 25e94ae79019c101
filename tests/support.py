"""Helpers that tests of several layers share."""

import json
import os
import subprocess
import sys

import numpy as np

from streamnb.core.batch import ELEMENT, TEXT, Batch
from streamnb.core.hashing import column_key

COMMAND = [sys.executable, "-c", "import sys; from streamnb.cli.main import main; sys.exit(main())"]


def make_batch(records, first_position=0):
    """An untyped batch of flat dicts, every cell as text. None is blank, and a list is an array."""
    rows = [
        [
            (name, ELEMENT if isinstance(value, list) else TEXT, b"" if part is None else str(part).encode())
            for name, value in record.items()
            for part in (value if isinstance(value, list) else [value])
        ]
        for record in records
    ]
    cells = [cell for row in rows for cell in row]
    batch = Batch(len(rows), len(cells))
    batch.rows = len(rows)
    batch.offsets[1:] = np.cumsum([len(row) for row in rows])
    batch.position[:] = np.arange(len(rows)) + first_position
    batch.column[:] = [column_key(name) for name, _, _ in cells]
    batch.kind[:] = [kind for _, kind, _ in cells]
    lengths = [len(text) for _, _, text in cells]
    batch.end[:] = np.cumsum(lengths)
    batch.start[:] = batch.end - lengths
    batch.text = np.frombuffer(bytearray(b"".join(text for _, _, text in cells)), np.uint8)
    batch.names = {column_key(name): name for name, _, _ in cells}
    return batch


def json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def run_command(*arguments, stdin="", env=None, cwd=None, timeout=140):
    """Run `streamnb` to its end. Its output is text, unless `stdin` is bytes."""
    return subprocess.run(
        [*COMMAND, *map(str, arguments)],
        input=stdin,
        capture_output=True,
        encoding=None if isinstance(stdin, bytes) else "utf-8",
        env={**os.environ, **(env or {})},
        cwd=cwd,
        timeout=timeout,
        check=False,
    )


def start_command(*arguments, env=None, **options):
    """Start `streamnb` with byte pipes on all three streams. The caller ends it."""
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    return subprocess.Popen(
        [*COMMAND, *map(str, arguments)], env={**os.environ, **(env or {})}, **{**pipes, **options}
    )
