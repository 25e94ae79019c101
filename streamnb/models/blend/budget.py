"""Resting the costly parts while they are far worse than the prediction that they feed."""

import numpy as np

from streamnb.core.saved import Saved
from streamnb.core.state import Floats
from streamnb.models.blend.board import t

REVIEW_ROWS = 512


class Budget(Saved):
    """Resting trees are fewer and renewed less often. Resting neighbours look only at the latest rows."""

    def __init__(self) -> None:
        self.trees_rest = False
        self.network_rests = False
        self.neighbours_rest_for = 0  # reviews
        self.far_error = 0.0
        # Fading sums of mistakes: the part's, and the prediction's over the same rows.
        self.trees: Floats = np.zeros(2)
        self.network: Floats = np.zeros(2)
        self.neighbours: Floats = np.zeros(3)

    def review(self, mistakes: Floats, rows: int) -> None:
        """Takes the mistakes since the last review, as `Verdict` counts them."""
        trees, far_soft, far_sharp, network, final = mistakes.tolist()
        self.trees = self.trees * t("tfade", 0.9) + [trees, final]
        self.trees_rest = bool(self.trees[0] > t("rest", 1.5) * self.trees[1] + t("restc", 100))
        self.network = self.network * t("tfade", 0.9) + [network, final]
        self.network_rests = bool(self.network[0] > t("restn", 1.5) * self.network[1] + t("restc", 100))
        if self.neighbours_rest_for:
            self.neighbours_rest_for -= 1
            if final * t("wake", 1) > self.far_error * rows + 2:
                self.neighbours_rest_for = 0
            return
        self.neighbours = self.neighbours * 0.75 + [min(far_soft, far_sharp), final, rows]
        if self.neighbours[0] > t("restk", 1.3) * self.neighbours[1] + 60:
            self.neighbours_rest_for, self.far_error = int(t("rest1", 32)), self.neighbours[0] / self.neighbours[2]
            self.neighbours[:] = 0
