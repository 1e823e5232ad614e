"""What the device can do at best: copy, multiply and add, and launch. See docs/bounds.md."""

from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import msgspec
import numpy as np

from autotune.compile.compiler import Binary
from autotune.devices.device import DeviceFault, DeviceInfo, Work
from autotune.measure.support import (
    CHUNK_BYTES,
    COPY,
    FMAS_A_ROUND,
    MULTIPLY_ADD,
    SupportKernels,
)
from autotune.measure.timing import Timer
from autotune.paths import bundled
from autotune.problem.case import computed_in
from autotune.problem.reals import BFLOAT16
from autotune.problem.source import CompileUnit, read_source
from autotune.results.records import Ceilings

GPU_BYTES = 2**30
CPU_BYTES = 2**20
_SAMPLES = 7
_THREADS = 256
_ARITHMETIC_MS = 2.0
_TRIAL_ROUNDS = 16
_MOST_ROUNDS = 2**14
_FURTHER_LAUNCHES = 8
_HOPPER = "sm_90"


def copy_rates(support: SupportKernels, timer: Timer) -> dict[str, float]:
    """GB/s, read plus written, of the device's memcpy and of the best of nine copy kernels."""
    device = support.device
    nbytes = CPU_BYTES if device.info.emulated else GPU_BYTES
    both = support.noise(2 * nbytes)
    try:
        ways: dict[str, list[Work]] = {
            "memcpy": [partial(device.copy, both + nbytes, both, nbytes)],
            "kernel": copy_kernels(support, both, nbytes, (128, 256, 512)),
        }
        rates = {}
        for way, copies in ways.items():
            for copy in copies:
                copy()
            rates[way] = 2e-6 * nbytes / min(median(timer.cold(copy, _SAMPLES)) for copy in copies)
        return rates
    finally:
        device.free(both)


def matrix_unit(device: DeviceInfo, dtype: np.dtype[Any]) -> CompileUnit:
    """The kernel that ``measure_ceilings`` takes as ``matrix``, for values of this type."""
    hopper = device.architecture == _HOPPER
    source = read_source(Path(__file__).with_name("matrix_rate.cu"), [bundled("kernels")])
    defines = {"BFLOAT": dtype == BFLOAT16, "HOPPER": hopper}
    return source.unit(defines, ["matrix_rate"], [f"-arch={_HOPPER}a"] * hopper)


def measure_ceilings(
    support: SupportKernels,
    timer: Timer,
    precision: str,
    mode: str,
    bytes_moved: int | None,
    matrix: Binary | None = None,
) -> Ceilings:
    """All but the copy rate, for a case of this precision that is timed in this mode."""
    launch_ms, next_launch_ms = launch_times_ms(support, timer, mode)
    cached_ms = warm_copy_ms(support, timer, bytes_moved or 0) if mode == "warm" else None
    if matrix:
        rate = matrix_rate(SupportKernels(support.device, matrix), timer)
    else:
        rate = arithmetic_rate(support, timer, computed_in(precision))
    return Ceilings(
        gflop_per_s=_rounded(rate),
        launch_ms=_rounded(launch_ms),
        next_launch_ms=_rounded(next_launch_ms),
        warm_copy_ms=cached_ms and _rounded(cached_ms),
        matrix_units=True if matrix else msgspec.UNSET,
    )


def arithmetic_rate(support: SupportKernels, timer: Timer, precision: str) -> float:
    """GFLOP/s of nothing but fused multiply-adds. Those of float32 stand in for 16 bits."""
    precision = precision if precision in MULTIPLY_ADD else "float32"
    real = np.dtype(precision).type
    # A negative factor keeps the bits of every operand changing, as real data would.
    values = real(-0.999999), real(0.7)
    return _rate(support, timer, MULTIPLY_ADD[precision], FMAS_A_ROUND, *values)


def matrix_rate(kernels: SupportKernels, timer: Timer) -> float:
    """GFLOP/s of nothing but matrix instructions."""
    info = kernels.device.info
    each = 64 * 256 * 64 / 128 if info.architecture == _HOPPER else 16**4 / info.limits.warp_size
    return _rate(kernels, timer, "matrix_rate", each)


def _rate(
    kernels: SupportKernels, timer: Timer, name: str, fmas: float, *more: np.generic
) -> float:
    """``fmas`` are a thread's in one round. Each counts as two operations."""
    device = kernels.device
    blocks = 1 if device.info.emulated else 8 * device.info.multiprocessors
    sums = device.allocate(blocks * _THREADS * 8)

    def time_ms(rounds: int, count: int) -> float:
        work = kernels.bind(name, blocks, _THREADS, sums, np.int32(rounds), *more)
        work()
        return median(timer.samples(work, count))

    try:
        # Cards differ a hundredfold in float64, so a trial sets the length.
        rounds = round(_TRIAL_ROUNDS * _ARITHMETIC_MS / time_ms(_TRIAL_ROUNDS, 1))
        rounds = max(1, min(_MOST_ROUNDS, rounds))
        return 2e-6 * fmas * rounds * blocks * _THREADS / time_ms(rounds, _SAMPLES)
    finally:
        device.free(sums)


def launch_times_ms(support: SupportKernels, timer: Timer, mode: str) -> tuple[float, float]:
    """What an empty kernel takes when timed like a configuration, and what each further adds."""
    measure = timer.cold if mode == "cold" else timer.warm
    launch = support.bind("nothing", 1, 1, 0)

    def several() -> None:
        for _ in range(1 + _FURTHER_LAUNCHES):
            launch()

    launch()
    one_ms, several_ms = (median(measure(work, _SAMPLES)) for work in (launch, several))
    return one_ms, max(0.0, several_ms - one_ms) / _FURTHER_LAUNCHES


def warm_copy_ms(support: SupportKernels, timer: Timer, bytes_moved: int) -> float | None:
    """A replayed copy that moves as many bytes. None if no cache could help, or with no room."""
    device = support.device
    if not 0 < bytes_moved <= (CPU_BYTES if device.info.emulated else GPU_BYTES):
        return None
    block_bytes = CHUNK_BYTES * max(COPY) * _THREADS
    nbytes = -(-bytes_moved // (2 * block_bytes)) * block_bytes
    try:
        both = support.noise(2 * nbytes)
    except DeviceFault as fault:
        if fault.fatal:
            raise
        return None
    try:
        copies = copy_kernels(support, both, nbytes, (_THREADS,))
        for copy in copies:
            copy()
        return min(median(timer.warm(copy, _SAMPLES)) for copy in copies)
    finally:
        device.free(both)


def copy_kernels(
    support: SupportKernels, both: int, nbytes: int, block_sizes: tuple[int, ...]
) -> list[Work]:
    """Kernels that copy the first ``nbytes`` at ``both`` to the next."""
    return [
        support.bind(name, nbytes // (CHUNK_BYTES * items * threads), threads, both + nbytes, both)
        for items, name in COPY.items()
        for threads in block_sizes
    ]


def _rounded(value: float) -> float:
    return float(f"{value:.5g}")
