"""Strategies, budgets and objectives: simulated against Kernel Tuner, and on a device."""

import itertools
import json
import random

import kernel_tuner
import pytest
from kernel_tuner.strategies.wrapper import OptAlgWrapper

import autotune
from autotune import AutotuneError
from autotune.results.store import document_lines
from autotune.search.options import STRATEGIES
from tests.frontends.kernel_tuner.scripts import DOUBLE, doubling

LISTS = {"x": [1, 2, 3, 4, 5, 6], "y": [1, 2, 4, 8, 16], "way": ["up", "down"]}


@pytest.fixture
def simulate(tmp_path):
    rng, cache = random.Random(0), {}
    for point in itertools.product(*LISTS.values()):
        failed = point[:2] == (2, 2)
        outcome = {"__error__": "RuntimeFailedConfig"} if failed else {"time": rng.uniform(1, 9)}
        costs = {"compile_time": 1000, "verification_time": 0, "benchmark_time": 0}
        cache[",".join(map(str, point))] = dict(zip(LISTS, point, strict=True), **outcome, **costs)
    header = {"device_name": "A card", "kernel_name": "k", "tune_params_keys": list(LISTS)}
    file = tmp_path / "cache.json"
    file.write_text("".join(document_lines({**header, "cache": cache})))

    def simulate(tuner=autotune, lists=LISTS, **options):
        options = {"restrictions": ["x * y <= 40"], "quiet": True, **options}
        return tuner.tune_kernel("k", "", 9, [], lists, cache=file, simulation_mode=True, **options)

    yield simulate
    assert json.loads(file.read_text())["cache"] == cache


def gist(results):
    return [{k: str(v) for k, v in r.items() if not k.endswith("_time")} for r in results]


@pytest.mark.filterwarnings("ignore:None of the tunable")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"metrics": {"GFLOP/s": "x * y / time"}, "objective": "GFLOP/s"},
        {
            "metrics": {"area": lambda p: p["x"] * p["y"]},
            "objectives": {"time": False, "area": True},
        },
    ],
)
def test_a_simulation_gives_what_kernel_tuners_does(simulate, options):
    (ours, env), (theirs, their_env) = (simulate(t, **options) for t in (autotune, kernel_tuner))
    assert gist(ours) == gist(theirs)
    assert env.keys() == their_env.keys()
    best = [e["best_config"] for e in (env, their_env)]
    assert gist(best[0] if "objectives" in options else best[:1]) == gist(
        best[1] if "objectives" in options else best[1:]
    )
    assert (env["device_name"], env["simulated_time"]) == ("A card", their_env["simulated_time"])


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("strategy", sorted(set(STRATEGIES) - {"brute_force", "nsga3"}))
def test_a_strategy_keeps_to_its_budget_and_its_seed(simulate, strategy):
    options = {"strategy": strategy, "strategy_options": {"max_fevals": 25}, "seed": 3}
    if strategy == "bayes_opt":  # Its default method decides by the clock.
        options["strategy_options"]["method"] = "ei"
    first, second = (gist(simulate(**options)[0]) for _ in range(2))
    assert first == second
    assert 0 < len({(r["x"], r["y"], r["way"]) for r in first}) <= 25


def test_options_reach_the_strategy(simulate):
    results, _ = simulate(strategy="random_sample", strategy_options={"fraction": 0.5})
    assert len(results) == 25
    results, _ = simulate(strategy="random_sample", strategy_options={"time_limit": 2.5})
    assert len(results) <= 3


def test_a_budget_with_no_strategy_is_spent_by_the_guided_one(simulate):
    options = {"strategy_options": {"max_fevals": 20}, "seed": 1, "metrics": {"GB/s": "x + 9 / y"}}
    results, env = simulate(objective="GB/s", **options)
    assert gist(results) == gist(simulate(strategy="guided", objective="GB/s", **options)[0])
    assert (len(results), env["best_config"]["GB/s"]) == (20, 15)


def test_a_configuration_that_the_cache_lacks_is_named(simulate):
    with pytest.raises(AutotuneError, match=r"\(7, 1, 'up'\) not in cache"):
        simulate(lists={**LISTS, "x": [7]})


def test_on_a_device_revisits_are_free_and_a_stalled_strategy_ends():
    class Stubborn:
        def tune(self, space, runner, options):
            assert "__error__" in runner.run([(7,)], options)[0]
            for size in itertools.chain([32, 32.0, 64], itertools.repeat(32)):
                options.budget.raise_exception_if_done()
                assert runner.run([(size,)], options)[0]["time"]

    results, _ = doubling(strategy=Stubborn())
    assert [r["block_size_x"] for r in results] == [32, 64]


def test_on_a_device_the_objective_steers_within_the_budget():
    results, env = doubling(
        blocks=range(32, 132),
        strategy="genetic_algorithm",
        strategy_options={"max_fevals": 12, "popsize": 6},
        metrics={"size": "block_size_x"},
        objective="size",
        objective_higher_is_better=True,
        seed=1,
    )
    assert len({r["size"] for r in results}) == len(results) == 12
    assert env["best_config"]["size"] == max(r["size"] for r in results)


def test_guided_takes_an_objective_of_either_sign(simulate):
    options = {"strategy_options": {"max_fevals": 20}, "seed": 1, "objective": "cost"}
    visits = [
        [(r["x"], r["y"], r["way"]) for r in simulate(metrics={"cost": cost}, **options)[0]]
        for cost in ("time", "time - 5", "time - 10")
    ]
    assert visits[0] == visits[1] == visits[2]


def test_a_search_with_no_winner_says_so_even_when_quiet():
    with pytest.warns(UserWarning, match="no best_config"):
        _, env = doubling(metrics={"cost": lambda _: float("nan")}, objective="cost")
    assert "best_config" not in env


def test_a_strategy_object_sees_the_whole_space_or_is_refused():
    def last(cost, space):
        assert space.size == len(space.list) == 70**3
        cost(space.list[-1])

    options = {"strategy": OptAlgWrapper(last), "strategy_options": {"max_fevals": 5}}
    (result,), _ = doubling(tune_params=dict.fromkeys("abc", range(70)), problem_size=2, **options)
    assert [result[name] for name in "abc"] == [69] * 3
    with pytest.raises(AutotuneError, match=r"OptAlgWrapper needs a list.*1,000,000,000,000"):
        doubling(tune_params=dict.fromkeys("abcdef", range(100)), **options)


def test_a_search_that_is_cut_off_names_what_a_script_can_set():
    source = DOUBLE.replace("if (", "for (volatile bool stuck = blockDim.x == 33; stuck;); if (")
    options = {"kernel_source": source, "blocks": [32, 33]}
    doubling(**options | {"blocks": [32]})  # It is compiled before the clock runs.

    class InOrder:
        def tune(self, space, runner, options):
            return runner.run(space.list, options)

    with pytest.warns(UserWarning, match="block_size_x=33.*time_limit in strategy_options") as seen:
        doubling(strategy=InOrder(), strategy_options={"time_limit": 3}, **options)
    assert not any("--" in str(warning.message) for warning in seen)
