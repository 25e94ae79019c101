"""Saving an object's attributes as plain data, and loading them back into a freshly built twin."""

import copy
from typing import Any, ClassVar

import numpy as np

# Attribute paths, mapped to arrays or to values that JSON can hold.
Snapshot = dict[str, Any]


class Saved:
    """An object whose attributes make up its state.

    They may be arrays, numpy generators, other `Saved` objects or lists of them (all built by `__init__`),
    or plain values that survive JSON: no tuples, no sets, and only text as keys.
    """

    # Attributes that `__init__` or the next call rebuilds.
    unsaved: ClassVar[tuple[str, ...]] = ()
    # Work arrays: their shape is saved, their content is not.
    scratch: ClassVar[tuple[str, ...]] = ()

    def attributes(self) -> list[str]:
        return sorted(name for name in vars(self) if name not in self.unsaved and name[0] != "_")


def _leaves(owner: Saved, prefix: str, seen: set[int]) -> list[tuple[str, Saved, str]]:
    if id(owner) in seen:
        return []
    seen.add(id(owner))
    leaves = []
    for name in owner.attributes():
        value = getattr(owner, name)
        if isinstance(value, Saved):
            leaves += _leaves(value, f"{prefix}{name}.", seen)
        elif isinstance(value, list) and value and isinstance(value[0], Saved):
            for index, part in enumerate(value):
                leaves += _leaves(part, f"{prefix}{name}.{index}.", seen)
        else:
            leaves.append((prefix + name, owner, name))
    return leaves


def save(root: Saved) -> Snapshot:
    """The state of `root`. Arrays and lists are shared with it, so write them out before it moves on."""
    snapshot: Snapshot = {}
    for path, owner, name in _leaves(root, "", set()):
        value = getattr(owner, name)
        if name in owner.scratch:
            value = list(value.shape)
        elif isinstance(value, np.random.Generator):
            value = value.bit_generator.state
        snapshot[path] = value
    return snapshot


def load(root: Saved, snapshot: Snapshot) -> None:
    """Give `root`, built as the saved object was, the saved state. Raises KeyError if they do not match."""
    for path, owner, name in _leaves(root, "", set()):
        current, value = getattr(owner, name), snapshot[path]
        if name in owner.scratch:
            setattr(owner, name, np.zeros(value, current.dtype))
        elif isinstance(current, np.random.Generator):
            current.bit_generator.state = value
        else:
            setattr(owner, name, copy.deepcopy(value))
