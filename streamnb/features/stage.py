"""The stage between a row's roles and the join."""

from streamnb.core.batch import Batch
from streamnb.core.saved import Saved


class Features(Saved):
    """What it returns is what the model sees, and what waits for a label. It derives no feature yet."""

    def derive(self, batch: Batch, start: int, stop: int) -> Batch:
        """A batch in which these rows, at the same places, have their derived cells too."""
        return batch
