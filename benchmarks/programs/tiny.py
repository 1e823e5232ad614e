"""A tiny problem. As a program, `tiny.py tune|script FOLDER` tunes it and reports each result."""

import sys

import numpy as np

import autotune

N = 1000
PARAMETERS = {"block_size_x": list(range(32, 32 * 13, 32))}
SOURCE = """
extern "C" __global__ void twice(double* y, const double* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) y[i] = 2 * x[i];
}
"""

problem = autotune.Problem(
    name="tiny",
    source=lambda case, config: SOURCE,
    size={"n": N},
    precisions=["float64"],
    parameters=PARAMETERS,
    arguments=lambda case: {"y": autotune.Output(N), "x": autotune.Input(N), "n": np.int32(N)},
    launches=lambda case, config: autotune.Launch(
        "twice", grid=-(-N // config["block_size_x"]), block=config["block_size_x"]
    ),
    reference=lambda case, inputs: {"y": 2 * inputs["x"]},
)

if __name__ == "__main__":
    kind, folder = sys.argv[1:]
    if kind == "tune":
        autotune.tune(problem, cache=folder, progress=lambda now: print(f"done={now.done}"))
    else:
        x = np.arange(N, dtype=np.float64)
        arguments, answer = [np.zeros(N), x, np.int32(N)], [2 * x, None, None]
        cache = f"{folder}/tiny.json"
        autotune.tune_kernel("twice", SOURCE, N, arguments, PARAMETERS, answer=answer, cache=cache)
