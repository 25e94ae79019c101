import json
import os
import re
import subprocess
import sys

import pytest
import yaml

from streamnb.models.registry import MODEL_NAMES
from streamnb.telemetry.collector import JobCollector
from streamnb.telemetry.monitor import Monitor
from tests.deploy.support import DEPLOY, ROOT, UNIT, compose_services, kubernetes_objects, output_of
from tests.support import run_command

PROMETHEUS = DEPLOY / "prometheus"
DOCKERFILE = (ROOT / "docker" / "Dockerfile").read_text()


def alert_rules():
    return yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"][0]["rules"]


def metric_names():
    families = JobCollector(Monitor(), [], kafka=True).collect()
    return {family.name + ("_total" if family.type == "counter" else "") for family in families}


def test_prometheus_accepts_its_configuration():
    assert "8 rules found" in output_of("promtool", "check", "config", PROMETHEUS / "prometheus.yml")


def test_each_alert_is_shown_both_firing_and_silent():
    file = PROMETHEUS / "alerts.test.yml"
    assert "SUCCESS" in output_of("promtool", "test", "rules", file)
    checks = [
        check for test in yaml.safe_load(file.read_text())["tests"] for check in test["alert_rule_test"]
    ]
    shown = {(check["alertname"], bool(check["exp_alerts"])) for check in checks}
    assert shown == {(rule["alert"], firing) for rule in alert_rules() for firing in (True, False)}


def test_alerts_use_metrics_that_exist_and_say_what_to_do():
    assert set(re.findall(r"streamnb_\w+", (PROMETHEUS / "alerts.yml").read_text())) <= metric_names()
    assert all(rule["annotations"]["action"] for rule in alert_rules())


def test_the_manual_lists_every_metric_and_alert():
    page = (ROOT / "docs" / "operations.md").read_text()
    names = [name.removeprefix("streamnb_") for name in metric_names()]
    assert [
        name for name in names + [rule["alert"] for rule in alert_rules()] if f"`{name}" not in page
    ] == []


def test_kubernetes_runs_a_confined_worker_and_a_standby():
    objects = kubernetes_objects()
    deployment = objects["Deployment"]["spec"]
    pod = deployment["template"]["spec"]
    [container] = pod["containers"]
    assert deployment["replicas"] == 2
    assert objects["Service"]["spec"]["selector"] == deployment["template"]["metadata"]["labels"]
    assert pod["volumes"][0]["configMap"]["name"] == objects["ConfigMap"]["metadata"]["name"]
    assert f"USER {pod['securityContext']['runAsUser']}:" in DOCKERFILE
    assert container["securityContext"]["readOnlyRootFilesystem"]
    assert f"0.0.0.0:{container['ports'][0]['containerPort']}" in container["args"]


def test_compose_publishes_ports_on_loopback_only():
    ports = [port for service in compose_services().values() for port in service.get("ports", [])]
    assert {port["host_ip"] for port in ports} == {"127.0.0.1"}


def test_systemd_accepts_the_unit():
    assert output_of("systemd-analyze", "verify", UNIT) == ""


def test_the_image_has_a_default_command_that_works():
    result = run_command(*json.loads(re.search(r"^CMD (.*)", DOCKERFILE, re.MULTILINE)[1]))
    assert (result.returncode, result.stdout.split()[:2]) == (0, ["usage:", "streamnb"])


@pytest.mark.soak
def test_the_image_leaves_nothing_to_compile(tmp_path):
    env = {"NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    script = ROOT / "docker" / "compile_kernels.py"
    subprocess.run([sys.executable, script], env={**os.environ, **env}, check=True)
    compiled = set(tmp_path.glob("kernels/**/*.nbc"))
    rows = tmp_path / "rows.jsonl"
    rows.write_text(run_command("demo", "--emit", "-", "--rate", 0).stdout)
    for options in (
        *(("--model", model, "--explain") for model in MODEL_NAMES),
        ("--binning", "mdl", "--model", "nb", "--delay", 50),
        ("--positive", "late", "--text", "weather", "--state", tmp_path / "model"),
    ):
        assert run_command("replay", rows, *options, env=env).returncode == 0
    assert run_command("inspect", tmp_path / "model", env=env).returncode == 0
    assert run_command("evaluate", rows, "--cv", 2, env=env).returncode == 0
    assert compiled
    assert set(tmp_path.glob("kernels/**/*.nbc")) == compiled
