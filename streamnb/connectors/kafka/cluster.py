"""Connections to one Kafka cluster, and patience while it is away."""

import asyncio
import contextlib
import logging
import os
import ssl
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, TypeVar

from aiokafka import errors
from aiokafka.conn import create_conn

from streamnb.connectors.kafka.security import KafkaSecurity
from streamnb.core.errors import StreamnbError
from streamnb.telemetry.monitor import Monitor

log = logging.getLogger("streamnb")

REQUEST_SECONDS = 15
RETRY_SECONDS = 0.2
# A leader election, or a slow reply, is not worth a warning.
QUIET_SECONDS = 3.0

T = TypeVar("T")
# A broker's HOST:PORT.
Node = str

_LOGIN_ERRORS = (
    errors.SaslAuthenticationFailed,
    errors.UnsupportedSaslMechanismError,
    errors.IllegalSaslStateError,
)
_ACCESS_ERRORS = (
    errors.TopicAuthorizationFailedError,
    errors.GroupAuthorizationFailedError,
    errors.TransactionalIdAuthorizationFailed,
    errors.ClusterAuthorizationFailedError,
)
# Passing conditions that aiokafka does not know as such, mostly around a change of leader.
_PASSING_CODES = {8, 9, 74, 75, 78}
_HANG_UPS = 3


class Unavailable(StreamnbError):
    """The cluster cannot answer now, but may later."""


def check(code: int, action: str) -> None:
    """Raise for a reply's error code. `action` completes "Kafka refused to ..."."""
    if code:
        kind = errors.for_code(code)
        if kind.retriable or code in _PASSING_CODES:
            raise Unavailable(f"it cannot {action} now ({kind.__name__})")
        raise StreamnbError(f"Kafka refused to {action}: {kind.__name__}")


def is_denial(error: BaseException) -> bool:
    """Whether an aiokafka error is about rights, so that trying again is of no use."""
    return any(isinstance(cause, _ACCESS_ERRORS) for cause in (error, error.__cause__))


class Cluster:
    def __init__(self, brokers: tuple[Node, ...], security: KafkaSecurity, monitor: Monitor) -> None:
        self.brokers = brokers
        self._security = security
        self._monitor = monitor
        self._options = {
            "client_id": "streamnb",
            "request_timeout_ms": REQUEST_SECONDS * 1000,
            **security.client_options(),
        }
        self._nodes = list(brokers)
        self._connections: dict[tuple[Node, object], Any] = {}
        self._connecting: dict[tuple[Node, object], asyncio.Lock] = defaultdict(asyncio.Lock)
        self._overdue: set[object] = set()
        self._trouble: str | None = None
        # Counted only until the first answer.
        self._hang_ups: int | None = 0

    def __str__(self) -> str:
        return ",".join(self.brokers)

    @property
    def client_options(self) -> dict[str, Any]:
        """For aiokafka's producer and consumer."""
        return {"bootstrap_servers": list(self.brokers), **self._options}

    def learn_nodes(self, nodes: list[Node]) -> None:
        self._nodes = list(dict.fromkeys([*self._nodes, *nodes]))

    async def ask_any(self, request: Any) -> Any:
        """Ask the first broker that answers, beginning with the one that did last time."""
        *others, last = self._nodes
        for node in others:
            try:
                return await self.ask(node, request)
            except Unavailable:
                self._nodes.sort(key=node.__eq__)
        return await self.ask(last, request)

    async def ask(self, node: Node, request: Any, owner: object = None) -> Any:
        """A connection carries one request at a time, so each `owner` of long polls gets its own."""
        connection = None
        try:
            connection = await self._connection(node, owner)
            reply = await connection.send(request)
        except _LOGIN_ERRORS as error:
            raise StreamnbError(self._login_failure(node, error)) from None
        except ssl.SSLCertVerificationError as error:
            raise StreamnbError(
                f"the certificate of Kafka at {node} is not trusted ({error.verify_message}): "
                "check kafka.ssl_cafile and the host name"
            ) from None
        except errors.IncompatibleBrokerVersion:
            raise StreamnbError(f"Kafka at {node} is too old: version 2.1 or newer is needed") from None
        except (OSError, errors.KafkaError) as error:
            if connection is not None:
                connection.close()
                self._note_hang_up(node, error)
            raise Unavailable(self._connection_failure(error)) from None
        self._hang_ups = None
        return reply

    async def _connection(self, node: Node, owner: object) -> Any:
        async with self._connecting[node, owner]:
            connection = self._connections.get((node, owner))
            if connection is None or not connection.connected():
                host, _, port = node.rpartition(":")
                connection = await create_conn(host.strip("[]"), int(port), **self._options)
                self._connections[node, owner] = connection
            return connection

    def _note_hang_up(self, node: Node, error: Exception) -> None:
        """A broker that wants a login greets a client without one, and hangs up on its first request."""
        if self._hang_ups is None or "SASL" in self._security.protocol or isinstance(error, TimeoutError):
            return
        self._hang_ups += 1
        if self._hang_ups >= _HANG_UPS:
            raise StreamnbError(
                f"Kafka at {node} hangs up on every request, as it does without a login: "
                "set kafka.sasl_username and kafka.sasl_password"
            ) from None

    def _login_failure(self, node: Node, error: Exception) -> str:
        mechanism = self._security.sasl_mechanism.upper()
        if isinstance(error, errors.SaslAuthenticationFailed):
            return (
                f"Kafka at {node} refused the credentials ({mechanism}): "
                "check kafka.sasl_username and kafka.sasl_password"
            )
        return f"Kafka at {node} does not take SASL {mechanism}: check kafka.sasl_mechanism"

    def _connection_failure(self, error: Exception) -> str:
        if isinstance(error, TimeoutError):
            return "no answer"
        if isinstance(error, errors.KafkaError | ssl.SSLError | ConnectionResetError):
            doubt = "" if self._hang_ups is None else f"; does it speak {self._security.protocol}?"
            return f"it closed the connection{doubt}"
        if isinstance(error, OSError) and error.errno:
            return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
        return "no connection"

    async def patiently(self, action: Callable[[], Awaitable[T]]) -> T:
        """Repeat `action` for as long as the cluster is unavailable."""
        with self.waiting():
            while True:
                try:
                    return await action()
                except Unavailable as trouble:
                    self._trouble = str(trouble)
                await asyncio.sleep(RETRY_SECONDS)

    @contextlib.contextmanager
    def waiting(self) -> Iterator[None]:
        """Wrap a wait for the cluster: a long one is reported, and in the end fails the health check."""
        wait = object()
        alarm = asyncio.get_running_loop().call_later(QUIET_SECONDS, self._report_overdue, wait)
        try:
            with self._monitor.busy("waiting for the broker"):
                yield
            if self._overdue == {wait}:
                log.info("Kafka at %s answers again", self)
                self._trouble = None
        finally:
            alarm.cancel()
            self._overdue.discard(wait)

    def _report_overdue(self, wait: object) -> None:
        if not self._overdue:
            log.warning("waiting for the Kafka broker at %s: %s", self, self._trouble or "no answer")
        self._overdue.add(wait)

    def disconnect(self, owner: object) -> None:
        for key in [key for key in self._connecting if key[1] is owner]:
            del self._connecting[key]
            if connection := self._connections.pop(key, None):
                connection.close()

    def close(self) -> None:
        for owner in {owner for _, owner in self._connecting}:
            self.disconnect(owner)
