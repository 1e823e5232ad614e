"""The fitness-flow graph: an edge from each configuration to every neighbour that is no worse.

Edges that leave an invalid node do not depend on any timing, since every neighbour of it is no
worse, and no edge leads from a valid node to an invalid one. So the graph has two parts: a
:class:`Terrain`, fixed by which configurations are valid, and the edges among the valid nodes.
"""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, get_args

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from autotune.errors import AutotuneError, unknown
from autotune.landscape.neighbours import (
    NeighbourMatrix,
    Neighbours,
    Pairs,
    Sparse,
    check_size,
    codes_of,
    joined,
    matrix_of,
    pairs_among,
)
from autotune.results.naming import printable
from autotune.results.table import Results

if TYPE_CHECKING:
    import networkx as nx

MAX_NODES = 10_000_000
MAX_EXPORTED_EDGES = 2_000_000


@dataclass(frozen=True, eq=False, repr=False)
class Terrain:
    """The nodes of a space and their neighbours, independent of any timing.

    The k-th valid node is node ``valid_nodes[k]`` and row ``rows[k]`` of the results; ``pairs``
    count in k. ``codes`` is None where the nodes are the whole Cartesian product, and otherwise
    gives the measured nodes' places in it.
    """

    results: Results
    neighbours: Neighbours
    nodes: int
    codes: NDArray[Any] | None
    matrix: NeighbourMatrix
    valid_nodes: NDArray[np.intp]
    rows: NDArray[np.intp]
    pairs: list[Pairs]

    @cached_property
    def invalid_degree(self) -> NDArray[np.float64]:
        """The number of edges that leave each invalid node; zero at the valid ones."""
        degree = self.matrix @ np.ones(self.nodes)
        degree[self.valid_nodes] = 0
        return degree


@dataclass(frozen=True, eq=False, repr=False)
class FlowGraph:
    """The fitness-flow graph of one space.

    ``fitness``, ``is_minimum`` and ``inflow`` cover the valid nodes, in the terrain's order.
    ``inflow`` is a COO matrix with a one at (v, u) where an edge leads from u to v.
    """

    terrain: Terrain
    fitness: NDArray[np.float64]
    inflow: Sparse
    out_degree: NDArray[np.int32]
    is_minimum: NDArray[np.bool_]

    def __repr__(self) -> str:
        return f"<FlowGraph of {self.nodes:,} nodes and {self.local_minima:,} local minima>"

    @property
    def nodes(self) -> int:
        return self.terrain.nodes

    @property
    def edges(self) -> int:
        return int(self.inflow.nnz + self.terrain.invalid_degree.sum())

    @property
    def local_minima(self) -> int:
        return int(np.count_nonzero(self.is_minimum))

    def to_scipy(self) -> Sparse:
        """All edges, as a sparse matrix with a one at (from, to)."""
        terrain = self.terrain
        around, among = terrain.matrix.tocoo(), self.inflow
        leaving = (terrain.invalid_degree[around.row] > 0) & (around.data != 0)
        sources = np.concatenate([around.row[leaving], terrain.valid_nodes[among.col]])
        targets = np.concatenate([around.col[leaving], terrain.valid_nodes[among.row]])
        return sparse.csr_array((np.ones(len(sources)), (sources, targets)), (self.nodes,) * 2)

    def to_networkx(self) -> "nx.DiGraph":
        """Numbered nodes with ``valid``, ``local_minimum``, ``fitness`` and ``config.NAME``."""
        import networkx as nx

        if max(self.edges, self.nodes) > MAX_EXPORTED_EDGES:
            raise AutotuneError(
                f"The graph has {self.nodes:,} nodes and {self.edges:,} edges; the limit for "
                f"networkx and GraphML is {MAX_EXPORTED_EDGES:,} of each.",
                "In Python, to_scipy() gives the edges of a larger graph.",
            )
        terrain = self.terrain
        graph = nx.DiGraph(device=printable(terrain.results.label), neighbours=terrain.neighbours)
        graph.add_nodes_from(range(self.nodes), valid=False, local_minimum=False)
        codes = np.arange(self.nodes) if terrain.codes is None else terrain.codes
        for name, values in reversed(list(terrain.results.parameters.items())):
            # GraphML gives an attribute one type.
            as_text = len(set(map(type, values))) > 1 or isinstance(values[0], str)
            shown = [printable(value) if as_text else value for value in values]
            column = {node: shown[place] for node, place in enumerate(codes % len(values))}
            nx.set_node_attributes(graph, column, f"config.{printable(name)}")
            codes = codes // len(values)
        for node, fitness, minimum in zip(
            terrain.valid_nodes.tolist(), self.fitness, self.is_minimum, strict=True
        ):
            graph.nodes[node].update(
                valid=True, fitness=float(fitness), local_minimum=bool(minimum)
            )
        edges = self.to_scipy().tocoo()
        graph.add_edges_from(zip(edges.row.tolist(), edges.col.tolist(), strict=True))
        return graph


