"""The measures beyond the paper's, against closed forms and plain reimplementations."""

import dataclasses
import itertools
import random
from pathlib import Path

import msgspec
import networkx as nx
import numpy as np
import pytest
from scipy import stats

from autotune import load
from autotune.landscape.basins import basins_of, passes_between
from autotune.landscape.centrality import proportions, proportions_of_each, ranker
from autotune.landscape.graph import flow_on
from autotune.landscape.statistics import effects_of
from autotune.landscape.study import analyze
from autotune.paths import bundled
from autotune.results.columns import to_results
from autotune.results.kernel_tuner import CacheDocument
from tests.results.files import document, results_of, rugged, write_sweep

PARAMETERS = {"a": list(range(6)), "b": list(range(5)), "c": ["x", "y", "z"]}


def line(times, header=None, **options):
    results = results_of({"x": list(range(len(times)))}, times, **header or {})
    return analyze(results, **options).spaces[0]


def test_distribution_and_impact_leave_failures_out():
    space = line([1.0, 2.0, "failed", 4.0, 8.0])
    assert (space.distribution.min, space.distribution.median, space.distribution.max) == (1, 3, 8)
    assert space.max_over_median == pytest.approx(1 / np.mean([1 / 2, 1 / 4]))


def test_a_throughput_gives_the_landscape_of_its_time():
    times = [{"time": np.mean(t).item(), "times": t} for t in rugged(PARAMETERS, 3)]
    times = [entry | {"GB/s": 7 / entry["time"]} for entry in times]
    by_time, by_rate = (
        analyze(results_of(PARAMETERS, times, objective=name), resamples=20).spaces[0]
        for name in ("time", "GB/s")
    )
    assert by_rate.best == by_time.best
    assert by_rate.centrality == pytest.approx(by_time.centrality)
    assert by_rate.centrality_interval.low == pytest.approx(by_time.centrality_interval.low)


def test_winners_use_the_second_measurement_and_landscapes_the_first(tmp_path):
    finals = {"128,1": 2.5, "64,1": 2.0, "32,1": 5.0}
    space = analyze(write_sweep(tmp_path / "a.json", finals=finals)).spaces[0]
    assert space.best == {"block": 64, "unroll": 1}
    assert space.gain_over_default == 2.5
    assert space.distribution.min == 1
    assert space.noise.remeasured == 0.25


def test_variance_share_is_epsilon_squared_of_an_analysis_of_variance():
    space = analyze(results_of(PARAMETERS, rugged(PARAMETERS, 1, restricted=True))).spaces[0]
    frame = space.results.to_pandas()
    assert len(frame) < 90
    assert len(space.effects) == 3
    for effect in space.effects:
        groups = [np.log(times) for _, times in frame.groupby(effect.parameter)["time_ms"]]
        f = stats.f_oneway(*groups).statistic
        expected = (f - 1) / (f + (len(frame) - len(groups)) / (len(groups) - 1))
        assert effect.variance_share == pytest.approx(max(expected, 0))
        best = frame["time_ms"].min() / frame.groupby(effect.parameter)["time_ms"].min()
        assert effect.best_efficiency == pytest.approx(best[list(effect.values)].tolist())


def test_a_value_that_forces_a_slow_algorithm_is_not_blamed_for_it():
    parameters = {"algorithm": ["slow", "fast"], "unroll": [1, 4]}

    def ties(times):
        effects = analyze(results_of(parameters, times)).spaces[0].effects
        return {effect.parameter: effect.tied_to for effect in effects}

    assert ties([2.0, 2.1, 1.0, None]) == {"algorithm": None, "unroll": "algorithm=slow"}
    assert ties([1.1, 9.0, 1.0, None]) == {"algorithm": None, "unroll": None}
    assert ties([2.0, 2.1, 1.0, 1.5]) == {"algorithm": None, "unroll": None}


