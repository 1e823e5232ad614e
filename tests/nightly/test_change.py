import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom

import autotune
from autotune.nightly.change import Change, change_between, median_interval, threshold_of
from autotune.paths import bundled
from autotune.problem.config import config_key

samples = st.lists(st.floats(1e-3, 1e3), min_size=3, max_size=40)


@pytest.mark.parametrize("count", [6, 7, 9, 21, 33, 100, 2000])
def test_the_interval_is_the_narrowest_that_holds_the_median_95_times_in_100(count):
    low, high = median_interval(range(count))
    assert high == count - 1 - low
    assert 2 * binom.cdf(low, count, 0.5) <= 0.05 < 2 * binom.cdf(low + 1, count, 0.5)


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (0.021, 0.05, "slower"),
        (0.019, 0.05, "ambiguous"),
        (0.001, 0.019, "same"),
        (-0.019, 0.019, "same"),
        (-0.03, 0.03, "ambiguous"),
        (-0.05, -0.01, "ambiguous"),
        (-0.05, -0.021, "faster"),
    ],
)
def test_a_verdict_needs_the_whole_interval(low, high, verdict):
    assert Change((low + high) / 2, low, high).verdict(2) == verdict


@given(samples, samples, st.floats(1e-3, 1e3))
def test_swapping_inverts_and_units_do_not_matter(old, new, unit):
    forth = change_between(old, new)
    back = change_between([unit * s for s in new], [unit * s for s in reversed(old)])
    assert 1 + forth.estimate == pytest.approx(np.median(new) / np.median(old))
    assert forth.low < forth.estimate < forth.high
    if min(forth.low, back.low) > -0.999:  # Nearer to -1, the digits are gone.
        assert math.log1p(forth.low) == pytest.approx(-math.log1p(back.high), abs=1e-6)


def test_too_few_samples_give_no_interval():
    assert change_between([1, 1], [9, 9, 9]).verdict(2) == "slower"
    assert change_between([1, 1], [1.1, 1.1, 1.1]).verdict(2) == "ambiguous"


def test_identical_samples_do_not_make_a_small_step_certain():
    assert change_between([1.0] * 33, [1.025] * 33).verdict(2) == "ambiguous"


def test_an_outlier_moves_nothing():
    assert change_between([1.0] * 33, [1.0] * 30 + [50.0] * 3).verdict(2) == "same"


def test_runs_that_wander_as_a_gpus_do():
    """Each run has an offset of its own, which its samples cannot show."""
    random = np.random.default_rng(0)

    def run(factor):
        return list(factor * random.lognormal(0, 0.0035) * random.lognormal(0, 0.005, 33))

    unchanged = [change_between(run(1), run(1)).verdict(2) for _ in range(500)]
    assert set(unchanged) <= {"same", "ambiguous"}
    assert unchanged.count("same") > 400
    assert {change_between(run(1), run(1.05)).verdict(2) for _ in range(500)} == {"slower"}


def test_the_two_measurements_of_real_finalists_never_differ():
    checked = 0
    for file in sorted(bundled("cache").glob("tridiagonal-*-column-*.json.gz")):
        results = autotune.load(file)
        rows = {config_key(results.config(row).values()): row for row in range(len(results))}
        for final in results.provenance.finals:
            first = results.samples_ms[rows[final.key]].tolist()
            assert change_between(first, final.samples_ms).verdict(2) in ("same", "ambiguous")
            checked += 1
    assert checked >= 16


def test_thresholds():
    assert [threshold_of(text) for text in ("2", " 2.5% ", "0")] == [2, 2.5, 0]
    for text in ("", "-1", "nan", "inf", "2,5", "two"):
        with pytest.raises(autotune.AutotuneError, match="threshold"):
            threshold_of(text)
