"""A mixture of naive Bayes components: normal in the binned columns, and counted in the others."""

import math

import numpy as np

from streamnb.core.cells import is_number
from streamnb.core.kernel import inner, kernel
from streamnb.core.sections import Array, Axis, Section
from streamnb.core.state import Bytes, Floats, Floats2, Floats3, Longs, State
from streamnb.models.axes import COLUMNS
from streamnb.models.base import Work
from streamnb.models.encoding.codebook import Codebook
from streamnb.models.encoding.encoded_rows import EncodedRows
from streamnb.models.shared.bayes import (
    cite,
    explain_score,
    likeliest,
    log_joint,
    two_likeliest,
    wants_evidence,
)
from streamnb.models.shared.counts import Counts, add
from streamnb.models.shared.window import Window, push

# Numbers are measured in spans, from a column's first bin edge to its last, and held within so many of them.
_REACH = 4.0
_LEAST_VARIANCE = 1e-4
_MEAN, _VARIANCE, _ROWS = range(3)
# After a fit, these take the places of variance and rows.
_SHARPNESS, _HEIGHT = _VARIANCE, _ROWS
_COMPONENTS, _NUMERIC = Axis("components"), Axis("numeric columns")


class Mixture(State):
    counts: Counts
    names: Longs  # per component, the number of its cluster
    counted: Floats  # per column: 1 unless it is numeric
    # Per numeric column.
    numeric: Longs
    origin: Floats
    span: Floats
    normals: Floats3  # [component, numeric column, statistic]
    point: Floats  # the row at hand, in spans

    section = Section(
        "mixture",
        1,
        counts=Counts.fields(_COMPONENTS),
        names=Array(np.int64, _COMPONENTS),
        counted=Array(np.float64, COLUMNS),
        numeric=Array(np.int64, _NUMERIC),
        origin=Array(np.float64, _NUMERIC),
        span=Array(np.float64, _NUMERIC),
        normals=Array(np.float64, _COMPONENTS, _NUMERIC, 3),
    )

    def __init__(self, book: Codebook) -> None:
        self.counts = Counts(book)

    def restored(self) -> None:
        self.point = np.zeros(len(self.numeric))

    def measure_columns(self) -> None:
        book = self.counts.book
        self.numeric, self.counted = np.flatnonzero(book.bins > 2), (book.bins <= 2).astype(np.float64)
        self.origin = book.edges[self.numeric, 0]
        with np.errstate(over="ignore"):
            self.span = np.clip(
                book.edges[self.numeric, book.bins[self.numeric] - 2] - self.origin, 1e-300, 1e300
            )
        self.point = np.zeros(len(self.numeric))

    def fit(self, window: Window, places: Longs, names: Longs) -> None:
        """Make a component of the rows of each name."""
        self.names = np.flatnonzero(np.bincount(names, minlength=1)) if len(names) else np.zeros(1, np.int64)
        self.counts.clear(len(self.names))
        self.normals = np.zeros((len(self.names), len(self.numeric), 3))
        _fit(self, window, places, np.searchsorted(self.names, names))

    def scores(self, window: Window, places: Longs) -> Floats2:
        """[row, component]: the log of the joint probability, up to a constant."""
        scores = np.zeros((len(places), len(self.names)))
        _score_window(self, window, places, scores)
        return scores

    def distances(self, window: Window, places: Longs, centre: int) -> Floats:
        """The root mean square over the columns, in spans. Categories that differ are half a span apart."""
        with np.errstate(all="ignore"):
            points = np.clip(
                (window.values[places[:, None], self.numeric] - self.origin) / self.span, -_REACH, 1 + _REACH
            )
        codes = window.codes[places][:, self.counted > 0]
        squares = np.nansum((points - points[centre]) ** 2, axis=1) + (codes != codes[centre]).sum(axis=1) / 4
        return np.sqrt(squares / len(self.counted))  # type: ignore[no-any-return]


@inner
def _place_point(mixture: Mixture, values: Floats) -> None:
    for index in range(len(mixture.point)):
        value = values[mixture.numeric[index]]
        spans = min(max((value - mixture.origin[index]) / mixture.span[index], -_REACH), 1 + _REACH)
        mixture.point[index] = spans if is_number(value) else np.nan


@inner
def _log_density(mixture: Mixture, component: int, index: int) -> float:
    normal, value = mixture.normals[component, index], mixture.point[index]
    return normal[_HEIGHT] - normal[_SHARPNESS] * (value - normal[_MEAN]) ** 2 if value == value else 0.0


@inner
def _score(mixture: Mixture, values: Floats, codes: Bytes, scores: Floats) -> None:
    _place_point(mixture, values)
    for component in range(len(mixture.names)):
        total = log_joint(mixture.counts, mixture.counted, codes, component)
        for index in range(len(mixture.point)):
            total += _log_density(mixture, component, index)
        scores[component] = total


@kernel
def _fit(mixture: Mixture, window: Window, places: Longs, components: Longs) -> None:
    for row in range(len(places)):
        add(mixture.counts, window.codes[places[row]], components[row], 1.0)
        _place_point(mixture, window.values[places[row]])
        for index in range(len(mixture.point)):
            normal, value = mixture.normals[components[row], index], mixture.point[index]
            if value == value:
                normal[_MEAN] += value
                normal[_VARIANCE] += value * value
                normal[_ROWS] += 1
    for component in range(len(mixture.names)):
        for index in range(len(mixture.point)):
            normal = mixture.normals[component, index]
            rows = normal[_ROWS]
            mean = normal[_MEAN] / rows if rows else 0.5
            # One imagined row, a third of a span away, keeps a small component from being too sure.
            variance = max((normal[_VARIANCE] - rows * mean * mean + 0.1) / (rows + 1), _LEAST_VARIANCE)
            normal[_MEAN], normal[_SHARPNESS], normal[_HEIGHT] = mean, 0.5 / variance, -math.log(variance) / 2


@kernel
def _score_window(mixture: Mixture, window: Window, places: Longs, scores: Floats2) -> None:
    for row in range(len(places)):
        _score(mixture, window.values[places[row]], window.codes[places[row]], scores[row])


@kernel
def score_and_learn(
    mixture: Mixture, window: Window, rows: EncodedRows, keys: Longs, work: Work, by_component: Floats
) -> None:
    """A row enters the window under its cluster's name. The components move only when they are refitted."""
    for row in range(rows.count):
        _score(mixture, rows.values[row], rows.codes[row], by_component)
        for name in range(rows.classes):
            rows.scores[row, name] = -np.inf
        for component in range(len(mixture.names)):
            rows.scores[row, mixture.names[component]] = by_component[component]
        if wants_evidence(work, rows, row) and len(mixture.names) > 1:
            best, second = two_likeliest(by_component, len(mixture.names))
            _explain(mixture, rows.codes[row], keys, work, rows.step[row], best, second)
        if rows.label[row] >= 0:
            rows.label[row] = likeliest(rows.scores[row], rows.classes)
            push(window, rows, row)


@kernel
def _explain(
    mixture: Mixture, codes: Bytes, keys: Longs, work: Work, step: int, best: int, second: int
) -> None:
    """For the row just scored. `best` and `second` are components."""
    explain_score(mixture.counts, mixture.counted, codes, keys, work, step, best, second)
    for index in range(len(mixture.point)):
        weight = _log_density(mixture, best, index) - _log_density(mixture, second, index)
        cite(work, step, weight, keys[mixture.numeric[index]], 0, 0)
