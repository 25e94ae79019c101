"""SASL over TLS, against a broker that asks for it."""

import subprocess

import pytest

from streamnb.storage.codec import decode_snapshot
from tests.deploy.support import tool
from tests.kafka.support import Topic, piped, rows
from tests.support import run_command
from tools.broker import HOST, Broker, free_port

PASSWORD = "correct-horse-battery"
SECURE = "listener.name.sasl_ssl"
JAAS = "org.apache.kafka.common.security"


@pytest.fixture(scope="module")
def secured(broker_tools, tmp_path_factory):
    """A topic with rows, its address on the secure listener, and the settings that open it."""
    folder, port = tmp_path_factory.mktemp("secure"), free_port()
    key, certificate = folder / "key.pem", folder / "certificate.pem"
    request = f"req -x509 -newkey rsa:2048 -nodes -subj /CN=broker -addext subjectAltName=IP:{HOST}".split()
    subprocess.run([tool("openssl"), *request, "-keyout", key, "-out", certificate], check=True)
    (folder / "keystore.pem").write_text(key.read_text() + certificate.read_text())
    settings = {
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": "keystore.pem",
        f"{SECURE}.sasl.enabled.mechanisms": "PLAIN,SCRAM-SHA-512",
        f"{SECURE}.plain.sasl.jaas.config": f'{JAAS}.plain.PlainLoginModule required user_ann="{PASSWORD}";',
        f"{SECURE}.scram-sha-512.sasl.jaas.config": f"{JAAS}.scram.ScramLoginModule required;",
    }
    scram = ["--add-scram", f"SCRAM-SHA-512=[name=ann,password={PASSWORD}]"]
    with Broker(folder, settings=settings, secure_port=port, format_options=scram) as broker:
        login = {"SASL_USERNAME": "ann", "SASL_PASSWORD": PASSWORD, "SSL_CAFILE": str(certificate)}
        yield Topic(broker, "events").create().publish(rows(50)), f"kafka://{HOST}:{port}", login


def variables(settings):
    return {f"STREAMNB_KAFKA_{name}": value for name, value in settings.items() if value}


@pytest.mark.parametrize("mechanism", ["PLAIN", "SCRAM-SHA-512"])
def test_a_worker_logs_in_and_tells_nobody_the_password(secured, start_worker, mechanism):
    events, cluster, login = secured
    arguments = [f"{cluster}/events", "--output", f"{cluster}/{mechanism}", "--group", mechanism]
    env = variables({**login, "SASL_MECHANISM": mechanism})
    worker = start_worker(*arguments, "--log-level", "debug", env=env)
    assert events.sibling(mechanism).values(50) == piped(rows(50))
    shown = [worker.get(path) for path in ("/metrics", "/model")]
    worker.stop()
    [saved] = events.sibling(f"{mechanism}.state").messages()
    assert [status for status, _ in shown] == [200, 200]
    assert PASSWORD not in f"{shown} {worker.log} {decode_snapshot(saved.value)}"


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"SASL_PASSWORD": "wrong-secret"}, "refused the credentials (PLAIN)"),
        ({"SASL_PASSWORD": "wrong-secret", "SASL_MECHANISM": "SCRAM-SHA-512"}, "refused the credentials"),
        ({"SASL_MECHANISM": "SCRAM-SHA-256"}, "does not take SASL SCRAM-SHA-256"),
        ({"SSL_CAFILE": None}, "is not trusted"),
        ({"SASL_USERNAME": None, "SASL_PASSWORD": None}, "kafka.sasl_username"),
    ],
)
def test_wrong_credentials_give_one_clear_line(secured, change, complaint):
    _, cluster, login = secured
    arguments = [f"{cluster}/events", "--output", f"{cluster}/out", "--listen", "off"]
    result = run_command("run", *arguments, env=variables({**login, **change}), timeout=30)
    [line] = result.stderr.splitlines()
    assert result.returncode == 1
    assert complaint in line
    assert "wrong-secret" not in line
    assert PASSWORD not in line
