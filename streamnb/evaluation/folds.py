"""Stratified cross-validation: the engine learns the training rows, settles, and predicts the rest."""

import time
from typing import NamedTuple

import numpy as np

from streamnb.core.errors import UsageError
from streamnb.core.state import Longs
from streamnb.engine.config import EngineConfig
from streamnb.engine.engine import Engine
from streamnb.evaluation.baselines import Baselines
from streamnb.evaluation.contenders import Contender
from streamnb.evaluation.sheet import Sheet
from streamnb.evaluation.table import Table
from streamnb.evaluation.trial import Trial, baseline_trials

_CLASSES_LISTED = 5


class Split(NamedTuple):
    """Rows of a table."""

    training: Longs
    test: Longs


def check_folds(table: Table, folds: int) -> list[str]:
    """Warnings about classes that are too small. Too few rows altogether is a wrong call."""
    if folds > len(table.truth):
        raise UsageError(
            f"--cv {folds} needs {folds:,} labelled rows, and {table.name} has {len(table.truth):,}"
        )
    sizes = np.bincount(table.truth).tolist()
    small = [
        f"{table.classes.names[label][:60]!r} ({size})"
        for label, size in enumerate(sizes)
        if 0 < size < folds
    ]
    if not small:
        return []
    more = f" and {len(small) - _CLASSES_LISTED:,} more" if len(small) > _CLASSES_LISTED else ""
    return [
        f"some classes have fewer rows than the {folds} folds, so some folds test none of them:"
        f" {', '.join(small[:_CLASSES_LISTED])}{more}"
    ]


def stratified_folds(table: Table, folds: int, seed: int, repeat: int) -> Longs:
    """Each row's fold. Sizes differ by one at most, in all and for each class."""
    shuffled = np.random.default_rng([seed, repeat]).permutation(len(table.truth))
    fold_of = np.empty_like(shuffled)
    fold_of[shuffled[np.argsort(table.truth[shuffled], kind="stable")]] = np.arange(len(shuffled)) % folds
    return fold_of


def split(fold_of: Longs, fold: int, seed: int) -> Split:
    # Files are often sorted by class, which would mislead a model that holds out or favours its latest rows.
    training = np.random.default_rng([seed, fold]).permutation(np.flatnonzero(fold_of != fold))
    return Split(training, np.flatnonzero(fold_of == fold))


def validate(table: Table, rows: Split, contender: Contender, config: EngineConfig, history: bool) -> Trial:
    """`history` asks for the genetic search's progress too."""
    engine, sheet = Engine(table.config_for(config, len(rows.training))), Sheet(table.classes)
    started = time.process_time()
    for batch in table.batches(rows.training):
        engine.step(batch, serve=False)
    engine.settle()
    for batch in table.batches(rows.test):
        for run in engine.step(batch, learn=False).runs:
            sheet.add_run(run)
    trial = Trial(contender, sheet, len(table.truth), time.process_time() - started)
    if history:
        trial.note_history(engine)
    return trial


def validate_baselines(table: Table, rows: Split) -> list[Trial]:
    baselines = Baselines(table.classes)
    for portion in table.portions(rows.training):
        baselines.train(table.truth[portion])
    for portion in table.portions(rows.test):
        baselines.test(table.truth[portion])
    return baseline_trials(baselines, len(table.truth))
