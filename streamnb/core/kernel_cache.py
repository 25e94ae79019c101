"""Keeping compiled kernels on disk."""

import contextlib
import functools
import logging
import os
import pickle
from collections.abc import Callable
from pathlib import Path

import numba
from numba.core import caching

from streamnb.core.source_digest import SourceDigests


@functools.cache
def cache_root() -> Path | None:
    """Where compiled kernels are kept, or None if there is no such place and each start must compile."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = Path(numba.config.CACHE_DIR or Path(user_cache, "streamnb"))
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return root


@functools.cache
def _source_digests() -> Callable[[str], str]:
    """They cover a module's imports too. numba checks only the caller's file, and would run stale callees."""
    return functools.cache(SourceDigests(Path(__file__).parents[1], Path(f"{cache_root()}/imports")).of)


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("streamnb").info("compiling kernels for this machine; later starts reuse them")


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    def __init__(self, py_file: str) -> None:
        self._py_file = py_file
        self._digest = _source_digests()(py_file)

    @classmethod
    def from_function(cls, _: object, py_file: str) -> "_Locator":
        return cls(py_file)

    def get_cache_path(self) -> str:
        checked = "-checked" if numba.config.BOUNDSCHECK else ""
        return f"{cache_root()}/{numba.__version__}-{self._digest}{checked}"

    def get_source_stamp(self) -> str:
        return self._digest

    def get_disambiguator(self) -> str:
        return "kernel"


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheImpl

    def load_overload(self, signature: object, context: object) -> object:
        try:
            # numba would first import its whole compiler, which running a cached kernel does not need.
            loaded = self._load_overload(signature, context)
        except (OSError, EOFError, pickle.UnpicklingError):
            # A file that a crash has cut short is compiled and written again.
            loaded = None
            with contextlib.suppress(OSError):
                self.flush()
        if loaded is None:
            _announce_compiling()
        return loaded

    def save_overload(self, signature: object, result: object) -> None:
        # A read-only or full cache folder only makes the next start slower.
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            self._save_overload(signature, result)
