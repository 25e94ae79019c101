"""What the engine asks of whatever keeps its waiting rows."""

from abc import ABC, abstractmethod

from streamnb.core.saved import Saved
from streamnb.engine.late_labels.waiting_rows import WaitingRows


class WaitingStore(Saved, ABC):
    """Kernels work on `table`, through the functions beside it, and stop for the store when it lacks room.

    The store owns the table's memory and its section of a snapshot. How it keeps them changes no result.
    """

    table: WaitingRows

    @abstractmethod
    def make_room(self, size: int) -> None:
        """For one more row of so many bytes. Entries may change their numbers, but not their order."""

    @abstractmethod
    def forget_label(self, slot: int) -> None:
        """Take this label away from the rows that hold it."""

    @abstractmethod
    def prepare_to_save(self) -> None: ...

    @abstractmethod
    def restored(self, timed: bool) -> bool:
        """`timed` says whether waits are now durations. Returns whether each row has the time for that."""
