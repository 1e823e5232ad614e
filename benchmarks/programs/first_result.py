"""Tune a space of 10^DIGITS points with a budget, and end at the first result.

first_result.py DIGITS STRATEGY
"""

import sys

import numpy as np

import autotune

N = 1000
names = [f"p{digit}" for digit in range(int(sys.argv[1]))]


def progress(now):
    if now.done:
        print("failed" if now.failed == now.done else "result")
        sys.exit()


problem = autotune.Problem(
    name="digits",
    source=lambda case, config: (
        'extern "C" __global__ void twice(double* y, const double* x, int n) {\n'
        "  const int i = blockIdx.x * blockDim.x + threadIdx.x;\n"
        f"  if (i < n && {' + '.join(names)} >= 0) y[i] = 2 * x[i];\n"
        "}\n"
    ),
    size={"n": N},
    parameters={name: list(range(10)) for name in names},
    restrictions=["p0 + p1 < 18"],
    arguments=lambda case: {"y": autotune.Output(N), "x": autotune.Input(N), "n": np.int32(N)},
    launches=lambda case, config: autotune.Launch("twice", grid=8, block=128),
    reference=lambda case, inputs: {"y": 2 * inputs["x"]},
)
try:
    autotune.tune(problem, precision="float64", strategy=sys.argv[2], budget=50, progress=progress)
except autotune.AutotuneError as error:
    print("refused:", error)
