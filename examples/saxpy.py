"""A problem of one's own. Run it with: autotune tune examples/saxpy.py"""

import numpy as np

from autotune import InPlace, Input, Launch, Problem, Scalar

problem = Problem(
    name="saxpy",
    source="saxpy.cu",
    size={"n": 100_000_000},
    cpu_size={"n": 10_000},
    parameters={"block_size_x": [64, 128, 256, 512], "items": [1, 2, 4]},
    restrictions=["block_size_x * items <= 1024"],
    default={"block_size_x": 256, "items": 1},
    defines=lambda case, config: {"REAL": case.ctype},
    arguments={"a": Scalar("2.5"), "x": Input("n"), "y": InPlace("n"), "n": Scalar("n", np.int32)},
    launches=Launch("saxpy", grid="ceil(n / (block_size_x * items))", block="block_size_x"),
    reference=lambda case, inputs: {"y": 2.5 * inputs["x"] + inputs["y"]},
    bytes_moved=lambda case: 3 * case.size["n"] * case.dtype.itemsize,
    flops=lambda case: 2 * case.size["n"],
)
