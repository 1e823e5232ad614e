"""A Kernel Tuner script with constant memory, an unroll factor and an include folder."""

import json

import numpy as np

from autotune import tune_kernel

SOURCE = """
#include "offset.h"
__constant__ float weights[2];
__global__ void weigh(float* y, const float* x, int n) {
  const int i = blockIdx.x * block_size_x + threadIdx.x;
  if (i >= n) return;
  float sum = OFFSET;
  #pragma unroll loop_unroll_factor_k
  for (int k = 0; k < 2; ++k) sum += weights[k] * x[i];
  y[i] = sum;
}
"""
x = np.arange(500, dtype=np.float32)
results, _ = tune_kernel(
    "weigh",
    SOURCE,
    x.size,
    [np.zeros_like(x), x, np.int32(x.size)],
    {"block_size_x": [32, 64], "loop_unroll_factor_k": [0, 2]},
    answer=[3 * x + 1, None, None],
    cmem_args={"weights": np.array([1, 2], np.float32)},
    compiler_options=["-Iinclude"],
    cache="script/weigh.json",
    quiet=True,
)
print(json.dumps(results, default=str))
