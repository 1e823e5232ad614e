"""The curves of a replay, against counting every order."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune import load
from autotune.search.recording import recording_of
from tests.results.files import results_of, write_sweep


def mean_curve(orders):
    return np.mean([list(itertools.accumulate(order, max)) for order in orders], axis=0)


@settings(max_examples=30)
@given(st.lists(st.sampled_from([1.0, 2.0, 2.5, 8.0, "Failed"]), max_size=5))
def test_random_sampling_is_the_mean_of_all_orders(others):
    times = [*others, 2.0]
    best = min(time for time in times if time != "Failed")
    shares = [0 if time == "Failed" else best / time for time in times]
    curve = recording_of(results_of({"x": list(range(len(times)))}, times)).random_curve(len(times))
    assert curve == pytest.approx(mean_curve(itertools.permutations(shares)))


def test_a_search_starts_at_the_default_where_there_is_one(tmp_path):
    recording = recording_of(load(write_sweep(tmp_path / "a.json")))
    orders = ((1 / 4, *rest) for rest in itertools.permutations([1 / 3, 1 / 2, 0, 1, 1 / 8]))
    assert recording.random_curve(6) == pytest.approx(mean_curve(orders))
    assert {recording.guided_curve(1, seed)[0] for seed in range(5)} == {1 / 4}
    assert len({recording_of(results_of()).first(seed) for seed in range(40)}) == 6
