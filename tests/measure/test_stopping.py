import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from autotune.measure.stopping import MOST, UntilSteady, spread


def taken(times_ms, best_ms=math.inf):
    source, samples = itertools.cycle(times_ms), []
    while count := UntilSteady().wanted(samples, best_ms):
        samples += itertools.islice(source, count)
    return len(samples)


def test_samples_follow_the_need():
    assert taken([1.0]) == 7
    assert taken([1.0, 1.3]) == 21
    assert taken([1.0], best_ms=0.5) == 2
    assert taken([9.0, 0.6], best_ms=0.5) == 21
    assert taken([4000.0]) == 3


times = st.lists(st.floats(1e-3, 1e4), min_size=2, max_size=30)


@given(times, st.floats(1e-3, 1e4))
def test_it_always_stops_and_only_the_hopeless_get_two(times_ms, best_ms):
    count = taken(times_ms, best_ms)
    assert 2 <= count <= MOST
    assert (count == 2) == (min(times_ms[:2]) > 1.5 * best_ms)


@given(times)
def test_spread_agrees_with_numpy(times_ms):
    low, middle, high = np.percentile(times_ms, [25, 50, 75])
    assert spread(times_ms) == pytest.approx((high - low) / middle, abs=1e-9)
