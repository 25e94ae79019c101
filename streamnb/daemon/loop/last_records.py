"""Holding back the records that are to be provisional, until a job's last save is behind it."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import replace

from streamnb.connectors.delivery import Deadlines, Delivery, Position
from streamnb.core.hashing import column_key
from streamnb.daemon.loop.committer import LoadedEngine
from streamnb.daemon.progress import LABELS
from streamnb.daemon.provisional import Provisional, closing_entry
from streamnb.daemon.wiring import Connections
from streamnb.engine.roles.label_book import NO_LABEL, class_key
from streamnb.storage.folder import StateFolder

# Steps a delivery of a channel and commits it. False if its lines were not written.
Publish = Callable[[str, Delivery], Awaitable[bool]]


class LastRecords:
    def __init__(self, connections: Connections, folder: StateFolder, loaded: LoadedEngine) -> None:
        self._connections, self._folder = connections, folder
        self._engine, _, self._progress = loaded
        self.held: list[tuple[Provisional, Delivery]] = []

    @property
    def refused(self) -> int:
        return sum(len(delivery.parsed.rejects) for _, delivery in self.held)

    def hold_back(self, channel: str, delivery: Delivery) -> Delivery:
        """What the engine is to take now. Either way, the source's position moves past the record."""
        parsed, last = delivery.parsed, delivery.unterminated
        if last is None or delivery.rows + len(parsed.rejects) != last.records:
            return delivery
        if not (parsed.rejects or parsed.columns):
            return delivery  # a JSON object shows its own end
        label, book = self._last_label(delivery), self._engine.labels
        known = book.find(label) != NO_LABEL or book.is_void(label)
        begins_another = label != "" and any(
            key != label and key.startswith(label) for key in map(class_key, book.names)
        )
        cut_label = begins_another and not known
        if channel == LABELS:
            # A label that is plainly whole keeps its place, ahead of its row's deadline.
            columns = self._engine.roles.columns
            last_column = column_key(parsed.columns[-1]) if parsed.columns else columns.id
            other_column = columns.label != 0 and last_column not in (columns.id, columns.label)
            in_doubt = bool(parsed.rejects) or not (other_column or (known and not begins_another))
        else:
            # A file that another follows is most likely finished, and its record keeps its place too.
            in_doubt = last.ends_source or cut_label
        if not in_doubt:
            return delivery
        text, refused = last.text.decode("latin-1"), bool(parsed.rejects)
        record = Provisional(channel, last.path, last.scored_into, last.bookmark, text, refused, cut_label)
        self.held.append((record, replace(delivery, deadlines=Deadlines.PASS)))
        self._keep(record)
        self._progress.blank = False
        return delivery.emptied()

    async def publish(self, publish: Publish) -> None:
        """Call after the last save. Until it is done, a rerun reads the records again."""
        for record, delivery in sorted(self.held, key=lambda held: held[0].channel != LABELS):
            before = self._sink_positions()
            if not await publish(record.channel, delivery):
                return
            self._keep(replace(record, before=before, after=self._sink_positions()))
        await self._connections.flush()
        for channel, position in self._sink_positions().items():
            self._progress.move(channel, position)
        await asyncio.to_thread(self._folder.journal, closing_entry(self._progress))

    def _last_label(self, delivery: Delivery) -> str:
        """The key of the record's last cell, if that is its label."""
        batch = delivery.parsed.batch
        cell = int(batch.offsets[batch.rows]) - 1
        is_label = cell >= 0 and batch.column[cell] == self._engine.roles.columns.label
        return class_key(batch.cell_text(cell)) if is_label else ""

    def _keep(self, record: Provisional) -> None:
        place = record.channel, record.path, record.scored_into
        self._progress.provisional = [
            *(
                other
                for other in self._progress.provisional
                if (other["channel"], other["path"], other["scored_into"]) != place
            ),
            vars(record),
        ]

    def _sink_positions(self) -> dict[str, Position]:
        return {channel: sink.position() for channel, sink in self._connections.sinks.items()}
