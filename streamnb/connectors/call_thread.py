"""Blocking work, kept off the event loop, and waits that can be cut short."""

import asyncio
import contextlib
import queue
import threading
from collections.abc import Callable
from typing import Any, TypeVar, TypeVarTuple

Result = TypeVar("Result")
Arguments = TypeVarTuple("Arguments")


async def set_within(event: asyncio.Event, seconds: float) -> bool:
    """Wait for the event, but no longer than that. Returns whether it is set."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()


class CallThread:
    """One thread that makes calls in order.

    Unlike an executor's, it lets the process exit while a call is stuck on a pipe, and it answers sooner.
    """

    def __init__(self, name: str) -> None:
        self._calls: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=self._serve, name=name, daemon=True).start()

    def run(self, function: Callable[[*Arguments], Result], *arguments: *Arguments) -> asyncio.Future[Result]:
        """The call is made even if its future is cancelled."""
        future: asyncio.Future[Result] = asyncio.get_running_loop().create_future()
        self._calls.put((future, function, arguments))
        return future

    async def wait(self) -> None:
        """Returns once every call so far has been made."""
        await self.run(lambda: None)

    def close(self) -> None:
        """End the thread, after the calls that are waiting."""
        self._calls.put(None)

    def _serve(self) -> None:
        for call in iter(self._calls.get, None):
            _make_call(*call)
            del call  # or the last batch would stay in memory while the thread is idle


def _make_call(future: asyncio.Future[Any], function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    outcome: tuple[Callable[[Any], None], Any]
    try:
        outcome = future.set_result, function(*arguments)
    except BaseException as error:
        outcome = future.set_exception, error
    with contextlib.suppress(RuntimeError):  # the loop has closed
        future.get_loop().call_soon_threadsafe(_settle, future, *outcome)


def _settle(future: asyncio.Future[Any], setter: Callable[[Any], None], value: Any) -> None:
    if not future.done():
        setter(value)
