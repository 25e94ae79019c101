"""The entry point: picks the command, and turns every failure into one line and an exit status."""

import contextlib
import gc
import importlib
import logging
import os
import signal
import sys
from collections.abc import Sequence
from types import ModuleType
from typing import TYPE_CHECKING, NoReturn

from streamnb.cli.logs import configure_logging
from streamnb.cli.parser import Parser, suggestion
from streamnb.core.errors import StreamnbError
from streamnb.telemetry.version import VERSION

if TYPE_CHECKING:
    from streamnb.cli.settings import Settings

# Each is a module here, with a `<Name>Settings` class and `execute(settings)`, imported only when called.
COMMANDS = {
    "run": "classify and learn from a pipe, a file or a Kafka topic",
    "replay": "do the same over finished data: files, or a topic up to its end",
    "evaluate": "compare models on your data",
    "inspect": "show what a saved model knows",
    "demo": "classify a drifting stream made on the spot",
}
_DAEMONS = ("run", "replay", "demo")
EXAMPLES = """examples:
  streamnb demo
  streamnb run data.csv --label churn > predictions.jsonl
  streamnb run kafka://localhost:9092/events --output kafka://localhost:9092/predictions

`streamnb COMMAND --help` lists a command's options."""

log = logging.getLogger("streamnb")


def main(arguments: Sequence[str] | None = None) -> int:
    _open_missing_streams()
    configure_logging()
    # Nothing here multiplies matrices, and a pool of BLAS threads costs start-up time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Or polars would hold on to several slices of Parquet after it has freed them.
    os.environ.setdefault("_RJEM_MALLOC_CONF", "dirty_decay_ms:0,muzzy_decay_ms:0")
    try:
        status = _dispatch(list(sys.argv[1:] if arguments is None else arguments))
        sys.stdout.flush()
        return status
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 0
    except Exception as error:
        return _report(error)
    finally:
        _discard_unwritable_output()
        # Spares the interpreter a last collection over all that numba has loaded.
        gc.freeze()


def _dispatch(arguments: list[str]) -> int:
    name = arguments[0] if arguments else ""
    if name not in COMMANDS:
        _explain_commands(name)
    if name in _DAEMONS:
        # Until the job takes the signal over, there is nothing to save, and stopping is no failure.
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        # Collections would be an eighth of the start-up time. `supervise` turns them on again.
        gc.disable()
    from streamnb.cli.sources import load_settings

    others = (settings_class(other) for other in COMMANDS if other != name)
    settings = load_settings(name, settings_class(name), arguments[1:], os.environ, others)
    configure_logging(settings.log_format, settings.log_level)
    status: int = _module(name).execute(settings)
    return status


def settings_class(name: str) -> "type[Settings]":
    found: type[Settings] = getattr(_module(name), f"{name.title()}Settings")
    return found


def _module(name: str) -> ModuleType:
    return importlib.import_module(f"streamnb.cli.{name}")


def _explain_commands(word: str) -> NoReturn:
    """Answer a call whose first word is no command."""
    parser = Parser(
        prog="streamnb",
        description="A streaming classifier: predicts each record, then learns from its label.",
        epilog=EXAMPLES,
    )
    parser.add_argument("-V", "--version", action="version", version=f"streamnb {VERSION}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    if word[:1] in ("", "-"):
        parser.parse_known_args([word] if word else [])  # exits if it is --help or --version
        problem = "name a command first"
    else:
        problem = f"unknown command {word}{suggestion(word, COMMANDS)}"
    parser.error(f"{problem}; `streamnb --help` describes {', '.join(COMMANDS)}")


def _report(raised: BaseException) -> int:
    error = raised
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, StreamnbError):
        message = str(error)
    elif isinstance(error, MemoryError):
        message = "out of memory"
    elif isinstance(error, OSError) and error.strerror:
        message = f"{error.filename}: {error.strerror}" if error.filename else error.strerror
    else:
        message = f"internal error, {type(error).__name__}: {error}; --log-level debug shows where"
    log.error("%s", message, exc_info=raised)
    return error.exit_status if isinstance(error, StreamnbError) else 1


def _open_missing_streams() -> None:
    """Started with a standard stream closed, we would give its number to the next file that we open."""
    for name in ("stdin", "stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, "r+"))  # noqa: SIM115


def _discard_unwritable_output() -> None:
    """The interpreter would try again at exit, and print its own complaint."""
    try:
        sys.stdout.flush()
    except OSError:
        with contextlib.suppress(OSError):
            sys.stdout.close()
