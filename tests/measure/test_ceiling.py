from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import autotune
from autotune.measure import ceiling
from autotune.measure.support import FMAS_A_ROUND, MULTIPLY_ADD
from tests.measure.test_timing import timer_on
from tests.toys import toy

SAXPY = Path(__file__).parents[2] / "examples/saxpy.py"
# y = 2 x, after `work` dependent multiply-adds that leave x as it is.
BUSY = """
extern "C" __global__ void twice(const float* x, float* y, int n, float one, float zero) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i >= n) return;
  float value = x[i];
#pragma unroll 64
  for (int step = 0; step < work; ++step) value = value * one + zero;
  y[i] = 2 * value;
}
"""


def busy(n, work):
    return toy(
        source=BUSY,
        size={"n": n},
        parameters={"block": [256]},
        defines=lambda case, config: {"work": work},
        arguments=lambda case: {
            **toy().arguments(case),
            "one": np.float32(1),
            "zero": np.float32(0),
        },
        bytes_moved=lambda case: 8 * n,
        flops=lambda case: (2 * work + 1) * n,
    )


@pytest.mark.parametrize("precision", MULTIPLY_ADD)
def test_the_arithmetic_kernel_does_as_many_operations_as_are_counted(spec, precision):
    support, _ = timer_on(spec)
    device, real = support.device, np.dtype(precision).type
    address = device.allocate(64 * 8)

    def sums(rounds):
        values = (address, np.int32(rounds), real(1), real(1))
        support.bind(MULTIPLY_ADD[precision], 2, 32, *values)()
        device.download(address, found := np.empty(64, real))
        return found

    assert list(sums(3) - sums(0)) == [3 * FMAS_A_ROUND] * 64


def test_ceilings_follow_from_the_clock(monkeypatch):
    """On a device that takes 1 ms a round, 2 µs a launch and 5 µs between two marks."""
    support, timer = timer_on("cpu")
    now = [0.0]

    def passing(ms):
        now[0] += ms / 1000
        return now[0]

    def bind(kernel, blocks, threads, *values):
        return lambda: passing(int(values[1]) if kernel in MULTIPLY_ADD.values() else 0.002)

    monkeypatch.setattr(support.device, "mark", lambda: passing(0.005))
    monkeypatch.setattr(support, "bind", bind)
    found = ceiling.measure_ceilings(support, timer, "float32", "cold", 1000)
    assert found.gflop_per_s == pytest.approx(2 * 256 * FMAS_A_ROUND / 1e6, rel=0.01)
    assert (found.launch_ms, found.next_launch_ms) == pytest.approx((0.007, 0.002))
    assert found.warm_copy_ms is None


def test_a_sweep_stores_its_ceilings_and_keeps_them(tmp_path):
    sweep = autotune.tune(busy(1000, 3), cache=tmp_path, timing="warm")
    stored = sweep.results.provenance
    assert (stored.bytes_moved, stored.flops) == (8000, 7000)
    assert stored.ceilings.gflop_per_s > 0
    assert stored.ceilings.warm_copy_ms > 0
    assert sweep.bound is None  # The CPU device says nothing of a GPU.
    assert autotune.tune(busy(1000, 3), cache=tmp_path, timing="warm").results.provenance == stored


def test_resuming_adds_missing_ceilings_and_keeps_the_final(tmp_path):
    first = autotune.tune(busy(1000, 3), cache=tmp_path)
    first.cache.write_text(first.cache.read_text().replace('"ceilings"', '"other"'))
    assert autotune.load(first.cache).provenance.ceilings is None
    again = autotune.tune(busy(1000, 3), cache=tmp_path)
    assert again.results.provenance.ceilings.launch_ms > 0
    assert (again.best, again.copy_gb_per_s) == (first.best, first.copy_gb_per_s)


def test_a_negative_count_is_refused(tmp_path):
    with pytest.raises(autotune.AutotuneError, match=r"flops\(\) returned -1"):
        autotune.tune(toy(flops=lambda case: -1), cache=tmp_path)


@pytest.mark.gpu
def test_the_arithmetic_rate_is_near_what_the_lanes_and_the_clock_allow():
    import cupy

    support, timer = timer_on("cuda")
    info = support.device.info
    lanes = 64 if info.architecture in ("sm_70", "sm_75", "sm_80") else 128
    peak = 2e-6 * lanes * info.multiprocessors * cupy.cuda.Device().attributes["ClockRate"]
    single, double = (ceiling.arithmetic_rate(support, timer, p) for p in MULTIPLY_ADD)
    print(f"{info.name}: {single:,.0f} and {double:,.0f} GFLOP/s; float32 peak {peak:,.0f}")
    assert 0.6 * peak < single < 1.25 * peak  # Desktop cards boost past their stated clock.
    assert single / 80 < double < 0.65 * single


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("problem", "timing", "expected"),
    [
        (replace(autotune.load_problem(SAXPY), size={"n": 2**24}), "cold", "memory"),
        (busy(2**21, 8192), "cold", "arithmetic"),
        (busy(256, 0), "warm", "launch"),
        (busy(256, 65536), "cold", "none"),
    ],
    ids=["stream", "arithmetic", "tiny", "one slow block"],
)
def test_kernels_of_known_kind_get_their_verdict(tmp_path, problem, timing, expected):
    sweep = autotune.tune(problem, device="cuda", timing=timing, cache=tmp_path)
    print(sweep.best, sweep.bound, sweep.results.provenance.ceilings, f"{sweep.final_s:.2f} s")
    assert sweep.bound.by == expected
