"""Freezes what a release saves, and how it carries on: `python -m tests.frozen.make COMMIT`.

Run it once for each released state format. It only adds what is missing: frozen state stays as it is.
"""

import argparse
import contextlib
import gzip
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import polars as pl
import zstandard

from tests.engine.streams import labels_sent_late, mixed_records, with_ids
from tests.frozen.folders import HERE, call, carry_on, fixed_place
from tests.frozen.topics import CLUSTER_ID, Job
from tests.kafka.support import Worker, eventually
from tests.support import json_lines, start_command
from tools.broker import Broker

NB = "--model nb --window 150 --state state"
INSPECT = "inspect state --json"
# A file has a bookmark only after a whole batch, which is up to 8,192 records.
PAST_A_BATCH = "--from 8150 --to 8250"
LONG = 8_290
START_SECONDS = 1_700_000_000

ROWS = with_ids(mixed_records(260, seed=1))
FOLLOWING = "following.jsonl"
_MODEL_STREAM = labels_sent_late(with_ids(mixed_records(620)), 10)
INPUTS = {
    FOLLOWING: _MODEL_STREAM[-40:],
    # Enough for periods of up to 1,024 rows to come round. That work draws on saved plans and random state.
    "further.jsonl": mixed_records(600, seed=2),
    "labelled.jsonl": ROWS[200:240],
}


def plain_rows(count):
    draw = random.Random(count)
    sizes = [draw.randrange(100) for _ in range(count)]
    return [{"size": size, "y": "ab"[size + draw.randrange(40) > 70]} for size in sizes]


def csv_text(records, columns, delimiter=","):
    lines = [columns, *([record[name] for name in columns] for record in records)]
    return "".join(
        delimiter.join("" if cell is None else str(cell) for cell in line) + "\n" for line in lines
    )


def resumed(command, outputs=()):
    return {"commands": [INSPECT, command, INSPECT], "outputs": list(outputs)}


def then_reading(folder, records, options=""):
    (folder / "next.jsonl").write_text(json_lines(records))
    return resumed(f"replay next.jsonl --state state {options}")


def killed(folder, command, parts):
    """Each part is text for stdin, and how many records the state holds once it has consumed that."""

    def holds(rows):
        return any(folder.glob("state/snapshot-*")) and json.loads(call(INSPECT, folder))["rows"] == rows

    with start_command(*command.split(), cwd=folder, bufsize=0) as process:
        try:
            for text, rows in parts:
                process.stdin.write(text.encode())
                eventually(partial(holds, rows), f"{rows} records", 60)
        finally:
            process.kill()
    last = max(folder.glob("state/snapshot-*"))
    assert last.with_name(last.name.replace("snapshot", "journal")).exists(), "it was saved before the kill"


def model_state(model, folder):
    call(f"run --model {model} --label y --window 400 --state .", folder, json_lines(_MODEL_STREAM[:-40]))
    commands = [f"run --state . < {FOLLOWING} further.jsonl", "inspect . --json"]
    return {"commands": commands, "outputs": []}


def text(folder):
    options = "--text note,colour --categorical shop --ignore extra --binning mdl --seed 5"
    call(f"run {NB} {options}", folder, json_lines(ROWS[:220]))
    return then_reading(folder, ROWS[220:], "--explain")


def waiting_rows(folder):
    """Also the ids of rows that have stopped waiting: some of their labels come again, and some too late."""
    stream = labels_sent_late(ROWS, 12)
    withheld = [record for record in stream[:400] if "y" in record][::9]
    first = [record for record in stream[:440] if record not in withheld]
    call(f"run {NB} --label y --label-wait 30", folder, json_lines(first))
    repeated = {"id": "r200", "y": "high"}
    return then_reading(folder, [*withheld, repeated, *stream[440:]])


def deadlines(folder):
    """Only `high` is reported, and it waits for the row's deadline."""
    timed = [{**record, "at": START_SECONDS + 60 * row} for row, record in enumerate(ROWS)]
    stream = [record for record in labels_sent_late(timed, 8) if record.get("y", "high") == "high"]
    options = "--label y --time at --label-wait 20m --default-label low"
    call(f"run {NB} {options}", folder, json_lines(stream[:-55]))
    return then_reading(folder, stream[-55:])


def early_labels(folder):
    """Both files are half done: the labels have been read ahead of the rows."""
    (folder / "rows.csv").write_text(csv_text(ROWS, ["id", "size", "colour"]))
    (folder / "labels.csv").write_text(csv_text(ROWS[::-1], ["id", "y"]))
    command = f"replay rows.csv --labels labels.csv {NB}"
    call(f"{command} --to 220", folder)
    return resumed(command)


def delay(folder):
    call(f"replay - {NB} --delay 15", folder, json_lines(mixed_records(220)))
    return then_reading(folder, mixed_records(40, seed=3), "--delay 15")


