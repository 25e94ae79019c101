"""Streams long enough for whole rounds of planning, drift and moving bins."""

import random

import numpy as np
import pytest

from streamnb.models.registry import MODEL_NAMES
from tests.engine.streams import answers, labels_sent_late, new_engine, resumed, with_ids
from tests.models.twins import linked_records


def drifting_stream():
    """Labels come 30 rows late, a number creeps upwards, and two classes swap halfway."""
    rng, swap = random.Random(0), {"after": "before", "before": "after"}
    records = linked_records(3600)
    for row, record in enumerate(records):
        record["level"] = round(row / 1000 + rng.gauss(0, 1) + 9 * (record["c"] == "s"), 3)
        record["y"] = swap.get(record["y"], "same") if row > 1200 else record["y"]
    return labels_sent_late(with_ids(records), 30)


STREAM = drifting_stream()


@pytest.mark.parametrize("model", MODEL_NAMES)
def test_resuming_in_the_middle_of_a_round_changes_nothing(model):
    unbroken, engine = (new_engine(model, window=500) for _ in range(2))
    served, stops = [], sorted(random.Random(model).sample(range(1, len(STREAM)), 8))
    for start, stop in zip([0, *stops], [*stops, len(STREAM)], strict=True):
        served += answers(engine, STREAM[start:stop], first=start)
        engine = resumed(engine)
    assert served == answers(unbroken, STREAM)
    assert engine.describe() == unbroken.describe()
    assert model == "cluster" or engine.describe()["drift"]["events"]


@pytest.mark.parametrize("model", [name for name in MODEL_NAMES if name != "cluster"])
def test_the_strongest_evidence_names_the_column_that_decides(model):
    records, engine = [row | {"y": row["e"]} for row in linked_records(600, blanks=0)], new_engine(model)
    answers(engine, records[:580])
    engine = resumed(engine, new_engine(model, explain=True).config)
    for record, answer in zip(records[580:], answers(engine, records[580:]), strict=True):
        assert f"e = {record['e']}" in max(answer.terms, key=lambda term: term[1])[0]


def blobs(centres, count, seed):
    rng = np.random.default_rng(seed)
    groups = rng.integers(len(centres), size=count)
    points = (np.array(centres)[groups] + rng.normal(size=(count, 2))).round(3)
    return groups, [{"x": x, "z": z} for x, z in points.tolist()]


def cluster_names(engine, centres, seed):
    """The name that nearly all of each blob's latest rows were given."""
    groups, records = blobs(centres, 4000, seed)
    served, names = np.array([answer.prediction for answer in answers(engine, records)[-600:]]), []
    for group in range(len(centres)):
        given, counts = np.unique(served[groups[-600:] == group], return_counts=True)
        assert counts.max() > 0.95 * counts.sum()
        names.append(given[counts.argmax()])
    return names


def test_clusters_keep_their_names_while_they_move_and_another_appears():
    engine = new_engine("cluster", window=2000)
    first = cluster_names(engine, [(0, 0), (10, 0), (0, 10)], seed=0)
    assert cluster_names(engine, [(1, 1), (11, 0), (0, 11)], seed=1) == first
    later = cluster_names(engine, [(1, 1), (11, 0), (0, 11), (12, 12)], seed=2)
    assert later[:3] == first
    assert len(set(later)) == 4


def test_a_cluster_is_explained_by_the_column_that_sets_it_apart():
    engine = new_engine("cluster", explain=True)
    served = answers(engine, blobs([(0, 0), (10, 0)], 1100, seed=0)[1])[-20:]
    assert all(max(answer.terms, key=lambda term: term[1])[0].startswith("x = ") for answer in served)
