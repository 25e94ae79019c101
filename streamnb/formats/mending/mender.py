"""The one step between any decoder and the engine."""

from collections.abc import Callable

from streamnb.core.batch import Batch
from streamnb.formats.mending.number_marks import Marks
from streamnb.formats.parsed import Hints


class Mender:
    """Rewrites the cells of one input, batch after batch, as their writer meant them."""

    def __init__(self, hints: Hints, delimiter: int | None = None) -> None:
        """In a table with a `delimiter`, earlier rows have a say. Otherwise each record stands alone."""
        self.marks = Marks(hints, delimiter)

    def mend(self, batch: Batch, place: Callable[[int], str], marked_numbers: bool = True) -> list[str]:
        """Works in place. Returns warnings, in which `place` names a row."""
        return self.marks.respell(batch, place) if marked_numbers else []
