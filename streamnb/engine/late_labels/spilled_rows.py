"""The waiting rows that are on disk: a queue of segments, and its index."""

import contextlib
from collections.abc import Iterator

import numpy as np

from streamnb.core.saved import Saved, Snapshot
from streamnb.core.sections import Array, At, Axis, Section
from streamnb.core.state import Bytes, Ints2, Longs, Shorts
from streamnb.engine.late_labels.segments import (
    KEY_BYTES,
    RECORD_BYTES,
    RECORD_INTS,
    ROW_BYTES_ON_DISK,
    LostSegmentError,
    NoRoomError,
    Segment,
    SegmentFiles,
    SegmentRows,
)
from streamnb.engine.late_labels.spilled_index import GONE_MARK, SpilledIndex, marks_of
from streamnb.engine.late_labels.waiting_rows import LABEL, SIZE, START

SPILLED_ROWS = Section(
    "spilled_rows",
    1,
    segments=At("_saved_segments", Array(np.int64, Axis("segments"), len(Segment._fields))),
    marks=At("_saved_marks", Array(np.int16, Axis("spilled rows"))),
)


def segment_names(snapshot: Snapshot) -> list[int]:
    """Those that must be kept with it."""
    return [Segment(*each).name for each in snapshot.read(SPILLED_ROWS)["segments"].tolist()]


def without_segments(snapshot: Snapshot) -> Snapshot:
    nothing = {name: array[:0] for name, array in snapshot.read(SPILLED_ROWS).items()}
    return snapshot.adding(SPILLED_ROWS, nothing)


class SpilledRows(Saved):
    """A snapshot names the segments, and holds each row's mark. The ids are read again by `open`."""

    section = SPILLED_ROWS

    def __init__(self, index: SpilledIndex, files: SegmentFiles | None) -> None:
        self._index, self._given_files = index, files
        self._opened = False
        self._saved_segments: Longs
        self._saved_marks: Shorts
        self._arrange([], 0)

    @property
    def _files(self) -> SegmentFiles:
        if self._given_files is None:
            raise LostSegmentError("the waiting rows on disk are not at hand")
        return self._given_files

    @property
    def size(self) -> int:
        """In bytes on disk."""
        return self._size

    @property
    def entries(self) -> int:
        """The rows in the segments, with those that have gone."""
        return int(self._bounds[-1] - self._bounds[0])

    @property
    def end_of_oldest_segment(self) -> int:
        return int(self._bounds[1])

    def append(self, rows: SegmentRows) -> None:
        """Raises `NoRoomError`."""
        segment = rows.write(self._files)
        self._index.extend(rows.keys, marks_of(rows.records[:, LABEL]))
        self._arrange([*self._segments, segment], self._bounds[0])

    def drop_finished(self) -> None:
        """Let go of the oldest segments, if all their rows have gone. Positions may change."""
        if not self._opened:
            return
        index, bounds, finished = self._index, self._bounds, 0
        while finished < len(self._segments) and not index.waiting_between(*bounds[finished:][:2]).any():
            finished += 1
        if finished:
            start = int(bounds[finished])
            if 16 * start >= index.used:
                index.drop_first(start)
                start = 0
            self._arrange(self._segments[finished:], start)
            self._files.keep(self._names())

    def compact(self, segment_bytes: int) -> None:
        """Write the segments again without the rows that have gone, as far as there is room to."""
        start, bounds, segments = int(self._bounds[0]), self._bounds, self._segments
        written: list[Segment] = []
        parts: list[SegmentRows] = []
        done = 0
        with contextlib.suppress(NoRoomError):
            for number, segment in enumerate(segments, 1):
                waiting = self._index.waiting_between(bounds[number - 1], bounds[number])
                if waiting.any():
                    parts.append(self._read(segment).only(waiting))
                size = sum(array.nbytes for part in parts for array in part)
                if 2 * size >= segment_bytes or number == len(segments):
                    written += [SegmentRows.joined(parts).write(self._files)] if parts else []
                    parts, done = [], number
                    self._files.keep([each.name for each in written + segments[done:]])
        self._index.drop_gone(start, int(bounds[done]))
        self._arrange(written + segments[done:], start)

    def read_records(self, positions: Longs) -> Ints2:
        """`positions` must ascend."""
        records = np.empty((len(positions), RECORD_INTS), np.int32)
        sizes = np.full(len(positions), RECORD_BYTES)
        for segment, first, places in self._by_segment(positions):
            starts = positions[places] * RECORD_BYTES + (segment.rows * KEY_BYTES - first * RECORD_BYTES)
            self._files.read_ranges(
                segment.name, starts, sizes[places], records[places].ravel().view(np.uint8)
            )
        return records

    def read_features(self, positions: Longs, records: Ints2) -> Bytes:
        """The records are changed to point into the result."""
        starts, sizes = records[:, START].astype(np.int64), records[:, SIZE].astype(np.int64)
        bounds = np.concatenate(([0], sizes.cumsum()))
        data = np.empty(bounds[-1], np.uint8)
        for segment, _, places in self._by_segment(positions):
            into = data[bounds[places.start] : bounds[places.stop]]
            self._files.read_ranges(
                segment.name, starts[places] + segment.rows * ROW_BYTES_ON_DISK, sizes[places], into
            )
        records[:, START] = bounds[:-1]
        return data

    def prepare_to_save(self) -> None:
        self.drop_finished()
        self._saved_segments = np.array(self._segments, np.int64).reshape(-1, len(Segment._fields))
        self._saved_marks = self._index.marks[self._bounds[0] : self._bounds[-1]]

    def restored(self) -> None:
        self._arrange([Segment(*each) for each in self._saved_segments.tolist()], 0)
        marks = self._index.marks = self._saved_marks
        if len(marks) != self.entries:
            raise LostSegmentError("the saved state does not have a label for each of its rows on disk")
        self._index.used, self._index.rows = len(marks), int(np.count_nonzero(marks != GONE_MARK))

    def open(self) -> None:
        """Read the segments that a snapshot named. It takes a while, so it is left until they are needed."""
        if self._opened:
            return
        index, marks, bounds = self._index, self._index.marks, self._bounds
        index.used = index.rows = 0
        if len(marks):
            index.reserve(len(marks))
        for number, segment in enumerate(self._segments):
            index.extend(self._read(segment).keys, marks[bounds[number] : bounds[number + 1]])
        self._saved_marks, self._opened = marks[:0].copy(), True
        if self._given_files is not None:
            self._files.keep(self._names())

    def _arrange(self, segments: list[Segment], start: int) -> None:
        self._segments, self._size = segments, sum(segment.size for segment in segments)
        # The position of each segment's first row, and the end of the last.
        self._bounds = np.cumsum([start, *(segment.rows for segment in segments)])

    def _names(self) -> list[int]:
        return [segment.name for segment in self._segments]

    def _read(self, segment: Segment) -> SegmentRows:
        return SegmentRows.decode(self._files.read(segment.name), segment.rows)

    def _by_segment(self, positions: Longs) -> Iterator[tuple[Segment, int, slice]]:
        """With the position of its first row, and which of `positions` lie in it."""
        cuts = positions.searchsorted(self._bounds)
        for number in np.flatnonzero(cuts[1:] > cuts[:-1]).tolist():
            yield self._segments[number], int(self._bounds[number]), slice(cuts[number], cuts[number + 1])
