"""The demo's stream: parcels that arrive late or on time, by a rule that keeps changing."""

import itertools
import json
import random
import time
from collections.abc import Callable, Iterator
from typing import BinaryIO, NamedTuple

ROWS_PER_RULE = 3_000
NOISE = 0.03
TICK_SECONDS = 0.05


class Parcel(NamedTuple):
    distance_km: int
    weight_kg: float
    carrier: str
    weather: str
    day: str


class Rule(NamedTuple):
    text: str
    is_late: Callable[[Parcel], bool]


RULES = (
    Rule("long trips are late", lambda p: p.distance_km > 500),
    Rule("rain and snow make parcels late", lambda p: p.weather in ("rain", "snow")),
    Rule(
        "vans are late with heavy parcels, the others with light ones",
        lambda p: (p.carrier == "van") == (p.weight_kg > 15),
    ),
    Rule("short trips are late, and all on Mondays", lambda p: p.distance_km < 400 or p.day == "Mon"),
)


def rule_at(row: int) -> Rule:
    return RULES[row // ROWS_PER_RULE % len(RULES)]


def parcel_lines(seed: int) -> Iterator[bytes]:
    """JSON lines without end."""
    chance = random.Random(seed)
    for row in itertools.count():
        parcel = Parcel(
            distance_km=chance.randrange(5, 1_000),
            weight_kg=round(chance.uniform(0.1, 30), 1),
            carrier=chance.choice(("van", "van", "rail", "air")),
            weather=chance.choice(("sun", "cloud", "rain", "snow")),
            day=chance.choice(("Mon", "Tue", "Wed", "Thu", "Fri", "Sat")),
        )
        late = rule_at(row).is_late(parcel) != (chance.random() < NOISE)
        yield json.dumps({**parcel._asdict(), "label": "late" if late else "on time"}).encode() + b"\n"


def write_paced(lines: Iterator[bytes], rate: int, file: BinaryIO) -> None:
    """Write `rate` lines a second, or with 0 as fast as they are read. Time lost waiting is not made up."""
    per_tick = max(1, round(rate * TICK_SECONDS)) if rate else 1_000
    while True:
        started = time.monotonic()
        chunk = b"".join(itertools.islice(lines, per_tick))
        if not chunk:
            return
        file.write(chunk)
        file.flush()
        if rate:
            time.sleep(max(0.0, started + per_tick / rate - time.monotonic()))
