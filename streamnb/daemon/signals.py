"""Stopping on request."""

import asyncio
import atexit
import contextlib
import os
import signal
from collections.abc import Callable, Coroutine, Iterator
from typing import Any

from streamnb.daemon.tasks import cancel

_SIGNALS = (signal.SIGTERM, signal.SIGINT)
# Supervisors often signal both a process and its group, which is one request and not two.
_ECHO_SECONDS = 0.5


async def run_until_stopped(
    coroutine: Coroutine[Any, Any, None], stop: Callable[[], bool] = lambda: False
) -> None:
    """A signal calls `stop`. If that returns False, there is nothing to finish, and the work is cancelled."""
    task = asyncio.create_task(coroutine)
    with _on_stop_signal(lambda: stop() or task.cancel()):
        try:
            await asyncio.wait([task])
        finally:
            await cancel(task)
    if task.cancelled():
        # A thread may be compiling, and would crash if the interpreter shut down round it.
        atexit.register(os._exit, 0)
    else:
        task.result()


@contextlib.contextmanager
def _on_stop_signal(stop: Callable[[], object]) -> Iterator[None]:
    """Call `stop` on the running loop at SIGTERM or SIGINT. A later SIGINT kills the process at once."""
    loop = asyncio.get_running_loop()
    timers = []

    def handle() -> None:
        timers.append(loop.call_later(_ECHO_SECONDS, signal.signal, signal.SIGINT, signal.SIG_DFL))
        stop()

    for number in _SIGNALS:
        loop.add_signal_handler(number, handle)
    try:
        yield
    finally:
        for timer in timers:
            timer.cancel()
        for number in _SIGNALS:
            loop.remove_signal_handler(number)
            if timers:
                # The job has stopped as asked, so an echo must not change its exit status.
                signal.signal(number, signal.SIG_IGN)
