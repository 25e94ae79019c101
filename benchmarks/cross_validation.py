"""The papers' models against the base models that they claim to improve."""

import statistics

from benchmarks.harness import Bench, Unavailable
from benchmarks.scoring import evaluate
from streamnb.models.registry import MODEL_NAMES

_DATA = (
    "iris",
    "labor",
    "bupa",
    "vote",
    "breast-cancer",
    "diabetes",
    "credit-g",
    "tic-tac-toe",
    "car",
    "kr-vs-kp",
)
# A model, its base, and by how many points it should err less.
_GOALS = (("nbsp", "nb", 3.3), ("aodsp", "aode", 2.5))
_UNDER_NB = ("gnbc", "tan", "esba", "bcep", "epds", "pbds")


def run(bench: Bench) -> None:
    if bench.data is None:
        raise Unavailable("the UCI data sets need BENCHMARK_DATA")
    names, folds, repeats = (_DATA[:2], 2, 1) if bench.quick else (_DATA, 10, 5)
    errors: dict[str, list[float]] = {model: [] for model in MODEL_NAMES if model != "cluster"}
    paths = [bench.data / "uci" / f"{name}.arff" for name in names]
    for result in evaluate(bench, paths, "--model", ",".join(errors), "--cv", folds, "--repeats", repeats):
        errors[result["model"]].append(100 * (1 - result["accuracy"]))
    means = {model: statistics.mean(figures) for model, figures in errors.items()}
    bench.table(
        "Error, %",
        f"`streamnb evaluate --cv {folds} --repeats {repeats}`, with defaults.",
        {"Model": ""} | dict.fromkeys([*names, "Mean"], ".2f"),
        [(f"`{model}`", *figures, means[model]) for model, figures in errors.items()],
    )
    for model, base, goal in _GOALS:
        bench.target(
            f"{model}: mean error below {base}'s, points", means[base] - means[model], "at least", goal, ".2f"
        )
    for model in _UNDER_NB:
        bench.target(f"{model}: mean error less nb's, points", means[model] - means["nb"], "under", 0, "+.2f")
