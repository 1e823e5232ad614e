"""A user's script: try variants of a kernel that sums a 3.2 GB array, 48 configurations each.

    variants.py autotune|kernel_tuner CALLS [--small]

It prints each call's seconds, and fails unless every configuration passed its check.
"""

import importlib
import json
import math
import sys
import time

import numpy as np

# Each block sums one chunk. A variant starts at another chunk, so no two share a binary.
SOURCE = """
__global__ void chunk_sums(float* sums, const float* values, int length) {
  __shared__ float held[block_size_x];
  const int chunk = (blockIdx.x + VARIANT) % gridDim.x;
  const float* mine = values + (long long)chunk * length;

  float sum = 0;
  #pragma unroll loop_unroll_factor_rows
  for (int first = threadIdx.x; first < length; first += block_size_x * items) {
    #pragma unroll
    for (int item = 0; item < items; ++item) {
      const int i = first + item * block_size_x;
      if (i < length) sum += mine[i];
    }
  }
  held[threadIdx.x] = sum;
  for (int half = block_size_x / 2; half > 0; half /= 2) {
    __syncthreads();
    if (threadIdx.x < half) held[threadIdx.x] += held[threadIdx.x + half];
  }
  if (threadIdx.x == 0) sums[chunk] = held[0];
}
"""

tuner, calls, small = sys.argv[1], int(sys.argv[2]), "--small" in sys.argv
tune_kernel = importlib.import_module(tuner).tune_kernel
if tuner == "kernel_tuner":
    from cupy.cuda import runtime

    def with_whole_uuid(device, properties=runtime.getDeviceProperties):
        """CuPy's copy is not reliably 16 bytes long, and stock then fails to start."""
        found = properties(device)
        return {**found, "uuid": found["uuid"][:16].ljust(16, b"\0")}

    runtime.getDeviceProperties = with_whole_uuid

chunks, length = (4, 1000) if small else (8000, 100_000)
parameters = {
    "block_size_x": [64] if small else [128, 256, 512, 1024],
    "items": [1, 2] if small else [1, 2, 4, 8],
    "loop_unroll_factor_rows": [2] if small else [1, 2, 4],
}
# Small whole numbers, whose float32 sum is exact in any order. Each chunk has another sum.
row = np.random.default_rng(0).integers(1, 4, length).astype(np.float32)
values = np.empty((chunks, length), np.float32)
values[:] = row
values[:, 0] = np.arange(chunks)
expected = values[:, 0] + row[1:].sum()

seconds = []
for variant in range(calls):
    started = time.perf_counter()
    results, _ = tune_kernel(
        "chunk_sums",
        SOURCE.replace("VARIANT", str(variant)),
        chunks,
        [np.zeros(chunks, np.float32), values.reshape(-1), np.int32(length)],
        parameters,
        grid_div_x=[],
        answer=[expected, None, None],
        lang="cupy",
        quiet=True,
    )
    seconds.append(time.perf_counter() - started)
    valid = sum(isinstance(r.get("time"), float) and "__error__" not in r for r in results)
    if valid != math.prod(map(len, parameters.values())):
        sys.exit(f"Call {variant} gave only {valid} valid results.")
print(json.dumps(seconds))
