"""The contract between blend and each of its parts."""

from collections.abc import Callable
from typing import Any, ClassVar, Self

from streamnb.core.kernel import kernel
from streamnb.core.state import Floats, Ints, State
from streamnb.models.base import Work
from streamnb.models.blend.workspace import Workspace


class Part(State):
    """A part supplies a `vote_kernel`, and overrides the other calls that concern it."""

    workspace: Workspace

    # The model's parameter, if any, that keeps it from voting and rehearsing when it is 0.
    parameter: ClassVar[str | None] = None
    # Call it as `part.vote(part, work)`. A method around the kernel would add a Python frame to every row.
    vote: "ClassVar[staticmethod[[Any, Work], None]]"

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace

    @classmethod
    def vote_kernel(cls, function: Callable[[Self, Work], None]) -> None:
        """Decorates the kernel that, for each row of the slice, votes and then learns the label if any."""
        cls.vote = staticmethod(kernel(function))

    def reshape(self) -> None:
        """Fit the tables to the classes, columns and window, keeping what was learned. `refocus` follows."""

    def refocus(self, columns: Ints, standing: Floats) -> None:
        """`workspace.active` was chosen anew. `columns` are those of them that are not bare codes."""

    def restored(self) -> None:
        """Make again what is not saved."""

    def forget_class(self, label: int) -> None:
        """Drop what is known of a class, whose number is about to be reused."""

    def on_recoded(self) -> None:
        """Codes have changed their meaning, as `window.former_code` tells."""

    def adopt(self, place: int) -> None:
        """A row that was learned earlier, and thinned out, has just been pushed into the window."""

    def relabel(self, place: int, age: int, label: int) -> None:
        """The row that was learned `age` rows ago has another label than the window still shows."""

    def rehearse(self, rows: int) -> None:
        """Learn rows of the window again, in proportion to so many new ones."""

    def relearn(self, first_draw: int, rows: int) -> None:
        """Learn so many rows of the window again, to wear away what wrong labels taught."""

    def set_patience(self, rows: int) -> None:
        """Corrections are common, and come within so many learned rows; or with zero, they are rare."""
