"""The tunables and the launch of kernels/pointwise.cuh, which the maps share."""

from collections.abc import Sequence
from typing import Any

import _icon as icon
from _icon import Config

from autotune import Case, Launch

PARAMETERS: dict[str, list[Any]] = {
    "block_size_x": [32, 64, 128, 256, 512],
    "block_size_y": [1, 2, 8],
    "vector_width": [1, 2, 4],
    "items_per_thread": [1, 2, 4],
    "thread_mapping": ["columns", "levels", "flat"],
}
RESTRICTIONS = [
    f"64 <= {icon.THREADS} <= 512",
    "vector_width * itemsize <= 16",
    "thread_mapping != 'levels' or items_per_thread > 1",
    "thread_mapping != 'flat' or block_size_y == 1",
]
FLAT_FITS = "thread_mapping != 'flat' or (columns + 32) * (levels + 1) < 2**31 - 2**16"


def launch(
    kernel: str, case: Case, config: Config, levels: int, arguments: Sequence[Any] | None = None
) -> Launch:
    x, y, items = config["block_size_x"], config["block_size_y"], config["items_per_thread"]
    columns = icon.length(case, "horizontal") + 128 // case.dtype.itemsize - 1
    vectors = icon.blocks(columns, config["vector_width"])
    grid = {
        "columns": (icon.blocks(vectors, x * items), icon.blocks(levels, y)),
        "levels": (icon.blocks(vectors, x), icon.blocks(levels, y * items)),
        "flat": (icon.blocks(vectors * levels, x * items), 1),
    }[config["thread_mapping"]]
    return Launch(kernel, grid, (x, y), arguments=arguments)
