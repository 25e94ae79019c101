"""Backlogs of rows and of labels give the model that two files do."""

import json

import pytest

from tests.kafka.support import eventually, parse_lines
from tests.payments import OPTIONS, old_reports, payments_and_reports
from tests.support import json_lines, run_command

NB = ("--model", "nb", *OPTIONS)


def replayed(*arguments):
    result = run_command("replay", *arguments, *NB)
    assert result.returncode == 0, result.stderr
    return parse_lines(result.stdout)


def backlogs(folder, events, payments, reports, partitions):
    """The topic of labels, and what two files give. Only one partition keeps the order of the rows."""
    (folder / "rows.jsonl").write_text(json_lines(payments))
    (folder / "labels.jsonl").write_text(json_lines(reports))
    events.create().publish(payments)
    labels = events.sibling(events.name + "-labels").create(partitions).publish(reports)
    return labels, replayed(folder / "rows.jsonl", "--labels", folder / "labels.jsonl")


def test_topic_to_topic(tmp_path, events, predictions, start_worker):
    payments, reports = payments_and_reports(1_500, days=90)
    labels, expected = backlogs(tmp_path, events, payments, old_reports(20_000) + reports, 3)
    start_worker(events.url, "--labels", labels.url, "--output", predictions.url, *OPTIONS)
    assert predictions.values(len(payments)) == expected


@pytest.mark.soak
def test_more_old_reports_than_the_store_holds_with_kills(tmp_path, events, predictions, start_worker):
    payments, reports = payments_and_reports(40_000, days=120)
    labels, expected = backlogs(tmp_path, events, payments, old_reports(600_000) + reports, 1)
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
