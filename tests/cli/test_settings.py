import pytest

from streamnb.cli.main import COMMANDS, settings_class
from streamnb.cli.sources import load_settings
from streamnb.core.errors import UsageError


@pytest.fixture
def load(tmp_path):
    def load(*arguments, command="run", env=None, toml=None):
        if toml is not None:
            (tmp_path / "s.toml").write_bytes(toml if isinstance(toml, bytes) else toml.encode())
            arguments = (*arguments, "--config", str(tmp_path / "s.toml"))
        others = map(settings_class, COMMANDS)
        return load_settings(command, settings_class(command), arguments, env or {}, others)

    return load


def test_flags_override_variables_which_override_the_file(load):
    settings = load(
        "--label=flag",
        env={"STREAMNB_LABEL": "variable", "STREAMNB_ID": "variable", "STREAMNB_TIME": ""},
        toml='label = "file"\nid = "file"\ntime = "file"\nexplain = true',
    )
    assert (settings.label, settings.id, settings.time, settings.explain) == (
        "flag",
        "variable",
        "file",
        True,
    )


def test_a_variable_can_name_the_file(load, tmp_path):
    (tmp_path / "named.toml").write_text("window = 7")
    assert load(env={"STREAMNB_CONFIG": str(tmp_path / "named.toml")}).window == 7


def test_unset_options_are_left_for_the_saved_state(load):
    engine = load().job(["-"]).engine
    assert (engine.model, engine.label, engine.window, engine.seed) == (None, None, None, None)


def test_every_option_reaches_the_job(load):
    flags = (
        "a.csv --label y --id key --time at --ignore i --categorical c --text t --window 9 --positive -1 "
        "--threshold 0.2 --seed 4 --model nb --no-learn --output o.csv --explain --rejects r.jsonl --state s "
        "--labels l.csv --label-wait 30d --default-label 0 --group g --shards 2 --skip-gap --delay 5 b.csv"
    )
    settings = load(*flags.split(), command="replay")
    job = settings.job(settings.archives)
    assert (job.sources, job.output, job.labels, job.rejects) == (
        ("a.csv", "b.csv"),
        "o.csv",
        "l.csv",
        "r.jsonl",
    )
    assert (job.state.name, job.group, job.shards, job.skip_gap) == ("s", "g", 2, True)
    expected = {
        "label": "y",
        "id": "key",
        "time": "at",
        "ignore": ("i",),
        "categorical": ("c",),
        "text": ("t",),
        "window": 9,
        "positive": "-1",
        "threshold": 0.2,
        "seed": 4,
        "model": "nb",
        "learn": False,
        "explain": True,
        "label_source": True,
        "label_wait": "30d",
        "default_label": "0",
        "delay": 5,
    }
    assert {name: getattr(job.engine, name) for name in expected} == expected


def test_lists_of_columns(load):
    assert load("--ignore", "a, b", "--ignore", '"c,d"').ignore == ["a", "b", "c,d"]
    assert load(env={"STREAMNB_IGNORE": "a,b"}).ignore == ["a", "b"]
    assert load(toml='ignore = ["a,b", 7]').ignore == ["a,b", "7"]
    assert load(toml='ignore = "a,b"').ignore == ["a", "b"]


def test_a_file_as_people_write_it(load):
    settings = load(
        toml="\ufefflabel-wait = 500\r\npositive = true\r\ndefault_label = 0\r\nstate = '~/m'\r\n"
    )
    assert (settings.label_wait, settings.positive, settings.default_label) == ("500", "true", "0")
    assert not settings.state.startswith("~")


def test_sections_merge_the_file_and_the_environment(load):
    settings = load(
        env={"STREAMNB_KAFKA_SASL_PASSWORD": "hunter2", "STREAMNB_PARAMETERS_B": "2"},
        toml="[kafka]\nsasl_username = 'me'\n[parameters]\na = 0.5\nb = 1",
    )
    assert (settings.kafka.sasl_username, settings.kafka.sasl_password) == ("me", "hunter2")
    assert {name: float(value) for name, value in settings.parameters.items()} == {"a": 0.5, "b": 2}
    assert "hunter2" not in repr(settings)


def test_one_file_serves_every_command(load):
    toml = 'source = "rows.csv"\ndelay = 3\nfrom = 10\nstate = "model"'
    assert load(toml=toml).source == "rows.csv"
    assert load("a.csv", command="replay", toml=toml).start == "10"
    assert load("a.csv", command="replay", toml="to = 2024-05-01").stop == "2024-05-01"
    assert not hasattr(load(command="demo", toml=toml), "state")


def test_variables_that_kubernetes_injects_are_passed_over(load):
    links = {
        "STREAMNB_SERVICE_HOST": "192.0.2.1",
        "STREAMNB_SERVICE_PORT_METRICS": "9464",
        "STREAMNB_PORT": "tcp://192.0.2.1:9464",
        "STREAMNB_PORT_9464_TCP_PROTO": "tcp",
        "STREAMNB_KAFKA_SERVICE_PORT": "9092",
    }
    assert load(env=links) == load()


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (["--lable", "y"], {}, r"unknown option --lable \(did you mean --label\?\)"),
        (["--delay", "3"], {}, r"unknown option --delay \(it is for replay and evaluate\)"),
        (["a.csv", "b.csv"], {}, "unexpected argument b.csv"),
        (["--label"], {}, "--label: expected one argument"),
        (["--window", "many"], {}, "--window should be a valid integer, not 'many'"),
        (["--window", "0"], {}, "--window should be greater than or equal to 1"),
        (["--threshold", "nan"], {}, "--threshold should be"),
        (["--state", ""], {}, "--state should have a value"),
        (["--listen", "here"], {}, "--listen should be HOST:PORT"),
        (["--listen", "127.0.0.1:70000"], {}, "--listen should be HOST:PORT"),
        (["--config", "absent.toml"], {}, "cannot read the configuration file absent.toml"),
        ([], {"command": "replay"}, "ARCHIVE is missing"),
        ([], {"env": {"STREAMNB_PORT": "80"}}, "unknown setting STREAMNB_PORT.*LISTEN"),
        ([], {"env": {"STREAMNB_WINDOWS": "8"}}, r"did you mean STREAMNB_WINDOW\?"),
        ([], {"env": {"STREAMNB_EXPLAIN": "perhaps"}}, "STREAMNB_EXPLAIN should be a valid boolean"),
        ([], {"toml": "windw = 3"}, r"unknown setting windw in .*s.toml \(did you mean window\?\).* label,"),
        ([], {"toml": "[kafka]\nuser = 'me'"}, "the choices are kafka.sasl_mechanism, kafka.sasl_password"),
        ([], {"toml": "[kafka]\nsasl_username = 'me'"}, "^SASL needs both"),
        ([], {"toml": "[parameters]\nbins = [1]"}, "parameters.bins in .* should be a number"),
        ([], {"toml": "window = true"}, "window in .*s.toml should be"),
        ([], {"toml": "window = "}, "not valid TOML.*line 1|end of document"),
        ([], {"toml": "label = 'é'".encode("utf-16")}, "not UTF-8"),
    ],
)
def test_a_wrong_setting_is_named_as_it_was_spelled(load, arguments, options, message):
    with pytest.raises(UsageError, match=message):
        load(*arguments, **options)


@pytest.mark.parametrize("line", ["sasl_password = ['hunter2']", "sasl_pasword = 'hunter2'", "x = hunter2"])
def test_errors_never_repeat_a_password(load, line):
    with pytest.raises(UsageError) as raised:
        load(toml=f"[kafka]\n{line}")
    assert "hunter2" not in str(raised.value)
