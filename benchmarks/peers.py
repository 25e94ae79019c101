"""Vowpal Wabbit, river and MOA, each used as its own users would."""

import csv
import functools
import io
import itertools
import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import polars as pl
from river import feature_extraction, forest, naive_bayes

from benchmarks.harness import Bench
from benchmarks.process import measure
from benchmarks.streams import Stream
from benchmarks.timing import FILE, Timing, timer
from tools.broker import jar_folder

MOA_VERSION = "2024.07.0"
MOA_LEARNERS = {
    "moa-nb": "bayes.NaiveBayes",
    "moa-hat": "trees.HoeffdingAdaptiveTree",
    "moa-arf10": "meta.AdaptiveRandomForest -s 10",
    "moa-arf100": "meta.AdaptiveRandomForest -s 100",
}
RIVER_LEARNERS: dict[str, Callable[[], Any]] = {
    "naive Bayes": naive_bayes.GaussianNB,
    "ARFClassifier": lambda: forest.ARFClassifier(seed=0),
    "BagOfWords and MultinomialNB": lambda: (
        feature_extraction.BagOfWords(on="text") | naive_bayes.MultinomialNB()
    ),
}
_COPY_JAR = "org.apache.maven.plugins:maven-dependency-plugin:3.8.1:copy"
_VOWPAL_WABBIT = "import sys, vowpalwabbit; vowpalwabbit.Workspace(arg_list=sys.argv[1:]).finish()"


def _vw_command(stream: Stream, data: object, predictions: object) -> tuple[object, ...]:
    classes = len(stream.classes)
    task = ("--link", "logistic") if classes == 2 else ("--oaa", classes)
    options = "--quiet", "--loss_function", "logistic", *task, "-d", data, "-p", predictions
    return sys.executable, "-c", _VOWPAL_WABBIT, *options


@functools.cache
def vw_timing(bench: Bench, stream: Stream, seconds: float = 2.0) -> Timing:
    return timer(bench, *_vw_command(stream, FILE, os.devnull), suffix="vw").time(stream, seconds)


def vw_scores(bench: Bench, stream: Stream, *options: str) -> pl.Series:
    """Each row's probability of the rarer of two classes, with room for many codes."""
    return _vw_predictions(bench, stream, "-b", "24", *options)


def vw_accuracy(bench: Bench, stream: Stream) -> float:
    """Percent, with the options that it is timed with."""
    predictions, classes = _vw_predictions(bench, stream), stream.classes
    places = predictions > 0.5 if len(classes) == 2 else predictions - 1
    return 100 * (pl.Series(classes).gather(places.cast(pl.UInt32)) == stream.frame[stream.label]).mean()


def _vw_predictions(bench: Bench, stream: Stream, *options: str) -> pl.Series:
    output = bench.work / "vw-predictions"
    measure([*_vw_command(stream, stream.write(bench.work, "vw"), output), *options])
    return pl.read_csv(output, has_header=False, schema={"score": pl.Float64}).to_series()


def loop_rate(step: Callable[[Any], object], rows: Iterable[Any], seconds: float) -> float:
    """Steps per CPU-second, until the rows or the time run out."""
    rows, done, started = iter(rows), 0, time.process_time()
    while (elapsed := time.process_time() - started) < seconds and (some := list(itertools.islice(rows, 50))):
        for row in some:
            step(row)
        done += len(some)
    return done / elapsed


@functools.cache
def river_rate(bench: Bench, learner: str, stream: Stream, seconds: float = 3.0) -> float:
    """A Python loop from CSV to JSON lines."""
    model, label = RIVER_LEARNERS[learner](), stream.label
    kinds = {name: float if kind.is_numeric() else str for name, kind in stream.frame.schema.items()}
    if nominal := [name for name, kind in kinds.items() if kind is str and name != label]:
        model = (
            model.clone({"nominal_attributes": nominal}) if hasattr(model, "nominal_attributes") else model
        )
    with open(os.devnull, "w") as output:

        def step(record: dict[str, str]) -> None:
            features = {name: kinds[name](cell) for name, cell in record.items() if cell and name != label}
            output.write(json.dumps(model.predict_proba_one(features)) + "\n")
            model.learn_one(features, record[label])

        return loop_rate(step, csv.DictReader(io.StringIO(stream.csv.decode())), bench.seconds(seconds))


def moa_rates(bench: Bench, trials: Sequence[tuple[str, Stream, float]]) -> list[float | None]:
    """For each learner, stream and number of seconds: rows per CPU-second in memory. None without Java."""
    folder = jar_folder().with_name(f"moa-{MOA_VERSION}")
    jar = folder / f"moa-{MOA_VERSION}.jar"
    if not shutil.which("javac") or not (jar.exists() or shutil.which("mvn")):
        print("\nMOA is left out: it needs a JDK and Maven.")
        return [None] * len(trials)
    if not jar.exists():
        artifact = f"-Dartifact=nz.ac.waikato.cms.moa:moa:{MOA_VERSION}"
        measure(["mvn", "-q", "-B", _COPY_JAR, artifact, f"-DoutputDirectory={folder}"])
    files = {stream: bench.work / f"{stream.name}.arff" for _, stream, _ in trials}
    for stream, path in files.items():
        path.write_text("".join(_arff(stream)))
    words = [
        (MOA_LEARNERS[learner], files[stream], str(bench.seconds(seconds)))
        for learner, stream, seconds in trials
    ]
    driver = Path(__file__).with_name("MoaTimer.java")
    command = ["java", "-XX:+UseSerialGC", "-cp", jar, driver, *itertools.chain(*words)]
    return [float(rate) for rate in subprocess.check_output(command, text=True).split()]


def _arff(stream: Stream) -> Iterator[str]:
    yield "@relation stream\n"
    columns = []
    for place, column in enumerate(stream.frame):
        if column.dtype.is_numeric():
            columns.append(column)
            yield f"@attribute a{place} numeric\n"
        else:
            codes = "v" + column.rank("dense").cast(pl.String)
            columns.append(codes.alias(column.name))
            yield f"@attribute a{place} {{{','.join(codes.drop_nulls().unique().sort())}}}\n"
    yield "@data\n"
    yield pl.DataFrame(columns).write_csv(include_header=False, null_value="?", float_scientific=False)
