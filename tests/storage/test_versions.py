"""A layout changes only with its version, and other versions are migrated or refused."""

import shutil

import pytest

from streamnb.core.errors import StreamnbError
from streamnb.core.saved import SavedSection, Snapshot
from streamnb.storage import codec
from streamnb.storage.codec import decode_snapshot, encode_snapshot
from streamnb.storage.migrations import upgrades
from tests.engine.streams import answers, mixed_records, new_engine, resumed
from tests.storage.layouts import declared_layouts, recorded_layouts
from tests.support import json_lines, run_command


def test_a_changed_layout_has_a_new_version():
    recorded = recorded_layouts()
    for name, layout in declared_layouts().items():
        assert name in recorded, "record the new version with `python -m tests.storage.layouts`"
        assert layout == recorded[name], f"raise the version of {name}, and add a step to the migrations"


def test_each_earlier_version_has_a_step():
    earlier = {tuple(name.split()) for name in recorded_layouts().keys() - declared_layouts().keys()}
    assert {(name, int(version)) for name, version in earlier} <= upgrades.STEPS.keys()


def test_steps_bring_a_section_up_to_date(monkeypatch):
    def add_counter(fields, sections):
        fields["stray"] = 0

    def split_off(fields, sections):
        sections["clock"] = SavedSection(1, {"stray": fields.pop("stray")})

    monkeypatch.setattr(upgrades, "STEPS", {("counts", 1): add_counter, ("counts", 2): split_off})
    for saved, stray in (SavedSection(1, {"rows": 7}), 0), (SavedSection(2, {"rows": 7, "stray": 3}), 3):
        sections = decode_snapshot(encode_snapshot(Snapshot({"counts": saved}))).sections
        assert sections == {"counts": (3, {"rows": 7}), "clock": (1, {"stray": stray})}


def test_a_network_of_another_width_is_refused_before_a_kernel_runs():
    engine = new_engine("blend")
    answers(engine, mixed_records(50))
    network = engine.learner.model.network
    network.incoming, network.outgoing = network.incoming[:, :32].copy(), network.outgoing[:, :32].copy()
    with pytest.raises(StreamnbError, match=r"'blend.network' has incoming as float32\[2049, 32\]"):
        resumed(engine)


@pytest.fixture(scope="module")
def finished_job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    options = "--model", "nb", "--state", "state", "--output", "out.jsonl"
    run_command("run", *options, stdin=json_lines(mixed_records(20)), cwd=folder).check_returncode()
    return folder


@pytest.mark.parametrize(
    ("file_format", "section", "version", "told"),
    [
        (codec.FORMAT + 1, "window", 1, f"it has format {codec.FORMAT + 1}"),
        (codec.FORMAT, "window", 99, "(9.0): its section 'window' has version 99"),
        (codec.FORMAT, "settings", 99, "(9.0): its section 'settings' has version 99"),
        (codec.FORMAT, "daemon.progress", 99, "(9.0): its section 'daemon.progress' has version 99"),
        (codec.FORMAT, "unheard of", 1, "(9.0): it has a section 'unheard of'"),
        (codec.FORMAT, "daemon.unheard of", 1, "(9.0): it has a section 'daemon.unheard of'"),
    ],
)
def test_a_newer_state_is_refused_by_name_and_left_alone(
    finished_job, tmp_path, monkeypatch, file_format, section, version, told
):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    shutil.copytree(finished_job, tmp_path, dirs_exist_ok=True)
    # The save before it stays readable, and must not be taken in its place.
    newest = max(tmp_path.glob("state/snapshot-*"))
    snapshot = decode_snapshot(newest.read_bytes())
    snapshot.sections[section] = SavedSection(version, {})
    monkeypatch.setattr(codec, "FORMAT", file_format)
    monkeypatch.setattr(codec, "VERSION", "9.0")
    newest.write_bytes(encode_snapshot(snapshot))
    before = files()
    for command in ("run", "--state", "state", "--output", "out.jsonl"), ("inspect", "state"):
        done = run_command(*command, stdin=json_lines(mixed_records(5)), cwd=tmp_path)
        assert (done.returncode, done.stdout) == (1, "")
        assert "newer streamnb" in done.stderr
        assert told in done.stderr
    assert files() == before
