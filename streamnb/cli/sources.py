"""Fills a settings model from flags, which override STREAMNB_* variables, which override the TOML file."""

import argparse
import csv
import dataclasses
import datetime
import inspect
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar, get_origin

from pydantic import ValidationError
from pydantic.fields import FieldInfo

from streamnb.cli.logs import configure_logging
from streamnb.cli.parser import Parser, suggestion
from streamnb.cli.settings import Flag, Settings
from streamnb.core.errors import UsageError

PREFIX = "STREAMNB_"
# Kubernetes tells every pod about each Service, so one named streamnb brings STREAMNB_SERVICE_HOST and more.
_SERVICE_LINK = re.compile(r"\w+_(SERVICE_(HOST|PORT\w*)=|PORT=(tcp|udp|sctp)://|PORT_\d+_(TCP|UDP|SCTP))")

SomeSettings = TypeVar("SomeSettings", bound=Settings)
Fields = dict[str, FieldInfo]


class _Entry(NamedTuple):
    """One value, and how the user spelled its name."""

    key: str
    value: Any
    origin: str


def load_settings(
    command: str,
    model: type[SomeSettings],
    arguments: Sequence[str],
    environment: Mapping[str, str],
    other_models: Iterable[type[Settings]] = (),
) -> SomeSettings:
    """One file or environment serves all commands, so keys that only `other_models` have are passed over."""
    fields = _fields(model)
    variables = list(_from_environment(environment, fields))
    configure_logging(environment.get(f"{PREFIX}LOG_FORMAT", "text"))
    given = [*variables, *_from_flags(command, model, arguments, other_models)]
    chosen = {entry.key: entry for entry in given}
    if "config" in chosen:
        chosen = {entry.key: entry for entry in _from_file(chosen["config"].value, fields)} | chosen
    if "log_format" in chosen:
        configure_logging(chosen["log_format"].value)

    foreign = [entry for entry in chosen.values() if not _is_known(entry.key, fields)]
    if foreign:
        _refuse_unknown(foreign, [fields, *map(_fields, other_models)])
    values: dict[str, Any] = {}
    for entry in chosen.values():
        if entry not in foreign:
            section, _, name = entry.key.rpartition(".")
            (values.setdefault(section, {}) if section else values)[name] = entry.value
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise UsageError(_explain(error, chosen, fields)) from None


def _fields(model: type[Settings]) -> Fields:
    return {field.alias or name: field for name, field in model.model_fields.items()}


def _flag(field: FieldInfo) -> Flag:
    return next((item for item in field.metadata if isinstance(item, Flag)), Flag())


def _is_list(field: FieldInfo) -> bool:
    return get_origin(field.annotation) is list


def _keys(fields: Fields) -> Iterator[str]:
    """A section's keys are `section.key`, or `section.*` if the choice is someone else's to check."""
    for name, field in fields.items():
        if dataclasses.is_dataclass(field.annotation):
            yield from (f"{name}.{member.name}" for member in dataclasses.fields(field.annotation))
        else:
            yield f"{name}.*" if get_origin(field.annotation) is dict else name


def _is_known(key: str, fields: Fields) -> bool:
    return not {key, re.sub(r"\..*", ".*", key)}.isdisjoint(_keys(fields))


def _items(field: FieldInfo, texts: list[str]) -> list[str]:
    if not _flag(field).commas:
        return texts
    rows = csv.reader([text.replace("\n", " ") for text in texts], skipinitialspace=True)
    return [item for row in rows for item in row if item]


def _entry(key: str, value: Any, origin: str, fields: Fields) -> _Entry:
    """Text where a list is wanted, and TOML's own dates, are read as the flag would read them."""
    if isinstance(value, datetime.date):
        value = value.isoformat()
    if isinstance(value, str) and key in fields and _is_list(fields[key]):
        value = _items(fields[key], [value])
    return _Entry(key, value, origin)


def _from_flags(
    command: str, model: type[Settings], arguments: Sequence[str], other_models: Iterable[type[Settings]]
) -> Iterator[_Entry]:
    fields = _fields(model)
    parser, spellings = _parser(command, model)
    parsed, unknown = parser.parse_known_intermixed_args(arguments)
    if unknown:
        wrong = unknown[0].partition("=")[0]
        what = "unknown option" if wrong.startswith("-") and wrong != "-" else "unexpected argument"
        hint = suggestion(wrong, spellings.values())
        key = wrong.removeprefix("--").replace("-", "_")
        owners = [other.command() for other in other_models if key in _fields(other) and key not in fields]
        if owners and wrong.startswith("--"):
            hint = f" (it is for {' and '.join(owners)})"
        parser.error(f"{what} {wrong}{hint}; `streamnb {command} --help` lists the options")
    for key, value in vars(parsed).items():
        if value not in (None, []):
            yield _Entry(key, _items(fields[key], value) if _is_list(fields[key]) else value, spellings[key])


