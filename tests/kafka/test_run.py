"""`streamnb run` and `replay` with Kafka on either side, as processes against a real broker."""

import base64
import csv
import json
import re
import socket
import time

import pytest

from tests.kafka.support import PATIENCE, eventually, parse_lines, piped, rows
from tests.support import json_lines, run_command
from tools.broker import HOST


def own_topic(events, predictions, suffix):
    return events.sibling(f"streamnb.{events.name}.{predictions.name}.{suffix}")


def replayed(*arguments):
    result = run_command("replay", *arguments, "--model", "nb")
    assert result.returncode == 0, result.stderr
    return parse_lines(result.stdout)


def refusal(*arguments, status=2):
    result = run_command(*arguments, "--listen", "off")
    assert (result.returncode, result.stdout) == (status, ""), result.stderr
    return result.stderr


def ids(lines):
    return [line["id"] for line in lines]


def test_topic_to_topic_equals_the_pipe_across_a_restart(events, predictions, start_worker):
    records = rows(3000)
    events.create().publish(records[:2000], compression_type="lz4")
    worker = start_worker(events.url, "--output", predictions.url)
    predictions.messages(2000)
    worker.stop()
    state = own_topic(events, predictions, "state")
    assert state.inspected()["rows"] == 2000
    assert [message.key for message in state.messages()] == [b"snapshot"]

    events.publish(rows(5, 9000), end="abort").publish(records[2000:], end="commit")
    worker = start_worker(events.url, "--output", predictions.url)
    assert [message.key.decode() for message in predictions.messages(3000)] == ids(records)
    assert predictions.values() == piped(records)
    eventually(lambda: events.group_offsets(state.name.removesuffix(".state")) == {0: 3007}, "the offsets")
    worker.stop()

    other = events.sibling(f"{events.name}-other").create()
    group = ["--group", state.name.removesuffix(".state"), "--output", predictions.url]
    assert re.search("aode.*a new --group", refusal("run", events.url, *group, "--model", "aode"))
    assert f"topic {events.name} of cluster" in refusal("run", other.url, *group)
    events.grow(2)
    assert "--shards 1, not 2" in refusal("run", events.url, *group, "--shards", 2)


def test_poison_messages_go_to_the_rejects_topic(events, predictions, start_worker):
    first, last = rows(2)
    framed = b"\x00\x00\x00\x00\x07" + json.dumps(first).encode()
    events.create().publish([first, None, b"\xff\xfe{", b"[1,2]", framed, b"\xff" * 900_000, last])
    start_worker(events.url, "--output", predictions.url)
    assert ids(predictions.values(2)) == ids([first, last])
    rejects = own_topic(events, predictions, "rejects").values(4)
    assert [reject["offset"] for reject in rejects] == [2, 3, 4, 5]
    assert [reject["reason"] for reject in rejects[1:3]] == ["not_object", "framing"]
    assert base64.b64decode(rejects[0]["record_base64"]) == b"\xff\xfe{"
    assert [reject.get("truncated", False) for reject in rejects] == [False, False, False, True]
    assert events.group_offsets(f"streamnb.{events.name}.{predictions.name}") == {0: 7}


def test_untidy_json_reads_as_it_does_from_a_pipe(events, predictions, start_worker):
    lines = [
        '{"id": "007", "size": 1.5, "place": {"town": "NA"}, "cut": "10%"}',
        '{"CUT": "10", "place": {"town": null}, "size": "2.5", "id": 12345678901234567890}',
        '\ufeff{ "id" : "c", "size" : "1,5", "tags": ["a", "b"], "cut": " 10% " }\r',
        '{"id": "d", "size": 1e999, "at": 1714564800123, "cut": "None"}',
        '{"id": "a\\u001b[2J", "size": NaN, "place": {"town": "NA"}}',
    ]
    spread = json.dumps(json.loads(lines[0]) | {"id": "e"}, indent=2)
    events.create().publish([text.encode() for text in (*lines, spread)])
    start_worker(events.url, "--output", predictions.url, "--label", "cut")
    text = "\n".join([*lines, spread.replace("\n", "")])
    expected = parse_lines(run_command("run", "--model", "nb", "--label", "cut", stdin=text).stdout)
    assert ids(expected) == ["007", "12345678901234567890", "c", "d", "a\x1b[2J", "e"]
    assert set(expected[-1]["probabilities"]) == {"10%", "10", "None"}
    assert predictions.values(6) == expected


