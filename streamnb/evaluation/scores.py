"""Working out the scores and curves from a sheet."""

from typing import NamedTuple

import numpy as np

from streamnb.core.errors import UsageError
from streamnb.core.state import Floats, Longs, Longs2
from streamnb.engine.scores.measures import CERTAIN, average_precision_and_auc, share
from streamnb.evaluation.sheet import NAT, Sheet, Timeline

Curve = tuple[Floats, Floats]

_ROC_POINTS = 200
_LEAST_CALIBRATED_ROWS = 20
_LEAST_SMOOTHED_ROWS = 100


class Scores(NamedTuple):
    """Fractions, but for the log loss. None where the labels do not define one."""

    accuracy: float | None
    kappa: float | None
    macro_f1: float | None
    auc: float | None
    average_precision: float | None
    log_loss: float | None
    calibration_error: float | None


class Detail(NamedTuple):
    """What the report draws."""

    classes: list[str]
    confusion: Longs2  # [truth, 1 + guess]
    roc: Curve | None
    calibration: Curve
    over_time: Curve


def ranked_classes(sheet: Sheet, positive: str | None) -> list[int]:
    """Whose AUC and average precision count: the positive class, the rarer of two, or all."""
    counts = sheet.class_counts()
    present = np.flatnonzero(counts.actual).tolist()
    if positive is not None:
        if (found := sheet.classes.find(positive)) is None or not sheet.confusion[found].any():
            listed = ", ".join(repr(name[:60]) for name in sheet.classes.names[:10])
            raise UsageError(f"--positive {positive!r} is not among the classes: {listed}")
        return [found] if found in present and len(present) > 1 else []
    if len(present) == 2:
        return [counts.rare_class(sorted(present, key=sheet.classes.names.__getitem__))]
    return present if len(present) > 1 else []


def scores(sheet: Sheet, ranked: list[int]) -> Scores:
    counts = sheet.class_counts()
    rows = int(counts.actual.sum())
    rankings = [average_precision_and_auc(*histogram) for histogram in _histograms(sheet, ranked)]
    average_precision, auc = np.mean(rankings, axis=0).tolist() if rankings else (None, None)
    answered, confidence, right = sheet.calibration
    return Scores(
        accuracy=counts.accuracy(rows),
        kappa=counts.kappa(rows),
        macro_f1=counts.macro_f1(),
        auc=auc,
        average_precision=average_precision,
        log_loss=share(sheet.loss / NAT, rows),
        calibration_error=float(np.abs(confidence / CERTAIN - right).sum() / answered.sum())
        if answered.any()
        else None,
    )


def detail(sheet: Sheet, ranked: list[int]) -> Detail:
    # A bin of a few rows would draw only noise.
    least = min(_LEAST_CALIBRATED_ROWS, max(sheet.calibration[0].max(), 1))
    answered, confidence, right = sheet.calibration[:, sheet.calibration[0] >= least]
    return Detail(
        list(sheet.classes.names),
        sheet.confusion,
        _roc(_histograms(sheet, ranked)) if ranked else None,
        (confidence / CERTAIN / answered, right / answered),
        _over_time(sheet.timeline),
    )


def _histograms(sheet: Sheet, ranked: list[int]) -> list[tuple[Longs, Longs]]:
    actual = sheet.class_counts().actual
    return [sheet.levels.histogram(label, actual[label], actual.sum() - actual[label]) for label in ranked]


def _roc(histograms: list[tuple[Longs, Longs]]) -> Curve:
    """The mean over the classes, sampled most finely where false positives are few."""
    grid = np.linspace(0, 1, _ROC_POINTS) ** 2
    curves = [np.interp(grid, _rising_share(others), _rising_share(own)) for own, others in histograms]
    return np.append(0, grid), np.append(0, np.mean(curves, axis=0))


def _rising_share(counts: Longs) -> Floats:
    shares: Floats = np.append(0, np.cumsum(counts)) / counts.sum()
    return shares


def _over_time(timeline: Timeline) -> Curve:
    """At the end of each block, the accuracy over the latest few."""
    ends = np.append(np.arange(0, timeline.rows, timeline.block_rows), timeline.rows).astype(float)
    hits = np.append(0, np.cumsum(timeline.hits))[: len(ends)]
    span = max(3, -(-min(_LEAST_SMOOTHED_ROWS, timeline.rows // 5) // timeline.block_rows))
    earlier = np.maximum(np.arange(1, len(ends)) - span, 0)
    return ends[1:], (hits[1:] - hits[earlier]) / (ends[1:] - ends[earlier])
