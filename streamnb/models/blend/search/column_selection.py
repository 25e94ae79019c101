"""Judging each column alone: how telling it is, and whether its numbers are codes."""

import numpy as np

from streamnb.core.saved import Saved
from streamnb.core.sections import Array, Section
from streamnb.core.state import Bools, Floats, Ints, Longs, Singles2
from streamnb.models.axes import COLUMNS
from streamnb.models.blend import tuning
from streamnb.models.blend.search.column_subsets import EXACT, FINE, GRAINS, Subset, measure
from streamnb.models.blend.workspace import Workspace


class ColumnSelection(Saved):
    section = Section(
        "blend.selection",
        1,
        singles=list,
        codes=int,
        usable=Array(np.bool_, COLUMNS),
        whole=Array(np.bool_, COLUMNS),
        relevance=Array(np.float64, COLUMNS),
        orderless=Array(np.bool_, COLUMNS),
    )

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self.singles: list[Subset] = []
        self.codes = 0  # columns of many-valued codes, numeric or not
        # Per column.
        self.usable: Bools = np.zeros(0, np.bool_)
        self.whole: Bools = np.zeros(0, np.bool_)  # it holds no fractions, so its values may repeat
        self.relevance: Floats = np.zeros(0)
        self.orderless: Bools = np.zeros(0, np.bool_)  # codes whose ranges tell nothing

    def review(self, usable: Bools, projection: Singles2) -> None:
        """Measure the columns on the latest rows."""
        workspace, scales, window = self.workspace, self.workspace.scales, self.workspace.window
        places = window.places(min(tuning.MEASURED_ROWS, workspace.fresh_rows()))
        sample = window.values[places[-tuning.WHOLE_NUMBER_ROWS :]]
        self.usable, self.whole = usable, np.count_nonzero(sample > np.floor(sample), axis=0) == 0
        ranged = scales.book.bins > tuning.FEW_BINS
        grains = np.zeros((len(usable), GRAINS), np.bool_)
        grains[:, EXACT], grains[:, FINE] = usable & (self.whole | ~ranged), usable & ranged
        genes, scores = np.flatnonzero(grains), np.zeros(grains.shape)
        if len(places) > tuning.TOO_FEW_TO_MEASURE:
            targets = projection[window.label[places]]
            scores.flat[genes] = measure(workspace, genes[:, None].tolist(), targets - targets.mean(axis=0))
        self.relevance = scores.max(axis=1)
        scales.is_code = self._find_codes(places, scores[:, EXACT], scores[:, FINE])
        codes = np.flatnonzero(scales.is_code | (usable & (scales.book.codes > tuning.MANY_VALUES)))
        self.codes = len(codes)
        self.orderless = scales.is_code & (scores[:, FINE] < tuning.ORDERED_CODE_SCORE)
        scores[scales.is_code, FINE] = 0
        genes = genes[(genes % GRAINS == EXACT) | ~scales.is_code[genes // GRAINS]]
        if np.count_nonzero(usable) > tuning.MOST_ACTIVE:
            genes = np.argsort(-scores, axis=None, kind="stable")[: tuning.MOST_SINGLES]
            # Codes repeat too seldom to prove themselves on the latest rows.
            codes = codes[np.argsort(-scores[codes, EXACT], kind="stable")[: tuning.MOST_ACTIVE]]
            genes = np.union1d(genes[scores.flat[genes] > tuning.TELLING], codes * GRAINS + EXACT)
        self.singles = genes[:, None].tolist()

    def _find_codes(self, places: Longs, exactly: Floats, by_range: Floats) -> Bools:
        """Codes tell more exactly than by range; or, where neither tells much, they repeat as ids do."""
        many = np.flatnonzero(
            self.whole & self.usable & (self.workspace.scales.book.bins >= tuning.MANY_BINS)
        )
        is_code = np.zeros(len(exactly), np.bool_)
        is_code[many] = exactly[many] > np.maximum(
            tuning.CODE_RATIO * by_range[many], tuning.LEAST_CODE_SCORE
        )
        convincing = np.maximum(exactly[many] * tuning.QUANTITY_RATIO, tuning.LEAST_QUANTITY_SCORE)
        doubtful = many[~is_code[many] & (by_range[many] < convincing)]
        for column in doubtful[: tuning.MOST_ACTIVE].tolist():
            # A judgement on few rows does not last.
            was_code = self.workspace.scales.is_code[column] and len(places) == tuning.MEASURED_ROWS
            is_code[column] = was_code or _is_ragged(self.workspace.window.values[places, column])
        return is_code

    def ranked(self, standing: Floats) -> Ints:
        """The columns that deserve the costly work, by their standing: all, unless there are many."""
        columns = np.flatnonzero(self.usable)
        count = np.clip(np.count_nonzero(standing > tuning.TELLING), tuning.LEAST_ACTIVE, tuning.MOST_ACTIVE)
        order = columns[np.argsort(-standing[columns], kind="stable")]
        return order[: count if len(order) > tuning.MOST_ACTIVE else None].astype(np.int32)

    def gene(self, column: int, grain: int, finest: int) -> int:
        """The gene nearest to this grain that makes sense for the column."""
        scales = self.workspace.scales
        if scales.is_code[column] or scales.book.bins[column] <= tuning.FEW_BINS:
            grain = EXACT
        elif grain == EXACT and not self.whole[column]:
            grain = FINE
        return column * GRAINS + min(grain, finest)


def _is_ragged(values: Floats) -> bool:
    """Whether a value is far likelier to come again than the next higher one is, as with ids."""
    counts = np.unique(values[~np.isnan(values)], return_counts=True)[1]
    if len(counts) < tuning.MANY_BINS:
        return False
    # One spike, such as at zero, is common in quantities too.
    counts = np.minimum(counts, np.partition(counts, -2)[-2])
    return bool((counts * (counts - 1)).sum() > tuning.RAGGED * (counts[1:] * counts[:-1]).sum())
