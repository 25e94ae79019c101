"""Payments of which only fraud is reported, days later."""

import random

DAY = 86_400
START = 1_767_225_600
SETTINGS = {"time": "at", "label_wait": "30d", "default_label": "fine"}
OPTIONS = ("--time", "at", "--label-wait", "30d", "--default-label", "fine")


def payments_and_reports(count, days, seed=0):
    """Both in the order of their time, which the reports do not carry."""
    draw, payments, reports = random.Random(seed), [], []
    for number in range(count):
        at, channel = START + number * days * DAY // count, draw.choice("abcde")
        payments.append({"id": f"p{number}", "at": at, "amount": draw.randrange(500), "channel": channel})
        if draw.random() < (0.6 if channel == "a" else 0.01):
            reports.append((at + draw.uniform(1, 25) * DAY, f"p{number}"))
    return payments, [{"id": name, "y": "fraud"} for _, name in sorted(reports)]


def old_reports(count):
    return [{"id": f"old{number}", "y": "fraud"} for number in range(count)]
