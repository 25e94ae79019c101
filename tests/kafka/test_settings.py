import subprocess
import sys

import pytest

from streamnb.connectors.kafka.address import KafkaAddress, parse_address
from streamnb.connectors.kafka.security import KafkaSecurity
from streamnb.core.errors import UsageError

LOGIN = {"sasl_username": "user", "sasl_password": "hunter2"}


def test_an_address_lists_brokers_and_a_topic():
    address = parse_address("kafka://one:9093,two,[::1]:9094/my.topic-1")
    assert address == KafkaAddress(("one:9093", "two:9092", "[::1]:9094"), "my.topic-1")


@pytest.mark.parametrize(
    "url",
    [
        "host:9092",
        "host:9092/",
        "/topic",
        "host:0/t",
        "host:99999/t",
        "host:x/t",
        "host/a/b",
        "host/..",
        "h/é",
    ],
)
def test_a_malformed_address_is_refused(url):
    with pytest.raises(UsageError):
        parse_address(f"kafka://{url}")


@pytest.mark.parametrize("url", ["kafka://user:hunter2@host/topic", "kafka://host/topic?password=hunter2"])
def test_a_password_in_an_address_is_not_repeated(url):
    with pytest.raises(UsageError, match="credentials") as refusal:
        parse_address(url)
    assert "hunter2" not in str(refusal.value)


def test_credentials_go_over_tls_unless_asked_otherwise():
    assert KafkaSecurity().protocol == "PLAINTEXT"
    assert KafkaSecurity(ssl_cafile="ca.pem").protocol == "SSL"
    assert KafkaSecurity(**LOGIN).client_options()["ssl_context"].check_hostname
    assert "ssl_context" not in KafkaSecurity("sasl_plaintext", **LOGIN).client_options()


def test_secrets_stay_out_of_repr():
    assert "hunter2" not in repr(KafkaSecurity(**LOGIN, ssl_key_password="hunter2"))


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"security_protocol": "TLS"}, "must be one of"),
        ({"sasl_mechanism": "GSSAPI", **LOGIN}, "must be one of"),
        ({"sasl_username": "user"}, "needs both"),
        ({"security_protocol": "SSL", **LOGIN}, "no use for SASL"),
        ({"security_protocol": "PLAINTEXT", "ssl_cafile": "ca.pem"}, "no use for"),
        ({"ssl_keyfile": "key.pem"}, "needs kafka.ssl_certfile"),
        ({"ssl_cafile": "missing.pem"}, "cannot load kafka.ssl_cafile"),
    ],
)
def test_settings_that_cannot_work_are_refused(settings, complaint):
    with pytest.raises(UsageError, match=complaint):
        KafkaSecurity(**settings).client_options()


def test_a_job_can_be_described_without_importing_the_client():
    script = "import sys, streamnb.daemon.job; sys.exit('aiokafka' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
