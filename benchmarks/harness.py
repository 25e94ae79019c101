"""What every section shares: sizes, a folder to work in, tables and targets."""

import operator
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_RELATIONS = {"at least": operator.ge, "under": operator.lt}


class Unavailable(Exception):
    """A section lacks a program or some data. The run says so and goes on."""


@dataclass(eq=False)
class Bench:
    work: Path  # a temporary folder
    results: Path
    quick: bool = False
    patience: float = 1.0
    # Raw figures by the title of their table, and every target that was checked.
    figures: dict[str, list[dict[str, Any]]] = field(default_factory=dict)
    targets: list[tuple[str, str, str, str]] = field(default_factory=list)

    @property
    def data(self) -> Path | None:
        folder = os.environ.get("BENCHMARK_DATA")
        return Path(folder) if folder else None

    def rows(self, full: int) -> int:
        return max(full // 100, 300) if self.quick else full

    def seconds(self, full: float) -> float:
        return full / 20 if self.quick else full * self.patience

    def table(self, title: str, method: str, columns: dict[str, str], rows: Iterable[Sequence[Any]]) -> None:
        """`columns` gives each heading's format, such as ",.0f". Text stays as it is, and None is a dash."""
        rows = list(rows)
        self.figures[title] = [dict(zip(columns, row, strict=True)) for row in rows]
        lines = [
            columns,
            ["---:" if style else "---" for style in columns.values()],
            *(map(_cell, row, columns.values()) for row in rows),
        ]
        print(f"\n### {title}\n\n{method}\n")
        print("\n".join(f"| {' | '.join(line)} |" for line in lines), flush=True)

    def target(
        self, what: str, figure: float | None, relation: str, goal: float, style: str = ",.1f"
    ) -> None:
        """Printed below the section's tables. `relation` is "at least" or "under"."""
        verdict = (
            "not measured"
            if figure is None
            else "met"
            if _RELATIONS[relation](figure, goal)
            else "**missed**"
        )
        self.targets.append((what, _cell(figure, style), f"{relation} {goal:g}", verdict))


def ratio(figure: float | None, other: float | None) -> float | None:
    return None if figure is None or other is None else figure / other


def _cell(value: Any, style: str) -> str:
    return "-" if value is None else value if isinstance(value, str) else format(value, style)