def journal_of_csv(folder):
    """Raw bytes after a snapshot. Only the entries' bookmarks hold the header and the decimal comma."""
    command = f"run {NB} --output predictions.csv --rejects rejects.jsonl"
    lines = german_lines(240, 100)
    call(command, folder, "".join(lines[:101]))
    parts = [
        (lines[0] + "12,5;a\n" + "".join(lines[101:150]), 150),
        ("ragged;;row\n" + "".join(lines[150:200]), 201),
    ]
    killed(folder, command, parts)
    (folder / "next.csv").write_text("".join([lines[0], "12,5;a\n", *lines[200:]]))
    return resumed(f"{command} next.csv", ["predictions.csv", "rejects.jsonl"])


def journal_of_json(folder):
    """Raw bytes from the very start: the only snapshot is of an empty model."""
    stream = labels_sent_late(ROWS[:120], 5)
    killed(folder, f"run {NB} --label y", [(json_lines(stream[:90]), 90), (json_lines(stream[90:180]), 180)])
    return then_reading(folder, stream[180:])


def journal_of_batches(folder):
    """A file that is merged with live labels is journalled as batches, between the labels' raw bytes."""
    (folder / "rows.jsonl").write_text(
        json_lines({k: v for k, v in row.items() if k != "y"} for row in ROWS[:120])
    )
    (folder / "labels.csv").write_text(csv_text(ROWS[70:110], ["id", "y"]))
    command = f"replay rows.jsonl {NB} --label y --output predictions.jsonl"
    killed(folder, f"{command} --labels - --to 80", [("", 80), (csv_text(ROWS[:70], ["id", "y"]), 150)])
    return resumed(f"{command} --labels labels.csv", ["predictions.jsonl"])


def german_lines(count, telling):
    """`1.200` is 1200 only for a reader that remembers the decimal commas of the first few rows."""
    rows = plain_rows(count)
    for number, row in enumerate(rows):
        thousands = f"{row['size'] * 20:,}".replace(",", ".")
        row["size"] = thousands + ",5" * (number < telling)
    return csv_text(rows, ["size", "y"], ";").splitlines(keepends=True)


def half_read(folder, archives, output):
    command = f"replay {archives} {NB} --output {output} --rejects rejects.jsonl"
    call(f"{command} {PAST_A_BATCH}", folder)
    return resumed(command, [output, "rejects.jsonl"])


def half_read_csv(folder):
    """After a file that is finished, and with a refused record on each side of the stop."""
    lines = german_lines(LONG - 20, 3)
    lines[8200] = lines[8260] = "ragged;;row\n"
    (folder / "done.csv").write_text(csv_text(plain_rows(20), ["size", "y"]))
    (folder / "rows.csv").write_text("".join(lines))
    return half_read(folder, "done.csv rows.csv", "predictions.csv")


def half_read_gzip(folder):
    (folder / "rows.jsonl.gz").write_bytes(gzip.compress(json_lines(plain_rows(LONG)).encode(), mtime=0))
    return half_read(folder, "rows.jsonl.gz", "predictions.jsonl")


def half_read_arff(folder):
    header = "@relation rows\n@attribute size numeric\n@attribute kind {a,b}\n@data\n"
    rows = "".join(f"{row['size']},{row['y']}\n" for row in plain_rows(LONG))
    (folder / "rows.arff.zst").write_bytes(zstandard.compress((header + rows).encode()))
    return half_read(folder, "rows.arff.zst", "predictions.csv")


def half_read_parquet(folder):
    pl.DataFrame(plain_rows(LONG)).write_parquet(folder / "rows.parquet", row_group_size=5_000)
    return half_read(folder, "rows.parquet", "predictions.csv")


def half_scored(folder):
    """A job that does not learn keeps its own place in the file that the model has learned."""
    (folder / "rows.csv").write_text(csv_text(plain_rows(100), ["size", "y"]))
    call(f"replay rows.csv {NB}", folder)
    command = "replay rows.csv --state state --no-learn --positive b --output scores.csv"
    call(f"{command} --to 60", folder)
    return resumed(command, ["scores.csv"])


def python(kind, folder):
    call(f"python begin {kind}", folder, json_lines(ROWS[:200]))
    return {"commands": [f"python continue {kind} < labelled.jsonl", INSPECT], "outputs": []}


FOLDERS = {
    make.__name__.replace("_", "-"): make
    for make in (
        *(text, waiting_rows, deadlines, early_labels, delay),
        *(journal_of_csv, journal_of_json, journal_of_batches),
        *(half_read_csv, half_read_gzip, half_read_arff, half_read_parquet, half_scored),
    )
} | {f"python-{kind}": partial(python, kind) for kind in ("bool", "int", "pickle", "resaved")}


def events(first, stop, partition=0, labelled=True):
    """A script's step. Rows come a second apart, and the last message is one to refuse."""
    columns = ["id", "size", "colour", "note", *["y"] * labelled]
    records = [{name: row[name] for name in columns} for row in ROWS[first:stop]]
    time = 1000 * (START_SECONDS + first)
    return {"role": "events", "partition": partition, "time": time, "records": [*records, "[not JSON"]}


def labels(first, stop):
    records = [{"id": row["id"], "y": row["y"]} for row in ROWS[first:stop]]
    return {"role": "labels", "partition": 0, "time": 1000 * (START_SECONDS + stop), "records": records}


