"""Messages on stderr, one line each, as text or as JSON."""

import json
import logging
import sys
from datetime import UTC, datetime

from streamnb.cli.terminal import plain, status_line

# For lines of a table rather than messages: they go without the program's name.
table_log = logging.getLogger("streamnb.table")


class _Handler(logging.Handler):
    def __init__(self, as_json: bool, tracebacks: bool) -> None:
        super().__init__()
        self._as_json = as_json
        self._tracebacks = tracebacks

    def emit(self, record: logging.LogRecord) -> None:
        trace = ""
        if self._tracebacks and record.exc_info:
            trace = logging.Formatter().formatException(record.exc_info)
        status_line.write_above(_json(record, trace) if self._as_json else _text(record, trace))


def _text(record: logging.LogRecord, trace: str) -> str:
    level = "" if record.levelno == logging.INFO else f"{record.levelname.lower()}: "
    prefix = "" if record.name == table_log.name else f"{record.name}: {level}"
    lines = [*trace.splitlines(), prefix + record.getMessage()]
    return "\n".join(map(plain, lines))


def _json(record: logging.LogRecord, trace: str) -> str:
    entry = {
        "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
        "level": record.levelname.lower(),
        "message": record.getMessage(),
        **getattr(record, "fields", {}),
    }
    return json.dumps(entry | {"traceback": trace} if trace else entry)


def configure_logging(log_format: str = "text", level: str = "info") -> None:
    """Libraries are heard only when debugging: what matters of their troubles reaches us as exceptions."""
    debugging = level == "debug"
    root = logging.getLogger()
    root.handlers = [_Handler(as_json=log_format == "json", tracebacks=debugging)]
    # Never lower than INFO: at DEBUG, a Kafka client prints the requests that hold its credentials.
    root.setLevel(logging.INFO if debugging else sys.maxsize)
    logging.getLogger("streamnb").setLevel(level.upper())
    logging.captureWarnings(True)
