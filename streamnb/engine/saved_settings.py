"""Which settings a saved state carries, and which of them a later run may change."""

import dataclasses
from typing import Any

from streamnb.core.errors import UsageError
from streamnb.core.hashing import column_key
from streamnb.core.sections import Section
from streamnb.engine.config import DEFAULT_MODEL, NO_THRESHOLD, EngineConfig
from streamnb.engine.roles.label_book import class_key

_FIXED = ("label", "model", "window", "seed", "binning", "parameters", "categorical", "text", "offline")
_CHANGEABLE = ("id", "time", "ignore", "void_label", "spill_limit")
# Without these, a model for which silence is a label would learn one class alone.
_WAITING = ("label_wait", "default_label")
_FLAGGING = ("positive", "threshold")
# `inspect` lists these only once they are set.
OPTIONAL = (*_WAITING, *_FLAGGING, "void_label", "spill_limit")
_STORE_SIZES = ("pending_rows", "pending_bytes")

SETTINGS = Section(
    "settings",
    2,
    label=str | None,
    model=str,
    window=int | None,
    seed=int,
    binning=str,
    parameters=dict,
    categorical=list,
    text=list,
    offline=bool,
    id=str | None,
    time=str | None,
    ignore=list,
    pending_rows=int,
    pending_bytes=int,
    label_wait=str | None,
    default_label=str | None,
    void_label=str | None,
    positive=str | None,
    threshold=float | None,
    spill_limit=int | None,
)


def saved_settings(config: EngineConfig, label: str | None, before: dict[str, Any]) -> dict[str, Any]:
    """`before` is what the state that the engine resumed had."""
    settings = {name: getattr(config, name) for name in _FIXED + _CHANGEABLE + _STORE_SIZES}
    settings |= {
        "label": label or config.label,
        "model": config.model or DEFAULT_MODEL,
        "seed": config.seed or 0,
        "binning": config.binning or "quantile",
    }
    settings |= _waiting(config, before)
    # A frozen run may try other values, and leaves the saved ones alone.
    own = config.learn and config.saves_flagging
    settings |= {name: getattr(config, name) if own else before.get(name) for name in _FLAGGING}
    return {name: list(value) if isinstance(value, tuple) else value for name, value in settings.items()}


def flagging(config: EngineConfig, saved: dict[str, Any]) -> dict[str, Any]:
    """The positive class and the threshold in force. A saved threshold goes only with its own class."""
    kept, threshold = saved.get("positive"), config.threshold
    positive = kept if config.positive is None else config.positive if config.positive.strip() else None
    if threshold is None and _same_class(positive, kept):
        threshold = saved["threshold"]
    elif threshold == NO_THRESHOLD:
        threshold = None
    if threshold is not None and positive is None:
        raise UsageError("--threshold needs --positive, the class that it applies to")
    return {"positive": positive, "threshold": threshold}


def fresh_config(config: EngineConfig) -> EngineConfig:
    """For an engine that has no state to take settings from."""
    return dataclasses.replace(config, **flagging(config, {}))


def resumed_config(config: EngineConfig, saved: dict[str, Any]) -> EngineConfig:
    """`config`, with what it leaves unset taken from the state. Raises if it contradicts the state."""
    taken: dict[str, Any] = {name: max(saved[name], getattr(config, name)) for name in _STORE_SIZES}
    for name in _FIXED + _CHANGEABLE:
        given, kept = getattr(config, name), saved[name]
        if given is None or given is False or given in ((), {}):
            taken[name] = tuple(kept) if isinstance(kept, list) else kept
        elif name in _FIXED and _meaning(name, given) != _meaning(name, kept):
            # A state made in Python has no label column until a run gives it one.
            if name == "label" and kept is None:
                continue
            option = "model parameters" if name == "parameters" else f"--{name}"
            had = f"{option} {_spelled(kept)}" if kept or kept == 0 else f"no {option}"
            raise UsageError(
                f"the saved state was made with {had}, not {option} {_spelled(given)}:"
                " leave the setting out, or start a new state"
            )
    taken |= flagging(config, saved)
    # A frozen model must not use up the pending rows, which it would not learn.
    return dataclasses.replace(config, **taken, **(_waiting(config, saved) if config.learn else {}))


def resume_warnings(asked: EngineConfig, saved: dict[str, Any]) -> list[str]:
    config, warnings = resumed_config(asked, saved), []
    ignored = set(map(column_key, config.ignore))
    if dropped := [name for name in saved["ignore"] if column_key(name) not in ignored]:
        warnings.append(f"--ignore replaces the saved list, so {_spelled(dropped)} is no longer left out")
    lost = saved["threshold"] is not None and config.threshold is None and asked.threshold is None
    if lost and config.positive is not None:
        warnings.append(
            f"the saved --threshold was for {saved['positive']!r}, so the likeliest class is predicted:"
            f" give --threshold to flag {config.positive!r}"
        )
    if not config.learn and config.default_label is None and saved["default_label"] is not None:
        warnings.append(
            "under --no-learn only the rows that get a label are scored, so scores from reports alone mean"
            " little: give --label-wait and --default-label to score the silent rows too"
        )
    return warnings


def _same_class(first: str | None, second: str | None) -> bool:
    return first is not None and second is not None and class_key(first) == class_key(second)


def _waiting(config: EngineConfig, saved: dict[str, Any]) -> dict[str, Any]:
    given = {name: value for name in _WAITING if (value := getattr(config, name)) is not None}
    kept = {name: value for name in _WAITING if (value := saved.get(name)) is not None}
    # A frozen run's are its own, where a learning run has left any.
    return dict.fromkeys(_WAITING) | (kept | given if config.learn else given | kept)


def _meaning(name: str, value: Any) -> object:
    if name == "label":
        return value and column_key(value)
    if name == "parameters":
        return {key: str(setting).lower().removesuffix(".0") for key, setting in value.items()}
    return set(map(column_key, value)) if isinstance(value, list | tuple) else value


def _spelled(value: Any) -> str:
    return repr(",".join(value) if isinstance(value, list | tuple) else value)
