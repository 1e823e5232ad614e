"""The basins of the local minima, and how far performance must drop to get between them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.cluster.hierarchy import DisjointSet

from autotune.landscape.centrality import Vector
from autotune.landscape.graph import FlowGraph
from autotune.landscape.neighbours import joined


@dataclass(frozen=True)
class Minimum:
    """A local minimum. ``place`` counts from 1 among all minima, best first.

    ``basin_share`` is the part of the valid configurations from which steepest descent ends
    here, and ``rank_share`` its part of the minima's PageRank.
    """

    node: int
    row: int
    place: int
    efficiency: float
    basin_share: float
    rank_share: float


@dataclass(frozen=True)
class Pass:
    """The best efficiency that a walk between two minima, by their nodes, can keep to.

    Each of the two is the best of those that higher passes join it to, and ``first`` is the better.
    """

    first: int
    second: int
    efficiency: float


def steepest_steps(graph: FlowGraph) -> NDArray[np.intp]:
    """Each valid node's best neighbour; a local minimum points at itself."""
    order = np.argsort(graph.fitness, kind="stable")
    standing = np.argsort(order)
    best = standing.copy()
    np.minimum.at(best, graph.inflow.col, standing[graph.inflow.row])
    return np.where(graph.is_minimum, np.arange(len(order)), order[best])


def basins_of(graph: FlowGraph) -> NDArray[np.intp]:
    """The minimum at which steepest descent from each valid node ends."""
    ends = steepest_steps(graph)
    while not np.array_equal(further := ends[ends], ends):
        ends = further
    return ends


def leading_minima(graph: FlowGraph, rank: Vector, count: int) -> tuple[Minimum, ...]:
    """Up to ``count`` minima, best first: half are the fastest, the rest draw the most rank."""
    nodes = np.flatnonzero(graph.is_minimum)
    nodes = nodes[np.argsort(graph.fitness[nodes], kind="stable")]
    half = min(len(nodes), count // 2)
    central = half + np.argsort(-rank[nodes[half:]], kind="stable")[: count - half]
    sizes = np.bincount(basins_of(graph), minlength=len(rank))
    return tuple(
        Minimum(
            node=int(node),
            row=int(graph.terrain.rows[node]),
            place=place + 1,
            efficiency=float(graph.fitness[nodes[0]] / graph.fitness[node]),
            basin_share=float(sizes[node] / len(rank)),
            rank_share=float(rank[node] / rank[nodes].sum()),
        )
        for place in [*range(half), *sorted(central.tolist())]
        for node in [nodes[place]]
    )


def passes_between(graph: FlowGraph, minima: tuple[Minimum, ...]) -> tuple[Pass, ...]:
    """The passes that join these minima into a tree, highest first.

    Minima that no walk over valid configurations connects are left in separate trees.
    """
    basins = basins_of(graph)
    low, high = joined(graph.terrain.pairs)
    border = basins[low] != basins[high]
    low, high = low[border], high[border]
    level = np.maximum(graph.fitness[low], graph.fitness[high])
    order = np.argsort(level, kind="stable")
    regions = DisjointSet(np.flatnonzero(graph.is_minimum).tolist())
    leaders = {minimum.node: minimum for minimum in minima}
    best = graph.fitness.min()
    passes: list[Pass] = []
    for one, other, height in zip(
        basins[low[order]].tolist(), basins[high[order]].tolist(), level[order], strict=True
    ):
        roots = regions[one], regions[other]
        if regions.merge(one, other):
            met = [leaders.pop(root) for root in roots if root in leaders]
            met.sort(key=lambda minimum: minimum.place)
            if met:
                leaders[regions[one]] = met[0]
            if len(met) == 2:
                passes.append(Pass(met[0].node, met[1].node, float(best / height)))
                if len(leaders) == 1:
                    break
    return tuple(passes)
