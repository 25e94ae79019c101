"""The `--listen` setting, and the socket that it names."""

import errno
import logging
import os
import re
import socket
from typing import Annotated, Any

from pydantic import AfterValidator

from streamnb.cli.settings import Flag, option
from streamnb.core.errors import StreamnbError, UsageError

OFF = "off"
KAFKA_DEFAULT = "127.0.0.1:9464"
_ADDRESS = re.compile(r"((?P<host>[\w.-]*|\[[0-9a-fA-F:.]+\]):)?(?P<port>\d{1,5})", re.ASCII)

log = logging.getLogger("streamnb")


def _host_and_port(address: str) -> tuple[str, int]:
    """`9464` is on loopback. `:9464` is on every interface, as it is for Prometheus's own servers."""
    match = _ADDRESS.fullmatch(address)
    if match is None or int(match["port"]) > 65535:
        raise ValueError(f"should be HOST:PORT, such as {KAFKA_DEFAULT}")
    host = "127.0.0.1" if match["host"] is None else match["host"].strip("[]")
    return host, int(match["port"])


def _checked(address: str) -> str:
    if address != OFF:
        _host_and_port(address)
    return address


Listen = Annotated[str, AfterValidator(_checked)]


def listen_option(group: str) -> Any:
    return option(
        f"serve /metrics, /healthz, /readyz and /model (default: {OFF}; for run with Kafka, {KAFKA_DEFAULT})",
        Flag("HOST:PORT", group),
    )


def open_listener(address: str | None, kafka_daemon: bool) -> socket.socket | None:
    """Binds at once, so that a taken port stops the job before it has consumed anything."""
    if address is not None:
        return None if address == OFF else _bind(address)
    if kafka_daemon:
        try:
            return _bind(KAFKA_DEFAULT)
        except StreamnbError as error:
            # Nobody asked for this port, and a standby on the same host is an ordinary thing to start.
            log.warning("%s; going on without metrics and probes", error)
    return None


def _bind(address: str) -> socket.socket:
    host, port = _host_and_port(address)
    try:
        family, _, _, _, place = socket.getaddrinfo(host or "0.0.0.0", port, type=socket.SOCK_STREAM)[0]
        listener = socket.create_server(place, family=family)
    except (socket.gaierror, UnicodeError):
        raise UsageError(f"cannot listen on {address}: no such host") from None
    except OSError as error:
        reason = "the port is in use" if error.errno == errno.EADDRINUSE else os.strerror(error.errno or 0)
        raise UsageError(f"cannot listen on {address}: {reason}; choose another with --listen") from None
    shown = f"[{host}]" if ":" in host else place[0]
    log.info("metrics are at http://%s:%d/metrics", shown, listener.getsockname()[1])
    return listener
