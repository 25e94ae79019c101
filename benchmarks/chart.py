"""The README's chart."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

_PEER_NAMES = {
    "Vowpal Wabbit": "Vowpal Wabbit",
    "moa-nb": "MOA naive Bayes",
    "moa-hat": "MOA adaptive tree",
    "moa-arf10": "MOA forest of 10",
    "moa-arf100": "MOA forest of 100",
}


def draw(points: Sequence[tuple[str, float, float]], streams: int, path: Path) -> None:
    """Each point is a learner, its rows per CPU-second, and its accuracy in percent."""
    figure = Figure(figsize=(7.5, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, rate, accuracy in points:
        peer = name in _PEER_NAMES
        colour, side = ("#666666", -1) if peer else ("#0072b2", 1)
        axes.scatter(rate, accuracy, 45 if peer else 80, colour, zorder=3)
        label = _PEER_NAMES.get(name, f"streamnb {name}")
        axes.annotate(
            label,
            (rate, accuracy),
            (8 * side, 0),
            textcoords="offset points",
            color=colour,
            ha="right" if peer else "left",
            va="center",
        )
    axes.set(
        xscale="log",
        xlabel="Rows per CPU-second, geometric mean (MOA: in memory; the others: text in and out)",
        ylabel=f"Mean accuracy over {streams} streams, %",
    )
    axes.xaxis.set_major_formatter("{x:,.0f}")
    axes.margins(0.3, 0.1)
    axes.grid(color="#e5e5e5")
    axes.spines[["top", "right"]].set_visible(False)
    with matplotlib.rc_context({"svg.hashsalt": "streamnb"}):
        figure.savefig(path, metadata={"Date": None})
