"""The one decorator for compiled code, and its cache on disk."""

import contextlib
import functools
import hashlib
import logging
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from streamnb\.([\w.]+) import \(?\s*(\w+)", re.MULTILINE)
# Sums may be reordered so that they vectorise. NaN keeps its meaning, and nothing is approximated.
_REORDER = {"reassoc", "contract", "nsz"}


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and cannot allocate arrays."""
    return _compile(function, nogil=True)


def vector_kernel(function: Function) -> Function:
    """A kernel whose floating-point sums may be reordered.

    A loop that sums must not also store: the order would then depend on where the arrays lie in memory.
    """
    return _compile(function, nogil=True, fastmath=_REORDER)


def inner(function: Function) -> Function:
    """Compile a function into the kernels that call it. Python cannot call it."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True)


def vector_inner(function: Function) -> Function:
    """An inner function with `vector_kernel`'s freedom, and its rule."""
    return _compile(function, no_cpython_wrapper=True, forceinline=True, fastmath=_REORDER)


def _compile(function: Function, **options: Any) -> Function:
    # Without numba's runtime there is no reference counting, which would dominate the work on a row.
    compiled = numba.njit(error_model="numpy", _nrt=False, no_cfunc_wrapper=True, **options)(function)
    if numba.config.DISABLE_JIT:
        return function
    if options.get("no_cpython_wrapper"):
        # A call from Python would jump to a wrapper that does not exist; this makes it an error.
        compiled._compile_for_args = _refuse_python_call
    elif _cache_root() is not None:
        compiled._cache = _Cache(function)
    return cast(Function, compiled)


def _refuse_python_call(*_: object) -> None:
    raise TypeError("only a kernel can call an inner function")


@functools.cache
def _cache_root() -> Path | None:
    """Where compiled kernels are kept, or None if there is no such place and each start must compile."""
    user_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    root = Path(numba.config.CACHE_DIR or Path(user_cache, "streamnb"))
    try:
        root.mkdir(parents=True, exist_ok=True)
    except OSError:
        return None
    return root


@functools.cache
def _source_digest(path: Path) -> str:
    """Covers what a module imports too. numba checks only the caller's file, and would run stale callees."""
    source = path.read_bytes()
    digest = hashlib.sha256(source)
    for module, name in _IMPORT.findall(source):
        stem = _PACKAGE.joinpath(*module.decode().split("."))
        imported = (stem / name.decode() if stem.is_dir() else stem).with_suffix(".py")
        if imported.is_file():
            digest.update(_source_digest(imported).encode())
    return digest.hexdigest()[:16]


@functools.cache
def _announce_compiling() -> None:
    logging.getLogger("streamnb").info("compiling kernels for this machine; later starts reuse them")


class _Locator(caching._CacheLocator):  # type: ignore[misc]
    def __init__(self, path: Path) -> None:
        self._py_file = str(path)
        self._digest = _source_digest(path)

    @classmethod
    def from_function(cls, _: object, py_file: str) -> "_Locator":
        return cls(Path(py_file))

    def get_cache_path(self) -> str:
        checked = "-checked" if numba.config.BOUNDSCHECK else ""
        return f"{_cache_root()}/{numba.__version__}-{self._digest}{checked}"

    def get_source_stamp(self) -> str:
        return self._digest

    def get_disambiguator(self) -> str:
        return "kernel"


class _CacheImpl(caching.CompileResultCacheImpl):  # type: ignore[misc]
    _locator_classes = (_Locator,)


class _Cache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _CacheImpl

    def load_overload(self, signature: object, context: object) -> object:
        # numba would first import its whole compiler, which running a cached kernel does not need.
        loaded = self._load_overload(signature, context)
        if loaded is None:
            _announce_compiling()
        return loaded

    def save_overload(self, signature: object, result: object) -> None:
        # A read-only or full cache folder only makes the next start slower.
        with contextlib.suppress(OSError):
            self._save_overload(signature, result)
