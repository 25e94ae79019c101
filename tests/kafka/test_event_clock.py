import time

import pytest

from tests.engine.payments import DAY, merged, payments
from tests.kafka.support import eventually


@pytest.mark.soak
def test_partitions_weeks_apart_a_stray_time_and_reports_that_stop(events, predictions, start_worker):
    rows, reports = payments(120, per_day=100)
    rows[5000][1]["at"] += 240 * DAY
    records = merged(rows, [(day, report) for day, report in reports if day < 80])
    own = [[each | {"id": str(each["id"])} for each in records if each["id"] % 3 == n] for n in range(3)]
    events.create(3)
    # Message times are seconds apart from turn to turn, so that each partition in turn is read weeks ahead.
    now = int(time.time()) - 600
    for partition, messages in enumerate(own):
        times = [1000 * (now + 10 * (place // 700 * 3 + partition)) for place in range(len(messages))]
        events.publish(messages, partition=partition, times=times)

    options = ("--label", "y", "--time", "at", "--label-wait", "30d", "--default-label", "fine")
    worker = start_worker(events.url, "--output", predictions.url, *options)
    predictions.messages(len(rows))
    eventually(lambda: 'streamnb_labels_stopped{shard="0"} 1' in str(worker.get("/metrics")), "the alarm")
    metrics = str(worker.get("/metrics"))
    assert 'streamnb_stray_times_total{shard="0"} 1.0' in metrics
    assert 'streamnb_label_events_total{event="corrected",shard="0"} 0.0' in metrics
    assert 'streamnb_label_events_total{event="expired",shard="0"} 0.0' in metrics
    worker.stop()
    assert "took the default label" in worker.log
