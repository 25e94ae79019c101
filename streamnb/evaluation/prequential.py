"""Test-then-train: each row is predicted, scored and then learned, as in `run` and `replay`."""

from collections.abc import Callable

from streamnb.engine.config import EngineConfig
from streamnb.engine.engine import Engine
from streamnb.evaluation.baselines import Baselines
from streamnb.evaluation.contenders import Contender
from streamnb.evaluation.data import DataSet, Pass
from streamnb.evaluation.sheet import Classes, Sheet
from streamnb.evaluation.trial import Trial, baseline_trials


def prequential(
    data: DataSet,
    contender: Contender,
    config: EngineConfig,
    with_baselines: bool,
    advance: Callable[[float], None],
) -> list[Trial]:
    engine, classes = Engine(config), Classes()
    reading, sheet, baselines = Pass(data, engine), Sheet(classes), Baselines(classes, config.delay)
    for _, runs in reading:
        for run in runs:
            sheet.add_run(run)
            if with_baselines:
                baselines.test_then_train(classes.truth(run), run.predicted >= 0)
        advance(reading.progress)
    rows = engine.stats().counts.predictions
    trial = Trial(contender, sheet, rows, reading.seconds, reading.warnings)
    trial.note_history(engine)
    return [trial, *(baseline_trials(baselines, rows) if with_baselines else ())]
