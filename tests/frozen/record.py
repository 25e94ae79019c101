"""Records a state of every model, and what it goes on to predict: `python -m tests.frozen.record`.

Run it once for each released state format. The folders of earlier formats stay as they are, for ever.
"""

import json
import shutil
import tempfile
from pathlib import Path

from streamnb.models.registry import MODEL_NAMES
from streamnb.storage.codec import FORMAT
from tests.engine.streams import labels_sent_late, mixed_records, with_ids
from tests.support import json_lines, run_command


def predictions(state, records):
    done = run_command("run", "--state", state, stdin=records)
    assert done.returncode == 0, done.stderr
    return done.stdout


def main():
    folder = Path(__file__).parent / f"format-{FORMAT}"
    folder.mkdir()
    records = labels_sent_late(with_ids(mixed_records(620)), 10)
    learned, following = json_lines(records[:-40]), json_lines(records[-40:])
    (folder / "following.jsonl").write_text(following)
    for model in MODEL_NAMES:
        with tempfile.TemporaryDirectory() as state:
            options = "--model", model, "--label", "y", "--window", 400, "--state", state
            run_command("run", *options, stdin=learned).check_returncode()
            (folder / model).mkdir()
            shutil.copy(max(Path(state).glob("snapshot-*")), folder / model)
            lines = map(json.loads, predictions(state, following).splitlines())
            recorded = {line["id"]: line["probabilities"] for line in lines}
            (folder / f"{model}.json").write_text(json.dumps(recorded) + "\n")


if __name__ == "__main__":
    main()
