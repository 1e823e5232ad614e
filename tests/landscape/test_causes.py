"""Interactions, failures and rank correlations, against pandas and SciPy."""

import itertools

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from autotune import analyze
from tests.results.files import PUBLIC, needs_public_data, results_of, rugged
from tests.search.landscapes import bowl, swept

PARAMETERS = {"a": [1, 2, 3], "b": ["x", "y"], "c": [1, 2, 4, 8], "d": [0, 1, 2]}


def by_regression(results, a, b):
    """The interaction's ε², from least squares on a column for each value or pair of values."""
    frame = results.to_pandas().dropna(subset="time_ms").astype({a: str, b: str})
    y = np.log(frame.time_ms.to_numpy())

    def fit(columns):
        design = pd.get_dummies(columns).to_numpy(float)
        solution, _, rank, _ = np.linalg.lstsq(design, y)
        return np.square(y - design @ solution).sum(), rank

    (apart, few), (together, many) = fit(frame[[a, b]]), fit(frame[a] + "|" + frame[b])
    chance = (many - few) * together / (len(y) - many)
    return max(0, (apart - together - chance) / np.square(y - y.mean()).sum())


@pytest.mark.parametrize("seed", range(8))
def test_interactions_match_a_regression_on_unbalanced_spaces(seed):
    random = np.random.default_rng(seed)
    joint = random.normal(size=(4, 9))

    def time(a, b, c, d):
        if random.random() < 0.3 or (seed % 2 and (a == 1) != (c == 1)):
            return random.choice([None, "failed"])
        return float(np.exp(joint[a, c] + d * (b == "x") + random.normal(0, 0.3)))

    results = swept(time, PARAMETERS)
    found = analyze(results).spaces[0].interactions
    assert {pair.parameters for pair in found} == set(itertools.combinations(PARAMETERS, 2))
    expected = [by_regression(results, *pair.parameters) for pair in found]
    assert [pair.share for pair in found] == pytest.approx(sorted(expected, reverse=True), abs=1e-9)
    assert [pair.share for pair in found] == pytest.approx(expected, abs=1e-9)


def test_factors_that_multiply_do_not_interact_even_under_a_restriction():
    product = swept(lambda a, b, c, d: a * c * 1.0 if a * c <= 8 else None, PARAMETERS)
    shares = {pair.parameters: pair.share for pair in analyze(product).spaces[0].interactions}
    assert shares["a", "c"] == pytest.approx(0, abs=1e-12)
    assert analyze(swept(lambda **_: 1.0, PARAMETERS)).spaces[0].interactions[0].share == 0


@needs_public_data
def test_read_only_with_shared_memory_on_the_a100(run):
    file = PUBLIC / "convolution/A100.json.gz"
    first = run("analyze", file, "--resamples", 0, "--json")[0]["spaces"][0]["interactions"][0]
    assert (first["parameters"], round(first["share"], 2)) == (["read_only", "use_shmem"], 0.16)
    expected = by_regression(analyze(file).spaces[0].results, "read_only", "use_shmem")
    assert first["share"] == pytest.approx(expected)


def test_planted_failures_are_found_by_the_fewest_values():
    def time(**c):
        if c["unroll"] == 8:
            return "CompilationFailedConfig"
        return "RuntimeFailedConfig" if (c["block"], c["shared"]) == (128, True) else bowl(**c)

    failures = analyze(swept(time)).spaces[0].failures
    assert [(r.values, r.failed, r.measured) for r in failures.regions] == [
        ({"unroll": 8}, 288, 288),
        ({"block": 128, "shared": True}, 72, 72),
    ]
    assert failures.kinds == {"CompilationFailedConfig": 288, "RuntimeFailedConfig": 54}
    assert failures.parameters == ("block", "unroll")
    assert analyze(swept()).spaces[0].failures is None


def test_rank_correlations_match_scipy_on_what_both_devices_ran():
    devices = [
        results_of(
            PARAMETERS, rugged(PARAMETERS, seed, restricted=seed == 1), device_name=f"{seed}"
        )
        for seed in range(3)
    ]
    found = analyze(devices).groups[0].correlations
    for pair, (one, other) in zip(found, itertools.combinations(devices, 2), strict=True):
        both = one.to_pandas().merge(other.to_pandas(), on=list(PARAMETERS))
        assert (pair.devices, pair.configurations) == ((one.label, other.label), len(both))
        assert pair.spearman == pytest.approx(stats.spearmanr(both.time_ms_x, both.time_ms_y)[0])
