"""The streams, public or generated, and each in the format that a contestant reads."""

import functools
import gzip
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import Bench, Unavailable


@dataclass(frozen=True, eq=False)
class Stream:
    """CSV with a header. The label is the last column."""

    name: str
    csv: bytes
    text: tuple[str, ...] = ()  # what the peers are told: columns of free text, and of codes
    codes: tuple[str, ...] = ()

    @classmethod
    def of(cls, name: str, frame: pl.DataFrame, **told: tuple[str, ...]) -> "Stream":
        stream = cls(name, frame.write_csv().encode(), **told)
        vars(stream)["frame"] = frame  # spares parsing it back
        return stream

    @functools.cached_property
    def frame(self) -> pl.DataFrame:
        label = self.csv[: self.csv.index(b"\n")].rpartition(b",")[2].decode().strip()
        return pl.read_csv(self.csv, infer_schema_length=None, schema_overrides={label: pl.String})

    @property
    def rows(self) -> int:
        return self.frame.height

    @property
    def label(self) -> str:
        return self.frame.columns[-1]

    @property
    def classes(self) -> list[str]:
        """The commonest first."""
        counts = self.frame[self.label].drop_nulls().value_counts(name="rows")
        return counts.sort("rows", self.label, descending=True)[self.label].to_list()

    def head(self, rows: int) -> "Stream":
        return Stream.of(self.name, self.frame.head(rows), text=self.text, codes=self.codes)

    def write(self, folder: Path, suffix: str = "csv", times: int = 1) -> Path:
        """A file of the rows, so many times over: csv, jsonl, parquet, or vw for Vowpal Wabbit."""
        path = folder / f"{self.name}.{suffix}"
        if suffix == "parquet":
            pl.concat([self.frame] * times).write_parquet(path)
            return path
        if suffix == "csv":
            header, _, body = self.csv.partition(b"\n")
            header += b"\n"
        else:
            header, body = b"", (self.frame.write_ndjson() if suffix == "jsonl" else self._vw).encode()
        with path.open("wb") as file:
            file.writelines([header, *[body] * times])
        return path

    @functools.cached_property
    def _vw(self) -> str:
        """Features get short names, which spares its parser some bytes. Of two classes, the rare is 1."""
        classes = self.classes
        numbers = (-1, 1) if len(classes) == 2 else range(1, len(classes) + 1)
        parts = [pl.col(self.label).replace_strict(classes, list(numbers)), pl.lit("|f")]
        for place, (name, kind) in enumerate(list(self.frame.schema.items())[:-1]):
            spelled = pl.col(name).cast(pl.String)
            if name in self.text:
                parts.append(spelled.str.to_lowercase().str.replace_all(r"\W+", " "))
            elif kind.is_numeric() and name not in self.codes:
                parts.append(pl.when(pl.col(name).is_finite()).then(f"f{place}:" + spelled))
            else:
                parts.append(f"f{place}=" + spelled.str.replace_all(r"[\s:|]", "_"))
        lines = self.frame.select(pl.concat_str(parts, separator=" ", ignore_nulls=True)).to_series()
        return "\n".join(lines) + "\n"


@functools.cache
def public(bench: Bench, kind: str, name: str, **told: tuple[str, ...]) -> Stream:
    """From the folder `kind` of BENCHMARK_DATA."""
    if bench.data is None:
        raise Unavailable(f"{name} needs BENCHMARK_DATA")
    stream = Stream(name, gzip.decompress((bench.data / kind / f"{name}.csv.gz").read_bytes()), **told)
    return stream.head(2_000) if bench.quick else stream


@functools.cache
def main_stream(bench: Bench) -> Stream:
    """elec, on which the speed targets are set; without the data, a generated stream of its shape."""
    return public(bench, "streams", "elec") if bench.data else generated(bench.rows(45_000))


@functools.cache
def all_streams(bench: Bench) -> list[Stream]:
    if bench.data is None:
        rows = bench.rows(30_000)
        return [main_stream(bench), generated(rows, 16, 10), generated(rows, 12, 3, categories=True)]
    names = sorted(path.name.removesuffix(".csv.gz") for path in bench.data.glob("streams/*.csv.gz"))
    return [public(bench, "streams", name) for name in (("elec", "bank", "led") if bench.quick else names)]


def generated(rows: int, columns: int = 8, classes: int = 2, categories: bool = False) -> Stream:
    """Each class is a cloud round a centre in the first eight columns, and the centres move half way."""
    random = np.random.default_rng([columns, classes])
    labels = random.integers(classes, size=rows)
    centres = random.normal(size=(2, classes, columns)) * (np.arange(columns) < 8)
    values = centres[2 * np.arange(rows) // rows, labels] + random.normal(size=(rows, columns))
    frame = pl.DataFrame(values.round(4), schema=[f"x{column}" for column in range(columns)], orient="row")
    if categories:
        frame = frame.select(pl.all().round().cast(pl.Int8).cast(pl.String) + "v")
    name = f"generated-{columns}-{'categories' if categories else 'numbers'}-{classes}-classes"
    return Stream.of(name, frame.with_columns(label="c" + pl.Series(labels).cast(pl.String)))


def generated_text(rows: int, classes: int = 20) -> Stream:
    """Twelve words to a row, by Zipf's law. A third of them are shifted by the class."""
    random = np.random.default_rng(classes)
    labels = random.integers(classes, size=rows)
    words = (random.zipf(1.3, (rows, 12)) + 997 * labels[:, None] * (np.arange(12) < 4)) % 20_000
    vocabulary = np.array(["".join(letters) for letters in random.choice(list("etaoinshrdlu"), (20_000, 5))])
    frame = pl.DataFrame(
        {"text": map(" ".join, vocabulary[words]), "label": [f"c{label}" for label in labels]}
    )
    return Stream.of("generated-text", frame, text=("text",))


def payments(rows: int) -> Stream:
    """0.2% are fraud, likelier at one merchant in a hundred and for large amounts. Merchants are numbers."""
    random, merchants = np.random.default_rng(0), max(rows // 10, 100)
    popularity = 1 / (np.arange(merchants) + 50)
    merchant = random.choice(merchants, rows, p=popularity / popularity.sum())
    amount = random.lognormal(3.5, 1.1, rows)
    risk = np.where(random.random(merchants) < 0.01, 150, 1)[merchant] * amount**0.8
    frame = pl.DataFrame(
        {
            "merchant": random.choice(9_000_000, merchants, replace=False)[merchant] + 1_000_000,
            "amount": amount.round(2),
            "hour": np.arange(rows) // 400 % 24,
            "label": np.where(random.random(rows) < 0.002 * risk / risk.mean(), "fraud", "fine"),
        }
    )
    return Stream.of("payments", frame, codes=("merchant", "hour"))
