import os
import threading

import pytest

from streamnb.core.errors import StreamnbError, UsageError
from streamnb.core.saved import SavedSection, Snapshot
from streamnb.storage.codec import encode_snapshot
from streamnb.storage.folder import StateFolder, last_save
from streamnb.storage.journal import Entry


def save(folder, rows):
    folder.write(folder.next_number(), encode_snapshot(Snapshot({"job": SavedSection(1, {"rows": rows})})))


def note(folder, row):
    folder.journal(Entry({"row": row}, b"payload"))


def recovered(path):
    with last_save(path) as found:
        return found.snapshot.sections["job"].fields["rows"], [
            entry.notes["row"] for entry in found.entries()
        ]


@pytest.fixture
def three_saves(tmp_path):
    with StateFolder(tmp_path) as folder:
        for rows in (0, 2, 4):
            save(folder, rows)
            note(folder, rows)
            note(folder, rows + 1)
    return tmp_path


def cut(path, length):
    path.write_bytes(path.read_bytes()[:length])


def test_the_last_two_saves_are_kept_with_their_journals(three_saves):
    assert sorted(os.listdir(three_saves)) == [
        f"{kind}-000000000{number}" for kind in ("journal", "snapshot") for number in (2, 3)
    ]
    assert recovered(three_saves) == (4, [4, 5])


def test_a_damaged_snapshot_is_made_good_by_the_one_before(three_saves, caplog):
    cut(three_saves / "snapshot-0000000003", 30)
    assert recovered(three_saves) == (2, [2, 3, 4, 5])
    assert "snapshot-0000000003 is damaged" in caplog.text


def test_a_kill_during_a_save_loses_nothing(three_saves):
    with StateFolder(three_saves) as folder:
        folder.next_number()
        note(folder, 6)
        (three_saves / "saving.tmp").write_bytes(b"stream")
    assert recovered(three_saves) == (4, [4, 5, 6])


@pytest.mark.parametrize("harm", [lambda path: cut(path, 0), os.unlink])
def test_with_no_good_snapshot_the_folder_is_refused(three_saves, harm):
    for path in three_saves.glob("snapshot-*"):
        harm(path)
    with pytest.raises(StreamnbError, match="move it away to start afresh"):
        recovered(three_saves)


def test_an_entry_cut_short_is_dropped_quietly(three_saves, caplog):
    journal = three_saves / "journal-0000000003"
    size = journal.stat().st_size
    for length in reversed(range(size)):
        cut(journal, length)
        assert recovered(three_saves) == (4, [4] if length >= size // 2 else [])
    assert not caplog.text


@pytest.mark.parametrize("at", [2, 12, 20, 30, 38])
def test_a_damaged_entry_ends_the_journal_with_a_warning(three_saves, caplog, at):
    journal = three_saves / "journal-0000000003"
    data = bytearray(journal.read_bytes())
    data[len(data) // 2 + at] ^= 1
    journal.write_bytes(data)
    assert recovered(three_saves) == (4, [4])
    assert "journal-0000000003 is damaged" in caplog.text


def test_one_holder_at_a_time(tmp_path):
    with StateFolder(tmp_path), pytest.raises(StreamnbError, match="another process"):
        StateFolder(tmp_path)
    with StateFolder(tmp_path), last_save(tmp_path) as found:
        assert found is None


def test_a_file_is_no_state_folder(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(UsageError, match="not a folder"):
        StateFolder(tmp_path / "file")


def test_a_reader_always_finds_a_whole_save_beside_a_writer(tmp_path):
    with StateFolder(tmp_path) as folder:
        save(folder, 0)

        def keep_saving():
            for rows in range(1, 100):
                note(folder, rows - 1)
                save(folder, rows)

        writer = threading.Thread(target=keep_saving)
        writer.start()
        while writer.is_alive():
            rows, journalled = recovered(tmp_path)
            assert journalled == list(range(rows, rows + len(journalled)))
    assert recovered(tmp_path) == (99, [])
