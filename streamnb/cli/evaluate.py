"""`streamnb evaluate`."""

import contextlib
import json
import logging
import shutil
import signal
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import ValidationError

from streamnb.cli.settings import (
    MODEL,
    Count,
    Flag,
    LearningSettings,
    Names,
    OneOrMore,
    Place,
    option,
    parameter_value,
)
from streamnb.cli.terminal import plain, progress_bar, status_line, table
from streamnb.core.errors import UsageError

if TYPE_CHECKING:
    from streamnb.evaluation.data import DataSet
    from streamnb.evaluation.trial import Result

METHOD, OUTPUT = "method", "output"
_MOST_REPEATS = 1_000

log = logging.getLogger("streamnb")


class EvaluateSettings(LearningSettings):
    """Compare models with each other and with two baselines, by test-then-train or cross-validation.

    examples:
      streamnb evaluate rows.csv --label churn --model blend --model nb
      streamnb evaluate *.arff --model nb,aode,tan --cv 10 --repeats 5 --report report.html
      streamnb evaluate rows.csv --model nb --set window=500,5000 --delay 100 --json
    """

    data: Annotated[list[Place], OneOrMore] = option(
        "CSV, JSON lines, Parquet or ARFF files, plain, gzip or zstd; or - for stdin",
        Flag("DATA", positional=True),
        ...,
    )
    model: Names = option(
        "a model to compare; separate several by commas, or repeat the flag (default: blend)",
        Flag("NAME", MODEL, commas=True),
        [],
    )
    sweeps: Names = option(
        "try each of these values of a model parameter, or of window, binning, seed or threshold",
        Flag("KEY=A,B", MODEL),
        [],
        alias="set",
    )
    delay: Count = option(
        "hold each label back until N more rows have been predicted", Flag("N", METHOD), 0, ge=0
    )
    cv: Count | None = option(
        "stratified cross-validation with K folds (default: test-then-train)", Flag("K", METHOD), ge=2
    )
    repeats: Count = option(
        "cross-validate R times, on other folds", Flag("R", METHOD), 1, ge=1, le=_MOST_REPEATS
    )
    as_json: bool = option("print JSON instead of a table", Flag(group=OUTPUT), False, alias="json")
    report: Place | None = option("also write a page of charts", Flag("FILE.html", OUTPUT))


def execute(settings: EvaluateSettings) -> int:
    if settings.cv is None and settings.repeats > 1:
        raise UsageError("--repeats needs --cv: test-then-train gives the same result every time")
    if settings.cv is not None and settings.delay:
        raise UsageError("--delay is for test-then-train, and cannot go with --cv")
    if settings.report is not None:
        _check_report(Path(settings.report))

    from streamnb.engine.config import DEFAULT_MODEL
    from streamnb.evaluation.compare import Comparison
    from streamnb.evaluation.contenders import configure

    sweeps = _sweeps(settings.sweeps)
    base = settings.engine_config(None)
    contenders = configure(base, settings.model or [DEFAULT_MODEL], sweeps)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    with contextlib.ExitStack() as stack:
        data = [_data_set(name, stack) for name in dict.fromkeys(settings.data)]
        comparison = Comparison(data, base, contenders, settings.cv, settings.repeats)
        stack.callback(status_line.show, "")
        started = time.monotonic()
        results = comparison.run(lambda done: status_line.show(f"evaluating {progress_bar(done, started)}"))

    try:
        if settings.as_json:
            print(json.dumps([result.as_json() for result in results], indent=2, allow_nan=False))
        else:
            print("\n".join(_lines(comparison.method, results)))
    finally:
        if settings.report is not None:
            from streamnb.evaluation.report import report

            Path(settings.report).write_text(report(comparison, results), encoding="utf-8")
            log.info("wrote %s", settings.report)
    return 0


def _check_report(path: Path) -> None:
    # In `--report *.csv`, the first data set would be written over.
    if path.suffix.lower() not in (".html", ".htm"):
        raise UsageError(f"--report writes a web page, so its name should end in .html, not {path.name!r}")
    if path.is_dir():
        raise UsageError(f"cannot write {path}: it is a folder")
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}") from None


def _sweeps(texts: Sequence[str]) -> dict[str, list[Any]]:
    from streamnb.evaluation.contenders import SWEPT_SETTINGS

    sweeps: dict[str, list[Any]] = {}
    for text in texts:
        name, _, listed = text.partition("=")
        key, values = name.strip().replace("-", "_"), [value.strip() for value in listed.split(",")]
        if not key or not all(values):
            raise UsageError(f"--set {text!r} should read KEY=A,B, as in window=500,5000")
        for value in values:
            try:
                checked = getattr(LearningSettings(**{key: value}), key) if key in SWEPT_SETTINGS else None  # type: ignore[arg-type]
            except ValidationError as error:
                problem = error.errors()[0]["msg"].removeprefix("Input ").partition(", unable to")[0]
                raise UsageError(f"--set {key} {problem}, not {value!r}") from None
            sweeps.setdefault(key, []).append(parameter_value(value) if checked is None else checked)
    return sweeps


def _data_set(name: str, stack: contextlib.ExitStack) -> "DataSet":
    """Each model reads the data anew, so a pipe is first copied to a file."""
    from streamnb.evaluation.data import DataSet

    if name.startswith("kafka://"):
        raise UsageError("evaluate reads files; `streamnb replay` scores a model on a topic")
    try:
        source = sys.stdin.buffer if name == "-" else Path(name).open("rb")  # noqa: SIM115
    except OSError as error:
        raise UsageError(f"cannot read {name}: {error.strerror}") from None
    with source:
        if name != "-" and Path(name).is_file() and not name.startswith("/dev/"):
            return DataSet(name, Path(name))
        copy = stack.enter_context(tempfile.NamedTemporaryFile(prefix="streamnb-"))  # noqa: SIM115
        shutil.copyfileobj(source, copy)
    copy.flush()
    return DataSet(name, Path(copy.name))


def _lines(method: str, results: "Sequence[Result]") -> Iterator[str]:
    from streamnb.evaluation.summary import HEADER, by_data, headline, score_rows

    groups = by_data(results)
    sections = {f"{name}: {headline(group)}": group for name, group in groups.items()}
    if len(groups) > 1:
        sections[f"mean over {len(groups)} data sets"] = list(results)
    yield method
    for title, group in sections.items():
        yield from ("", plain(title), *table([HEADER, *score_rows(group)], "<" + ">" * (len(HEADER) - 1)))
