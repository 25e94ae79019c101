"""The papers' formulas, slow and obvious, on plain records. A blank is None, and `y` is the label."""

import math
import random

from tests.engine.streams import answers, new_engine

COLUMNS = "abcde"


def linked_records(count, seed=0, blanks=0.05):
    """The class follows from whether `a` equals `b`. `c` leans towards the class, and `d` towards `c`."""
    rng, records = random.Random(seed), []
    for _ in range(count):
        a, b, noise = (rng.choice("uvw") for _ in range(3))
        label = ("same" if a == b else "after" if a > b else "before") if rng.random() < 0.98 else "same"
        c = label[0] if rng.random() < 0.4 else rng.choice("sab")
        d = c if rng.random() < 0.8 else rng.choice("sab")
        cells = zip(COLUMNS, (a, b, c, d, noise), strict=True)
        records.append({name: None if rng.random() < blanks else cell for name, cell in cells} | {"y": label})
    return records


def fitted(model, records, **settings):
    """An engine that has learned just these records and finished its planning."""
    engine = new_engine(model, offline=True, window=len(records), **settings)
    answers(engine, records)
    engine.settle()
    return engine


def unlabelled(records):
    return [{name: cell for name, cell in record.items() if name != "y"} for record in records]


def matching(rows, items):
    return [row for row in rows if all(row[name] == cell for name, cell in items.items())]


def present(rows, *names):
    return [row for row in rows if all(row[name] is not None for name in names)]


def values(rows, name):
    return {row[name] for row in present(rows, name)}


def known_items(rows, record):
    return {name: record[name] for name in COLUMNS if record[name] in values(rows, name)}


def chance(rows, name, cell, given, smoothing=1):
    context = present(matching(rows, given), name)
    hits = len(matching(context, {name: cell}))
    return (hits + smoothing) / (len(context) + smoothing * len(values(rows, name)))


def prior(rows, label, smoothing=1):
    return len(matching(rows, {"y": label})) + smoothing


def independent(rows, items, given):
    return math.prod(chance(rows, name, cell, given) for name, cell in items.items())


def without(items, names):
    return {name: cell for name, cell in items.items() if name not in names}


def block_chance(rows, block, label):
    complete = present(matching(rows, {"y": label}), *block)
    return (len(matching(complete, block)) + 2 * independent(rows, block, {"y": label})) / (len(complete) + 2)


def aode(rows, items, label, classes):
    if not items:
        return prior(rows, label)
    return sum(
        prior(matching(rows, {name: cell}), label)
        / (len(present(rows, name)) + classes * len(values(rows, name)))
        * independent(rows, without(items, [name]), {"y": label, name: cell})
        for name, cell in items.items()
    )


def network(rows, items, label, parents, smoothing=1):
    """`parents` has a list for each column that counts. With one of them unknown, all are left out."""
    product = prior(rows, label, smoothing)
    for name in parents.keys() & items.keys():
        given = {parent: items.get(parent) for parent in parents[name]}
        given = {} if None in given.values() else given
        product *= chance(rows, name, items[name], given | {"y": label}, smoothing)
    return product


def normalised(scores):
    return {label: score / sum(scores.values()) for label, score in scores.items()}


def items_of(model, cells):
    """A pattern's cells, in names and values."""
    columns, codes = divmod(cells[cells > 0], 256)
    return dict(
        model.book.condition(model.encoder.columns.name(column), column, [code]).split(" = ")
        for column, code in zip(columns.tolist(), codes.tolist(), strict=True)
    )
