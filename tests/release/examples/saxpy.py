"""A problem of one's own. Run it with: autotune tune examples/saxpy.py"""

import math

import numpy as np

from autotune import InPlace, Input, Launch, Problem

problem = Problem(
    name="saxpy",
    source="saxpy.cu",
    size={"n": 100_000_000},
    cpu_size={"n": 10_000},
    parameters={"block_size_x": [64, 128, 256, 512], "items": [1, 2, 4]},
    restrictions=["block_size_x * items <= 1024"],
    default={"block_size_x": 256, "items": 1},
    defines=lambda case, config: {"REAL": case.ctype},
    arguments=lambda case: {
        "a": case.dtype.type(2.5),
        "x": Input(case.size["n"]),
        "y": InPlace(case.size["n"]),
        "n": np.int32(case.size["n"]),
    },
    launches=lambda case, config: Launch(
        "saxpy",
        grid=math.ceil(case.size["n"] / (config["block_size_x"] * config["items"])),
        block=config["block_size_x"],
    ),
    reference=lambda case, inputs: {"y": 2.5 * inputs["x"] + inputs["y"]},
    bytes_moved=lambda case: 3 * case.size["n"] * case.dtype.itemsize,
    flops=lambda case: 2 * case.size["n"],
)
