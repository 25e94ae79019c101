"""The decorators for compiled code."""

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

from streamnb.core.compiler import InnerDispatcher, KernelDispatcher
from streamnb.core.kernel_cache import KernelCache, cache_root
from streamnb.core.state import kernel_type

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. It releases the GIL, and cannot allocate arrays.

    An index must not be negative, unless it is a lone constant. A call costs least if the function takes
    only states and plain numbers.
    """
    if numba.config.DISABLE_JIT:
        return function
    dispatcher = KernelDispatcher(function)
    if cache_root() is not None:
        dispatcher._cache = KernelCache(function)
    signature = tuple(
        kernel_type(each.annotation) for each in inspect.signature(function).parameters.values()
    )
    # Only numba's dispatcher checks the type of an array.
    if any(kind is None or isinstance(kind, numba.types.Array) for kind in signature):
        return cast(Function, dispatcher)
    return cast(Function, _without_dispatch(dispatcher, signature))


def inner(function: Function) -> Function:
    """Compile a function into the kernels that call it. Python cannot call it."""
    return function if numba.config.DISABLE_JIT else cast(Function, _Inner(function))


class _Inner:
    """Only compiling needs a dispatcher, and to make them all would slow each start."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    @functools.cached_property
    def _numba_type_(self) -> Any:
        # The type holds its dispatcher only weakly.
        self._dispatcher = InnerDispatcher(self._function)
        return self._dispatcher._numba_type_

    def __call__(self, *_: object) -> None:
        raise TypeError("only a kernel can call an inner function")


def _without_dispatch(dispatcher: KernelDispatcher, signature: tuple[Any, ...]) -> Callable[..., Any]:
    """A callable that turns into the machine code's entry point at its first call."""

    def first_call(*arguments: Any) -> Any:
        call.__setstate__((dispatcher.compile(signature), (), None, vars(call)))
        return call(*arguments)

    call: Any = functools.partial(first_call)
    # This lets other kernels call it too. The type holds its dispatcher only weakly.
    call._numba_type_, call.dispatcher = dispatcher._numba_type_, dispatcher
    return cast(Callable[..., Any], call)
