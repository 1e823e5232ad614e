"""A problem as the release's manual has users write one. Its arithmetic is exact."""

import math

import numpy as np

from autotune import Input, Launch, Output, Problem


def arguments(case):
    n = case.size["n"]
    return {"y": Output(n), "x": Input(n), "factor": case.dtype.type(2), "n": np.int32(n)}


def launches(case, config):
    threads = config["block_size_x"]
    blocks = math.ceil(case.size["n"] / (threads * config["items"]))
    return Launch("scale", grid=blocks, block=threads)


problem = Problem(
    name="scale",
    source="scale.cu",
    size={"n": 500},
    parameters={"block_size_x": [16, 32, 64, 128], "items": [1, 2, 3]},
    restrictions=["block_size_x * items <= 256"],
    default={"block_size_x": 32, "items": 1},
    defines=lambda case, config: {"REAL": case.ctype},
    arguments=arguments,
    launches=launches,
    reference=lambda case, inputs: {"y": 2 * inputs["x"]},
    bytes_moved=lambda case: 2 * case.size["n"] * case.dtype.itemsize,
    flops=lambda case: case.size["n"],
)
