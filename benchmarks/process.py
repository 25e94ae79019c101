"""Running a command, and what it cost."""

import json
import os
import subprocess
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

STREAMNB = (sys.executable, "-m", "streamnb")

# A child's peak memory starts from its parent's, so a small process stands in between.
_LAUNCHER = """
import json, os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
megabytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6
cpu, wall = usage.ru_utime + usage.ru_stime, time.perf_counter() - started
print("", json.dumps([cpu, wall, megabytes]), sep="\\n", file=sys.stderr)
sys.exit(status != 0)
"""


class Usage(NamedTuple):
    cpu: float  # seconds, of all threads and children
    wall: float
    megabytes: float  # the peak resident size of its largest process


def measure(
    command: Sequence[object],
    piped: Sequence[Path] = (),
    output: Path | None = None,
    env: Mapping[str, str] | None = None,
) -> Usage:
    """The files in `piped` reach stdin through a real pipe. stdout goes to `output`, or nowhere."""
    with ExitStack() as stack:
        feeder = stack.enter_context(subprocess.Popen(["cat", os.devnull, *piped], stdout=subprocess.PIPE))
        done = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)],
            stdin=feeder.stdout,
            stdout=stack.enter_context(open(output or os.devnull, "wb")),
            stderr=subprocess.PIPE,
            env={**os.environ, **(env or {})},
            text=True,
        )
    if done.returncode:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{done.stderr}")
    return Usage(*json.loads(done.stderr.splitlines()[-1]))
