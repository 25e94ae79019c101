"""A worker with `--no-learn` takes its group's offsets past the labels, and so must keep them."""

import pytest

from tests.kafka.support import eventually, rows


@pytest.mark.soak
def test_labels_that_a_frozen_worker_read_are_learned_by_the_next(events, predictions, start_worker):
    records, labels = rows(300), events.sibling(f"{events.name}-labels").create()
    events.create().publish([{**record, "y": None} for record in records])
    arguments = [events.url, "--output", predictions.url, "--labels", labels.url, "--label", "y"]
    arguments += ["--group", events.name]
    worker = start_worker(*arguments)
    predictions.messages(300)
    worker.stop()

    labels.publish([{"id": record["id"], "y": record["y"]} for record in records])
    worker = start_worker(*arguments, "--no-learn")
    eventually(lambda: sum(labels.group_offsets(events.name).values()) == 300, "the labels")
    worker.kill()

    events.publish([{"colour": "r"}])
    worker = start_worker(*arguments)
    assert predictions.values(301)[-1]["prediction"] is not None
    worker.stop()
    counts = events.sibling(f"{events.name}.state").inspected()["counts"]
    assert (counts["learned"], counts["scored"], counts["pending"]) == (300, 300, 0)
