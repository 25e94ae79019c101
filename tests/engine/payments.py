"""Payments of which only fraud is reported, days later."""

import random

from tests.engine.streams import answers, new_engine

DAY, START = 86_400, 1_767_225_600


def payments(days, per_day=50, seed=0, fraud=lambda day: 0.6, delay=(2, 20)):
    """Rows, and reports, each after the day on which it comes. A tenth of the rows are by phone."""
    rng, rows, reports, day = random.Random(seed), [], [], 0.0
    while (day := day + rng.expovariate(per_day(day) if callable(per_day) else per_day)) < days:
        channel = "phone" if rng.random() < 0.1 else rng.choice(["shop", "web"])
        if channel == "phone" and rng.random() < fraud(day):
            reports.append((day + rng.uniform(*delay), {"id": len(rows), "y": "fraud"}))
        rows.append((day, {"id": len(rows), "at": round(START + day * DAY), "channel": channel}))
    return rows, sorted((report for report in reports if report[0] < days), key=lambda report: report[0])


def merged(*streams):
    entries = sorted((entry for stream in streams for entry in stream), key=lambda entry: entry[0])
    return [record for _, record in entries]


def fraud_engine(**settings):
    return new_engine(**{"label": "y", "time": "at", "label_wait": "30d", "default_label": "fine"} | settings)


def risk(engine):
    """Of a further payment by phone."""
    (answer,) = answers(engine, [{"channel": "phone"}])
    return answer.probabilities.get("fraud", 0.0)
