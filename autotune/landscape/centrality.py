"""PageRank on the flow graph, and the share of it that lies on good minima."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import islice
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from autotune.landscape.graph import FlowGraph, Terrain, flow_on
from autotune.landscape.neighbours import matrix_of

DAMPING = 0.85
# How far from the best a minimum may be and still count: 0%, 1%, ..., 15%.
MARGINS = tuple(percent / 100 for percent in range(16))

_TOLERANCE = 1e-9
_PAPER_TOLERANCE = 1e-6
# Far below the sampling error of a band's edge. Ties form cycles, which make each digit dear.
_BAND_TOLERANCE = 1e-5
_STEPS_AT_ONCE = 8
_NODES_AT_ONCE = 2**14

Vector: TypeAlias = NDArray[np.float64]
Ranker: TypeAlias = Callable[[FlowGraph], Vector]


def ranker(terrain: Terrain, *, paper: bool = False) -> Ranker:
    """A function from any graph on this terrain to its valid nodes' PageRank, up to a factor.

    Teleports and sinks both spread rank evenly, so converged PageRank is proportional to the y
    of y = 1 + DAMPING × (what flows in). The invalid nodes' part of that is solved here, once.
    """
    if paper:
        return _as_the_paper
    supply = _supply(terrain)
    return lambda graph: _flowed_downhill(graph, supply, _TOLERANCE)


def proportions(graph: FlowGraph, rank: Vector) -> Vector:
    """For each of MARGINS, the rank of the minima within it over the rank of all minima."""
    return _within_margins(graph.fitness[graph.is_minimum], rank[graph.is_minimum])


def _within_margins(fitness: Vector, rank: Vector) -> Vector:
    within = fitness <= (1 + np.array(MARGINS))[:, None] * fitness.min()
    return np.asarray((within * rank).sum(axis=1) / rank.sum())


def proportions_of_each(terrain: Terrain, draws: Iterator[Vector], *, paper: bool) -> list[Vector]:
    """The proportions for many sets of fitness on one terrain.

    Small graphs are solved side by side, as the parts of one, since each step of a solution costs
    them more in calls than in arithmetic.
    """
    if paper:
        graphs = (flow_on(terrain, fitness) for fitness in draws)
        return [proportions(graph, _as_the_paper(graph)) for graph in graphs]
    count, supply, curves = len(terrain.rows), _supply(terrain), []
    while batch := list(islice(draws, 1 + _NODES_AT_ONCE // count)):
        shifts = count * np.arange(len(batch), dtype=np.int32)[:, None]
        pairs = [((low + shifts).ravel(), (high + shifts).ravel()) for low, high in terrain.pairs]
        graph = flow_on(replace(terrain, pairs=pairs), np.concatenate(batch))
        rank = _flowed_downhill(graph, np.tile(supply, len(batch)), _BAND_TOLERANCE)
        parts = (np.split(each, len(batch)) for each in (graph.is_minimum, graph.fitness, rank))
        curves += [_within_margins(f[at], r[at]) for at, f, r in zip(*parts, strict=True)]
    return curves


def _supply(terrain: Terrain) -> Vector:
    return 1 + DAMPING * _from_invalid_nodes(terrain)


def _share_per_edge(degree: NDArray[np.float64] | NDArray[np.int32]) -> Vector:
    share: Vector = np.divide(1.0, degree, out=np.zeros(len(degree)), where=degree > 0)
    return share


def _from_invalid_nodes(terrain: Terrain) -> Vector:
    """What each valid node receives from its invalid neighbours.

    With z = y / degree the invalid nodes obey (degree − DAMPING × neighbours) z = 1. Scaled by
    the degree, that matrix has its eigenvalues within 1 ± DAMPING, and Chebyshev iteration
    gains a digit in four steps where the power method needs fourteen. It also needs no inner
    products, whose threads would stall on a busy machine.
    """
    share = _share_per_edge(terrain.invalid_degree)
    if not share.any():
        return np.zeros(len(terrain.valid_nodes))
    rate = (1 - np.sqrt(1 - DAMPING**2)) / DAMPING
    previous, z, weight = np.zeros(terrain.nodes), share.copy(), 2.0
    for _ in range(int(np.log(_TOLERANCE / 2) / np.log(rate)) + 1):
        weight = 1 / (1 - DAMPING**2 * weight / 4)
        for band, step in terrain.matrix.sums(z):
            step += 1 / DAMPING
            step *= share[band]
            step *= weight * DAMPING
            previous[band] *= 1 - weight
            previous[band] += step
        previous, z = z, previous
    received: Vector = (terrain.matrix @ z)[terrain.valid_nodes]
    return received


def _flowed_downhill(graph: FlowGraph, supply: Vector, tolerance: float) -> Vector:
    """Propagate rank along the edges until the remainder cannot change a proportion."""
    damped = DAMPING * _share_per_edge(graph.out_degree)
    rank, moving = supply.copy(), supply.copy()
    at_minima = np.flatnonzero(graph.is_minimum)
    inflow = graph.inflow
    while moving.sum() * DAMPING / (1 - DAMPING) > tolerance * rank[at_minima].sum():
        for _ in range(_STEPS_AT_ONCE):
            moving *= damped
            moving = inflow @ moving
            rank += moving
        # A node that nothing reaches any more stays dry, so its edges can go.
        if np.count_nonzero(wet := moving.take(inflow.col) > 0) < 0.7 * len(wet):
            inflow = matrix_of((inflow.row[wet], inflow.col[wet]), len(rank))
    return rank


def _as_the_paper(graph: FlowGraph) -> Vector:
    """Power iteration, stopped as networkx stops it: at an L1 change under nodes × 1e-6."""
    terrain, nodes = graph.terrain, graph.nodes
    valid = terrain.valid_nodes
    invalid_share = _share_per_edge(terrain.invalid_degree)
    valid_share = _share_per_edge(graph.out_degree)
    is_sink = invalid_share == 0
    is_sink[valid] = valid_share == 0
    rank = np.full(nodes, 1 / nodes)
    while True:
        flow = terrain.matrix @ (rank * invalid_share)
        flow[valid] += graph.inflow @ (rank[valid] * valid_share)
        last, rank = rank, DAMPING * (flow + rank[is_sink].sum() / nodes) + (1 - DAMPING) / nodes
        if np.abs(rank - last).sum() < nodes * _PAPER_TOLERANCE:
            return np.asarray(rank[valid])
