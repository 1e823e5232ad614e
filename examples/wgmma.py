"""A kernel that draws the compiler's note C7510, and its mended form. It runs on Hopper only.

autotune inspect examples/wgmma.py --target sm_90
autotune inspect examples/wgmma.py --target sm_90 --config inlined=1
autotune tune examples/wgmma.py --timing warm
"""

import numpy as np

from autotune import Input, Launch, Output, Problem

ROWS, WIDTH, DEPTH = 64, 32, 128

problem = Problem(
    name="wgmma",
    source="wgmma.cu",
    size={"blocks": 1024},
    precisions=["float32"],
    parameters={"inlined": [0, 1], "compiler_target": ["sm_90a"]},
    restrictions=["architecture == 'sm_90'"],
    arguments={
        "a": Input((f"blocks * {ROWS}", DEPTH), np.float16),
        "b": Input((WIDTH, DEPTH), np.float16),
        "c": Output((f"blocks * {ROWS}", WIDTH), rtol=0, atol=1e-4),
    },
    inputs=lambda case, rng: {
        "a": rng.uniform(-1, 1, (case.size["blocks"] * ROWS, DEPTH)),
        "b": rng.uniform(-1, 1, (WIDTH, DEPTH)),
    },
    launches=Launch("product", grid="blocks", block=128),
    reference=lambda case, inputs: {"c": inputs["a"].astype(float) @ inputs["b"].astype(float).T},
)
