"""Finished files, read one after another."""

import time
from collections.abc import Generator
from dataclasses import replace
from functools import partial
from pathlib import Path

from streamnb.connectors.call_thread import CallThread
from streamnb.connectors.delivery import BACKLOG, Delivery, Position, Unterminated
from streamnb.connectors.read_files import Plan, Reading, plan_readings
from streamnb.core.errors import StreamnbError
from streamnb.formats.framing.file import FileReader
from streamnb.formats.parsed import Hints, Parsed


class FileSource:
    """Records are numbered on from one file to the next.

    With `remember`, it takes up each file where the saved position left it, and skips the finished ones.
    `scored_into` is for a job that does not learn: it keeps a separate record, under that name.
    """

    live = False
    rereadable = True
    unread_since = BACKLOG

    def __init__(
        self, paths: list[Path], hints: Hints, remember: bool = False, scored_into: str = ""
    ) -> None:
        self._paths = paths
        self._hints = hints
        self._remember = remember
        self._scored_into = scored_into
        self._plan = Plan([Reading(str(path), path.stat().st_size) for path in paths], [], False)
        self._thread = CallThread("read")
        self._deliveries = self._deliver()
        self._stopped = False

    async def open(self, saved: Position) -> bool:
        if self._remember:
            known_files = [Reading(**entry) for entry in saved.get("files", ())]
            if not Path(self._scored_into).is_file():
                # Those predictions were not kept, so asking for them again is no repetition.
                known_files = [entry for entry in known_files if not (entry.finished and entry.scored_into)]
            try:
                self._plan = await self._thread.run(
                    plan_readings, self._paths, known_files, self._scored_into
                )
            except OSError as error:
                raise StreamnbError(f"cannot read {error.filename}: {error.strerror}") from error
        return self._plan.carries_on

    def position(self) -> Position:
        return self._position(self._plan.readings)

    async def read(self) -> Delivery | None:
        return None if self._stopped else await self._thread.run(next, self._deliveries, None)

    def stop(self) -> None:
        self._stopped = True

    async def close(self) -> None:
        await self._thread.run(self._deliveries.close)
        self._thread.close()

    def _position(self, readings: list[Reading]) -> Position:
        return {"files": [vars(reading) for reading in self._plan.others + readings]}

    def _deliver(self) -> Generator[Delivery, None, None]:
        readings, records = list(self._plan.readings), 0
        for index, path in enumerate(self._paths):
            if not readings[index].begun:
                readings[index] = replace(readings[index], first_position=records)
            if not readings[index].finished:
                readings[index] = yield from self._read(
                    path, readings[:index], readings[index], readings[index + 1 :]
                )
            records += readings[index].records

    def _read(
        self, path: Path, earlier: list[Reading], reading: Reading, later: list[Reading]
    ) -> Generator[Delivery, None, Reading]:
        def resume(before: Reading, after: Reading, first_unread: int | None) -> Position:
            if first_unread is not None:
                after = replace(before, skip_to=max(first_unread, before.skip_to))
            return self._position([*earlier, after, *later])

        total = sum(other.size for other in self._plan.readings) or 1
        done = start = sum(other.size for other in earlier) / total
        with FileReader(path, self._hints, reading.bookmark, reading.first_position) as reader:
            arrived = time.perf_counter()
            for parsed in reader:
                before, reading = reading, replace(reading, bookmark=parsed.bookmark, last_record=None)
                last = None
                if reader.unterminated:
                    records = parsed.batch.rows + len(parsed.rejects)
                    last = Unterminated(
                        reading.path, reading.scored_into, *reader.unterminated, records, not later
                    )
                    reading = replace(
                        reading, finished=True, last_record=last.bookmark if records == 1 else None
                    )
                share = start + reader.progress * reading.size / total - done if parsed.batch.rows else 0.0
                done += share
                delivery = Delivery(
                    parsed,
                    str(path),
                    partial(resume, before, reading),
                    arrived=arrived,
                    fraction_done=done,
                    fraction=share,
                    unterminated=last,
                )
                yield delivery.without_those_before(reading.skip_to) if reading.skip_to else delivery
                arrived = time.perf_counter()
        reading = replace(reading, finished=True)
        done = start + reading.size / total
        yield Delivery(Parsed.empty(), str(path), partial(resume, reading, reading), fraction_done=done)
        return reading