def shape_of(results: Results) -> list[int]:
    return [len(values) for values in results.parameters.values()]


def has_whole_product(results: Results) -> bool:
    """Whether every combination of values is a node. If too many, only the measured are.

    A space that its sweep did not list is not listed here either.
    """
    if results.provenance and results.provenance.space_size_estimated:
        return False
    return math.prod(shape_of(results)) <= MAX_NODES


def flow_graph(results: Results, neighbours: Neighbours = "adjacent") -> FlowGraph:
    terrain = terrain_of(results, neighbours)
    return flow_on(terrain, results.fitness[terrain.rows])


def check_limits(results: Results, neighbours: Neighbours) -> None:
    if neighbours not in get_args(Neighbours):
        raise unknown("kind of neighbours", neighbours, get_args(Neighbours))
    if len(results) > MAX_NODES:
        raise AutotuneError(
            f"{results.path or results.device} has {len(results):,} configurations; "
            f"the limit is {MAX_NODES:,} nodes."
        )
    check_size(len(results), shape_of(results), neighbours)


def terrain_of(results: Results, neighbours: Neighbours) -> Terrain:
    check_limits(results, neighbours)
    shape = shape_of(results)
    codes = codes_of(results.indices, shape)
    order = np.argsort(codes, kind="stable")
    codes, valid = codes[order], results.valid[order]
    pairs = pairs_among(codes[valid], shape, neighbours)
    if has_whole_product(results):
        product, whole = math.prod(shape), NeighbourMatrix.of_product(shape, neighbours)
        return Terrain(results, neighbours, product, None, whole, codes[valid], order[valid], pairs)
    measured = NeighbourMatrix.of_nodes(codes, shape, neighbours)
    valid_nodes = np.flatnonzero(valid)
    return Terrain(
        results, neighbours, len(codes), codes, measured, valid_nodes, order[valid], pairs
    )


def flow_on(terrain: Terrain, fitness: NDArray[np.float64]) -> FlowGraph:
    """Build the flow graph from a terrain and the fitness of its valid nodes."""
    is_minimum = np.ones(len(fitness), bool)
    targets, sources = np.empty((2, sum(len(low) for low, _ in terrain.pairs)), np.int32)
    ties: list[Pairs] = []
    end = 0
    for low, high in terrain.pairs:
        start, end = end, end + len(low)
        fall = fitness.take(low) - fitness.take(high)
        worse = sources[start:end] = np.where(fall > 0, low, high)
        better = targets[start:end] = low + high - worse
        if (tied := fall == 0).any():
            ties.append((worse[tied], better[tied]))
            worse = worse[~tied]
        is_minimum[worse] = False
    if ties:
        targets, sources = joined([(targets, sources), *ties])
    out_degree = np.zeros(len(fitness), np.int32)
    np.add.at(out_degree, sources, np.int32(1))
    inflow = matrix_of((targets, sources), len(fitness))
    return FlowGraph(terrain, fitness, inflow, out_degree, is_minimum)