def _parser(command: str, model: type[Settings]) -> tuple[Parser, dict[str, str]]:
    parser = Parser(
        prog=f"streamnb {command}",
        description=inspect.getdoc(model),
        epilog=f"Each option is also a variable, such as {PREFIX}LOG_FORMAT, and a --config key.",
    )
    usage = "%(prog)s [options]"
    groups: dict[str, Any] = {"": parser}
    spellings = {}
    fields = _fields(model)
    for key, field in fields.items():
        if key not in _keys(fields):  # sections have no flags: secrets would show in the process list
            continue
        flag = _flag(field)
        metavar = flag.metavar or key.upper()
        options: dict[str, Any] = {"help": _help(field), "metavar": metavar, "default": None}
        if flag.positional:
            spellings[key] = metavar
            shown = f"{metavar}..." if _is_list(field) else metavar
            usage += f" {shown}" if field.is_required() else f" [{shown}]"
            parser.add_argument(key, nargs="*" if _is_list(field) else "?", **options)
            continue
        if field.annotation is bool:
            options = {"help": _help(field), "default": None, "action": "store_true"}
        elif _is_list(field):
            options["action"] = "append"
        if flag.group not in groups:
            groups[flag.group] = parser.add_argument_group(flag.group)
        spellings[key] = "--" + key.replace("_", "-")
        groups[flag.group].add_argument(spellings[key], dest=key, **options)
    parser.usage = usage
    return parser, spellings


def _help(field: FieldInfo) -> str:
    text = field.description or argparse.SUPPRESS
    if type(field.default) in (str, int, float):
        text += f" (default: {field.default})"
    return text.replace("%", "%%")


def _from_environment(environment: Mapping[str, str], fields: Fields) -> Iterator[_Entry]:
    for variable, text in environment.items():
        if variable.startswith(PREFIX) and text and not _SERVICE_LINK.match(f"{variable}={text}"):
            key = re.sub(r"^(kafka|parameters)_+", r"\1.", variable.removeprefix(PREFIX).lower())
            yield _entry(key, text, variable, fields)


def _from_file(path: str, fields: Fields) -> Iterator[_Entry]:
    import tomllib

    try:
        document = tomllib.loads(Path(path).expanduser().read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read the configuration file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8: save it in that encoding") from None
    except tomllib.TOMLDecodeError as error:
        raise UsageError(f"{path} is not valid TOML: {error}") from None
    for name, value in document.items():
        members = {f"{name}.{k}": v for k, v in value.items()} if isinstance(value, dict) else {name: value}
        for key, member in members.items():
            yield _entry(key.replace("-", "_"), member, f"{key} in {path}", fields)


def _refuse_unknown(entries: list[_Entry], commands: list[Fields]) -> None:
    for entry in entries:
        if any(_is_known(entry.key, fields) for fields in commands):
            continue
        keys = sorted({key for fields in commands for key in _keys(fields)})
        section = entry.key.partition(".")[0]
        choices = [key for key in keys if key.startswith(f"{section}.")] or keys
        hint = suggestion(entry.key, choices)
        if entry.origin.startswith(PREFIX):
            choices = [key.upper().replace(".", "_") for key in choices]
            hint = suggestion(entry.origin, [PREFIX + key for key in choices])
        raise UsageError(f"unknown setting {entry.origin}{hint}; the choices are {', '.join(choices)}")


def _explain(error: ValidationError, chosen: dict[str, _Entry], fields: Fields) -> str:
    problem = error.errors()[0]
    path = [str(part) for part in problem["loc"]]
    if problem["type"] == "missing":
        field = fields[path[0]]
        return f"{_flag(field).metavar or path[0]} is missing: {field.description}"
    message = problem["msg"].removeprefix("Value error, ").removeprefix("Input ").partition(", unable to")[0]
    entry = chosen.get(".".join(path[:2])) or chosen.get("".join(path[:1]))
    if entry is None:
        return message
    shown = "" if "password" in entry.key else f", not {entry.value!r}"
    return f"{entry.origin} {message}{shown}"
