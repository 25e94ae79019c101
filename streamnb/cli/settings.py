"""The settings that several commands share. A field is at once a flag, a variable and a key of the file."""

import contextlib
import json
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WrapValidator

if TYPE_CHECKING:
    from streamnb.engine.config import EngineConfig


@dataclass(frozen=True)
class Flag:
    """How a field appears on the command line."""

    metavar: str | None = None
    group: str = ""
    positional: bool = False
    commas: bool = False  # `a,b` is two items of a list


def option(description: str, flag: Flag, default: Any = None, **constraints: Any) -> Any:
    """Declare a setting. A list can be repeated, a bool is a switch, and a default of `...` is required."""
    field = Field(default, description=description, **constraints)
    field.metadata.append(flag)
    return field


def parameter_value(value: Any) -> Any:
    """A model parameter that was given as text, as the number or boolean that it spells, if any."""
    if not isinstance(value, int | float | str):
        raise ValueError("should be a number, a boolean or text")
    if isinstance(value, str):
        for parse in (int, float, {"true": True, "false": False}.__getitem__):
            with contextlib.suppress(ValueError, KeyError):
                return parse(value.lower())
    return value


def _not_boolean(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("should be a number")
    return value


def _not_blank(text: str) -> str:
    if not text.strip():
        raise ValueError("should have a value")
    return text


def _or_none(value: Any, check: Callable[[Any], Any]) -> Any:
    return "none" if str(value).lower() == "none" else check(value)


def _bytes(value: Any) -> Any:
    if not isinstance(value, str):
        return _not_boolean(value)
    match = re.fullmatch(r"(\d+(?:\.\d+)?) *(?:([kmgt])(i)?)?(b)?", value.strip().lower())
    if match is None:
        raise ValueError("should be a size such as 500MB or 20GiB")
    # A bare G is what `df -h` prints.
    base = 1000 if match[4] and not match[3] else 1024
    return int(float(match[1]) * base ** " kmgt".index(match[2] or " "))


# In TOML, a class such as true is no string, and one column needs no brackets.
ClassName = Annotated[str, BeforeValidator(lambda v: json.dumps(v) if isinstance(v, bool) else v)]
OneOrMore = BeforeValidator(lambda value: value if isinstance(value, list) else [value])
Names = Annotated[list[str], OneOrMore]
Name = Annotated[str, AfterValidator(_not_blank)]
Count = Annotated[int, BeforeValidator(_not_boolean), Field(lt=1 << 31)]
Size = Annotated[int, BeforeValidator(_bytes), Field(ge=0, lt=1 << 60)]
Seed = Annotated[int, Field(ge=0, lt=1 << 63)]
Threshold = Annotated[float, Field(ge=0, le=1), WrapValidator(_or_none)]
# No shell expands a ~ in a file, or in --state=~/model.
Place = Annotated[Name, AfterValidator(os.path.expanduser)]

COLUMNS, MODEL, LATE_LABELS, GENERAL = "columns", "model", "late labels", "general"
_COLUMN = Flag("COLUMN", COLUMNS)
_COLUMN_LIST = Flag("COLUMNS", COLUMNS, commas=True)


class Settings(BaseModel):
    # Building a validator takes time, and only the command that is called needs one.
    model_config = ConfigDict(
        frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False, defer_build=True
    )

    config: Place | None = option("a TOML file of settings", Flag("FILE", GENERAL))
    log_format: Literal["text", "json"] = option("text or json", Flag("FORMAT", GENERAL), "text")
    log_level: Literal["debug", "info", "warning", "error"] = option(
        "debug, info, warning or error", Flag("LEVEL", GENERAL), "info"
    )

    @classmethod
    def command(cls) -> str:
        return cls.__name__.removesuffix("Settings").lower()


class LearningSettings(Settings):
    label: Name | None = option(
        "the class column (default: the one named label, class, target or y)", _COLUMN
    )
    id: Name | None = option(
        "echoed in predictions, and joins late labels; `none` numbers the rows (default: the column id)",
        _COLUMN,
    )
    time: Name | None = option("event time, for durations and pacing; never a feature", _COLUMN)
    ignore: Names = option("leave these out; separate them by commas, or repeat the flag", _COLUMN_LIST, [])
    categorical: Names = option("treat these as codes, even if they look like numbers", _COLUMN_LIST, [])
    text: Names = option("treat these as free text", _COLUMN_LIST, [])

    window: Count | None = option("labelled rows to keep (default: tuned per model)", Flag("N", MODEL), ge=1)
    positive: ClassName | None = option(
        "the class that you are looking for; '' turns a saved one off", Flag("CLASS", MODEL)
    )
    threshold: Threshold | None = option(
        "predict the --positive class when its probability reaches P; `none` turns a saved one off",
        Flag("P", MODEL),
    )
    void_label: ClassName | None = option(
        "a label that ends a row's wait and teaches nothing", Flag("VALUE", LATE_LABELS)
    )
    seed: Seed | None = option("the random seed (default: 0)", Flag("N", MODEL))
    binning: Literal["quantile", "mdl"] | None = option(
        "how numbers are cut into bins: quantile or mdl", Flag("METHOD", MODEL)
    )
    parameters: dict[str, Annotated[bool | int | float | str, BeforeValidator(parameter_value)]] = {}

    def engine_config(self, model: str | None, **more: Any) -> "EngineConfig":
        """Every setting that `EngineConfig` has a field for. `more` adds to them, or overrides them."""
        from streamnb.engine.config import EngineConfig

        shared: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in self
            if name in EngineConfig.__dataclass_fields__
        }
        shared.update(more, model=model)
        return EngineConfig(**shared)
