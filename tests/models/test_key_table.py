"""The bounded table against a dictionary."""

from collections import Counter

import numpy as np

from streamnb.core.kernel import kernel
from streamnb.core.simd import LANES
from streamnb.models.shared import key_table
from streamnb.models.shared.key_table import KeyTable, find_key, use_key


@kernel
def _count(table, keys, label):
    for key in keys:
        table.rows[use_key(table, key, 0), LANES + label] += 1


@kernel
def _read(table, keys, label, counts):
    for index in range(len(keys)):
        counts[index] = table.rows[find_key(table, keys[index]), LANES + label]


def counts_of(table, keys, label=0):
    counts = np.zeros(len(keys))
    _read(table, keys, label, counts)
    return counts


def fresh_keys(random, count):
    return random.integers(-(2**63), 2**63, count) | 1


def test_counts_survive_growth_and_further_classes():
    random, table, exact = np.random.default_rng(0), KeyTable(2), Counter()
    keys = fresh_keys(random, 5000)
    for step in range(100):
        table.fit(2 + step // 10)
        drawn = keys[random.zipf(1.2, 200) % len(keys)]
        _count(table, drawn, 1)
        exact.update(drawn.tolist())
    counts, expected = counts_of(table, keys, 1), np.array([exact[key] for key in keys.tolist()])
    assert (counts <= expected).all()
    assert (counts == expected)[expected > 0].mean() > 0.9
    assert (counts >= 0.9 * expected)[expected > 20].all()
    assert not counts_of(table, keys, 0).any()


def test_a_flood_of_fresh_keys_neither_grows_the_table_nor_drives_out_keys_in_use(monkeypatch):
    monkeypatch.setattr(key_table, "_MOST_BYTES", 1 << 17)
    random, table = np.random.default_rng(1), KeyTable(1)
    regulars = fresh_keys(random, 100)
    for _ in range(200):
        table.fit(2)
        _count(table, regulars, 0)
        _count(table, fresh_keys(random, 400), 0)
    assert table.rows.nbytes + table.key.nbytes <= 1 << 17
    assert np.median(counts_of(table, regulars)) == 200


def test_removed_keys_are_gone():
    table, keys = KeyTable(1), fresh_keys(np.random.default_rng(2), 50)
    table.fit(2)
    _count(table, keys, 0)
    table.remove(np.isin(table.key, keys[:20]))
    assert counts_of(table, keys).tolist() == [0] * 20 + [1] * 30
    assert table.entered == 30
