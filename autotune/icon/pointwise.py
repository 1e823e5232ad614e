"""The tunables and the launch of kernels/pointwise.cuh, which the maps share."""

from collections.abc import Sequence
from typing import Any

from autotune import Launch, icon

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
    kernel: str, levels: str = icon.VERTICAL, arguments: Sequence[str] | None = None
) -> Launch:
    """``levels`` is the formula of how many levels the kernel covers."""
    vectors = f"ceil(({icon.HORIZONTAL} + {icon.LINE} - 1) / vector_width)"
    width = "block_size_x * (1 if thread_mapping == 'levels' else items_per_thread)"
    height = "block_size_y * (items_per_thread if thread_mapping == 'levels' else 1)"
    grid = (
        f"ceil({vectors} * ({levels} if thread_mapping == 'flat' else 1) / ({width}))",
        f"1 if thread_mapping == 'flat' else ceil({levels} / ({height}))",
    )
    return Launch(kernel, grid, icon.BLOCK, arguments=arguments)
