"""Python's side of telling the roles: what the kernel stops for."""

from collections.abc import Callable, Iterator, Sequence

from streamnb.core.batch import Batch
from streamnb.core.saved import Saved
from streamnb.core.state import Ints
from streamnb.engine.config import EngineConfig
from streamnb.engine.results import BAD_LABEL, Refusal
from streamnb.engine.roles.column_roles import ColumnRoles
from streamnb.engine.roles.label_book import LabelBook, LabelError
from streamnb.engine.roles.row_roles import LABEL_CANDIDATE, SEVERAL_LABELS, RowRoles, give_labels, read_rows
from streamnb.models.base import Model


class RoleReader(Saved):
    """It tells the model which columns are no features. `asked` is as for `ColumnRoles`."""

    def __init__(self, config: EngineConfig, asked: EngineConfig, book: LabelBook, model: Model) -> None:
        self.columns = ColumnRoles(config, asked, model.supervised)
        self.rows = RowRoles(self.columns, book, model.supervised)
        self._exclude = model.exclude
        self.tell_model()

    def tell_model(self) -> None:
        self._exclude(self.columns.excluded)

    def check_header(self, names: Sequence[str], label: str | None, fresh: bool, first_wait: bool) -> None:
        self.columns.check_header(names, label, fresh, first_wait)
        self.tell_model()

    def read(
        self, batch: Batch, labels_only: bool, slot: Callable[[str], int], refused: list[Refusal]
    ) -> Iterator[tuple[int, int]]:
        """Find each row's label and id. Yields ranges of rows: consume each before the next is read."""
        self.columns.hide_ignored_objects(batch)
        self.rows.begin(batch, labels_only)
        start = 0
        while start < batch.rows:
            stop = read_rows(self.rows, start)
            if start < stop:
                yield start, stop
            start = stop
            if stop < batch.rows:
                try:
                    self._assist(batch, stop, slot)
                except LabelError as error:
                    refused.append(Refusal(stop, error.reason, str(error)))
                    start += 1

    def given(self, batch: Batch, slots: Ints) -> list[tuple[int, int]]:
        """`read`, for rows whose labels come apart from their cells. They have no ids, and never wait."""
        self.columns.hide_ignored_objects(batch)
        self.rows.begin(batch, labels_only=False, labels_given=True)
        give_labels(self.rows, slots)
        return [(0, batch.rows)]

    def _assist(self, batch: Batch, row: int, slot: Callable[[str], int]) -> None:
        rows = self.rows
        if rows.reason == SEVERAL_LABELS:
            raise LabelError(BAD_LABEL, "the label is an array, and a row can have only one")
        if rows.reason == LABEL_CANDIDATE:
            keys = dict.fromkeys(batch.column[batch.offsets[row] : batch.offsets[row + 1]].tolist())
            self.columns.guess_label([batch.names[key] for key in keys if key in batch.names])
            self.tell_model()
        else:
            rows.answer = slot(batch.cell_text(rows.cell))
