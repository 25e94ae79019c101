"""Backlogs of rows and of labels give the model that two files do."""

import json
import re
import time

import pytest

from streamnb.connectors.kafka.arrivals import FRESH_SECONDS
from tests.kafka.support import Topic, eventually, parse_lines
from tests.payments import DAY, OPTIONS, old_reports, payments_and_reports
from tests.support import json_lines, run_command
from tools.broker import Broker

NB = ("--model", "nb", *OPTIONS)


def replayed(*arguments):
    result = run_command("replay", *arguments, *NB)
    assert result.returncode == 0, result.stderr
    return parse_lines(result.stdout)


def learned(worker):
    return float(
        re.search(r'streamnb_learned_rows_total{shard="0"} ([\d.]+)', str(worker.get("/metrics")))[1]
    )


def backlogs(folder, events, payments, reports, partitions):
    """The topic of labels, and what two files give. Only one partition keeps the order of the rows."""
    (folder / "rows.jsonl").write_text(json_lines(payments))
    (folder / "labels.jsonl").write_text(json_lines(reports))
    events.create().publish(payments)
    labels = events.sibling(events.name + "-labels").create(partitions)
    assert run_command("replay", folder / "labels.jsonl", "--feed", labels.url).returncode == 0
    return labels, replayed(folder / "rows.jsonl", "--labels", folder / "labels.jsonl")


def test_topic_to_topic(tmp_path, events, predictions, start_worker):
    payments, reports = payments_and_reports(1_500, days=90)
    labels, expected = backlogs(tmp_path, events, payments, old_reports(10_000) + reports, 3)
    start_worker(events.url, "--labels", labels.url, "--output", predictions.url, *OPTIONS)
    assert predictions.values(len(payments)) == expected


def test_partitions_of_a_backfill_stay_abreast_despite_a_stray_time(events):
    payments, _ = payments_and_reports(3_000, days=90)
    payments[100]["at"] += 240 * DAY
    events.create(3).publish(payments, times=[int(time.time() * 1000)] * len(payments))
    order = [int(line["id"][1:]) for line in replayed(events.url, "--label", "channel")]
    assert max(abs(number - place) for place, number in enumerate(order)) < 300


@pytest.mark.soak
def test_rows_are_answered_and_wait_while_the_labels_broker_is_away(
    tmp_path, events, predictions, start_worker
):
    payments, _ = payments_and_reports(1_000, days=120)
    (tmp_path / "broker").mkdir()
    with Broker(tmp_path / "broker") as broker:
        labels = Topic(broker, "labels").create()
        arguments = (events.create().url, "--labels", labels.url, "--output", predictions.url, *OPTIONS)
        worker = start_worker(*arguments)
        worker.says("serving shard")
        with broker.frozen():
            time.sleep(2 * FRESH_SECONDS)
            events.publish(payments)
            predictions.messages(len(payments))
            assert learned(worker) == 0
        count = eventually(lambda: learned(worker), "the default labels")
        worker.kill()
        worker = start_worker(*arguments)
        worker.says("serving shard")
        assert learned(worker) == count


@pytest.mark.soak
def test_more_old_reports_than_the_store_holds_with_kills(tmp_path, events, predictions, start_worker):
    payments, reports = payments_and_reports(20_000, days=100)
    labels, expected = backlogs(tmp_path, events, payments, old_reports(520_000) + reports, 1)
    assert replayed(events.url, "--labels", labels.url) == expected

    output = tmp_path / "out.jsonl"
    to_file = (events.url, "--labels", labels.url, "--output", output, "--state", tmp_path / "state")
    for lines in (1, len(payments)):
        worker = start_worker(*to_file, *OPTIONS)
        eventually(lambda: output.exists() and output.read_bytes().count(b"\n") >= lines, "lines")  # noqa: B023
        worker.kill()
    assert list(map(json.loads, output.read_bytes().splitlines())) == expected

    to_topic = (events.url, "--labels", labels.url, "--output", predictions.url, *OPTIONS)
    worker = start_worker(*to_topic)
    predictions.messages(1)
    worker.kill()
    start_worker(*to_topic)
    assert predictions.values(len(payments)) == expected