def test_late_labels_survive_a_kill(events, predictions, start_worker, tmp_path):
    records, labels = rows(600), events.sibling(f"{events.name}-labels").create(2)
    events.create(3).publish([{**record, "y": None} for record in records])
    arguments = [events.url, "--output", predictions.url, "--labels", labels.url, "--label", "y"]
    arguments += ["--rejects", tmp_path / "rejects.jsonl", "--group", events.name]
    worker = start_worker(*arguments)
    predictions.messages(600)
    for part in (records[:200], records[200:400]):
        labels.publish([None, *({"id": record["id"], "y": record["y"]} for record in part), b"junk", None])
    eventually(lambda: sum(labels.group_offsets(events.name).values()) == 406, "the labels")
    worker.kill()

    labels.publish([{"id": record["id"], "y": record["y"]} for record in records[400:]])
    events.grow(4)
    worker = start_worker(*arguments)
    worker.says("serving shard 0, after 1,002 records")
    events.grow(5)
    events.publish([{"colour": "r"}], partition=4)
    assert "4:0" in ids(predictions.values(601))
    worker.stop()
    assert events.sibling(f"{events.name}.state").inspected()["counts"]["scored"] == 600
    assert [reject["record"] for reject in parse_lines((tmp_path / "rejects.jsonl").read_text())] == [
        "junk"
    ] * 2


def test_a_gap_stops_the_worker_until_it_is_skipped(events, predictions, start_worker):
    records, arguments = rows(40), [events.url, "--output", predictions.url]
    events.create().publish(records[:10], end="commit")
    worker = start_worker(*arguments)
    predictions.messages(10)
    worker.stop()
    events.publish(records[10:30]).delete_before(21)
    complaint = refusal("run", *arguments, status=1)
    assert f"offsets 11 to 20 of topic {events.name}, partition 0" in complaint
    assert "--skip-gap" in complaint

    worker = start_worker(*arguments, "--skip-gap")
    predictions.messages(20)
    events.publish(records[30:35])
    predictions.messages(25)
    worker.kill()
    # What the journal names is gone too, so the model cannot be made again exactly.
    events.publish(records[35:]).delete_before(36)
    assert "learn them again" in refusal("run", *arguments, status=1)
    start_worker(*arguments, "--skip-gap")
    assert ids(predictions.values(30)) == ids(records[:10] + records[20:])


def test_a_replayed_model_seeds_the_shard(events, predictions, start_worker, tmp_path):
    records = rows(500)
    events.create().publish(records)
    replayed(events.url, "--to", 300, "--state", tmp_path / "model")
    start_worker(events.url, "--output", predictions.url, "--state", tmp_path / "model")
    assert predictions.values(200) == piped(records)[300:]


def test_topics_that_cannot_work_are_refused(events, predictions, tmp_path):
    assert f"no topic '{events.name}'" in refusal("run", events.url, "--output", predictions.url)
    assert f"no topic '{events.name}'" in refusal("replay", events.url)
    assert not events.exists()
    labels = events.sibling(f"{events.name}-labels").create(3)
    run = ["run", events.create(2).url, "--output"]
    assert "two purposes" in refusal(*run, events.url.replace(HOST, "localhost"))
    assert "two purposes" in refusal("replay", events.url, "--feed", events.url)
    assert "has 2" in refusal(*run, predictions.url, "--shards", 3)
    assert "same keys" in refusal(*run, predictions.url, "--shards", 2, "--labels", labels.url)
    assert "needs a trained model" in refusal(*run, predictions.url, "--no-learn")
    nowhere = ["--rejects", tmp_path / "missing" / "rejects.jsonl", "--model", "nb"]
    assert "cannot write --rejects" in refusal(*run, predictions.url, *nowhere, status=1)
    assert not predictions.exists()


