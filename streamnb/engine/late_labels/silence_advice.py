"""The warnings about reports that stop."""

from streamnb.engine.counters import Counters
from streamnb.engine.late_labels.silence import Silence


class SilenceAdvice:
    """Each stop is told of, and told again by each run that begins during it."""

    def __init__(self, silence: Silence, counters: Counters) -> None:
        self._silence, self._counters = silence, counters
        self._stops_told = 0
        self._distrusted_before: int | None = 0

    def restored(self) -> None:
        self._stops_told = self._counters.report_stops - self._silence.stopped
        self._distrusted_before = self._counters.distrusted_rows

    def take_warnings(self) -> list[str]:
        counters, found = self._counters, []
        if counters.report_stops > self._stops_told:
            self._stops_told = counters.report_stops
            found.append(
                "reports that used to come have stopped: "
                + (
                    "under --trust-silence, silent rows still take the default label"
                    if self._silence.trusted
                    else "rows now wait past their deadline, and nothing is learned until reports come again."
                    " Check their producer, or give --trust-silence if there is truly nothing to report"
                )
            )
        if self._distrusted_before is not None and counters.distrusted_rows > self._distrusted_before:
            self._distrusted_before = None
            found.append(
                "reports were interrupted and have not caught up, so some silent rows from that time"
                " are left unlearned: give --trust-silence if none were lost"
            )
        return found
