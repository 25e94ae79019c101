"""Every contender on every data set."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from streamnb.core.errors import UsageError
from streamnb.engine.config import EngineConfig
from streamnb.engine.engine import Engine
from streamnb.engine.saved_settings import fresh_config
from streamnb.evaluation import folds
from streamnb.evaluation.contenders import BASELINES, Contender
from streamnb.evaluation.data import DataSet
from streamnb.evaluation.prequential import prequential
from streamnb.evaluation.table import Table, offline
from streamnb.evaluation.trial import Result, Trial
from streamnb.evaluation.workers import Task, run_tasks

log = logging.getLogger("streamnb")

# A worker keeps the table that it read last, since the next fold is most likely of the same.
_tables: dict[DataSet, Table] = {}


@dataclass(frozen=True)
class Comparison:
    data: Sequence[DataSet]
    base: EngineConfig  # what the contenders share
    contenders: Mapping[Contender, EngineConfig]
    folds: int | None = None  # None for test-then-train
    repeats: int = 1

    @property
    def method(self) -> str:
        if self.folds is None:
            return "test-then-train" + (f", labels {self.base.delay:,} rows late" if self.base.delay else "")
        repeated = f", {self.repeats} times" if self.repeats > 1 else ""
        return f"stratified {self.folds}-fold cross-validation{repeated}"

    def run(self, show: Callable[[float], None]) -> list[Result]:
        """Results by data set, the baselines last in each. `show` hears the share that is done."""
        for config in {config.model: config for config in self.contenders.values()}.values():
            # Otherwise each worker would compile for itself, and count that against a model's speed.
            Engine(config if self.folds is None else offline(config)).warm_up()
        names, tasks = zip(*(self._passes() if self.folds is None else self._folds(self.folds)), strict=True)
        results: dict[tuple[str, Contender], Result] = {}
        totals: dict[tuple[str, Contender], Trial] = {}
        merged, told = Counter[tuple[str, Contender]](), set[tuple[str, str]]()
        for name, trials in zip(names, run_tasks(tasks, show), strict=True):
            for trial in trials:
                for warning in trial.warnings:
                    if (name, warning) not in told:
                        told.add((name, warning))
                        log.warning("%s: %s", name, warning)
                key = name, trial.contender
                if totals.setdefault(key, trial) is not trial:
                    totals[key].merge(trial)
                merged[key] += 1
                if merged[key] == (self.folds or 1) * self.repeats:
                    results[key] = self._result(name, totals.pop(key))
        return [results[data.name, each] for data in self.data for each in (*self.contenders, *BASELINES)]

    def _result(self, name: str, trial: Trial) -> Result:
        try:
            return trial.result(name, fresh_config(self.base).positive, self.repeats)
        except UsageError as error:
            raise UsageError(f"{name}: {error}") from None

    def _passes(self) -> Iterator[tuple[str, Task[list[Trial]]]]:
        """The first contender meets every data set first, so that a faulty one shows early."""
        for place, (contender, config) in enumerate(self.contenders.items()):
            for data in self.data:
                yield data.name, partial(prequential, data, contender, config, place == 0)

    def _folds(self, count: int) -> Iterator[tuple[str, Task[list[Trial]]]]:
        """Likewise the baselines, which take no time."""
        order = [(data, None) for data in self.data] + [
            (d, each) for d in self.data for each in self.contenders
        ]
        for data, contender in order:
            for number in range(self.repeats * count):
                yield data.name, partial(self._fold, data, contender, count, number)

    def _fold(
        self, data: DataSet, contender: Contender | None, count: int, number: int, _: Callable[[float], None]
    ) -> list[Trial]:
        if data not in _tables:
            _tables.clear()
            _tables[data] = Table(data, self.base)
        table, seed, (repeat, fold) = _tables[data], self.base.seed or 0, divmod(number, count)
        warnings = table.warnings + folds.check_folds(table, count)
        rows = folds.split(folds.stratified_folds(table, count, seed, repeat), fold, seed + repeat)
        if contender is not None:
            return [folds.validate(table, rows, contender, self.contenders[contender], history=number == 0)]
        trials = folds.validate_baselines(table, rows)
        trials[0].warnings = warnings
        return trials
