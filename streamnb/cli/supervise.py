"""Runs a job with everything that watches it: the HTTP endpoints, the live status and the summary."""

import asyncio
import contextlib
import gc
import socket
from collections.abc import Callable, Coroutine

from streamnb.cli.listen import open_listener
from streamnb.cli.status import show_status
from streamnb.cli.summary import log_summary
from streamnb.daemon.job import Job
from streamnb.daemon.serve import serve
from streamnb.engine.results import REFUSAL_REASONS
from streamnb.formats.parsed import REASONS
from streamnb.telemetry.monitor import Monitor

Display = Callable[[Job, Monitor], Coroutine[None, None, None]]


def supervise(job: Job, listen: str | None, display: Display = show_status) -> int:
    """`display` runs beside the job, and is cancelled at its end."""
    listener = open_listener(listen, kafka_daemon=job.uses_kafka and not job.replay)
    monitor = Monitor()
    # A full collection over all that has been imported would hold a prediction up for tens of milliseconds.
    gc.freeze()
    gc.enable()
    status = None
    try:
        status = asyncio.run(_serve_watched(job, monitor, listener, display))
        return status
    finally:
        # A job that failed at its start has only its error to tell.
        if status == 0 or monitor.records:
            log_summary(job, monitor)


async def _serve_watched(job: Job, monitor: Monitor, listener: socket.socket | None, display: Display) -> int:
    async with contextlib.AsyncExitStack() as stack:
        if listener is not None:
            await stack.enter_async_context(_endpoints(job, monitor, listener))
        shown = asyncio.create_task(display(job, monitor))
        try:
            return await serve(job, monitor)
        finally:
            shown.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await shown


def _endpoints(
    job: Job, monitor: Monitor, listener: socket.socket
) -> contextlib.AbstractAsyncContextManager[None]:
    from streamnb.telemetry.collector import JobCollector
    from streamnb.telemetry.endpoints import Endpoints

    collector = JobCollector(monitor, (*REASONS, *REFUSAL_REASONS), job.uses_kafka)
    return Endpoints(monitor, collector).serving(listener)
