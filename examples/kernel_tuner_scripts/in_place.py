"""An update in place: a field relaxes towards a target. --small suits the CPU device.

This is a Kernel Tuner script: to run it there, import tune_kernel from kernel_tuner.
"""

import sys

import numpy as np

from autotune import run_kernel, tune_kernel

source = """
extern "C" __global__ void relax(float* field, const float* target, float rate, int n) {
  const int first = blockIdx.x * threads * items + threadIdx.x;
  #pragma unroll
  for (int item = 0; item < items; ++item) {
    const int i = first + item * threads;
    if (i < n) field[i] += rate * (target[i] - field[i]);
  }
}
"""

small = "--small" in sys.argv
n = 5_000 if small else 16_000_000
rng = np.random.default_rng(0)
field, target = rng.random((2, n), dtype=np.float32)
rate = np.float32(0.25)
arguments = [field, target, rate, np.int32(n)]
expected = field + rate * (target - field)

launch = {"block_size_names": ["threads"], "grid_div_x": ["threads", "items"], "lang": "cupy"}
tune_params = {"threads": [128, 512, 2048], "items": [1, 2, 4]}

results, env = tune_kernel(
    "relax",
    source,
    n,
    arguments,
    tune_params,
    restrictions=lambda p: p["threads"] * p["items"] <= 2048,
    answer=[expected, None, None, None],
    **launch,
)

best = {name: env["best_config"][name] for name in tune_params}
relaxed = run_kernel("relax", source, n, arguments, best, **launch)[0]
print("The largest error is", np.abs(relaxed - expected).max())
