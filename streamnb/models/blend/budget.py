"""Resting the costly parts while they are far worse than the prediction that they feed."""

from streamnb.core.saved import Saved
from streamnb.core.sections import Fields, Section
from streamnb.core.state import Floats
from streamnb.models.blend import tuning

_MISTAKES: Fields = {"own": float, "final": float, "rows": float}


class _Mistakes:
    """Fading sums of a part's mistakes, the prediction's over the same rows, and those rows."""

    def __init__(self, fading: float, ratio: float, margin: float) -> None:
        self.fading, self.ratio, self.margin = fading, ratio, margin
        self.clear()

    def clear(self) -> None:
        self.own = self.final = self.rows = 0.0

    def add(self, own: float, final: float, rows: int) -> None:
        self.own, self.final = self.own * self.fading + own, self.final * self.fading + final
        self.rows = self.rows * self.fading + rows

    @property
    def is_poor(self) -> bool:
        return self.own > self.ratio * self.final + self.margin


class Budget(Saved):
    """Resting trees are fewer and renewed less often, a resting network does not rehearse, and resting
    neighbours look only at the latest rows."""

    section = Section(
        "blend.budget", 1, trees=_MISTAKES, network=_MISTAKES, neighbours=_MISTAKES, neighbours_rest_for=int
    )

    def __init__(self) -> None:
        self.trees = _Mistakes(tuning.TREES_REST_FADING, tuning.TREES_REST_RATIO, tuning.TREES_REST_MARGIN)
        self.network = _Mistakes(
            tuning.NETWORK_REST_FADING, tuning.NETWORK_REST_RATIO, tuning.NETWORK_REST_MARGIN
        )
        self.neighbours = _Mistakes(
            tuning.NEIGHBOURS_REST_FADING, tuning.NEIGHBOURS_REST_RATIO, tuning.NEIGHBOURS_REST_MARGIN
        )
        self.neighbours_rest_for = 0

    def review(self, mistakes: Floats, rows: int) -> None:
        """Takes the mistakes on the rows since the last review, as `FinalMixer` counts them."""
        trees, far_soft, far_sharp, network, final = mistakes.tolist()
        self.trees.add(trees, final, rows)
        self.network.add(network, final, rows)
        far = self.neighbours
        if not self.neighbours_rest_for:
            far.add(min(far_soft, far_sharp), final, rows)
            self.neighbours_rest_for = tuning.NEIGHBOURS_LONGEST_REST * far.is_poor
        # The far rows cannot be judged at rest. They return once the prediction does worse than they did.
        elif (
            self.neighbours_rest_for == 1 or final > far.own / far.rows * rows + tuning.NEIGHBOURS_WAKE_MARGIN
        ):
            self.neighbours_rest_for = 0
            far.clear()
        else:
            self.neighbours_rest_for -= 1
