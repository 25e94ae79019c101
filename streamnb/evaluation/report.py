"""One self-contained page about a comparison. It has no script, and loads nothing."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib import resources

import numpy as np

from streamnb.evaluation.charts import WIDE, Axis, Series, critical_difference_diagram, line_chart
from streamnb.evaluation.compare import Comparison
from streamnb.evaluation.contenders import BASELINES, Contender
from streamnb.evaluation.friedman import LEVEL, friedman
from streamnb.evaluation.markup import Markup, tag
from streamnb.evaluation.scores import Curve
from streamnb.evaluation.summary import HEADER, by_data, headline, score_rows
from streamnb.evaluation.trial import Result

_HEAD = """<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">"""
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#8c564b", "#7e57c2", "#a3a300")
_GREYS = ("#aaa", "#666")
_CLASSES_SHOWN = 30
_ACCURACY = Axis("accuracy", ".1%")
_SHARE = (0.0, 1.0)


def report(comparison: Comparison, results: Sequence[Result]) -> str:
    groups = by_data(results)
    body = [tag("h1", "streamnb evaluation"), tag("p", f"Method: {comparison.method}.")]
    if len(groups) > 1:
        body += [tag("h2", f"Mean over {len(groups)} data sets"), _score_table(results), *_ranks(groups)]
    for name, group in groups.items():
        body += [tag("h2", name), tag("p", headline(group)), _score_table(group)]
        body.append(tag("div", *_figures(group, in_order=comparison.folds is None), class_="figures"))
        body += [_confusion(result, shown=result is group[0]) for result in group[: -len(BASELINES)]]
    body += [tag("p", hint, class_="note") for hint in _hints(comparison, results)]
    style = Markup(resources.files(__package__).joinpath("report.css").read_text(encoding="utf-8"))
    head = tag("head", Markup(_HEAD), tag("title", "streamnb evaluation"), tag("style", style))
    return f"<!DOCTYPE html>\n{tag('html', head, tag('body', *body), lang='en')}\n"


def _hints(comparison: Comparison, results: Sequence[Result]) -> Iterator[str]:
    if comparison.folds is not None:
        yield "Accuracy over time is drawn for test-then-train: leave out --cv."
    if not any(result.fitness for result in results):
        yield "GA fitness by generation is drawn for a model that ran a genetic search, such as gnbc."
    if not any(result.contender.swept for result in results):
        yield "A sweep of the minimum support, or of any other parameter, is drawn with --set KEY=A,B."
    if len(comparison.data) < 2:
        yield "The Friedman test and its critical-difference diagram need two or more data sets."


def _table(header: Sequence[str], rows: Sequence[Sequence[Markup]], kind: str) -> Markup:
    top = tag("tr", *(tag("th", name, title=name) for name in header))
    return tag("div", tag("table", top, *(tag("tr", *row) for row in rows), class_=kind), class_="scroll")


def _score_table(results: Sequence[Result]) -> Markup:
    rows = [[tag("th", name), *(tag("td", cell) for cell in cells)] for name, *cells in score_rows(results)]
    return _table(HEADER, rows, "scores")


def _ranks(groups: Mapping[str, Sequence[Result]]) -> list[Markup]:
    """Baselines would make any models look different, so they are ranked only against a lone one."""
    contenders = [result.contender for result in next(iter(groups.values()))]
    if len(contenders) > len(BASELINES) + 1:
        contenders = contenders[: -len(BASELINES)]
    test = friedman(
        np.array([[r.scores.accuracy or 0 for r in group[: len(contenders)]] for group in groups.values()])
    )
    verdict = (
        "the models differ" if test.p_value < LEVEL else "these data sets do not show that the models differ"
    )
    return [
        tag(
            "p",
            f"Friedman test on accuracy: χ²({len(contenders) - 1}) = {test.statistic:.2f},"
            f" p = {test.p_value:.3g}. At the {LEVEL:.0%} level, {verdict}.",
        ),
        critical_difference_diagram(
            "Critical-difference diagram: mean rank, 1 is best. A bar joins models too close to tell apart",
            [str(contender) for contender in contenders],
            test,
        ),
    ]


