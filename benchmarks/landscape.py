"""The flow graph and converged centrality: speed against BlooPy, and memory and time at scale.

    python benchmarks/landscape.py [FILE]

FILE is an exhaustive sweep, such as one of the paper's dedispersion caches. Without it only the
generated spaces run. Times are CPU seconds, loading excluded. Exits with 1 if a target is missed.
"""

import contextlib
import io
import itertools
import json
import math
import resource
import subprocess
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import autotune
from autotune.landscape.centrality import MARGINS, proportions, ranker
from autotune.landscape.graph import flow_graph

LEAST_SPEED_UP = 50
MOST_BYTES = 1.5e9
# The time for each node may grow by this factor over a tenfold size, and still count as linear.
MOST_GROWTH = 1.5

# The first is the shape of the paper's largest space, hotspot.
SHAPES = {"full": (37, 6, 10, 10, 10, 10, 2), "tenth": (37, 6, 10, 10, 10, 2)}
VALID_SHARES = (0.02, 0.5, 1.0)


@dataclass(frozen=True)
class Reference:
    """What BlooPy and networkx make of a space, and the CPU time that it took them."""

    graph: Any
    minima: set[int]
    centrality: list[float]
    seconds: float


def bloopy_reference(results: autotune.Results, neighbours: str, tolerance: float) -> Reference:
    """The paper's pipeline. Building BlooPy's table of fitnesses counts as loading."""
    import networkx as nx
    from bloopy.analysis import FFG, analysis_utils, critical_points
    from bloopy.utils import generate_boundary_list

    varying = {name: values for name, values in results.parameters.items() if len(values) > 1}
    bounds = generate_boundary_list(varying)
    measured = {
        tuple(config[name] for name in varying): float(results.fitness[row])
        for row in np.flatnonzero(results.valid)
        for config in [results.config(row)]
    }
    points = itertools.product(*analysis_utils.get_variable_ranges(bounds))
    table = {
        point: [node, measured.get(values, 1e10)]
        for node, (point, values) in enumerate(
            zip(points, itertools.product(*varying.values()), strict=True)
        )
    }
    method = {"adjacent": "bounded", "hamming": "Hamming"}[neighbours]
    start = time.process_time()
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        kinds = critical_points.classify_points(0, bounds, table, method)[-1]
        graph = FFG.build_FFG(table, bounds, method)
    rank = nx.pagerank(graph, tol=tolerance, max_iter=1000)
    best = min(measured.values())
    good = [critical_points.strong_local_minima(p, best, kinds) for p in MARGINS]
    minima = {node for kind, _, node in kinds.values() if kind == 1}
    total = sum(rank[node] for node in minima)
    centrality = [sum(rank[node] for node in nodes) / total for nodes in good]
    return Reference(graph, minima, centrality, time.process_time() - start)


def ours(results: autotune.Results) -> tuple[float, int, NDArray[np.float64]]:
    """CPU seconds, the number of edges, and converged centrality."""
    start = time.process_time()
    graph = flow_graph(results)
    centrality = proportions(graph, ranker(graph.terrain)(graph))
    edges = graph.edges
    return time.process_time() - start, edges, centrality


def against_bloopy(file: Path) -> bool:
    results = autotune.load(file)
    nodes = math.prod(map(len, results.parameters.values()))
    our_seconds, stopped, converged = [], [], []
    # In turns, so that a busy spell of the machine falls on both.
    for _ in range(5):
        our_seconds += [ours(results)[0] for _ in range(5)]
        stopped.append(bloopy_reference(results, "adjacent", 1e-6).seconds)
        reference = bloopy_reference(results, "adjacent", 1e-9 / nodes)
        converged.append(reference.seconds)
    _, edges, centrality = ours(results)
    error = np.abs(centrality - reference.centrality).max()
    seconds = float(np.median(our_seconds))
    print(f"{file.name}: {nodes:,} nodes, {edges:,} edges; centrality differs by {error:.1e}")
    print(f"  ours, converged: {seconds * 1000:.1f} ms")
    for name, theirs in (("converged", converged), ("the paper's rule", stopped)):
        median = float(np.median(theirs))
        print(f"  BlooPy and networkx, {name}: {median * 1000:.0f} ms ({median / seconds:.0f}×)")
    agrees = error < 1e-6 and edges == reference.graph.number_of_edges()
    return bool(agrees and np.median(converged) >= LEAST_SPEED_UP * seconds)


def generated(shape: tuple[int, ...], valid_share: float) -> autotune.Results:
    """A bowl with 5% of noise, from which configurations are missing at random."""
    random = np.random.default_rng(0)
    codes = np.flatnonzero(random.random(math.prod(shape)) < valid_share)
    indices = np.empty((len(codes), len(shape)), np.int32)
    time_ms = random.lognormal(0, 0.05, len(codes))
    for axis, size in enumerate(shape):
        indices[:, axis] = codes // math.prod(shape[axis + 1 :]) % size
        time_ms *= 1 + (indices[:, axis] / size - 0.4) ** 2
    return autotune.Results(
        problem="generated",
        device="none",
        parameters={f"p{axis}": tuple(range(size)) for axis, size in enumerate(shape)},
        indices=indices,
        time_ms=time_ms,
        final_time_ms=np.full(len(codes), np.nan),
        samples_ms=(np.empty(0),) * len(codes),
        dropped=np.zeros(len(codes), bool),
        failures={},
    )


def measure_one(size: str, valid_share: float) -> None:
    """Runs in a process of its own, whose peak memory includes Python and the results."""
    results = generated(SHAPES[size], valid_share)
    seconds, edges, _ = sorted((ours(results) for _ in range(3)), key=lambda run: run[0])[1]
    print(json.dumps([seconds, edges, 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss]))


def at_scale(valid_share: float) -> bool:
    seconds_per_node = {}
    fits = True
    for size in ("tenth", "full"):
        command = [sys.executable, __file__, "--one", size, str(valid_share)]
        seconds, edges, peak_bytes = json.loads(subprocess.check_output(command))
        nodes = math.prod(SHAPES[size])
        seconds_per_node[size] = seconds / nodes
        fits &= peak_bytes <= MOST_BYTES
        print(
            f"{valid_share:.0%} valid, {nodes:,} nodes, {edges:,} edges: "
            f"{seconds:.2f} s, {peak_bytes / 1e9:.2f} GB"
        )
    growth = seconds_per_node["full"] / seconds_per_node["tenth"]
    print(f"  time for each node grows {growth:.2f}×")
    return bool(fits and growth <= MOST_GROWTH)


def main(arguments: list[str]) -> int:
    if arguments[:1] == ["--one"]:
        measure_one(arguments[1], float(arguments[2]))
        return 0
    # The large spaces go first: a child process inherits its parent's peak memory.
    met = [at_scale(share) for share in VALID_SHARES]
    met += [against_bloopy(Path(file)) for file in arguments]
    print("All targets are met." if all(met) else "A target is missed.")
    return 0 if all(met) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
