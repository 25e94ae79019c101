import numpy as np
import pytest
from river.drift import ADWIN

from streamnb.core.kernel import kernel
from streamnb.core.state import Bools
from streamnb.models.shared.drift import Drift, observe


@kernel
def watch(drift: Drift, errors: Bools) -> int:
    for row in range(len(errors)):
        observe(drift, errors[row])
        if drift.risen_at:
            return row
    return -1


def errors(seed, *phases):
    random = np.random.default_rng(seed)
    return np.concatenate([random.random(rows) < rate for rate, rows in phases])


def adwin_alarm(stream):
    detector = ADWIN()
    for row, error in enumerate(stream.tolist()):
        detector.update(error)
        if detector.drift_detected:
            return row
    return -1


@pytest.mark.parametrize(("before", "after"), [(0.0, 0.1), (0.1, 0.3), (0.2, 0.8), (0.3, 0.45)])
def test_a_rise_is_found_about_as_soon_as_adwin_finds_it_and_is_dated(before, after):
    ours, adwins, dates = [], [], []
    for seed in range(9):
        stream, drift = errors(seed, (before, 3000), (after, 2000)), Drift()
        ours.append(watch(drift, stream) - 3000)
        adwins.append(adwin_alarm(stream) - 3000)
        dates.append(drift.risen_at - 3000)
    assert min(ours) > 0
    assert 0.5 < np.median(ours) / np.median(adwins) < 1.25
    assert np.median(np.abs(dates)) < np.median(ours) / 2


@pytest.mark.parametrize("rate", [0.0, 0.01, 0.2, 0.5, 1.0])
def test_a_steady_error_raises_no_alarm(rate):
    assert watch(Drift(), errors(0, (rate, 100_000))) == -1


def test_a_fall_raises_no_alarm_and_becomes_the_new_normal():
    assert 6000 < watch(Drift(), errors(0, (0.5, 3000), (0.05, 3000), (0.25, 1000))) < 6300
