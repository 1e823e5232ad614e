"""The graph and its centrality against BlooPy and networkx."""

import itertools
import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from autotune import AutotuneError
from autotune.landscape import graph as graph_module
from autotune.landscape import neighbours as neighbours_module
from autotune.landscape.centrality import MARGINS
from autotune.landscape.study import analyze
from benchmarks.landscape import bloopy_reference
from tests.results.files import results_of

VALUES = [[1, 2, 4, 8, 16], [False, True], ["thomas", "pcr", "hybrid"], [64, 16, 32], [0.5], [3, 1]]
NEIGHBOURS = st.sampled_from(["adjacent", "hamming"])
QUICK = settings(max_examples=120, deadline=None, derandomize=True, database=None)


@st.composite
def spaces(draw):
    """Up to three parameters, with ties, failures, gaps and entries in any order."""
    lists = draw(st.lists(st.sampled_from(VALUES), min_size=1, max_size=3))
    count = math.prod(map(len, lists))
    valid = st.sampled_from([1.0, 1.05, 1.1, 2.0]) | st.floats(1, 1.3)
    invalid = st.sampled_from([None, "RuntimeFailedConfig"])
    time = draw(st.sampled_from([valid, invalid, valid | invalid]))
    times = draw(st.lists(time, min_size=count, max_size=count))
    times[draw(st.integers(0, count - 1))] = draw(valid)
    return {f"p{axis}": values for axis, values in enumerate(lists)}, times


def space_of(parameters, times, **options):
    return analyze(results_of(parameters, times), **options).spaces[0]


@QUICK
@given(spaces(), NEIGHBOURS, st.booleans())
def test_small_spaces_agree_with_bloopy_and_networkx(case, neighbours, paper):
    space = space_of(*case, neighbours=neighbours, paper=paper)
    if len(case[1]) == 1:  # BlooPy has no space of one node.
        assert (space.graph.edges, space.graph.local_minima) == (0, 1)
        assert space.centrality.tolist() == [1] * 16
        return
    reference = bloopy_reference(space.results, neighbours, 1e-6 if paper else 1e-13)
    exported = space.graph.to_networkx()
    assert set(exported.edges) == set(reference.graph.edges)
    assert (space.graph.nodes, space.graph.edges) == (len(exported), len(reference.graph.edges))
    assert {n for n, minimum in exported.nodes("local_minimum") if minimum} == reference.minima
    assert space.graph.local_minima == len(reference.minima)
    assert space.centrality == pytest.approx(reference.centrality, abs=1e-12 if paper else 1e-8)


@QUICK
@given(spaces(), NEIGHBOURS)
def test_measured_nodes_alone_give_the_subgraph_that_they_span(case, neighbours):
    parameters, times = case
    whole = space_of(parameters, times, neighbours=neighbours).graph.to_networkx()
    part = whole.subgraph(node for node, time in enumerate(times) if time is not None)
    # Seventy more parameters, of which one value was measured, overflow 64 bits.
    wide = parameters | {f"q{i}": [0] for i in range(70)}
    results = results_of(wide, times, tune_params=wide | {f"q{i}": [0, 1] for i in range(70)})
    space = analyze(results, neighbours=neighbours).spaces[0]
    assert not space.comparable
    assert any("measured nodes alone" in note for note in space.notes)
    renumbered = nx.convert_node_labels_to_integers(part, ordering="sorted")
    assert set(space.graph.to_networkx().edges) == set(renumbered.edges)
    assert (space.graph.nodes, space.graph.edges) == (len(part), len(part.edges))
    rank = nx.pagerank(part, tol=1e-13, max_iter=1000)
    minima = {node: times[node] for node, minimum in part.nodes("local_minimum") if minimum}
    good = [[n for n, t in minima.items() if t <= (1 + p) * min(minima.values())] for p in MARGINS]
    expected = [sum(map(rank.get, nodes)) / sum(map(rank.get, minima)) for nodes in good]
    assert space.centrality == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("neighbours", ["adjacent", "hamming"])
def test_a_sparse_space_of_many_parameters_agrees_too(neighbours, monkeypatch):
    monkeypatch.setattr(neighbours_module, "_BAND_NODES", 350)  # Several bands, the last short.
    random = np.random.default_rng(1)
    parameters = {f"p{axis}": list(range(size)) for axis, size in enumerate([3, 5, 2, 4, 3, 4])}
    times = [random.uniform(1, 1.3) if random.random() < 0.05 else None for _ in range(1440)]
    space = space_of(parameters, times, neighbours=neighbours)
    reference = bloopy_reference(space.results, neighbours, 1e-14)
    assert space.graph.edges == len(reference.graph.edges)
    assert space.centrality == pytest.approx(reference.centrality, abs=1e-8)


def test_exported_nodes_carry_their_configurations():
    parameters = {"mode": ["a", "b"], "mixed": [1, "auto"], "flag": [False, True]}
    graph = space_of(parameters, [1, 2, 3, 4, None, 6, 7, 8]).graph.to_networkx()
    stored = [tuple(graph.nodes[n][f"config.{name}"] for name in parameters) for n in graph]
    assert stored == list(itertools.product("ab", ["1", "auto"], [False, True]))
    assert [fitness for _, fitness in graph.nodes("fitness")] == [1, 2, 3, 4, None, 6, 7, 8]


def test_limits_are_refused_before_any_graph_is_built(monkeypatch):
    line = results_of({"x": list(range(100))}, [1.0] * 100)
    monkeypatch.setattr(neighbours_module, "MAX_PAIRS", 4949)
    with pytest.raises(AutotuneError, match="4,950 pairs of hamming"):
        analyze(line, neighbours="hamming")
    monkeypatch.setattr(graph_module, "MAX_EXPORTED_EDGES", 197)
    with pytest.raises(AutotuneError, match="198 edges"):
        analyze(line).spaces[0].graph.to_networkx()
    monkeypatch.setattr(graph_module, "MAX_NODES", 99)
    with pytest.raises(AutotuneError, match="limit is 99 nodes"):
        analyze(line)
