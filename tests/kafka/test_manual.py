"""The examples on the Kafka page run as they are printed, but for the broker's port."""

import contextlib
import os
import re
import shlex
import signal
import subprocess

from tests.deploy.support import ROOT, tool
from tests.kafka.support import PATIENCE, parse_lines
from tests.support import COMMAND


def test_examples(broker, tmp_path):
    tool("kcat")
    (tmp_path / "streamnb").write_text(f'#!/bin/sh\nexec {shlex.join(COMMAND)} "$@"\n')
    (tmp_path / "streamnb").chmod(0o755)
    env = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}", "STREAMNB_LISTEN": "off"}
    blocks = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "kafka.md").read_text(), re.DOTALL)
    script = "".join(blocks).replace("127.0.0.1:9092", broker.address) + "wait"
    with (printed := tmp_path / "printed").open("w") as out:
        shell = subprocess.Popen(
            ["sh", "-ec", script], cwd=tmp_path, env=env, stdout=out, start_new_session=True
        )
    try:
        assert shell.wait(PATIENCE) == 0
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    ids = [line["id"] for line in parse_lines(printed.read_text())]
    assert ids == [f"0:{offset}" for offset in (2997, 2998, 2999, 100, 101, 102, 1500)]