def test_a_replay_does_not_wait_for_an_absent_broker():
    with socket.socket() as deaf:
        deaf.bind((HOST, 0))
        url = f"kafka://{HOST}:{deaf.getsockname()[1]}/events"
        assert "cannot reach Kafka" in refusal("replay", url, status=1)


def test_an_output_that_always_refuses_ends_the_worker(events, predictions, start_worker):
    events.create().publish([{"colour": "r", "y": "yes"}])
    predictions.create(1, {"cleanup.policy": "compact"})
    worker = start_worker(events.url, "--output", predictions.url)
    assert worker.process.wait(PATIENCE) == 1
    assert "key" in worker.log.splitlines()[-1]


def test_topic_to_file_with_state_is_exact_after_a_kill(events, start_worker, tmp_path):
    records, output = rows(900), tmp_path / "out.jsonl"
    events.create()
    for end in (300, 600, 900):
        events.publish(records[end - 300 : end])
        worker = start_worker(events.url, "--output", output, "--state", tmp_path / "model")
        eventually(lambda end=end: output.exists() and output.read_text().count("\n") == end, "the lines")
        worker.kill() if end == 600 else worker.stop()
    assert parse_lines(output.read_text()) == piped(records)


def test_topic_to_stdout_starts_at_the_earliest_offset(events, start_worker):
    events.create(2).publish([{"colour": "r", "y": "yes"}] * 2, partition=1)
    worker = start_worker(events.url)
    assert ids(worker.printed(2)) == ["1:0", "1:1"]
    worker.stop()


def test_stdin_to_topics(events, predictions):
    records, rejects = rows(200), events.create(2)
    options = ["--model", "nb", "--output", predictions.url, "--rejects", rejects.url, "--listen", "off"]
    result = run_command("run", *options, stdin=json_lines(records) + "junk\n")
    assert (result.returncode, result.stdout) == (0, ""), result.stderr
    assert predictions.values() == piped(records)
    assert [(reject["line"], reject["record"]) for reject in rejects.values()] == [(201, "junk")]


def test_replay_by_offset_and_time_ends_past_a_marker(events, predictions):
    records, noon = rows(100), 1_714_564_800_000
    times = [noon + 1000 * second for second in range(100)]
    events.create(1, {"retention.ms": "-1"}).publish(records, times=times, end="commit")
    assert replayed(events.url) == piped(records)
    assert ids(replayed(events.url, "--from", 10, "--to", "2024-05-01T12:00:30Z")) == ids(records[10:30])
    started = time.monotonic()
    replayed(events.url, "--from", "2024-05-01T12:01:00Z", "--speed", 20, "--output", predictions.url)
    assert time.monotonic() - started > 39 / 20
    assert [message.key.decode() for message in predictions.messages()] == ids(records[60:])
    assert not own_topic(events, predictions, "state").exists()


@pytest.mark.parametrize("partitions", [1, 4])
def test_feed_publishes_rows_keyed_by_id(events, predictions, tmp_path, partitions):
    records, archive = rows(300), tmp_path / "rows.csv"
    with archive.open("w", newline="") as file:
        csv.writer(file).writerows([records[0], *map(dict.values, records), ["ragged"]])
    assert replayed(archive, "--feed", events.url, "--shards", partitions) == []
    twin = predictions.create(partitions).publish(records)

    def contents(topic):
        return sorted((m.partition, m.offset, m.key, json.loads(m.value)) for m in topic.messages())

    assert contents(events) == contents(twin)
