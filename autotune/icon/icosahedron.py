"""ICON's kind of grid: an icosahedron, bisected again and again, on the unit sphere.

A cell's four children are numbered together, as in ICON. Edges and vertices are numbered in the
order in which the cells first touch them, so the first of each kind cover the same region.
"""

from functools import lru_cache
from itertools import combinations

import numpy as np

from autotune.icon import Array, Arrays


def bisections_for(cells: int = 0, edges: int = 0, vertices: int = 0) -> int:
    """Those of the smallest sphere that has at least so many of each."""
    count = 0
    while 20 * 4**count < cells or 30 * 4**count < edges or 10 * 4**count + 2 < vertices:
        count += 1
    return count


@lru_cache(maxsize=2)
def sphere(bisections: int) -> Arrays:
    """Variables by their names in a grid file, but counted from 0. R02Bn has n + 1 bisections."""
    points, cells = _icosahedron()
    for _ in range(bisections):
        ends, edges = _edges(cells)
        (a, b, c), (ab, bc, ca) = cells.T, len(points) + edges.T
        cells = np.stack([ab, bc, ca, a, ab, ca, ab, b, bc, ca, bc, c], axis=1).reshape(-1, 3)
        points = np.vstack([points, _unit(points[ends].sum(axis=1))])
    first, renumbered = _by_first_use(cells)
    points, cells = points[cells.flat[first]], renumbered
    ends, edges = _edges(cells)

    adjacent = np.argsort(edges, axis=None, kind="stable").reshape(-1, 2) // 3
    own = np.arange(len(cells))[:, None]
    a, b, c = points[cells.T]
    centres = _unit(np.cross(b - a, c - a))
    volumes = np.vecdot(a, np.cross(b - a, c - a))
    return {
        "vertex_of_cell": cells.T,
        "edge_of_cell": edges.T,
        "neighbor_cell_index": (adjacent.sum(axis=1)[edges] - own).T,
        "adjacent_cell_of_edge": adjacent.T,
        "edge_vertices": ends.T,
        "orientation_of_normal": np.where(adjacent[edges, 0] == own, 1, -1).T,
        "cell_area": 2 * np.arctan2(volumes, 1 + np.vecdot(a, b + c) + np.vecdot(b, c)),
        "edge_length": _arc(*points[ends.T]),
        "dual_edge_length": _arc(*centres[adjacent.T]),
        "points": points.T,
        "centres": centres.T,
    }


def _icosahedron() -> tuple[Array, Array]:
    """Its corners, and its faces with their corners anticlockwise as seen from outside."""
    golden = (1 + 5**0.5) / 2
    rectangle = np.array([[0, y, z] for y in (-1, 1) for z in (-golden, golden)])
    points = _unit(np.vstack([np.roll(rectangle, turn, axis=1) for turn in range(3)]))
    joined = points @ points.T > 0
    triples = combinations(range(len(points)), 3)
    faces = np.array([face for face in triples if joined[np.ix_(face, face)].all()])
    clockwise = np.linalg.det(points[faces]) < 0
    faces[clockwise] = faces[clockwise, ::-1]
    return points, faces


def _edges(cells: Array) -> tuple[Array, Array]:
    """Each edge's two ends, and each cell's edges: number s leads from its corner s to the next."""
    sides = np.stack([cells, np.roll(cells, -1, axis=1)], axis=-1)
    first, edges = _by_first_use(sides.min(axis=-1) << 32 | sides.max(axis=-1))
    return sides.reshape(-1, 2)[first], edges


def _by_first_use(keys: Array) -> tuple[Array, Array]:
    """Where each distinct key first occurs, in order; and the keys renumbered in that order."""
    _, first, inverse = np.unique(keys.ravel(), return_index=True, return_inverse=True)
    order = np.argsort(first)
    return first[order], np.argsort(order)[inverse].reshape(keys.shape)


def _unit(vectors: Array) -> Array:
    result: Array = vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)
    return result


def _arc(start: Array, end: Array) -> Array:
    result: Array = 2 * np.arcsin(np.linalg.norm(end - start, axis=-1) / 2)
    return result
