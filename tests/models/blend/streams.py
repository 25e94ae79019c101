"""Running blend on columns of numpy arrays."""

import numpy as np
import polars as pl

from streamnb.formats.decoders.dataframe import dataframe_batches
from tests.engine.streams import new_engine


class Run:
    def __init__(self, columns, labels, **settings):
        self.engine = new_engine("blend", **settings)
        self.model = self.engine.learner.model
        self.labels = np.asarray(labels).astype(int).astype(str)
        frame = pl.DataFrame({**columns, "y": self.labels})
        self.runs = [run for batch in dataframe_batches(frame) for run in self.engine.step(batch).runs]
        predicted = np.concatenate([np.array([*run.classes, ""])[run.predicted] for run in self.runs])
        self.hits = predicted == self.labels

    def chance_of(self, label):
        return np.concatenate(
            [
                run.probabilities[:, run.classes.index(label)] if label in run.classes else 0.0 * run.rows
                for run in self.runs
            ]
        )


def named(matrix):
    return {f"x{column}": matrix[:, column] for column in range(matrix.shape[1])}
