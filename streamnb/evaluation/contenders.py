"""What is compared: each model, under each combination of the swept values."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from streamnb.core.errors import UsageError
from streamnb.engine.config import EngineConfig
from streamnb.engine.engine import Engine
from streamnb.models.base import ModelOptions, Parameter
from streamnb.models.registry import create_model
from streamnb.models.window_model import WindowModel

# Settings that can be swept as if they were a parameter of every model.
SWEPT_SETTINGS = ("window", "binning", "seed", "threshold")


@dataclass(frozen=True)
class Contender:
    """A model or a baseline, and the swept values that tell it from its siblings."""

    model: str
    swept: tuple[tuple[str, Parameter], ...] = ()

    def __str__(self) -> str:
        return " ".join([self.model, *(f"{key}={value}" for key, value in self.swept)])


MAJORITY, NO_CHANGE = BASELINES = Contender("majority"), Contender("no-change")


def configure(
    base: EngineConfig, models: Sequence[str], sweeps: Mapping[str, Sequence[Parameter]]
) -> dict[Contender, EngineConfig]:
    """A parameter goes to the models that have it. One that none of them has is a wrong call."""
    known = {name: _parameter_names(name) for name in models if Contender(name) not in BASELINES}
    if not known:
        raise UsageError("the baselines always appear: give --model a model to compare with them")
    choices = set().union(*known.values())
    for key in (*base.parameters, *(key for key in sweeps if key not in SWEPT_SETTINGS)):
        if key not in choices:
            listed = ", ".join([*sorted(choices), *(SWEPT_SETTINGS if key in sweeps else ())])
            raise UsageError(f"unknown parameter {key!r} for {', '.join(known)}; choose from: {listed}")
    configs = dict(pair for name, own in known.items() for pair in _variants(base, name, own, sweeps))
    for config in configs.values():
        Engine(config)  # a wrong value is told now, not after the other runs
    return configs


def _parameter_names(name: str) -> set[str]:
    model = create_model(name, ModelOptions())
    if not model.supervised:
        raise UsageError(f"{name} predicts groups of its own, not labels, so it has no accuracy to compare")
    return set(model.parameter_ranges if isinstance(model, WindowModel) else ())


def _variants(
    base: EngineConfig, model: str, own: set[str], sweeps: Mapping[str, Sequence[Parameter]]
) -> Iterator[tuple[Contender, EngineConfig]]:
    keys = [key for key in sweeps if key in own or key in SWEPT_SETTINGS]
    for values in itertools.product(*(sweeps[key] for key in keys)):
        swept = dict(zip(keys, values, strict=True))
        parameters = {key: value for key, value in (base.parameters | swept).items() if key in own}
        settings = {key: value for key, value in swept.items() if key not in own}
        config = dataclasses.replace(base, model=model, parameters=parameters, **settings)  # type: ignore[arg-type]
        yield Contender(model, tuple(swept.items())), config
