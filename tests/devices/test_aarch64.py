"""The emulator's Arm code, cross-compiled and run under QEMU where both are installed."""

import shutil
import subprocess
from pathlib import Path

import pytest

import autotune.devices

PROGRAM = """
#include "emulator.h"
__global__ void sum(const double* x, double* total) {
  __shared__ double warps[4];
  double kept = x[threadIdx.x] * 0.5, value = x[threadIdx.x];
  for (int distance = warpSize / 2; distance; distance /= 2) {
    value += __shfl_down_sync(~0u, value, distance);
  }
  if (threadIdx.x % warpSize == 0) warps[threadIdx.x / warpSize] = value;
  __syncthreads();
  atomicAdd(total, kept + (threadIdx.x < 4 ? warps[threadIdx.x] : 0));
}
AUTOTUNE_EXPORT(entry, sum)
int main() {
  double x[256], total = 0, *pointers[] = {x, &total};
  for (int i = 0; i < 256; ++i) x[i] = i;
  void* arguments[] = {pointers, pointers + 1};
  const unsigned shape[] = {3, 1, 1, 256, 1, 1, 0};
  const int status = entry.launch(shape, arguments);
  printf("%d %.1f", status, total);
}
"""


@pytest.mark.parametrize("optimisation", ["-O1", "-O2"])
def test_fibers_keep_their_registers_on_aarch64(optimisation, tmp_path):
    for tool in ("aarch64-linux-gnu-g++", "qemu-aarch64"):
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    (tmp_path / "main.cpp").write_text(PROGRAM)
    flags = ["-std=c++17", optimisation, "-static", "-DPORTABLE_CPU_WARP_SIZE=64"]
    headers = f"-I{Path(autotune.devices.__file__).parent}"
    subprocess.run(["aarch64-linux-gnu-g++", *flags, headers, "main.cpp"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(["qemu-aarch64", "a.out"], cwd=tmp_path, text=True)
    assert printed == f"0 {3 * 1.5 * sum(range(256)):.1f}"
