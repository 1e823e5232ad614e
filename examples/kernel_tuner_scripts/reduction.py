"""A templated sum with dynamic shared memory. --small suits the CPU device.

This is a Kernel Tuner script: to run it there, import tune_kernel from kernel_tuner.
"""

import sys

import numpy as np

from autotune import tune_kernel

source = """
template <typename T, int Threads>
__global__ void partial_sums(T* sums, const T* values, int n) {
  extern __shared__ __align__(8) unsigned char bytes[];
  T* held = reinterpret_cast<T*>(bytes);

  T sum = 0;
  #pragma unroll loop_unroll_factor_items
  for (int i = blockIdx.x * Threads + threadIdx.x; i < n; i += grid_size_x * Threads) {
    sum += values[i];
  }
  held[threadIdx.x] = sum;
  for (int half = Threads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) held[threadIdx.x] += held[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[blockIdx.x] = held[0];
}
"""

small = "--small" in sys.argv
n = 5_000 if small else 40_000_000
tune_params = {
    "block_size_x": [64, 128] if small else [128, 256, 512],
    "blocks": [3] if small else [1024, 4096],
    "loop_unroll_factor_items": [1, 8],
}

values = np.random.default_rng(0).random(n, dtype=np.float32)
sums = np.zeros(max(tune_params["blocks"]), np.float32)
total = values.sum(dtype=np.float64)


def adds_up(answer, result, atol):
    return np.isclose(result[0].sum(dtype=np.float64), answer[0], rtol=1e-5, atol=atol)


results, env = tune_kernel(
    "partial_sums<float, block_size_x>",
    source,
    "blocks",
    [sums, values, np.int32(n)],
    tune_params,
    grid_div_x=[],
    smem_args={"size": "4 * block_size_x"},
    answer=[total, None, None],
    verify=adds_up,
    metrics={"GB/s": f"{values.nbytes} / 1e6 / time"},
    lang="cupy",
)
