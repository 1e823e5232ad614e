"""Budgets in stored time, and the score of the Auto-Tuning Association's methodology."""

import numpy as np
import pytest

from autotune import replay
from tests.results.files import results_of, write_sweep

COUNT = 200
TIMES = (1 + np.random.default_rng(0).permutation(COUNT) / 10).tolist()


def line(entry=lambda time: time, **header):
    return results_of({"x": list(range(COUNT))}, [*map(entry, TIMES)], **header)


def test_the_score_follows_the_published_formula():
    """The best of m draws has the expected rank m (n + 1) / (m + 1). Times are linear in rank."""
    done = replay(line(), strategy="greedy_ils", budget=100, repeats=5)
    draws, best, median = np.arange(1, 101), min(TIMES), np.median(TIMES)
    baseline = max(TIMES) - (draws * (COUNT + 1) / (draws + 1) - 1) / 10
    gained = (baseline - (best / done.curves).mean(0)) / (baseline - best)
    way = (median - baseline) / (median - best)
    first, last = np.argmax(way >= 0.01), np.argmax(way >= 0.95)
    assert done.score == pytest.approx(gained[first : last + 1].mean())


@pytest.mark.parametrize("budget", [{"budget": 30}, {"time_limit": 60}, {"cutoff": 0.9}])
def test_random_sampling_scores_nothing(budget):
    results = line(lambda time: "failed" if time > 18 else {"time": time, "compile_time": 2000})
    done = replay(results, strategy="brute_force", repeats=400, **budget)
    assert abs(done.score) < 3 * done.score_error < 0.2


def test_random_sampling_scores_nothing_where_fast_configurations_cost_most():
    results = line(lambda time: {"time": time, "compile_time": 20_000 if time < 4 else 500})
    done = replay(results, strategy="brute_force", repeats=400, time_limit=60)
    assert abs(done.score) < 4 * done.score_error < 0.2


def test_there_is_no_score_where_a_few_draws_find_the_optimum():
    assert replay(line(lambda time: max(time, 6) + time / 1000), budget=20, repeats=2).score is None


def test_the_optimum_at_once_scores_one_whichever_way_is_better():
    rates = line(lambda time: {"GB/s": 1 / time}, objective="GB/s")
    for results in (line(), rates):
        assert replay(results, budget=20, repeats=2, prior=line()).score == 1


def test_there_is_no_score_where_the_default_is_the_optimum(tmp_path):
    assert replay(write_sweep(tmp_path / "a.json", [1.0, 2, 3, 4, 5, 6]), repeats=2).score is None


def test_a_budget_in_time_buys_what_ends_within_it():
    results = line(lambda time: {"time": time, "compile_time": 1500, "benchmark_time": 500})
    timed = replay(results, strategy="brute_force", time_limit=21, repeats=5)
    counted = replay(results, strategy="brute_force", budget=10, repeats=5)
    ended = (timed.seconds // 2).astype(int)
    assert (timed.seconds[-1], ended[0], ended[-1]) == (21, 0, 10)
    assert (timed.curves == np.pad(counted.curves, [(0, 0), (1, 0)])[:, ended]).all()


def test_a_cutoff_is_as_long_as_random_sampling_needs():
    # Five times lie within 5% of the way from the best to the median: (200 + 1) / (5 + 1) draws.
    assert replay(line(), strategy="brute_force", cutoff=0.95).curves.shape[1] == 34
    results = line(lambda time: {"time": time, "compile_time": 2000})
    assert replay(results, strategy="brute_force", cutoff=0.95).seconds[-1] == pytest.approx(68)
