"""What deploy/ and docker/ hold, tried on a real broker and a real Prometheus."""

import itertools
import json
import math
import re
import subprocess
import urllib.parse

import pytest
import yaml

from streamnb.cli.demo_stream import ROWS_PER_RULE, parcel_lines
from tests.deploy.support import (
    DEPLOY,
    compose_services,
    dashboard_queries,
    http_get,
    kubernetes_objects,
    tool,
    unit_arguments,
)
from tests.kafka.support import eventually, rows
from tests.support import start_command
from tools.broker import HOST, free_port


@pytest.fixture
def prometheus(tmp_path):
    """Starts Prometheus on the shipped configuration, aimed at a port here. Gives a query function."""
    servers = []

    def start(worker_port):
        config = yaml.safe_load((DEPLOY / "prometheus" / "prometheus.yml").read_text())
        config["global"]["scrape_interval"] = "250ms"
        config["rule_files"] = [str(DEPLOY / "prometheus" / name) for name in config["rule_files"]]
        [job] = config["scrape_configs"]
        job["static_configs"] = [{"targets": [f"{HOST}:{worker_port}"]}]
        (tmp_path / "prometheus.yml").write_text(yaml.dump(config))
        port = free_port()
        flags = [
            "--config.file=prometheus.yml",
            "--storage.tsdb.path=tsdb",
            f"--web.listen-address={HOST}:{port}",
        ]
        servers.append(subprocess.Popen([tool("prometheus"), *flags], cwd=tmp_path))
        eventually(lambda: http_get(port, "/-/ready")[0] == 200, "Prometheus")

        def query(expression):
            status, body = http_get(port, f"/api/v1/query?query={urllib.parse.quote(expression)}")
            assert status == 200, body
            values = (float(series["value"][1]) for series in json.loads(body)["data"]["result"])
            return [value for value in values if not math.isnan(value)]

        return query

    yield start
    for server in servers:
        server.kill()
        server.wait()


def test_every_panel_has_data_and_the_drift_panel_moves(prometheus, start_worker, events, predictions):
    events.create()
    worker = start_worker(events.url, "--output", predictions.url, model="blend")
    query, panels = prometheus(worker.port), dashboard_queries()
    [drift] = panels["Drift events"]
    lines = parcel_lines(seed=0)

    def classify(count, total):
        events.publish(list(itertools.islice(lines, count)))
        eventually(lambda: query(f"streamnb_scored_labels_total == {total}"), f"{total} labels")

    classify(ROWS_PER_RULE, ROWS_PER_RULE)
    [steady] = eventually(lambda: query(drift), "two scrapes")
    classify(ROWS_PER_RULE, 2 * ROWS_PER_RULE)
    assert query(drift)[0] > steady
    for title, expressions in panels.items():
        for expression in expressions:
            eventually(lambda e=expression: query(e), f"data in {title}: {expression}", seconds=60)

    _, page = worker.get("/metrics")
    check = subprocess.run([tool("promtool"), "check", "metrics"], input=page, capture_output=True, text=True)
    assert (check.returncode, check.stdout + check.stderr) == (0, "")


@pytest.fixture
def start_deployed(broker, events, predictions, tmp_path):
    """Runs a deployment's arguments and settings with their addresses, and nothing else, made local."""
    processes, port = [], free_port()

    def local(text):
        text = re.sub(r"[\d.]+:9464", f"{HOST}:{port}", text)
        text = re.sub(r"kafka://[^/]+/events", events.url, text)
        text = re.sub(r"kafka://[^/]+/predictions", predictions.url, text)
        assert set(re.findall(r"kafka://([^/]+)", text)) <= {broker.address}
        return text.replace("/etc/streamnb/", f"{tmp_path}/")

    def start(arguments, settings=""):
        (tmp_path / "streamnb.toml").write_text(local(settings))
        processes.append(start_command(*map(local, arguments), stdout=None, stderr=None))
        return processes[-1], port

    events.create()
    yield start
    for process in processes:
        process.kill()
        process.communicate()


def assert_serves_and_stops(worker, port, predictions, paths=("/readyz", "/healthz")):
    assert predictions.values(at_least=50)[49]["prediction"] is not None
    assert [http_get(port, path)[0] for path in paths] == [200] * len(paths)
    worker.terminate()
    assert worker.wait(60) == 0


def test_the_commands_of_compose(start_deployed, predictions):
    services = compose_services()
    feed, _ = start_deployed(services["feed"]["command"])
    assert_serves_and_stops(*start_deployed(services["streamnb"]["command"]), predictions)
    feed.terminate()
    assert feed.wait(60) == 0


def test_the_command_and_probes_of_kubernetes(start_deployed, events, predictions):
    objects = kubernetes_objects()
    [container] = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
    events.publish([{**row, "label": row["y"]} for row in rows(50)])
    paths = [container[f"{probe}Probe"]["httpGet"]["path"] for probe in ("startup", "readiness", "liveness")]
    worker, port = start_deployed(container["args"], objects["ConfigMap"]["data"]["streamnb.toml"])
    assert_serves_and_stops(worker, port, predictions, paths)


def test_the_command_of_systemd(start_deployed, events, predictions):
    events.publish([{**row, "label": row["y"]} for row in rows(50)])
    worker, port = start_deployed(unit_arguments(), (DEPLOY / "systemd" / "streamnb.toml").read_text())
    assert_serves_and_stops(worker, port, predictions)
