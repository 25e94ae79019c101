"""Starting and ending asyncio tasks."""

import asyncio
from collections.abc import Coroutine
from typing import Any


def start_watched(coroutine: Coroutine[Any, Any, None], ended: asyncio.Event) -> asyncio.Task[None]:
    """The event is set when the task ends, however it does."""
    task = asyncio.create_task(coroutine)
    task.add_done_callback(lambda _: ended.set())
    return task


async def cancel(*tasks: asyncio.Task[None] | None) -> None:
    """Returns once they have ended. It raises none of their failures."""
    started = [task for task in tasks if task is not None]
    for task in started:
        task.cancel()
    await asyncio.gather(*started, return_exceptions=True)
