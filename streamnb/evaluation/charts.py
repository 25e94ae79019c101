"""The report's figures, as inline SVG."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamnb.core.state import Floats
from streamnb.evaluation.friedman import Friedman
from streamnb.evaluation.markup import Markup, tag

_HEIGHT, _LEFT, _RIGHT, _TOP, _BOTTOM = 300, 70, 24, 12, 44
_MARK_ROW = 10
# A shorter axis would blow up a trifling difference, and repeat its tick labels.
_LEAST_SPAN = 0.01
WIDE, NARROW = 960, 468


class Series(NamedTuple):
    name: str
    colour: str
    x: Floats
    y: Floats
    dashed: bool = False
    dotted: bool = False  # a dot at each point
    marks: Sequence[float] = ()  # places along x to flag


class Axis(NamedTuple):
    title: str
    style: str = ",g"  # a format for the ticks
    span: tuple[float, float] | None = None  # else that of the data
    names: Sequence[str] = ()  # for the places 0, 1, 2 and so on, if the axis is not one of numbers


class _Scale:
    def __init__(self, axis: Axis, values: Floats, start: float, stop: float) -> None:
        low, high = axis.span or (float(values.min()), float(values.max()))
        if axis.names:
            low, high, self.ticks = -0.3, len(axis.names) - 0.7, list(enumerate(map(str, axis.names)))
        else:
            if high - low < _LEAST_SPAN:
                low, high = max(low - _LEAST_SPAN / 2, min(low, 0)), high + _LEAST_SPAN / 2
            power = 10.0 ** math.floor(math.log10((high - low) / 6))
            step = next(power * times for times in (1, 2, 5, 10, 20) if (high - low) / (power * times) <= 6)
            step = max(step, 1) if axis.style.endswith(".0f") else step
            first, last = math.floor(low / step + 1e-9), math.ceil(high / step - 1e-9)
            low, high = axis.span or (first * step, last * step)
            places = [count * step for count in range(first, last + 1) if count * step <= high + 1e-9]
            self.ticks = [(place, format(place, axis.style)) for place in places]  # type: ignore[misc]
        self._low, self._start, self._slope = low, start, (stop - start) / (high - low)

    def __call__(self, value: float) -> float:
        return float(self._start + (value - self._low) * self._slope)


def line_chart(
    caption: str,
    series: Sequence[Series],
    x_axis: Axis,
    y_axis: Axis,
    width: int = NARROW,
    diagonal: bool = False,
) -> Markup:
    right, bottom = width - _RIGHT, _HEIGHT - _BOTTOM
    # Models often flag the same place, so each has a row of its own below the axis.
    marked = [line for line in series if line.marks]
    x = _Scale(x_axis, np.concatenate([line.x for line in series]), _LEFT, right)
    y = _Scale(y_axis, np.concatenate([line.y for line in series]), bottom, _TOP)
    parts = [
        _text(x_axis.title, (_LEFT + right) / 2, _HEIGHT - 6),
        _text(y_axis.title, -(bottom + _TOP) / 2, 12, transform="rotate(-90)"),
    ]
    for place, name in x.ticks:
        parts += [_line(x(place), _TOP, x(place), bottom, class_="grid"), _text(name, x(place), bottom + 17)]
    for place, name in y.ticks:
        parts += [
            _line(_LEFT, y(place), right, y(place), class_="grid"),
            _text(name, _LEFT - 6, y(place) + 4, "end"),
        ]
    if diagonal:
        parts.append(_line(_LEFT, bottom, right, _TOP, class_="grid"))
    # The baselines come last, and should lie underneath.
    parts += [_curve(line, x, y) for line in reversed(series)]
    parts += [_marks(line, x, _HEIGHT + _MARK_ROW * row) for row, line in enumerate(marked)]
    legend = [tag("span", tag("i", style=_swatch(line)), line.name) for line in series]
    height = _HEIGHT + _MARK_ROW * len(marked)
    return _figure(caption, width, height, parts, tag("div", *legend, class_="legend"))


def critical_difference_diagram(caption: str, names: Sequence[str], test: Friedman) -> Markup:
    """An axis of mean rank, with a bar over each group of models that the data cannot tell apart."""
    count, groups, margin, axis = len(names), test.groups(), 280, 56
    span = (1.0, max(count, 1 + test.critical_difference))
    x = _Scale(Axis("", span=span), test.mean_ranks, margin, WIDE - margin)
    parts = [
        _line(x(1), 18, x(1 + test.critical_difference), 18, class_="group"),
        _text(f"critical difference {test.critical_difference:.2f}", x(1) - 8, 22, "end"),
        _line(x(1), axis, x(count), axis, class_="rule"),
    ]
    for rank in range(1, count + 1, -(-count // 20)):
        parts += [
            _line(x(rank), axis - 5, x(rank), axis, class_="rule"),
            _text(str(rank), x(rank), axis - 10),
        ]
    top = axis + 24 + 9 * len(groups)
    for place, model in enumerate(np.argsort(test.mean_ranks, kind="stable").tolist()):
        rank, left = test.mean_ranks[model], place < count / 2
        level, edge = (
            top + 22 * (place if left else count - 1 - place),
            margin - 12 if left else WIDE - margin + 12,
        )
        parts += [
            tag("path", d=f"M{x(rank):.1f} {axis}V{level}H{edge}", class_="rule"),
            _text(
                f"{names[model]} ({rank:.2f})",
                edge + (-6 if left else 6),
                level + 4,
                "end" if left else "start",
            ),
        ]
    for place, (low, high) in enumerate(groups):
        parts.append(
            _line(x(low) - 4, axis + 12 + 9 * place, x(high) + 4, axis + 12 + 9 * place, class_="group")
        )
    return _figure(caption, WIDE, top + 22 * ((count + 1) // 2), parts)


def _curve(line: Series, x: _Scale, y: _Scale) -> Markup:
    points = [(x(across), y(up)) for across, up in zip(line.x.tolist(), line.y.tolist(), strict=True)]
    path = " ".join(f"{across:.1f},{up:.1f}" for across, up in points)
    dots = [tag("circle", cx=across, cy=up, r=3) for across, up in points if line.dotted or len(points) == 1]
    drawn = tag(
        "polyline", points=path, stroke=line.colour, stroke_dasharray="5 4" if line.dashed else "none"
    )
    return tag("g", tag("title", line.name), drawn, *dots, fill=line.colour)


def _marks(line: Series, x: _Scale, top: int) -> Markup:
    marks = (
        tag("path", tag("title", f"{line.name}: drift at row {at:,}"), d=f"M{x(at):.1f} {top}l4 8h-8z")
        for at in line.marks
    )
    return tag("g", *marks, fill=line.colour)


def _swatch(line: Series) -> str:
    return f"border-top: 3px {'dashed' if line.dashed else 'solid'} {line.colour}"


def _line(x1: float, y1: float, x2: float, y2: float, **more: object) -> Markup:
    return tag("line", x1=x1, y1=y1, x2=x2, y2=y2, **more)


def _text(text: str, x: float, y: float, anchor: str = "middle", **more: object) -> Markup:
    return tag("text", text, x=x, y=y, text_anchor=anchor, **more)


def _figure(caption: str, width: int, height: int, parts: Sequence[Markup], *below: Markup) -> Markup:
    drawing = tag("svg", *parts, viewBox=f"0 0 {width} {height}", role="img", aria_label=caption)
    return tag("figure", tag("figcaption", caption), drawing, *below, style=f"width: {width}px")