def test_values_that_meet_by_chance_in_a_partial_sweep_are_not_tied():
    whole = results_of({"algorithm": ["slow", "fast"], "unroll": [1, 4]}, [2.0, 2.1, 1.0, None])
    facts = load(next(bundled("cache").glob("*.json.gz"))).provenance
    for size, tied in ((len(whole), "algorithm=slow"), (40, None)):
        provenance = msgspec.structs.replace(facts, space_size=size, finals=())
        effects = effects_of(dataclasses.replace(whole, provenance=provenance))
        assert {effect.parameter: effect.tied_to for effect in effects}["unroll"] == tied


def test_noise_is_the_coefficient_of_variation_without_dropped_rows(tmp_path):
    samples = [[1.0, 1.1, 0.9, 1.0], [2.0, 2.0, 2.0, 2.4, 2.0], [9.0, 1.0]]
    noise = analyze(write_sweep(tmp_path / "a.json", [*samples, None, None, None])).spaces[0].noise
    assert noise.spread == pytest.approx([stats.variation(s, ddof=1) for s in samples[:2]])
    assert line([1.0, 2.0]).noise is None


def test_the_interval_is_a_point_without_noise_and_spans_what_noise_can_do():
    quiet = line([[1.0] * 4, [3.0] * 4, [2.0] * 4, [1.1] * 4])
    assert quiet.centrality_interval.low == pytest.approx(quiet.centrality)
    assert quiet.centrality_interval.high == pytest.approx(quiet.centrality)
    # The last time is drawn as 0.9, 1.1 or 1.3, so that either minimum can be the best.
    noisy = line([[1.0] * 3, [3.0] * 3, [2.0] * 3, [1.1, 0.9, 1.3]])
    first = quiet.centrality[0]
    assert noisy.centrality_interval.low[0] == pytest.approx(first)
    assert noisy.centrality_interval.high[0] == pytest.approx(1 - first)
    assert noisy.centrality_interval.high[15] == pytest.approx(1)


def test_another_tools_first_launch_is_warm_up_and_moves_neither_noise_nor_band():
    steady = [[time, 1.001 * time, time, 0.999 * time] for time in (1.0, 3.0, 2.0, 1.1)]
    space = line([[1.5 * samples[0], *samples] for samples in steady])
    assert space.noise.spread == pytest.approx([stats.variation(s, ddof=1) for s in steady])
    assert space.centrality_interval.low[0] == pytest.approx(space.centrality_interval.high[0])


@pytest.mark.parametrize("seed", range(3))
def test_graphs_that_are_solved_together_give_what_each_gives_alone(seed):
    terrain = analyze(results_of(PARAMETERS, rugged(PARAMETERS, seed, restricted=True)))
    terrain = terrain.spaces[0].graph.terrain
    # Few different values, so that there are ties and with them cycles.
    draws = 1 + np.random.default_rng(seed).integers(12, size=(9, len(terrain.rows))) / 50
    graphs = [flow_on(terrain, fitness) for fitness in draws]
    alone = np.array([proportions(graph, ranker(terrain)(graph)) for graph in graphs])
    together = proportions_of_each(terrain, iter(draws), paper=False)
    assert np.array(together) == pytest.approx(alone, abs=1e-5)


def test_our_own_samples_are_resampled_by_their_median(tmp_path):
    # One outlier in 21 moves a mean by far, and a median never.
    times = [[t] * 20 + [100.0] for t in (1.0, 3.0, 4.0, 5.0, 2.0, 1.1)]
    space = analyze(write_sweep(tmp_path / "a.json", times)).spaces[0]
    assert space.centrality_interval.low == pytest.approx(space.centrality_interval.high)


def test_there_is_no_interval_without_samples_of_the_objective():
    assert line([1.0, 2.0]).centrality_interval is None
    energy = [{"time": 1.0, "times": [0.9, 1.1], "energy": joules} for joules in (1, 2)]
    assert line(energy, {"objective": "energy"}).centrality_interval is None


def test_a_seed_fixes_the_interval_and_the_search():
    results = results_of(PARAMETERS, rugged(PARAMETERS, 9))
    one, same, other = (analyze(results, seed=s, resamples=20).spaces[0] for s in (1, 1, 2))
    assert one.effort == same.effort != other.effort
    lows = [space.centrality_interval.low.tolist() for space in (one, same, other)]
    assert lows[0] == lows[1] != lows[2]


