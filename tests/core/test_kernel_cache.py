import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import streamnb

CALLER = """
from streamnb.core.kernel import kernel
from . import callee

@kernel
def answer() -> int:
    return callee.constant()
"""
CALLEE = """
from streamnb.core.kernel import inner

@inner
def constant() -> int:
    return {}
"""
PROGRAM = """
import logging
logging.basicConfig(level="INFO")
from streamnb.caller import answer
print(answer())
"""


@pytest.fixture
def package(tmp_path):
    """The core of the package, with one kernel that calls into another module."""
    shutil.copytree(Path(streamnb.__file__).with_name("core"), tmp_path / "streamnb/core")
    for name, source in {"__init__": "", "caller": CALLER, "callee": CALLEE.format(1)}.items():
        (tmp_path / f"streamnb/{name}.py").write_text(source)
    return tmp_path


def start(package, cache="cache"):
    """The kernel's answer in a new process, and whether that had to compile."""
    env = {**os.environ, "NUMBA_CACHE_DIR": str(package / cache), "PYTHONPATH": str(package)}
    done = subprocess.run(
        [sys.executable, "-B", "-c", PROGRAM],
        cwd=package,
        env=env,
        capture_output=True,
        text=True,
        check=True,
    )
    return int(done.stdout), "compiling" in done.stderr


def test_a_kernel_is_compiled_again_only_when_its_callee_changes_or_its_file_is_damaged(package):
    assert start(package) == (1, True)
    (package / "streamnb/callee.py").write_text(CALLEE.format(2))
    assert start(package) == (2, True)
    for path in package.glob("cache/*/*"):
        path.write_bytes(path.read_bytes()[:20])
    assert start(package) == (2, True)
    assert start(package) == (2, False)


def test_kernels_run_where_no_cache_can_be_made(package):
    assert start(package, "streamnb/caller.py/cache")[0] == 1
