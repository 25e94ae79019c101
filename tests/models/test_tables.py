"""Sliding counts, the index and mined patterns against slow recounts of the window."""

import itertools
from collections import Counter

import numpy as np
import pytest

from streamnb.models.shared import families as families_module
from streamnb.models.shared import miner as miner_module
from streamnb.models.shared.families import NONE
from streamnb.models.shared.miner import ALL_ROWS, LONGEST, OWN
from tests.engine.streams import answers, mixed_records, new_engine
from tests.models import twins
from tests.models.twins import COLUMNS, linked_records, matching, without


def streamed(name, records, window):
    """The model after every 97th record."""
    engine = new_engine(name, window=window)
    for start in range(0, len(records), 97):
        answers(engine, records[start : start + 97])
        yield engine.learner.model


def window_rows(model):
    """Each row's place, codes, items and label."""
    for place in model.window.places().tolist():
        codes = model.window.codes[place]
        yield place, codes, model.book.item[np.arange(len(codes)), codes], model.window.label[place]


def check_families(model, families):
    expected = np.zeros_like(families.table)
    for _, codes, items, label in window_rows(model):
        for family, (parent, second, child) in enumerate(families.members[: families.counted].tolist()):
            context = int(codes[parent]) + (0 if second == NONE else 256 * int(codes[second]))
            layer = families.layer_of[families.start[family] + context]
            assert layer > 0
            if child == NONE:
                expected[layer, items, label] += 1
            elif codes[child]:
                expected[layer, [items[child], model.book.item[child, 0]], label] += 1
    assert (families.table == expected).all()


@pytest.mark.parametrize("name", ["aodsp", "pbds"])
def test_counts_and_index_follow_the_window(name):
    for model in streamed(name, mixed_records(1200), window=150):
        single, bits = np.zeros_like(model.counts.single), np.zeros((model.book.room, 192), np.bool_)
        class_bits = np.zeros((model.class_room, 192), np.bool_)
        for place, _, items, label in window_rows(model):
            single[items, label] += 1
            bits[items, place] = class_bits[label, place] = True
        assert (model.counts.single == single).all()
        for index, expected in ((model.bitsets.items, bits), (model.bitsets.classes, class_bits)):
            assert (np.unpackbits(index.view(np.uint8), axis=1, bitorder="little") == expected).all()
        if name == "aodsp":
            check_families(model, model.families)


def test_families_of_one_child_follow_the_window():
    most_families = most_parents = 0
    for model in streamed("esba", linked_records(6000), window=500):
        check_families(model, model.network.families)
        members = model.network.families.members
        most_families = max(most_families, len(members))
        most_parents = max(most_parents, (members[:, :2] != NONE).sum(axis=1).max(initial=0))
    assert most_families > 1
    assert most_parents == 2


def test_a_recount_in_slices_ends_in_the_same_model(monkeypatch):
    records = linked_records(60)
    records[50]["y"] = "new"
    at_once = answers(new_engine("aode", window=40), records)
    monkeypatch.setattr(families_module, "_RECOUNT_WORK", 1)
    in_slices = answers(new_engine("aode", window=40), records)
    assert in_slices[51] != at_once[51]
    assert in_slices[55:] == at_once[55:]


def test_boosted_members_count_the_window_by_their_weights():
    for model in streamed("boosted", linked_records(1200), window=150):
        committee = model.committee
        single = np.zeros_like(committee.counts.single)
        for place, _, items, label in window_rows(model):
            single[items, label :: model.class_room] += committee.row_weight[:, place]
        assert committee.counts.single == pytest.approx(single, abs=1e-6)
    assert len(committee.error) > 1


def itemsets(rows, longest):
    return Counter(
        frozenset(items)
        for row in rows
        for length in range(1, longest + 1)
        for items in itertools.combinations([(name, row[name]) for name in COLUMNS if row[name]], length)
    )


def mined(model, targets, least, most, longest):
    model.miner.aim(model.window.places(), np.flatnonzero(model.encoder.columns.key))
    model.miner.start(np.array(targets), np.full(4, least), np.full(4, most), longest, 1 << 30)
    while not model.miner.advance():
        pass
    return {
        (frozenset(twins.items_of(model, row[:LONGEST]).items()), *row[LONGEST : OWN + 1].tolist()): row
        for row in model.miner.found
    }


@pytest.mark.parametrize("seed", range(3))
def test_the_miner_finds_what_brute_force_finds(seed, monkeypatch):
    records, engine = linked_records(330, seed), new_engine("nbsp", window=130)
    answers(engine, records)
    model = engine.learner.model
    rows = records[-model.window.size :]
    monkeypatch.setattr(miner_module, "SLICE_WORK", 500)
    everywhere = itemsets(rows, 4)
    frequent = {(items, ALL_ROWS, count) for items, count in everywhere.items() if count >= 4}
    assert set(mined(model, [ALL_ROWS], 4, 0, 4)) == frequent

    minimal = set()
    for target, label in enumerate(engine.classes):
        own = itemsets(matching(rows, {"y": label}), 4)
        fit = {items for items, count in own.items() if count >= 3 and everywhere[items] - count <= 2}
        minimal |= {(items, target, own[items]) for items in fit if not any(other < items for other in fit)}
    found = mined(model, range(3), 3, 2, 4)
    assert {key for key, row in found.items() if row[miner_module.SUBSET_OPPOSING] > 2} == minimal
    assert len(minimal) > 10


def test_coverage_pruning_keeps_the_strongest_patterns_that_cover_the_same_rows():
    rows = linked_records(200)
    model = twins.fitted("nbsp", rows, parameters={"support": 0.05, "opposing_support": 0.0}).learner.model
    covered, supports = set(), []
    for pattern in (twins.items_of(model, cells) for cells in model.cells):
        matches = matching(rows, pattern)
        (label,) = twins.values(matches, "y")
        supports.append(len(matches) / len(matching(rows, {"y": label})))
        assert all(len(twins.values(matching(rows, without(pattern, [n])), "y")) > 1 for n in pattern)
        assert set(map(id, matches)) - covered
        covered |= set(map(id, matches))
    assert supports == sorted(supports, reverse=True)
    pure = (matching(rows, dict(items)) for items in itemsets(rows, 4))
    assert covered == {
        id(row)
        for matches in pure
        if len(twins.values(matches, "y")) == 1
        and len(matches) >= max(0.05 * len(matching(rows, {"y": matches[0]["y"]})), 2)
        for row in matches
    }
