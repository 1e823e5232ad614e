"""What every strategy must do, on a made-up landscape and with no device."""

import itertools
import random
from types import SimpleNamespace

import numpy as np
import pytest
from kernel_tuner.interface import strategy_map

from autotune import AutotuneError, tune
from autotune.measure.worker import OutOfTime
from autotune.problem.space import Space
from autotune.search.options import STRATEGIES, SearchOptions, check_strategy
from autotune.search.strategies import search
from tests.toys import toy

PARAMETERS = {
    "kind": ("red", "green", "blue"),
    "x": (1, 2, 4, 8, 16, 32),
    "y": (0.5, 1.5, 2.5, 3.5),
    "flag": (False, True),
    "fixed": (7,),
}


def space_of(parameters, *restrictions):
    space = Space(parameters, restrictions)
    return space.with_default(space.config(list(space)[-1]))


SPACE = space_of(PARAMETERS, "x * y <= 40")
HUGE = Space(
    {"kind": PARAMETERS["kind"], **{f"p{i}": range(10) for i in range(12)}}, ["p0 + p11 < 15"]
)


def bowl(point):
    return 1 + sum((value - 4) ** 2 for value in point if not isinstance(value, str))


def cost(point):
    kind, x, y, flag, _ = point
    return None if (x, flag) == (2, True) else len(kind) + abs(x - 8) + y + flag


def visits(strategy, count, seed=0, space=SPACE, cost=cost):
    seen = []

    def evaluate(points):
        seen.extend(points)
        return [cost(point) for point in points]

    search(space, strategy, count, seed, evaluate)
    return seen


@pytest.fixture(params=STRATEGIES)
def strategy(request):
    return request.param


@pytest.mark.parametrize("count", [1, 7, 45])
def test_the_budget_counts_different_valid_configurations(strategy, count, capsys):
    seen = visits(strategy, count)
    assert len(seen) == len(set(seen)) == count
    assert set(map(repr, seen)) <= set(map(repr, SPACE))
    assert seen[0] == list(SPACE)[-1]
    assert capsys.readouterr().out == ""


def test_the_seed_decides_the_search(strategy, monkeypatch):
    # bayes_opt refits its model by the clock, so it gets one that stands still.
    clock = SimpleNamespace(perf_counter=float, perf_counter_ns=int)
    monkeypatch.setattr("kernel_tuner.strategies.bayes_opt.time", clock)
    assert (
        visits(strategy, 30, seed=5) == visits(strategy, 30, seed=5) != visits(strategy, 30, seed=6)
    )


def test_the_time_limit_reaches_through_the_strategy(strategy):
    calls = itertools.count()

    def running_out(point):
        if next(calls) >= 25:
            raise OutOfTime
        return cost(point)

    with pytest.raises(OutOfTime):
        visits(strategy, 60, cost=running_out)


@pytest.mark.parametrize("values", [(1,), (1, 2), (1, 2, 3, 4, 5)])
@pytest.mark.parametrize("time_ms", [1.0, None])
def test_tiny_flat_or_failing_spaces_are_exhausted(strategy, values, time_ms):
    space = space_of({"x": values})
    assert sorted(visits(strategy, len(values), space=space, cost=lambda _: time_ms)) == list(space)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_a_space_in_which_nothing_has_a_neighbour_is_exhausted(strategy):
    diagonal = space_of({"x": range(12), "y": range(12)}, "x == y")
    for seed in range(3):
        assert sorted(visits(strategy, 12, seed, diagonal, sum)) == list(diagonal)


def test_times_steer_a_strategy():
    space = space_of({name: tuple(range(12)) for name in "abc"})

    def mean_best(name):
        return np.mean([min(map(bowl, visits(name, 80, seed, space, bowl))) for seed in range(5)])

    assert mean_best("greedy_ils") < mean_best("random_sample")


def test_the_callers_random_state_is_left_alone():
    before = random.getstate(), np.random.get_state()[1].tolist()  # noqa: NPY002
    visits("genetic_algorithm", 20)
    assert (random.getstate(), np.random.get_state()[1].tolist()) == before  # noqa: NPY002


def test_how_many_are_visited_without_a_budget():
    def count(space, **options):
        return SearchOptions(**options).settle(space)[1]

    large = space_of({"x": tuple(range(5000))})
    assert count(large) == 5000
    assert count(large, strategy="pso") == 500
    assert count(large, strategy="pso", time_limit=9) == 5000
    assert count(SPACE, strategy="pso", budget=10**6) == len(SPACE)


@pytest.mark.filterwarnings("ignore")
def test_a_space_of_a_trillion_is_searched_within_the_budget_and_by_the_seed(strategy):
    seen = visits(strategy, 26, 1, HUGE, bowl)
    assert len(set(seen)) == len(seen) == 26
    assert all(point[0] in PARAMETERS["kind"] and point[1] + point[-1] < 15 for point in seen)
    assert not HUGE.is_listed
    if strategy != "bayes_opt":  # It steers by the clock.
        assert seen == visits(strategy, 26, 1, HUGE, bowl) != visits(strategy, 26, 2, HUGE, bowl)


@pytest.mark.parametrize("name", ["guided", "simulated_annealing", "genetic_algorithm"])
def test_times_steer_a_strategy_in_a_huge_space(name):
    def cost(point):
        return bowl(point[:6]) - 1 + 1e-3 * bowl(point)

    def best(name):
        return np.mean([min(map(cost, visits(name, 100, seed, HUGE, cost))) for seed in range(3)])

    assert best(name) < best("random_sample")


def test_the_strategies_are_kernel_tuners_but_two():
    assert {*STRATEGIES, "skopt", "pyatf_strategies"} == {*strategy_map, "guided"}


def test_a_sweep_with_a_budget_resumes_to_the_same_end(tmp_path):
    problem = toy(parameters={"block": range(1, 200)})
    request = {"strategy": "simulated_annealing", "seed": 3, "cache": tmp_path}
    first, again = tune(problem, budget=12, **request), tune(problem, budget=12, **request)
    assert (first.measured, again.measured, again.reused) == (12, 0, 12)
    assert again.best == first.best


@pytest.mark.filterwarnings("ignore:The parameter idle")
def test_a_time_limit_cuts_a_sweep_short_and_still_names_a_winner(tmp_path):
    sweep = tune(
        toy(parameters={"block": [64], "idle": range(50_000)}), time_limit=3, cache=tmp_path
    )
    assert 0 < sweep.measured < 50_000
    assert sweep.best


def test_an_unknown_strategy_is_named():
    with pytest.raises(AutotuneError, match="Did you mean 'genetic_algorithm'"):
        check_strategy("genetic_algoritm")
