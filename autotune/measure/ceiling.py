"""What the device can do at best: copy, multiply and add, and launch. See docs/bounds.md."""

from functools import partial
from statistics import median

import numpy as np

from autotune.devices.device import DeviceFault, Work
from autotune.measure.support import (
    CHUNK_BYTES,
    COPY,
    FMAS_A_ROUND,
    MULTIPLY_ADD,
    SupportKernels,
)
from autotune.measure.timing import Timer
from autotune.problem.case import computed_in
from autotune.results.records import Ceilings

GPU_BYTES = 2**30
CPU_BYTES = 2**20
_SAMPLES = 7
_THREADS = 256
_ARITHMETIC_MS = 2.0
_TRIAL_ROUNDS = 16
_MOST_ROUNDS = 2**14
_FURTHER_LAUNCHES = 8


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


def measure_ceilings(
    support: SupportKernels, timer: Timer, precision: str, mode: str, bytes_moved: int | None
) -> Ceilings:
    """All but the copy rate, for a case of this precision that is timed in this mode."""
    launch_ms, next_launch_ms = launch_times_ms(support, timer, mode)
    cached_ms = warm_copy_ms(support, timer, bytes_moved or 0) if mode == "warm" else None
    return Ceilings(
        gflop_per_s=_rounded(arithmetic_rate(support, timer, computed_in(precision))),
        launch_ms=_rounded(launch_ms),
        next_launch_ms=_rounded(next_launch_ms),
        warm_copy_ms=cached_ms and _rounded(cached_ms),
    )


def arithmetic_rate(support: SupportKernels, timer: Timer, precision: str) -> float:
    """GFLOP/s of nothing but fused multiply-adds, each counted as two operations."""
    device, real = support.device, np.dtype(precision).type
    blocks = 1 if device.info.emulated else 8 * device.info.multiprocessors
    sums = device.allocate(blocks * _THREADS * real().itemsize)

    def time_ms(rounds: int, count: int) -> float:
        # A negative factor keeps the bits of every operand changing, as real data would.
        values = (sums, np.int32(rounds), real(-0.999999), real(0.7))
        work = support.bind(MULTIPLY_ADD[precision], blocks, _THREADS, *values)
        work()
        return median(timer.samples(work, count))

    try:
        # Cards differ a hundredfold in float64, so a trial sets the length.
        rounds = round(_TRIAL_ROUNDS * _ARITHMETIC_MS / time_ms(_TRIAL_ROUNDS, 1))
        rounds = max(1, min(_MOST_ROUNDS, rounds))
        return 2e-6 * FMAS_A_ROUND * rounds * blocks * _THREADS / time_ms(rounds, _SAMPLES)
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
