"""The table of scores, for the terminal and the report alike."""

from collections.abc import Sequence

import numpy as np

from streamnb.evaluation.trial import Result

HEADER = ("model", "accuracy", "kappa", "macro F1", "AUC", "avg precision", "log loss", "rows/s")
_STYLES = (".2%", ".3f", ".2%", ".2%", ".2%", ".3f", ",.0f")


def by_data(results: Sequence[Result]) -> dict[str, list[Result]]:
    groups: dict[str, list[Result]] = {}
    for result in results:
        groups.setdefault(result.data, []).append(result)
    return groups


def headline(results: Sequence[Result]) -> str:
    """About one data set."""
    first = results[0]
    classes = np.count_nonzero(first.detail.confusion.sum(axis=1))
    text = f"{first.rows:,} labelled {'row' if first.rows == 1 else 'rows'}"
    text += f", {classes:,} {'class' if classes == 1 else 'classes'}"
    if first.null_predictions:
        text += f"; {first.null_predictions:,} predicted before any label was learned, and not scored"
    return (
        text
        if first.positive is None
        else f"{text}; AUC and average precision are for {first.positive[:60]!r}"
    )


def score_rows(results: Sequence[Result]) -> list[list[str]]:
    """A row for each contender, of its means over the data sets."""
    rows = []
    for contender in dict.fromkeys(result.contender for result in results):
        figures = [_figures(result) for result in results if result.contender == contender]
        # A score that some data set lacks has no mean: as a float, None is NaN.
        means = np.array(figures, float).mean(axis=0)
        cells = [
            "-" if np.isnan(mean) else format(mean, f"z{style}")
            for mean, style in zip(means, _STYLES, strict=True)
        ]
        rows.append([str(contender), *cells])
    return rows


def _figures(result: Result) -> list[float | None]:
    return [*result.scores[: len(_STYLES) - 1], result.rows_per_second]
