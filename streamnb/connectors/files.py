"""Finished files, read one after another."""

import time
from collections.abc import Callable, Generator
from dataclasses import replace
from pathlib import Path

from streamnb.connectors.delivery import Delivery, Position
from streamnb.connectors.ledger import Plan, Reading, plan_readings
from streamnb.connectors.worker import Worker
from streamnb.core.batch import Batch
from streamnb.core.errors import StreamnbError
from streamnb.formats.archive import Archive
from streamnb.formats.parsed import Hints, Parsed


class FileSource:
    """Records are numbered on from one file to the next.

    With `remember`, it takes up each file where the saved position left it, and skips the finished ones.
    `scored_into` is for a job that does not learn: it keeps a separate record, under that name.
    """

    live = False
    rereadable = True

    def __init__(
        self, paths: list[Path], hints: Hints, remember: bool = False, scored_into: str = ""
    ) -> None:
        self._paths = paths
        self._hints = hints
        self._remember = remember
        self._scored_into = scored_into
        self._plan = Plan([Reading(str(path), path.stat().st_size) for path in paths], [], False)
        self._worker = Worker("read")
        self._deliveries = self._deliver()
        self._stopped = False

    async def open(self, saved: Position) -> bool:
        if self._remember:
            ledger = [Reading(**entry) for entry in saved.get("files", ())]
            if not Path(self._scored_into).is_file():
                # Those predictions were not kept, so asking for them again is no repetition.
                ledger = [entry for entry in ledger if not (entry.finished and entry.scored_into)]
            try:
                self._plan = await self._worker.run(plan_readings, self._paths, ledger, self._scored_into)
            except OSError as error:
                raise StreamnbError(f"cannot read {error.filename}: {error.strerror}") from error
        return self._plan.carries_on

    def position(self) -> Position:
        return self._position(self._plan.readings)

    async def read(self) -> Delivery | None:
        return None if self._stopped else await self._worker.run(next, self._deliveries, None)

    def stop(self) -> None:
        self._stopped = True

    async def close(self) -> None:
        await self._worker.run(self._deliveries.close)
        self._worker.close()

    def _position(self, readings: list[Reading]) -> Position:
        return {"files": [vars(reading) for reading in self._plan.others + readings]}

    def _deliver(self) -> Generator[Delivery, None, None]:
        readings = list(self._plan.readings)
        total = sum(reading.size for reading in readings) or 1
        bytes_done = records_done = 0
        for index, path in enumerate(self._paths):
            reading = readings[index]
            if not reading.finished:
                around = readings[:index], readings[index + 1 :]
                with Archive(path, self._hints, reading.bookmark, first_position=records_done) as archive:
                    started = time.perf_counter()
                    for parsed in archive:
                        before, reading = reading, replace(reading, bookmark=parsed.bookmark)
                        delivery = Delivery(
                            parsed,
                            str(path),
                            self._resumer(around, before, reading),
                            arrived=started,
                            fraction_done=(bytes_done + archive.progress * reading.size) / total,
                        )
                        yield delivery.without_those_before(reading.skip_to) if reading.skip_to else delivery
                        started = time.perf_counter()
                readings[index] = finished = replace(reading, finished=True)
                nothing = Parsed(Batch(0, 0), lambda _: (0, b""))
                yield Delivery(nothing, str(path), self._resumer(around, finished, finished))
            bytes_done += reading.size
            records_done = reading.bookmark["position"] if reading.bookmark else records_done

    def _resumer(
        self, around: tuple[list[Reading], list[Reading]], before: Reading, after: Reading
    ) -> Callable[[int | None], Position]:
        def resume(first_unread: int | None) -> Position:
            reading = after if first_unread is None else replace(before, skip_to=first_unread)
            return self._position([*around[0], reading, *around[1]])

        return resume