def _figures(group: Sequence[Result], in_order: bool) -> Iterator[Markup]:
    models = group[: -len(BASELINES)]
    # Once the colours run out, they come again in dashes.
    pens = itertools.cycle((colour, dashed) for dashed in (False, True) for colour in _COLOURS)
    pen_of = {result.contender: next(pens) for result in models}
    pen_of |= {baseline: (grey, True) for baseline, grey in zip(BASELINES, _GREYS, strict=True)}

    def series(result: Result, curve: Curve) -> Series:
        colour, dashed = pen_of[result.contender]
        return Series(str(result.contender), colour, *curve, dashed)

    if in_order and group[0].rows > group[0].null_predictions:
        lines = [
            series(result, result.detail.over_time)._replace(marks=result.drift_rows) for result in group
        ]
        rows = Axis("scored rows", ",.0f", (0, group[0].rows - group[0].null_predictions))
        yield line_chart("Accuracy over time; ▲ marks drift", lines, rows, _ACCURACY, WIDE)
    if lines := [series(result, result.detail.roc) for result in models if result.detail.roc]:
        about = "mean over the classes" if group[0].positive is None else repr(group[0].positive[:60])
        axes = Axis("false positive rate", span=_SHARE), Axis("true positive rate", span=_SHARE)
        yield line_chart(f"ROC curve, {about}", lines, *axes, diagonal=True)
    lines = [series(result, result.detail.calibration)._replace(dotted=True) for result in models]
    axes = Axis("confidence", ".0%", _SHARE), Axis("accuracy", ".0%", _SHARE)
    yield line_chart("Calibration: on the diagonal, confidence is accuracy", lines, *axes, diagonal=True)
    if searches := [result for result in models if result.fitness]:
        lines = [series(r, (np.arange(1.0, len(r.fitness) + 1), np.array(r.fitness))) for r in searches]
        caption = f"GA fitness by generation, {'the latest' if in_order else 'in the first fold'}"
        yield line_chart(caption, lines, Axis("generation", ",.0f"), Axis("best fitness"))
    for key in dict.fromkeys(key for result in models for key, _ in result.contender.swept):
        yield _sweep(key, models, series)


def _sweep(key: str, models: Sequence[Result], series: Callable[[Result, Curve], Series]) -> Markup:
    """A line for each model and each combination of the other swept values."""
    families: dict[Contender, dict[str, Result]] = {}
    for result in models:
        others = dict(result.contender.swept)
        if key in others:
            value = str(others.pop(key))
            family = Contender(result.contender.model, tuple(others.items()))
            families.setdefault(family, {})[value] = result
    values, lines = list(next(iter(families.values()))), []
    for family, results in families.items():
        curve = (
            np.arange(float(len(values))),
            np.array([results[value].scores.accuracy or 0 for value in values]),
        )
        lines.append(series(results[values[0]], curve)._replace(name=str(family), dotted=True))
    return line_chart(f"Sweep of {key}", lines, Axis(key, names=values), Axis("accuracy", ".2%"))


def _confusion(result: Result, shown: bool) -> Markup:
    """The commonest classes; the others share a row and a column."""
    counts, classes = result.detail.confusion, result.detail.classes
    order = np.argsort(-counts.sum(axis=1), kind="stable")
    names = [classes[label] for label in order[:_CLASSES_SHOWN]]
    if len(order) > _CLASSES_SHOWN:
        names.append(f"({len(order) - _CLASSES_SHOWN:,} more)")
    starts = np.arange(len(names))
    by_truth = np.add.reduceat(counts[order], starts)
    matrix = np.add.reduceat(by_truth[:, order + 1], starts, axis=1)
    if unanswered := by_truth[:, 0].any():
        matrix = np.column_stack([matrix, by_truth[:, 0]])
    rows = [
        [tag("th", name, title=name), *(_count(count, sum(row)) for count in row)]
        for name, row in zip(names, matrix.tolist(), strict=True)
    ]
    table = _table(["label ↓ prediction →", *names, *(["(null)"] if unanswered else [])], rows, "confusion")
    opened = {"open": ""} if shown else {}
    return tag("details", tag("summary", f"Confusion matrix of {result.contender}"), table, **opened)


def _count(count: int, total: int) -> Markup:
    if not count:
        return tag("td", "·")
    return tag("td", f"{count:,}", style=f"background: rgba(0, 114, 178, {0.05 + 0.5 * count / total:.2f})")
