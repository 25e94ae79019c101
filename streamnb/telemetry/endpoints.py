"""/metrics, /healthz, /readyz and /model over HTTP."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator

from aiohttp import web
from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4
from prometheus_client.registry import Collector

from streamnb.telemetry.monitor import Monitor

DESCRIBE_SECONDS = 10.0


class Endpoints:
    def __init__(self, monitor: Monitor, collector: Collector) -> None:
        self._monitor = monitor
        self._registry = CollectorRegistry()
        self._registry.register(collector)
        ProcessCollector(registry=self._registry)

    @contextlib.asynccontextmanager
    async def serving(self, listener: socket.socket) -> AsyncIterator[None]:
        """Answers on the job's own event loop, so that a loop that hangs fails the probes too."""
        application = web.Application()
        application.add_routes(
            [
                web.get("/", self._index),
                web.get("/metrics", self._metrics),
                web.get("/healthz", self._health),
                web.get("/readyz", self._readiness),
                web.get("/model", self._model),
            ]
        )
        runner = web.AppRunner(application, access_log=None, shutdown_timeout=0.2)
        await runner.setup()
        try:
            await web.SockSite(runner, listener).start()
            yield
        finally:
            await runner.cleanup()

    async def _index(self, _: web.Request) -> web.Response:
        return web.Response(text="streamnb serves /metrics, /healthz, /readyz and /model\n")

    async def _metrics(self, _: web.Request) -> web.Response:
        page = generate_latest(self._registry)
        return web.Response(body=page, headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def _health(self, _: web.Request) -> web.Response:
        stall = self._monitor.stall()
        return _unavailable(f"stalled: {stall}") if stall else web.Response(text="ok\n")

    async def _readiness(self, _: web.Request) -> web.Response:
        return web.Response(text="ok\n") if self._monitor.is_ready else _unavailable("starting")

    async def _model(self, request: web.Request) -> web.Response:
        """The shard that `?shard=N` names, or the lowest one here."""
        held = {str(n): shard.describe for n, shard in sorted(self._monitor.shards.items()) if shard.describe}
        if not held:
            return _unavailable("standing by, with no model" if self._monitor.is_ready else "starting")
        describe = held.get(request.query.get("shard", next(iter(held))))
        if describe is None:
            return web.Response(status=404, text=f"the shards here are {', '.join(held)}\n")
        try:
            return web.json_response(await asyncio.wait_for(describe(), DESCRIBE_SECONDS))
        except TimeoutError:
            return _unavailable("the model is busy")


def _unavailable(reason: str) -> web.Response:
    return web.Response(status=503, text=f"{reason}\n")
