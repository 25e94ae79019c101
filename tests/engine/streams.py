"""Made-up streams, and an engine's answers to them as plain values."""

import itertools
import random
from typing import NamedTuple

from streamnb.engine.config import EngineConfig
from streamnb.engine.engine import Engine
from streamnb.storage.codec import decode_snapshot, encode_snapshot
from tests.support import make_batch


class Answer(NamedTuple):
    id: str
    prediction: str | None
    probabilities: dict
    terms: list


def new_engine(model="nb", **settings):
    return Engine(EngineConfig(model=model, **settings))


def resumed(engine, config=None):
    return Engine.restore(config or engine.config, decode_snapshot(encode_snapshot(engine.snapshot())))


def mixed_records(count, seed=0):
    """Numbers, categories, codes, text, arrays and blanks; a class and a column that come late."""
    rng = random.Random(seed)
    records = []
    for row in range(count):
        size, colour = rng.gauss(0, 1), rng.choice(["red", "green", "blue"])
        label = "high" if size + (colour == "red") + rng.gauss(0, 0.3) > 0.4 else "low"
        if row > count // 2 and colour == "blue" and size < 0:
            label = "late"
        record = {
            "size": round(size, 3) if rng.random() > 0.05 else None,
            "colour": colour,
            "shop": rng.randrange(400),
            "note": " ".join(rng.choices(["a", "quite", "small", "large", "parcel", label[:2]], k=6)),
            "tags": rng.sample(["new", "sale", "gift"], rng.randrange(3)),
            "y": label,
        }
        records.append(record | ({"extra": rng.randrange(3)} if row > count // 3 else {}))
    return records


def with_ids(records):
    return [{"id": f"r{row}", **record} for row, record in enumerate(records)]


def labels_sent_late(records, rows_late):
    """Each label follows its row as a record of its own, after so many further rows."""
    stream = []
    for row, record in enumerate(records):
        stream.append({name: value for name, value in record.items() if name != "y"})
        if row >= rows_late:
            stream.append({name: records[row - rows_late][name] for name in ("id", "y")})
    return stream


def steps(engine, records, cuts=(), first=0):
    bounds = sorted({0, len(records), *(cut for cut in cuts if cut < len(records))})
    return [engine.step(make_batch(records[a:b], first + a)) for a, b in itertools.pairwise(bounds)]


def answers(engine, records, cuts=(), first=0):
    return [answer for step in steps(engine, records, cuts, first) for answer in answers_of(step)]


def answers_of(step):
    return [
        Answer(
            name,
            run.classes[run.predicted[row]] if run.classes else None,
            dict(zip(run.classes, run.probabilities[row].tolist(), strict=True)),
            _terms(run.explanations, row) if run.explanations else [],
        )
        for run in step.runs
        for row, name in enumerate(run.ids())
    ]


def warnings_of(engine, records, cuts=()):
    return [warning for step in steps(engine, records, cuts) for warning in step.warnings] + engine.finish()


def _terms(explanations, row):
    text, *columns = explanations
    spans = zip(*(column[row].tolist() for column in columns), strict=True)
    return [(text[start:end].tobytes().decode(), weight) for start, end, weight in spans if weight]
