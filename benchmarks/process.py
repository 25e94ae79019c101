"""Running a command, and what it cost."""

import json
import os
import subprocess
import sys
from collections.abc import Sequence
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
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Usage(NamedTuple):
    cpu: float  # seconds, of all threads and children
    wall: float
    megabytes: float  # the peak resident size of its largest process


class Ending(NamedTuple):
    status: int
    said: str  # on stderr
    usage: Usage


def measure(command: Sequence[object], piped: Sequence[Path] = (), output: Path | None = None) -> Usage:
    """As `attempt`, for a command that must succeed."""
    status, said, usage = attempt(command, piped, output)
    if status:
        raise RuntimeError(f"{' '.join(map(str, command))} failed:\n{said}")
    return usage


def attempt(command: Sequence[object], piped: Sequence[Path] = (), output: Path | None = None) -> Ending:
    """The files in `piped` reach stdin through a real pipe. stdout goes to `output`, or nowhere."""
    with ExitStack() as stack:
        feeder = stack.enter_context(subprocess.Popen(["cat", os.devnull, *piped], stdout=subprocess.PIPE))
        done = subprocess.run(
            [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)],
            stdin=feeder.stdout,
            stdout=stack.enter_context(open(output or os.devnull, "wb")),
            stderr=subprocess.PIPE,
            text=True,
        )
    said, _, usage = done.stderr.rstrip().rpartition("\n")
    return Ending(done.returncode, said, Usage(*json.loads(usage)))
