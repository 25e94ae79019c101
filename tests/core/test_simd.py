"""Vector operations against numpy."""

import numpy as np
import pytest

from streamnb.core import simd
from streamnb.core.kernel import kernel
from streamnb.core.simd import LANES, load, load_wide, store


@kernel
def _apply(numbers, results):
    for at in range(0, len(numbers), LANES):
        vector = load(numbers, at)
        store(results[0], at, simd.log(vector))
        store(results[1], at, simd.exp(10 - vector))
        store(results[2], at, simd.sqrt(vector) * 2 + 1 / vector)
        store(results[3], at, simd.where_less(vector, 3, simd.maximum(vector, 1), simd.minimum(vector, 9)))


@kernel
def _reduce(numbers, shorts, results):
    first, second, third, fourth = load(numbers, 0), load(numbers, 4), load(numbers, 8), load(numbers, 12)
    store(results, 0, simd.totals(first, second, third, fourth))
    results[4], results[5] = simd.total(load_wide(numbers, 0)), simd.largest(first)
    results[6], results[7] = simd.last(second), simd.smallest(load_wide(shorts, 1))


def test_lanewise_functions_keep_their_stated_precision():
    numbers = np.geomspace(1e-6, 40, 4000).astype(np.float32)
    results = np.zeros((4, len(numbers)), np.float32)
    _apply(numbers, results)
    assert results[0] == pytest.approx(np.log(numbers), abs=0.006)
    assert results[1] == pytest.approx(np.exp(10 - numbers), rel=2e-4)
    assert results[2] == pytest.approx(np.sqrt(numbers) * 2 + 1 / numbers, rel=1e-6)
    assert (results[3] == np.clip(numbers, 1, 9)).all()


def test_reductions():
    random = np.random.default_rng(0)
    numbers, shorts = random.normal(size=16).astype(np.float32), random.integers(-999, 999, 33, np.int16)
    results = np.zeros(8, np.float32)
    _reduce(numbers, shorts, results)
    expected = [
        *numbers.reshape(4, 4).sum(axis=1),
        numbers.sum(),
        numbers[:4].max(),
        numbers[7],
        shorts[1:].min(),
    ]
    assert results == pytest.approx(expected, abs=1e-5)
