"""Whose turn it is, the input's or that of `--labels`, and whether deadlines may pass meanwhile."""

import asyncio
import math
import time
from dataclasses import replace

from streamnb.connectors.call_thread import set_within
from streamnb.connectors.delivery import BACKLOG, Deadlines, Delivery, Position
from streamnb.daemon.loop.read_ahead import ReadAhead
from streamnb.daemon.processor import Processor
from streamnb.daemon.progress import FILLED_BLOCK, INPUT, LABELS
from streamnb.formats.parsed import Parsed

# In a backlog, labels are read ahead before each block of so many predictions.
BLOCK = 8_192
# Live labels stop waiting once the input has left the engine idle for so long, and has claimed none of them.
QUIET_SECONDS = 10.0
# A pipe cannot say how much it has to give. Its backlog is over when labels came, and then none for so long.
PIPE_SILENCE_SECONDS = 10.0
# How long in all the input waits for that, if it is a finished one and if it is live.
PIPE_PATIENCE_SECONDS = (30.0, 5.0)
# A source that finds nothing new says nothing, so it is looked at again.
_POLL_SECONDS = 0.05
# A flood of labels delays a live row by so much. After that, the two take turns.
_YIELD_SECONDS = 0.01
# Most labels cost far less than a row, so they may come in larger steps.
_LABEL_ROWS = 4_096


class LabelOrder:
    """A backlog of labels goes before a backlog of rows, for as long as the engine has room to keep them.

    A live row never waits for labels. If older ones may be unread, its step holds the deadlines back instead.
    """

    def __init__(self, rows: ReadAhead, labels: ReadAhead, processor: Processor, saved: Position) -> None:
        self._rows, self._labels, self._processor = rows, labels, processor
        self._engine = processor.engine
        self._has_deadlines = self._engine.config.wait is not None
        # The last block in which the labels found no room. It is saved, so that a resumed job merges alike.
        self._filled_block: int | None = saved.get(FILLED_BLOCK)
        self._last: tuple[str, Delivery] | None = None
        # Labels from before this time must be read before deadlines pass.
        self._row_written = BACKLOG
        self._held = True  # an earlier job may have held deadlines
        self._pipe_backlog = self._has_deadlines and not labels.source.rereadable
        self._label_taken_at = math.inf
        self._quiet_seconds = self._pipe_wait_seconds = 0.0

    def next(self) -> tuple[str, Delivery] | None:
        """None if there is nothing to do for now."""
        rows, labels = self._rows, self._labels
        backlog = not rows.ended and (not labels.source.live or rows.unread_since == BACKLOG)
        room = self._label_room(backlog)
        if rows.waiting:
            self._row_written = rows.waiting[0].written[1]
        rows_turn = rows.waiting and not backlog and self._last is not None and self._last[0] == LABELS
        if labels.waiting and (room or not labels.waiting[0].rows) and not (rows_turn and self._crowded_out):
            return self._take_labels(room)
        if rows.waiting:
            return None if backlog and self._awaits_labels else self._take_rows(backlog)
        if self._held and self._has_deadlines and not backlog and not self._labels_unread:
            return self._catch_up()
        return None

    async def wait(self, arrival: asyncio.Event) -> None:
        rows, labels = self._rows, self._labels
        pending = rows.waiting or labels.waiting or (self._held and self._has_deadlines)
        if not (labels.source.live and pending):
            await arrival.wait()
            return
        quiet = bool(labels.waiting) and rows.source.live and rows.unread_since != BACKLOG
        on_pipe, started = bool(rows.waiting), time.monotonic()
        await set_within(arrival, _POLL_SECONDS)
        waited = time.monotonic() - started
        self._quiet_seconds += waited * quiet
        self._pipe_wait_seconds += waited * on_pipe

    @property
    def _crowded_out(self) -> bool:
        """Whether a live row has let labels go first for long enough."""
        return time.perf_counter() - self._rows.waiting[0].arrived > _YIELD_SECONDS

    @property
    def _pipe_may_have_backlog(self) -> bool:
        silence = time.monotonic() - self._label_taken_at
        if self._labels.unread_since == math.inf and (self._labels.ended or silence >= PIPE_SILENCE_SECONDS):
            self._pipe_backlog = False
        return self._pipe_backlog

    @property
    def _labels_unread(self) -> bool:
        if self._row_written == BACKLOG and self._pipe_may_have_backlog:
            return True
        return self._labels.unread_since <= self._row_written

    @property
    def _awaits_labels(self) -> bool:
        labels = self._labels
        if labels.waiting or labels.ended:
            return False
        if labels.source.rereadable:
            return labels.unread_since == BACKLOG
        patient = self._pipe_wait_seconds < PIPE_PATIENCE_SECONDS[self._rows.source.live]
        return patient and self._row_written == BACKLOG and self._labels_unread

    def _label_room(self, backlog: bool) -> int:
        if self._rows.ended:
            return _LABEL_ROWS
        room, block = self._engine.label_room, self._engine.counters.predictions // BLOCK
        if room or self._rows.full:
            self._quiet_seconds = 0.0
        if not backlog:
            return _LABEL_ROWS if self._quiet_seconds >= QUIET_SECONDS else room
        if not room:
            self._filled_block = block
        return 0 if self._filled_block == block else room

    def _take_labels(self, room: int) -> tuple[str, Delivery]:
        delivery = self._labels.take(min(room, _LABEL_ROWS) or 1)
        if delivery.rows:
            self._label_taken_at = time.monotonic()
        return self._give(LABELS, delivery, Deadlines.HOLD)

    def _take_rows(self, backlog: bool) -> tuple[str, Delivery]:
        most, unread = self._processor.step_rows, self._labels_unread
        if backlog and unread:
            most = min(most, BLOCK - self._engine.counters.predictions % BLOCK)
        delivery = self._rows.take(most).noting({FILLED_BLOCK: self._filled_block})
        return self._give(INPUT, delivery, Deadlines.HOLD if unread else Deadlines.PASS)

    def _catch_up(self) -> tuple[str, Delivery] | None:
        if self._last is None and not self._rows.ended:
            return None
        channel, delivery = self._last or (INPUT, Delivery(Parsed.empty(), "", lambda _: {}))
        return self._give(channel, delivery.emptied(), Deadlines.CATCH_UP)

    def _give(self, channel: str, delivery: Delivery, deadlines: Deadlines) -> tuple[str, Delivery]:
        if delivery.rows or deadlines is Deadlines.CATCH_UP:
            self._held = deadlines is Deadlines.HOLD
        self._last = channel, replace(delivery, deadlines=deadlines)
        return self._last
