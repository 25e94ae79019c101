import socket
from unittest.mock import Mock

import pytest

from streamnb.cli import listen, main, run
from streamnb.cli.model_text import model_text
from streamnb.cli.terminal import plain, table
from streamnb.models.registry import MODEL_NAMES
from tests.deploy.support import ROOT
from tests.engine.streams import new_engine


@pytest.fixture
def restore_process(monkeypatch):
    """`main` sets the process up as its own."""
    monkeypatch.setattr(main, "gc", Mock())
    monkeypatch.setattr(main.signal, "signal", Mock())


@pytest.mark.usefixtures("restore_process")
@pytest.mark.parametrize(
    ("error", "message"),
    [
        (KeyError("k"), "internal error, KeyError: 'k'; --log-level debug shows where"),
        (ExceptionGroup("tasks", [OSError(28, "No space left on device", "out.csv")]), "out.csv: No space"),
        (MemoryError(), "out of memory"),
    ],
)
def test_a_traceback_is_shown_only_on_request(monkeypatch, capsys, error, message):
    def fail(_):
        raise error

    monkeypatch.setattr(run, "execute", fail)
    assert main.main(["run"]) == 1
    [line] = capsys.readouterr().err.splitlines()
    assert line.startswith(f"streamnb: error: {message}")
    assert main.main(["run", "--log-level", "debug"]) == 1
    assert "Traceback" in capsys.readouterr().err


def test_a_second_worker_goes_on_without_the_default_port(monkeypatch, caplog):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setattr(listen, "KAFKA_DEFAULT", f"127.0.0.1:{taken.getsockname()[1]}")
        assert listen.open_listener(None, kafka_daemon=True) is None
    assert "the port is in use" in caplog.text
    assert listen.open_listener(None, kafka_daemon=False) is None
    assert listen.open_listener("off", kafka_daemon=True) is None
    with listen.open_listener(None, kafka_daemon=True) as listener:
        assert listen.KAFKA_DEFAULT.endswith(f":{listener.getsockname()[1]}")


def test_a_port_alone_is_on_loopback():
    with listen.open_listener("0", kafka_daemon=False) as listener:
        assert listener.getsockname()[0] == "127.0.0.1"


def test_plain_spells_out_controls_and_keeps_every_script():
    assert plain("a\x1b[2J\n\x9b\u202e\udcff") == r"a\x1b[2J\n\x9b\u202e\udcff"
    assert plain("垃圾　邮件 é 🙂") == "垃圾　邮件 é 🙂"


def test_tables_align_wide_characters():
    assert table([["垃圾", "1"], ["a\n", "100"]], "<>") == ["垃圾    1", "a\\n   100"]


def test_help_names_every_model():
    words = run.RunSettings.model_fields["model"].description.replace(",", "").split()
    assert set(words) - {"or", "(default:", "blend)"} == set(MODEL_NAMES)


@pytest.mark.parametrize("command", ["run", "replay", "inspect", "demo"])
def test_the_manual_has_every_option(command, capsys, restore_process):
    with pytest.raises(SystemExit):
        main.main([command, "--help"])
    flags = {line.split()[0] for line in capsys.readouterr().out.splitlines() if line.startswith("  --")}
    page = (ROOT / "docs" / "command-line.md").read_text()
    assert flags
    assert [flag for flag in flags if f"`{flag}" not in page] == []


def test_alternatives_in_a_pattern_are_bracketed():
    pattern = {"class": "a", "support": 1, "growth_rate": 2, "conditions": ["x < 1 or x > 2", "z = 3"]}
    assert "(x < 1 or x > 2) and z = 3" in model_text(new_engine().describe() | {"patterns": [pattern]})
