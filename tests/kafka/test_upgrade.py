"""Today's worker takes over the topics that a release left, after a clean stop or a crash."""

import json

import pytest

from tests.frozen.folders import HERE, changes
from tests.frozen.topics import CLUSTER_ID, Job
from tools.broker import Broker

FIXTURES = sorted(HERE.glob("format-*/kafka/*.json"))


@pytest.fixture(scope="module")
def same_cluster(broker_tools, tmp_path_factory):
    with Broker(tmp_path_factory.mktemp("broker"), cluster_id=CLUSTER_ID) as running:
        yield running


@pytest.mark.parametrize("fixture", FIXTURES, ids=lambda path: f"{path.parents[1].name}-{path.stem}")
def test_an_upgrade_publishes_nothing_twice_and_loses_nothing(fixture, same_cluster, start_worker):
    plan = json.loads(fixture.read_text())
    job = Job(same_cluster, plan, start_worker)
    job.thaw(plan["messages"])
    found = job.carry_on()

    consumed = [message.key.decode() for message in job.topics["events"].messages()]
    assert sorted(key for _, key, _ in found["predictions"] + found["rejects"]) == sorted(consumed)
    assert changes(fixture, found, plan["recorded"]) == []
