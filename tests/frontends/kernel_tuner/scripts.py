"""A script that doubles an array in place. Its block size costs no compilation."""

import numpy as np

import autotune

N = 300
DOUBLE = """__global__ void twice(float* x, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) x[i] *= 2;
}"""
X = np.linspace(1, 2, N, dtype=np.float32)
X.flags.writeable = False


def doubling(tuner=autotune.tune_kernel, blocks=(32, 64, 128), **options):
    script = {
        "kernel_name": "twice",
        "kernel_source": DOUBLE,
        "problem_size": N,
        "arguments": [X, np.int32(N)],
        "tune_params": {"block_size_x": list(blocks)},
        "answer": [2 * X, None],
        "quiet": True,
    }
    return tuner(**{**script, **options})


def errors(results, name="block_size_x"):
    return {r[name]: str(r["__error__"]) for r in results if "__error__" in r}
