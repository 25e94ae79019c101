"""A local Apache Kafka, for `make broker`, the tests and the benchmarks.

Needs Java 17 or newer. Maven fetches Kafka on first use.
"""

import argparse
import base64
import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Self

KAFKA_VERSION = "4.2.1"
HOST = "127.0.0.1"
START_SECONDS = 120

POM = f"""<project>
  <modelVersion>4.0.0</modelVersion>
  <groupId>streamnb</groupId><artifactId>broker</artifactId><version>1</version>
  <dependencies>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-simple</artifactId><version>2.0.17</version>
    </dependency>
    <dependency>
      <groupId>org.slf4j</groupId><artifactId>slf4j-api</artifactId><version>2.0.17</version>
    </dependency>
    <dependency>
      <groupId>org.apache.kafka</groupId><artifactId>kafka_2.13</artifactId><version>{KAFKA_VERSION}</version>
    </dependency>
  </dependencies>
</project>
"""
COPY_JARS = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy-dependencies"

# A small heap and the quick compiler alone: the broker shares a machine with what is being tried on it.
JAVA = (
    "java",
    "-Xmx512m",
    "-XX:+UseSerialGC",
    "-XX:TieredStopAtLevel=1",
    "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn",
)
SINGLE_NODE = {
    "process.roles": "broker,controller",
    "node.id": "1",
    "controller.listener.names": "CONTROLLER",
    "listener.security.protocol.map": "PLAINTEXT:PLAINTEXT,CONTROLLER:PLAINTEXT,SASL_SSL:SASL_SSL",
    "offsets.topic.replication.factor": "1",
    "offsets.topic.num.partitions": "1",
    "transaction.state.log.replication.factor": "1",
    "transaction.state.log.min.isr": "1",
    "transaction.state.log.num.partitions": "1",
    "group.initial.rebalance.delay.ms": "0",
    "log.cleaner.dedupe.buffer.size": str(8 << 20),
    # After a kill, a broker cannot register again until its old session has run out.
    "broker.session.timeout.ms": "4000",
    "broker.heartbeat.interval.ms": "500",
}


class BrokerError(Exception):
    """The broker could not be fetched or started."""


def jar_folder() -> Path:
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return cache / "streamnb" / f"kafka-{KAFKA_VERSION}"


def missing_tool() -> str | None:
    """What has to be installed before a broker can run, if anything."""
    if shutil.which("java") is None or subprocess.run(["java", "-version"], capture_output=True).returncode:
        return "Java 17 or newer"
    if not jar_folder().is_dir() and shutil.which("mvn") is None:
        return "Maven"
    return None


def fetch_jars() -> Path:
    folder = jar_folder()
    if folder.is_dir():
        return folder
    print(f"Fetching Apache Kafka {KAFKA_VERSION} through Maven, once", file=sys.stderr)
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as work:
        Path(work, "pom.xml").write_text(POM)
        _run(["mvn", "-q", "-B", COPY_JARS, "-DincludeScope=runtime", "-DoutputDirectory=jars"], Path(work))
        if not folder.is_dir():  # another process may have been quicker
            Path(work, "jars").rename(folder)
    return folder


def _run(command: Sequence[str], folder: Path) -> None:
    result = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if result.returncode:
        raise BrokerError(f"{command[0]} failed:\n{result.stdout}{result.stderr}")


def free_port() -> int:
    with socket.create_server((HOST, 0)) as server:
        return int(server.getsockname()[1])


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((HOST, port)) == 0


class Broker:
    """Keeps its data in `folder`, so it can be stopped and started again. Also a context manager."""

    def __init__(
        self,
        folder: Path,
        port: int | None = None,
        *,
        settings: Mapping[str, str] | None = None,
        secure_port: int | None = None,
        format_options: Sequence[str] = (),
        joining: "Broker | None" = None,
        cluster_id: str | None = None,
    ) -> None:
        """`secure_port` adds a SASL_SSL listener, which `settings` and `format_options` must configure.

        With `joining`, it is a further node of that broker's cluster, and no controller.
        """
        self.folder = folder
        self.port = port or free_port()
        self.address = f"{HOST}:{self.port}"
        self.log = folder / "broker.log"
        self._format_options = format_options
        self._process: subprocess.Popen[bytes] | None = None
        controller = f"{HOST}:{free_port()}"
        secure = f",SASL_SSL://{HOST}:{secure_port}" if secure_port else ""
        self._settings = {
            **SINGLE_NODE,
            "controller.quorum.voters": f"1@{controller}",
            "listeners": f"PLAINTEXT://{self.address},CONTROLLER://{controller}{secure}",
            "log.dirs": "data",
            **(settings or {}),
        }
        self._cluster = cluster_id or base64.urlsafe_b64encode(uuid.uuid4().bytes).decode().rstrip("=")
        if joining is not None:
            self._cluster = joining._cluster
            own = {
                "process.roles": "broker",
                "node.id": str(self.port),
                "listeners": f"PLAINTEXT://{self.address}",
            }
            self._settings = joining._settings | own

    @property
    def running(self) -> bool:
        return self._process is not None

    def url(self, topic: str) -> str:
        return f"kafka://{self.address}/{topic}"

    def start(self) -> None:
        """Returns once the broker takes connections."""
        if tool := missing_tool():
            raise BrokerError(f"a local Kafka broker needs {tool}")
        if _is_listening(self.port):
            raise BrokerError(f"{self.address} is in use: is a broker running already?")
        java = [*JAVA, "-cp", f"{fetch_jars()}/*"]
        self.folder.mkdir(parents=True, exist_ok=True)
        config = "server.properties"
        (self.folder / config).write_text("".join(f"{k}={v}\n" for k, v in self._settings.items()))
        if not (self.folder / "data").exists():
            storage = [
                "kafka.tools.StorageTool",
                "format",
                f"--cluster-id={self._cluster}",
                "--config",
                config,
            ]
            _run([*java, *storage, *self._format_options], self.folder)
        with self.log.open("ab") as log:
            self._process = subprocess.Popen(
                [*java, "kafka.Kafka", config], cwd=self.folder, stdout=log, stderr=log
            )
        deadline = time.monotonic() + START_SECONDS
        while not _is_listening(self.port):
            if self._process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise self._failure("did not start")
            time.sleep(0.1)

    def wait(self) -> None:
        if self._process and self._process.wait():
            raise self._failure("stopped")

    def stop(self) -> None:
        """Shut down in good order."""
        self._end(signal.SIGTERM)

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    @contextlib.contextmanager
    def frozen(self) -> Iterator[None]:
        """It keeps its connections, and answers nothing."""
        assert self._process is not None
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def _end(self, how: signal.Signals) -> None:
        if self._process:
            self._process.send_signal(how)
            self._process.wait()
            self._process = None

    def _failure(self, what: str) -> BrokerError:
        return BrokerError(f"the broker {what}:\n{self.log.read_text(errors='replace')[-3000:]}")

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description="Run a local Apache Kafka until Ctrl-C.")
    parser.add_argument("--port", type=int, default=9092)
    parser.add_argument(
        "--data", type=Path, help="keep topics in this folder (default: discard them at exit)"
    )
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with (
            tempfile.TemporaryDirectory(prefix="streamnb-broker-") as scratch,
            Broker(options.data or Path(scratch), options.port) as broker,
        ):
            print(
                f"Apache Kafka {KAFKA_VERSION} is listening on {broker.address}; Ctrl-C stops it", flush=True
            )
            try:
                broker.wait()
            except KeyboardInterrupt:
                broker.stop()
    except KeyboardInterrupt:
        sys.exit(130)
    except BrokerError as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
