import os
import random
import subprocess
import sys
from pathlib import Path

import pytest

from tests.formats.fuzzing import SEEDS, check

PIECES = [bytes([byte]) for byte in b"\n\r\t ,;\"'\\{}[]:%?.0y\0\xff\xc2\xe2"] + [
    b"",
    b"\xef\xbb\xbf",
    b"\\u",
]


def mutated(seed, chance):
    data = bytearray(seed)
    for _ in range(chance.randint(1, 5)):
        at = chance.randrange(len(data) + 1)
        data[at : at + chance.choice([0, 0, 1, 1, 4, 30])] = chance.choice(PIECES)
    return bytes(data)


@pytest.mark.parametrize("number", range(len(SEEDS)))
def test_damaged_input(number):
    chance = random.Random(number)
    for _ in range(200):
        check(mutated(SEEDS[number], chance))


@pytest.mark.soak
def test_coverage_guided_fuzzing(tmp_path):
    pytest.importorskip("atheris")
    for number, seed in enumerate(SEEDS):
        (tmp_path / str(number)).write_bytes(seed)
    options = [
        "-max_total_time=120",
        "-timeout=20",
        "-max_len=300",
        "-rss_limit_mb=4096",  # a child's peak starts from that of pytest
        "-seed=1",
        f"-artifact_prefix={tmp_path}/",
    ]
    # As plain Python, the kernels report their coverage, and an index out of range is an exception.
    fuzzer = subprocess.run(
        [sys.executable, "-m", "tests.formats.fuzzing", str(tmp_path), *options],
        cwd=Path(__file__).parents[2],
        env={**os.environ, "NUMBA_DISABLE_JIT": "1"},
        capture_output=True,
        check=False,
    )
    assert fuzzer.returncode == 0, (fuzzer.stdout + fuzzer.stderr)[-4_000:].decode(errors="replace")