def test_random_search_costs_the_mean_over_all_orders():
    times = [1.0, 1.04, 1.06, "failed", 2.0]
    costs = [min(map(order.index, (0, 1))) + 1 for order in itertools.permutations(range(5))]
    assert line([*times, None]).effort.random == pytest.approx(np.mean(costs))


@pytest.mark.parametrize("neighbours", ["adjacent", "hamming"])
def test_local_search_costs_what_a_plain_one_costs(neighbours):
    times = [np.mean(samples).item() for samples in rugged(PARAMETERS, 2)]
    times[::7] = ["failed"] * 13
    space = analyze(results_of(PARAMETERS, times), neighbours=neighbours).spaces[0]
    around = space.graph.to_networkx().to_undirected()
    cost = [np.inf if time == "failed" else time for time in times]
    dice, goal = random.Random(5), 1.05 * min(cost)

    def search():
        seen = set()
        while True:
            here = dice.choice([node for node in around if node not in seen])
            seen.add(here)
            while goal < cost[here] < np.inf:
                for there in dice.sample(list(around[here]), len(around[here])):
                    seen.add(there)
                    if cost[there] < cost[here]:
                        here = there
                        break
                else:
                    break
            if cost[here] <= goal:
                return len(seen)

    plain = [search() for _ in range(3000)]
    error = np.hypot(space.effort.local_error, stats.sem(plain))
    assert abs(space.effort.local - np.mean(plain)) < 4 * error < 0.15 * np.mean(plain)


def test_basins_follow_the_best_move():
    space = line([1.0, 2.0, 5.0, 3.0, 2.5, 4.0, None, 3.0])
    assert basins_of(space.graph).tolist() == [0, 0, 0, 4, 4, 4, 6]
    assert [(m.place, m.row, m.efficiency) for m in space.minima] == [
        (1, 0, 1),
        (2, 4, 0.4),
        (3, 6, 1 / 3),
    ]
    assert [m.basin_share * 7 for m in space.minima] == pytest.approx([3, 3, 1])
    assert [p.efficiency for p in passes_between(space.graph, space.minima)] == [0.2]


def test_a_pass_is_the_highest_level_at_which_two_minima_connect():
    times = np.random.default_rng(4).uniform(1, 2, 400).tolist()
    space = analyze(results_of({"a": list(range(20)), "b": list(range(20))}, times)).spaces[0]
    around = space.graph.to_networkx().to_undirected()
    passes = passes_between(space.graph, space.minima)
    assert len(passes) == len(space.minima) - 1 < space.graph.local_minima - 1
    for link in passes:
        for slack, connected in ((1 + 1e-9, True), (1 - 1e-9, False)):
            limit = min(times) / link.efficiency * slack
            kept = {n for n in around if times[n] <= limit} | {link.first, link.second}
            assert nx.has_path(around.subgraph(kept), link.first, link.second) == connected


def reordered(pick, *, cut=False):
    """A restricted space of which ``pick`` keeps some entries, in some order."""
    content = document(PARAMETERS, [None if i % 7 == 3 else 1.0 + i for i in range(90)])
    content["cache"] = dict(pick(list(content["cache"].items())))
    return analyze(to_results(CacheDocument(content, cut=cut), Path("a.json"))).spaces[0]


def test_a_partial_sweep_is_told_from_a_restricted_one(tmp_path):
    assert reordered(list).comparable
    assert reordered(lambda items: sorted(items, key=lambda item: item[1]["c"])).comparable
    assert (
        "order of a search" in reordered(lambda items: random.Random(0).sample(items, 50)).partial
    )
    assert "3 of the 6 values of a" in reordered(lambda items: items[:35]).partial
    assert reordered(
        lambda items: [item for item in items if item[1]["a"] != items[0][1]["a"]]
    ).comparable
    assert "never finished" in reordered(list, cut=True).partial
    few = [1.0, 2.0, None, None, None, 3.0]
    assert analyze(write_sweep(tmp_path / "a.json", few, space_size=3)).spaces[0].comparable
    (space,) = analyze(write_sweep(tmp_path / "b.json", few)).spaces
    assert not space.comparable
    assert "3 of 6 configurations" in space.notes[0]
