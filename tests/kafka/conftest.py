import logging
import os
import uuid

import pytest

from tests.kafka.support import Topic, Worker
from tools.broker import Broker, missing_tool

# The tests' own clients would log thousands of lines while a broker is away.
logging.getLogger("aiokafka").setLevel(logging.CRITICAL)


@pytest.fixture(scope="session")
def broker_tools():
    if tool := missing_tool():
        give_up = pytest.fail if os.environ.get("CI") else pytest.skip
        give_up(f"the Kafka tests need {tool} to run a broker")


@pytest.fixture(scope="session")
def broker(broker_tools, tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("broker")) as running:
        yield running


@pytest.fixture
def events(broker):
    """An input topic, not yet created."""
    return Topic(broker, f"events-{uuid.uuid4().hex[:8]}")


@pytest.fixture
def predictions(events):
    return events.sibling(events.name.replace("events", "predictions"))


@pytest.fixture
def start_worker(tmp_path):
    """Starts workers, and at the end kills them and shows their logs."""
    workers = []

    def start(*arguments, **options):
        workers.append(Worker(tmp_path, *arguments, **options))
        return workers[-1]

    yield start
    for worker in workers:
        worker.kill()
        print(f"--- worker {worker.port}\n{worker.log}")
    assert not [
        worker.log for worker in workers if "Traceback" in worker.log or "internal error" in worker.log
    ]
