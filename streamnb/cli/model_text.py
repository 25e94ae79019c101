"""An engine's description, laid out for people."""

from collections.abc import Sequence
from typing import Any

from streamnb.cli.summary import deadline_text, null_text
from streamnb.cli.terminal import counted, percent, shortened, table
from streamnb.engine.stats import Deadline

LISTED = 20


def model_text(model: dict[str, Any]) -> str:
    sections = (_overview, _scores, _classes, _columns, _patterns)
    return "\n\n".join("\n".join(lines) for section in sections if (lines := section(model)))


def _overview(model: dict[str, Any]) -> list[str]:
    counts, drift, ranking = model["counts"], model["drift"], model["scores"]["ranking"]
    latest = ", ".join(map(str, drift["rows"][-5:]))
    rows = [
        ("model", model["model"]),
        ("label", shortened(model["label"] or "-")),
        ("rows", f"{model['rows']:,} consumed, {counts['learned']:,} learned, {counts['refused']:,} refused"),
        ("window", counted(model["window_rows"], "row")),
        (
            "drift",
            counted(drift["events"], "event") + (f"; the latest at learned rows {latest}" if latest else ""),
        ),
    ]
    if (positive := model["settings"].get("positive")) is not None:
        threshold = model["settings"].get("threshold")
        rule = "when it is the likeliest" if threshold is None else f"from a threshold of {threshold:g}"
        rows.append(("positive", f"{shortened(positive)}, predicted {rule}"))
    if counts["pending"]:
        rows.append(("pending", f"{counted(counts['pending'], 'row')} without a label yet"))
    if counts["reports_stopped"]:
        rows.append(("reports", "those that used to come have stopped"))
    if counts["stray_times"]:
        rows.append(("clock", f"{counted(counts['stray_times'], 'record')} had a stray time"))
    if begins := model["learning_begins"]:
        rows.append(("learning", f"begins {deadline_text(Deadline(**begins))}"))
    if counts["null_predictions"]:
        rows.append(("not scored", null_text(counts["null_predictions"])))
    if ranking and model["scores"]["lopsided"]:
        figures = f"average precision {percent(ranking['average_precision'])}, AUC {percent(ranking['auc'])}"
        rows.append(("rare class", f"{shortened(ranking['name'])}: {figures}"))
    return table(rows)


def _scores(model: dict[str, Any]) -> list[str]:
    rows = [
        (
            span,
            f"{quality['rows']:,}",
            *(percent(quality[name]) for name in ("accuracy", "majority_accuracy", "no_change_accuracy")),
            *("-" if quality[name] is None else f"{quality[name]:.3f}" for name in ("kappa", "log_loss")),
        )
        for span in ("overall", "recent")
        if (quality := model["scores"][span])["rows"]
    ]
    return _listing(
        ("scores", "labels", "accuracy", "majority", "no-change", "kappa", "log loss"), rows, "<>>>>>>"
    )


def _classes(model: dict[str, Any]) -> list[str]:
    scored = {
        quality["name"]: (f"{quality['rows']:,}", percent(quality["precision"]), percent(quality["recall"]))
        for quality in model["scores"]["overall"]["classes"]
    }
    names = dict.fromkeys([*scored, *model["classes"]])
    rows = [(shortened(name), *scored.get(name, ("0", "-", "-"))) for name in names]
    return _listing(("class", "labels", "precision", "recall"), rows, "<>>>")


def _columns(model: dict[str, Any]) -> list[str]:
    selected = set(model["selected_attributes"])
    names = sorted(model["columns"], key=lambda name: name not in selected)
    rows = [(shortened(name), model["columns"][name], "yes" if name in selected else "no") for name in names]
    return _listing(("column", "kind", "selected"), rows, "")


def _patterns(model: dict[str, Any]) -> list[str]:
    rows = [
        (
            shortened(pattern["class"]),
            percent(pattern["support"]),
            "infinite" if pattern["growth_rate"] is None else f"{pattern['growth_rate']:,.1f}",
            _all_of(pattern["conditions"]),
        )
        for pattern in model["patterns"]
    ]
    return _listing(("class", "support", "growth rate", "pattern"), rows, "<>>")


def _all_of(conditions: Sequence[str]) -> str:
    return " and ".join(
        f"({shortened(each)})" if " or " in each and len(conditions) > 1 else shortened(each)
        for each in conditions
    )


def _listing(header: Sequence[str], rows: Sequence[Sequence[str]], align: str) -> list[str]:
    if not rows:
        return []
    more = [f"and {len(rows) - LISTED:,} more, which --json lists"] if len(rows) > LISTED else []
    return table([header, *rows[:LISTED]], align) + more
