"""What the unstructured stencils share: their mesh, and kernels/unstructured.cuh's tunables."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from autotune import Case, Dimension, Form, Launch, icon
from autotune.icon import Array, grid_file
from autotune.icon.icosahedron import bisections_for, sphere

PARAMETERS: dict[str, list[Any]] = {
    "block_size_x": [32, 64, 128, 256, 512, 1024],
    "block_size_y": [1, 2, 4, 8],
    "levels_per_thread": [1, 2, 4, 10, 20, 40, 80],
    "unroll_levels": [1, 2, 4, 5, 8, 10],
    "levels_first": [0, 1],
    "resident_threads": [0, 512, 1024],
    "prefetch_levels": [0, 8],
}
# To keep a sweep short, the finer tunables are tried where neighbours are shared the most.
WIDE = "block_size_y == 1 and block_size_x >= 128 and levels_per_thread >= 20"
RESTRICTIONS = [
    f"64 <= {icon.THREADS} <= max(512, resident_threads)",
    "levels_per_thread % unroll_levels == 0",
    # Beyond this a block would have rows of idle threads.
    "levels_per_thread == 1 or (block_size_y - 1) * levels_per_thread < levels",
    f"{WIDE} and unroll_levels <= 8 and resident_threads > 0"
    " or prefetch_levels == 0 and resident_threads <= 512 and levels_per_thread <= 40",
]


def size(**entities: int | str) -> dict[str, Dimension]:
    """The horizontal range is over the first kind of entity."""
    return {
        **{name: Dimension(n, maximum=icon.MOST_COLUMNS) for name, n in entities.items()},
        "levels": Dimension(80, maximum=65_535),
        **icon.index_range("horizontal", next(iter(entities))),
        **icon.index_range("vertical", "levels"),
        **icon.PADDING,
    }


def named_sizes(*entities: str) -> dict[str, dict[str, int]]:
    return {name: {key: grid[key] for key in entities} for name, grid in icon.GRIDS.items()}


def file_size(
    variables: tuple[str, ...], *entities: str
) -> Callable[[Mapping[str, Path]], dict[str, int]]:
    return lambda files: grid_file.counts(files["grid"], variables, entities) if files else {}


def variables(case: Case, *names: str) -> list[Array]:
    """Those of the grid file, or of the smallest sphere that is large enough.

    Lengths and areas are scaled to a median of 1, so that one tolerance suits every resolution.
    A boundary's placeholders, which are not positive, become 1 too.
    """
    if "grid" in case.files:
        found = [grid_file.read(case.files["grid"], name) for name in names]
    else:
        counts = {key: case.size.get(key, 0) for key in ("cells", "edges", "vertices")}
        found = [sphere(bisections_for(**counts))[name] for name in names]
    return [v if v.ndim > 1 else np.where(v > 0, v / np.median(v[v > 0]), 1) for v in found]


def table(case: Case, entries: Array, of: str, to: str) -> Array:
    """The first entities' part of a table. Neighbours beyond the case's size become missing."""
    padded = np.full((len(entries), case.evaluate(icon.pitch(of))), -1, np.int32)
    kept = entries[:, : case.size[of]]
    padded[:, : case.size[of]] = np.where(kept < case.size[to], kept, -1)
    return padded


def weights(case: Case, values: Array, neighbours: Array, of: str) -> Array:
    """Padded, and with NaN for each missing neighbour, since that must have no effect."""
    return np.where(neighbours < 0, np.nan, icon.spread(case, values, of))


def gathered(field: Array, neighbours: Array, factors: Array) -> Array:
    """factors[s, i] field[k, neighbours[s, i]] as (k, s, i), in float64. 0 where one is missing."""
    terms = field.take(neighbours, axis=1) * factors.astype(np.float64)
    return np.where(neighbours < 0, 0, terms)


def table_form(slots: int, count: int, stride: str, below: int) -> Form:
    return Form((slots, count), (stride, 1), below=below)


def launch(kernel: str) -> Launch:
    across = f"ceil({icon.HORIZONTAL} / block_size_x)"
    down = f"ceil({icon.VERTICAL} / (block_size_y * levels_per_thread))"
    grid = f"{across} * ({down} if levels_first else 1)", f"1 if levels_first else {down}"
    return Launch(kernel, grid, icon.BLOCK)


def least_bytes(case: Case, of: str, each_level: int, once: int, slots: int) -> int:
    """Of the entities in the range: values a level over the whole mesh; values and slots each."""
    count, levels = icon.length(case, "horizontal"), icon.length(case, "vertical")
    values = each_level * levels * count // case.size[of] + once * count
    return values * case.dtype.itemsize + 4 * slots * count
