import numpy as np

from streamnb.models.shared.genetic import GeneticSearch


def evolve(search, target, generations):
    for _ in range(generations):
        search.advance((search.masks == target).mean(axis=1))


def test_finds_a_target_and_follows_it_when_it_moves():
    search = GeneticSearch(30, seed=1)
    search.widen(24)
    for target in (np.arange(24) % 3 == 0, np.arange(24) % 4 == 1):
        evolve(search, target, 80)
        assert (search.best == target).all()
    assert search.generations == 160
    assert search.best_merits[:80] == sorted(search.best_merits[:80])


def test_masks_are_never_empty_and_respect_the_cap():
    search = GeneticSearch(20, seed=2, most_bits=3)
    search.widen(12)
    for target in (np.zeros(12, bool), np.ones(12, bool)):
        for _ in range(20):
            evolve(search, target, 1)
            search.scatter()
            assert set(search.masks.sum(axis=1)) <= {1, 2, 3}


def test_the_best_mask_stays_when_all_are_equally_fit():
    search = GeneticSearch(10, seed=3)
    search.widen(9)
    chosen = np.arange(9) == 4
    search.inject(chosen[None])
    evolve(search, chosen, 1)
    for _ in range(10):
        search.advance(np.ones(10))
    assert (search.best == chosen).all()
