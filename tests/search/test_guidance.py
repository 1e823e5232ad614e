"""The guided strategy in real sweeps on the CPU device."""

import pytest

from autotune import AutotuneError, tune
from autotune.problem.space import Space
from autotune.search.options import SearchOptions
from autotune.search.sources import PriorSources
from tests.results.files import results_of
from tests.toys import toy

PROBLEM = toy(parameters={"block": range(1, 200)})
PRIOR = results_of(
    {"block": list(range(1, 200))}, [1.0 + abs(block - 77) for block in range(1, 200)]
)


def blocks(sweep):
    return {sweep.results.config(row)["block"] for row in range(len(sweep.results))}


def test_a_budget_is_guided_resumed_and_then_a_prior_for_another_size(tmp_path):
    first = tune(PROBLEM, budget=2, prior=PRIOR, cache=tmp_path)
    assert (first.strategy, first.priors, blocks(first)) == ("guided", (PRIOR,), {1, 77})

    more = tune(PROBLEM, budget=14, seed=9, cache=tmp_path)
    assert (more.reused, more.measured, len(more.results), more.priors) == (2, 12, 14, ())

    other = tune(PROBLEM, size={"n": 1500}, budget=2, cache=tmp_path)
    assert [prior.path for prior in other.priors] == [more.cache]
    assert blocks(other) >= {more.results.config(more.results.time_ms.argmin())["block"]}


def test_which_strategy_is_the_default():
    def strategy(**options):
        return SearchOptions(**options).settle(Space({"x": (1, 2, 3)}))[0]

    some = PriorSources([PRIOR])
    assert strategy(budget=2) == "guided"
    assert strategy(budget=3) == "brute_force"
    assert strategy(time_limit=9) == "brute_force"
    assert strategy(time_limit=9, prior=some) == "guided"
    with pytest.warns(UserWarning, match="prior is not used"):
        assert strategy(prior=some) == "brute_force"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"prior": PRIOR, "strategy": "pso"}, "pso cannot use a prior"),
        ({"prior": "absent.json"}, "absent.json"),
        ({"prior": [3]}, "not 3"),
        ({"prior": 3}, "not 3"),
    ],
)
def test_a_bad_prior_is_refused_before_anything_is_measured(options, words, tmp_path):
    with pytest.raises(AutotuneError, match=words):
        tune(PROBLEM, budget=2, cache=tmp_path, **options)
    assert not list(tmp_path.iterdir())
