"""Waiting rows on disk, with the state topic as their only durable copy."""

import asyncio
import shutil
from random import Random

import pytest

from streamnb.connectors.kafka.producer import Destination
from streamnb.connectors.kafka.state_log import Layout, snapshot_messages
from streamnb.daemon.kafka.segment_shipper import SegmentShipper
from streamnb.storage.segment_folder import SegmentFolder
from tests.kafka.support import eventually, piped

WAIT = ("--label-wait", "900", "--default-label", "fine")


def bulky_payments(count):
    """So large that a few hundred fill the memory for waiting rows."""
    for row in range(count):
        yield {"id": f"p{row}", "channel": f"c{row % 5}", "body": f"{row % 7}" * 60_000}
        if row >= 800 and row % 5 == 0:
            yield {"id": f"p{row - 800}", "y": "fraud"}


def test_a_worker_with_an_empty_disk_takes_over_every_waiting_row(
    events, predictions, start_worker, tmp_path
):
    records = list(bulky_payments(1_300))
    arguments = (
        events.url,
        "--output",
        predictions.url,
        *WAIT,
        "--spill",
        tmp_path / "spill",
        "--group",
        events.name,
    )
    events.create().publish(records[:750], compression_type="gzip")
    first = start_worker(*arguments)
    predictions.messages(750)
    first.stop()
    assert not list((tmp_path / "spill").iterdir())

    second = start_worker(*arguments)
    events.publish(records[750:1_100], compression_type="gzip")
    predictions.messages(1_000)
    second.kill()
    shutil.rmtree(tmp_path / "spill")

    third = start_worker(*arguments)
    events.publish(records[1_100:], compression_type="gzip")
    assert predictions.values(1_300) == piped(records, *WAIT)
    third.stop()
    counts = events.sibling(f"{events.name}.state").inspected()["counts"]
    assert (counts["sampled_out"], counts["pending"] + counts["learned"]) == (0, 1_300)
    assert counts["spilled"] > 500


@pytest.mark.soak
def test_kills_while_rows_spill(events, predictions, start_worker):
    records = list(bulky_payments(6_000))
    events.create()
    for start in range(0, len(records), 900):
        worker = start_worker(events.url, "--output", predictions.url, *WAIT, "--group", events.name)
        events.publish(records[start : start + 900], compression_type="gzip")
        enough = min(start + 300, len(records))
        eventually(lambda least=enough: sum(events.group_offsets(events.name).values()) >= least, "progress")
        worker.kill()
    start_worker(events.url, "--output", predictions.url, *WAIT, "--group", events.name)
    assert predictions.values(6_000) == piped(records, *WAIT)


def test_old_snapshots_do_not_pile_up_behind_rows_that_wait_long(tmp_path):
    topic, folder, random = [], SegmentFolder(tmp_path), Random(0)
    names = [folder.write([memoryview(random.randbytes(10_000))]) for _ in range(20)]

    async def commit(messages):
        topic.extend(messages.values)
        return len(topic) - len(messages.values)

    async def kept_bytes():
        state = Destination("state", 1, 4_000)
        shipper, kept = SegmentShipper(folder, Layout(), state, 0, commit), []
        for _ in range(300):
            shipper.begin_snapshot(names)
            await shipper.prepare_snapshot(5_000)
            shipper.count(messages := snapshot_messages(state, 0, bytes(5_000)))
            kept.append(sum(map(len, topic[shipper.end_snapshot(await commit(messages)) :])))
        return kept

    kept = asyncio.run(kept_bytes())
    assert 200_000 < min(kept) < max(kept) < 3 * 200_000
    assert sum(map(len, topic)) < 3 * 300 * 5_000
