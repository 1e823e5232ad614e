"""Predicted occupancy against NVIDIA's calculator, the driver, and AMD's compiler."""

import itertools
import math
import random
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from autotune.compile.architectures import ARCHITECTURES
from autotune.compile.compiler import Usage
from autotune.compile.occupancy import occupancy
from autotune.compile.pool import CompilePool
from autotune.compile.usage import with_usage
from autotune.devices import host
from autotune.diagnose.inspection import limits_of
from autotune.problem.planner import Planner
from autotune.problem.source import snapshot
from tests.kernels.harness import PROBLEM, device_for, planner_for, variants
from tests.toolchains import compiler_or_skip

CALCULATOR = """
#include <cstdio>
#include <cuda_occupancy.h>
int main() {
  cudaOccDeviceProp p;
  cudaOccFuncAttributes f;
  cudaOccDeviceState state;
  cudaOccResult result;
  int threads;
  size_t dynamic;
  p.maxThreadsPerBlock = f.maxThreadsPerBlock = 1024;
  p.regsPerBlock = p.regsPerMultiprocessor = 65536;
  p.warpSize = 32, p.numSms = 1, p.sharedMemPerBlock = 49152;
  f.shmemLimitConfig = FUNC_SHMEM_LIMIT_OPTIN;
  while (scanf("%d %d %d %zu %zu %zu %d %d %d %zu", &p.computeMajor, &p.computeMinor,
               &p.maxThreadsPerMultiprocessor, &p.sharedMemPerMultiprocessor,
               &p.sharedMemPerBlockOptin, &p.reservedSharedMemPerBlock, &f.numRegs,
               &f.numBlockBarriers, &threads, &dynamic) == 10) {
    f.maxDynamicSharedSizeBytes = p.sharedMemPerBlockOptin;
    if (cudaOccMaxActiveBlocksPerMultiprocessor(&result, &p, &f, &state, threads, dynamic)) break;
    printf("%d\\n", result.activeBlocksPerMultiprocessor);
  }
}
"""


def test_nvidia_occupancy_equals_the_toolkits_calculator(tmp_path):
    """It knows each architecture's blocks and granules. Threads and shared memory it is told."""
    folder = pytest.importorskip("cuda.pathfinder").find_nvidia_header_directory("cudart")
    if not folder or not Path(folder, "cuda_occupancy.h").exists():
        pytest.skip("cuda_occupancy.h is not installed")
    (tmp_path / "main.cpp").write_text(CALCULATOR)
    subprocess.run(["g++", f"-I{folder}", "main.cpp"], cwd=tmp_path, check=True)
    rng, lines, ours = random.Random(0), [], []
    for (target, chip), _ in itertools.product(ARCHITECTURES.items(), range(500)):
        if chip.vendor == "NVIDIA":
            registers, barriers = int(2 ** rng.uniform(3, 7.99)), rng.choice([0, 1, 1, 5])
            threads, shared = (
                int(2 ** rng.uniform(0, 10.01)),
                rng.choice([0, int(2 ** rng.uniform(5, 18))]),
            )
            usage = Usage(
                registers=registers, shared_bytes=0, local_bytes=0, spill_bytes=0, barriers=barriers
            )
            ours.append(occupancy(chip, usage, threads, shared).blocks)
            device = (*divmod(int(target[3:]), 10), 128 * chip.warps_a_simd, chip.shared_bytes)
            device += (chip.block_shared_bytes, chip.reserved_shared_bytes)
            lines.append(" ".join(map(str, (*device, registers, barriers, threads, shared))))
    theirs = subprocess.check_output([tmp_path / "a.out"], input="\n".join(lines), text=True)
    assert ours == [int(word) for word in theirs.split()]
    assert len(set(ours)) > 20


