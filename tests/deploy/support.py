"""The deployment files, read through their own tools."""

import http.client
import json
import os
import shlex
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"
UNIT = DEPLOY / "systemd" / "streamnb.service"


def tool(name):
    path = shutil.which(name)
    if path is None:
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"{name} is not installed")
    return path


def output_of(name, *arguments):
    result = subprocess.run([tool(name), *arguments], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, ""), result.stdout
    return result.stdout


def http_get(port, path):
    """The status and body from a port on loopback; (None, "") if nothing listens there yet."""
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=30)) as connection:
        try:
            connection.request("GET", path)
        except ConnectionRefusedError:
            return None, ""
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def kubernetes_objects():
    built = output_of("kustomize", "build", DEPLOY / "kubernetes")
    return {found["kind"]: found for found in yaml.safe_load_all(built)}


def compose_services():
    file = ROOT / "docker" / "compose.yaml"
    return json.loads(output_of("docker-compose", "--file", file, "config", "--format", "json"))["services"]


def unit_arguments():
    [line] = [line for line in UNIT.read_text().splitlines() if line.startswith("ExecStart=")]
    words = shlex.split(line)
    return words[words.index("streamnb") + 1 :]


def dashboard_queries():
    """By the title of their panel, with Grafana's variables filled in."""
    dashboard = json.loads((DEPLOY / "grafana" / "dashboards" / "streamnb.json").read_text())
    return {
        panel["title"]: [
            target["expr"].replace("$instance", ".*").replace("$__rate_interval", "1m")
            for target in panel["targets"]
        ]
        for panel in dashboard["panels"]
        if panel["type"] != "row"
    }