def kafka_jobs():
    """Each job's options, partitions, life before the upgrade and life after it."""
    one = {"events": 1, "predictions": 1, "rejects": 1, "state": 1}
    unlabelled = partial(events, labelled=False)
    return {
        # Two shards that had a backlog each would race to the rejects topic.
        "stopped": (
            "--shards 2",
            one | {"events": 2, "predictions": 2, "state": 2},
            ["start", events(0, 40), events(40, 80, 1), "stop"],
            [events(80, 100), "start", events(100, 120, 1), "stop"],
        ),
        # The only snapshot is of an empty model.
        "killed-at-once": (
            "",
            one,
            ["start", events(0, 30), events(30, 60), "kill"],
            [events(60, 90), "start", "stop"],
        ),
        # The new worker is killed too, perhaps with entries of its own after the old ones.
        "killed": (
            "--label y --label-wait 45s",
            one | {"events": 2, "predictions": 2, "labels": 1},
            [
                *("start", unlabelled(0, 40), labels(0, 30), "stop"),
                *("start", unlabelled(40, 60, 1), labels(35, 65), unlabelled(60, 80), "kill"),
            ],
            [unlabelled(80, 100, 1), "start", labels(65, 95), "kill", unlabelled(100, 120), "start", "stop"],
        ),
    }


def write_json(path, value):
    """A line for each record and each description."""

    def spelled(value, depth):
        flat = json.dumps(value)
        if (
            len(flat) < 400
            or not isinstance(value, dict | list)
            or "description" in value
            or "value" in value
        ):
            return flat
        if isinstance(value, list):
            brackets, items = "[]", [spelled(item, depth + 1) for item in value]
        else:
            brackets, items = "{}", [f"{json.dumps(k)}: {spelled(v, depth + 1)}" for k, v in value.items()]
        return brackets[0] + ",".join("\n" + " " * depth + item for item in items) + brackets[1]

    path.write_text(spelled(value, 1) + "\n")
    print(path.relative_to(HERE))


def freeze_folder(fixture, make, commit):
    with fixed_place() as folder:
        plan = make(folder)
        if not fixture.exists():
            # A job that ends writes its last save twice.
            for older in sorted(folder.rglob("snapshot-*"))[:-1]:
                older.unlink()
            shutil.copytree(folder, fixture)
    with fixed_place() as folder:
        recorded = carry_on(fixture, plan, folder)
    write_json(fixture.with_suffix(".json"), {"commit": commit, **plan, "recorded": recorded})


def freeze_topics(folder, commit):
    folder.mkdir(exist_ok=True)
    missing = {name: job for name, job in kafka_jobs().items() if not (folder / f"{name}.json").exists()}
    if not missing:
        return
    with contextlib.ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        broker = stack.enter_context(Broker(work / "broker", cluster_id=CLUSTER_ID))

        def start_worker(*arguments, **options):
            worker = Worker(work, *arguments, **options)
            stack.callback(worker.kill)
            return worker

        for name, (options, partitions, before, after) in missing.items():
            plan = {"commit": commit, "model": "nb", "group": f"{folder.parent.name}-{name}"}
            plan |= {"options": f"--window 150 {options}", "partitions": partitions, "script": after}
            job = Job(broker, plan, start_worker)
            job.play(before)
            messages = job.freeze()
            journalled = any(message["key"] == "journal" for message in messages)
            assert journalled == (before[-1] == "kill"), "it was saved before the kill"
            write_json(folder / f"{name}.json", {**plan, "messages": messages, "recorded": job.carry_on()})


def git(*arguments):
    return subprocess.run(["git", "-C", HERE.parents[1], *arguments], capture_output=True, check=True).stdout


def export(commit, folder):
    """Make child processes run the commit's code. Returns its state format and its models."""
    subprocess.run(["tar", "-x", "-C", folder], input=git("archive", commit, "streamnb"), check=True)
    os.environ["PYTHONPATH"] = folder
    # `python -c` looks in the working folder first.
    os.chdir(folder)
    program = (
        "from streamnb.storage import codec; from streamnb.models.registry import MODEL_NAMES;"
        "print(codec.__file__, codec.FORMAT, *MODEL_NAMES, sep='\\n')"
    )
    file, number, *models = subprocess.check_output(
        [sys.executable, "-c", program], cwd="/", text=True
    ).splitlines()
    assert Path(file).is_relative_to(folder), f"{file} is not the code of {commit}"
    return number, models


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", help="the release, as git names it")
    commit = git("rev-parse", "--short", parser.parse_args().commit).decode().strip()
    with tempfile.TemporaryDirectory() as code:
        number, models = export(commit, code)
        target = HERE / f"format-{number}"
        target.mkdir(exist_ok=True)
        for name, records in INPUTS.items():
            if not (target / name).exists():
                (target / name).write_text(json_lines(records))
        for name, make in (FOLDERS | {model: partial(model_state, model) for model in models}).items():
            if not (target / f"{name}.json").exists():
                freeze_folder(target / name, make, commit)
        freeze_topics(target / "kafka", commit)


if __name__ == "__main__":
    main()