@pytest.mark.gpu
@pytest.mark.parametrize(("layout", "precision"), [("column", "float32"), ("level", "float64")])
def test_nvidia_occupancy_and_resources_equal_the_drivers(layout, precision):
    from cupy.cuda import driver

    device, planner = device_for("cuda"), planner_for("cuda", layout=layout, precision=precision)
    chip = ARCHITECTURES[device.info.target]
    assert limits_of(device.info.target, chip) == device.info.limits
    space = planner.space
    plans = [
        planner.plan(space.config(point)) for point in random.Random(0).sample(list(space), 200)
    ]
    limits = set()
    with CompilePool(device.info.target, host.cores()) as pool:
        for plan, future in [(plan, pool.submit(plan.unit)) for plan in plans]:
            binary, (step,) = future.result().outcome, plan.steps
            kernel, usage = device.load(binary)[step.kernel], binary.usage[step.kernel]
            device.bind(
                kernel, step, [np.uint64(0) if isinstance(a, str) else a for a in step.arguments]
            )
            threads = math.prod(step.block)
            ours = occupancy(chip, usage, threads, step.shared_bytes)
            theirs = driver.occupancyMaxActiveBlocksPerMultiprocessor(
                kernel.handle, threads, step.shared_bytes
            )
            assert (ours.blocks, usage.registers, usage.local_bytes, usage.max_threads) == (
                theirs,
                kernel.registers,
                kernel.local_bytes,
                kernel.max_threads,
            )
            limits.update(ours.limited_by)
    assert {"registers", "block count" if layout == "column" else "shared memory"} <= limits


HUNGRY = """
template <int Threads, int Vectors, int Scalars, int Shared>
__global__ void __attribute__((amdgpu_flat_work_group_size(Threads, Threads))) hungry(float* p) {
  if constexpr (Shared > 0) {
    __shared__ volatile float held[Shared];
    held[threadIdx.x % Shared] = *p;
  }
  if constexpr (Vectors == 1) asm volatile("" ::: "v40");
  if constexpr (Vectors == 2) asm volatile("" ::: "v72");
  if constexpr (Vectors == 3) asm volatile("" ::: "v100");
  if constexpr (Vectors == 4) asm volatile("" ::: "v200");
  if constexpr (Scalars == 1) asm volatile("" ::: "s82");
  if constexpr (Scalars == 2) asm volatile("" ::: "s99");
}
"""


def assert_equals_the_remarks(target, unit, threads):
    compiler = compiler_or_skip(target)
    binary = with_usage(
        compiler.compile(replace(unit, flags=("-Rpass-analysis=kernel-resource-usage",)))
    )
    pattern = r"Function Name: (\S+).*?Occupancy \[waves/SIMD\]: (\d+)"
    remarks = dict(re.findall(pattern, binary.log, re.DOTALL))
    # The compiler knows nothing of dynamic shared memory.
    ours = {
        name: occupancy(ARCHITECTURES[target], usage, threads[name], 0).warps_a_simd
        for name, usage in binary.usage.items()
    }
    assert ours == {name: int(remarks[symbol]) for name, symbol in binary.symbols.items()}
    return set(ours.values())


@pytest.mark.parametrize("target", [t for t, chip in ARCHITECTURES.items() if chip.vendor == "AMD"])
def test_amd_occupancy_equals_the_compilers_remark(target, tmp_path):
    """The remark ignores the granule of LDS, so the sizes are whole granules on every target."""
    shapes = itertools.product(
        [32, 64, 100, 192, 256, 640], range(5), range(3), [0, 640, 3200, 12800]
    )
    threads = {f"hungry<{t}, {v}, {s}, {n}>": t for t, v, s, n in shapes if t <= 256 or v < 3}
    threads = dict(random.Random(target).sample(sorted(threads.items()), 120))
    unit = snapshot(HUNGRY, "hungry.cu", tmp_path).unit({}, list(threads))
    assert len(assert_equals_the_remarks(target, unit, threads)) >= 5


@pytest.mark.parametrize("target", ["gfx90a", "gfx942", "gfx1100"])
def test_amd_occupancy_of_the_solver_equals_the_compilers_remark(target):
    case = PROBLEM.case(layout="level", limits=limits_of(target, ARCHITECTURES[target]))
    planner = Planner(PROBLEM, case)
    for config in variants(planner, np.random.default_rng(1))[:6]:
        plan = planner.plan(config)
        assert assert_equals_the_remarks(
            target, plan.unit, {"tridiagonal": math.prod(plan.steps[0].block)}
        )
