"""One suite for every device."""

from pathlib import Path

import numpy as np
import pytest

from autotune.devices.device import DeviceFault
from autotune.problem.launch import ResolvedLaunch
from autotune.problem.source import snapshot
from tests.kernels.harness import compiler, device_for

pytestmark = pytest.mark.parametrize(
    "spec",
    [
        "cpu",
        "cpu:64",
        pytest.param("cuda", marks=pytest.mark.gpu),
        pytest.param("hip", marks=pytest.mark.hip),
    ],
)

KERNELS = """
#include "portable.cuh"
__global__ void where(int* out) {
  const int block = (blockIdx.z * gridDim.y + blockIdx.y) * gridDim.x + blockIdx.x;
  const int thread = (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x;
  const int i = block * blockDim.x * blockDim.y * blockDim.z + thread;
  out[i] = i;
}
__global__ void reverse(int* data, int n) {
  extern __shared__ __align__(16) int held[];
  for (int i = threadIdx.x; i < n; i += blockDim.x) held[i] = data[i];
  __syncthreads();
  for (int i = threadIdx.x; i < n; i += blockDim.x) data[i] = held[n - 1 - i];
}
__global__ void shuffles(int* out, int width) {
  const int t = threadIdx.x, n = blockDim.x;
  out[t] = portable::shuffle(t, 3, width);
  out[n + t] = portable::shuffle_up(t, 2, width);
  out[2 * n + t] = portable::shuffle_down(t, 5, width);
  out[3 * n + t] = portable::shuffle_xor(t, width / 2, width);
}
__global__ void __launch_bounds__(64) count(int* total) { atomicAdd(total, 1); }
template <typename T>
__global__ void mix(double* out, char a, T b, short c, long long d) {
  out[0] = a + sqrt(double(b)) + c + d;
}
"""
NAMES = ["where", "reverse", "shuffles", "count", "mix<float>"]


@pytest.fixture
def device(spec):
    return device_for(spec)


@pytest.fixture
def bound(device):
    """Binds a kernel to an array, and returns the launch and a function that reads the array."""
    unit = snapshot(KERNELS, "kernels.cu", Path()).unit({}, NAMES)
    kernels = device.load(compiler(device.info.target).compile(unit))

    def bind(name, array, *scalars, grid=(1, 1, 1), block=(1, 1, 1), shared_bytes=0):
        address = device.allocate(array.nbytes)
        device.upload(address, array)
        step = ResolvedLaunch(name, grid, block, (), shared_bytes)
        work = device.bind(kernels[name], step, [np.uint64(address), *scalars])

        def read():
            result = np.empty_like(array)
            device.download(address, result)
            return result

        return work, read

    return bind


def test_three_dimensional_indices_and_scalars_of_every_size(bound):
    work, read = bound("where", np.zeros(24 * 30, np.int32), grid=(2, 3, 4), block=(5, 3, 2))
    work()
    assert np.array_equal(read(), np.arange(24 * 30))
    scalars = np.int8(3), np.float32(6.25), np.int16(-700), np.int64(2**40)
    work, read = bound("mix<float>", np.zeros(1), *scalars)
    work()
    assert read()[0] == 3 + 2.5 - 700 + 2**40


def test_all_dynamic_shared_memory_can_be_used(device, bound):
    nbytes = device.info.limits.max_shared_bytes
    assert nbytes > 48 * 1024
    data = np.arange(nbytes // 4, dtype=np.int32)
    work, read = bound("reverse", data, np.int32(data.size), block=(96, 1, 1), shared_bytes=nbytes)
    work()
    assert np.array_equal(read(), data[::-1])
    with pytest.raises(DeviceFault, match="shared memory"):
        bound("reverse", data, np.int32(1), shared_bytes=nbytes + 4)


def test_shuffles_stay_within_their_group(device, bound):
    t = np.arange(128)
    for width in (8, device.info.limits.warp_size):
        work, read = bound(
            "shuffles", np.zeros((4, 128), np.int32), np.int32(width), block=(128, 1, 1)
        )
        work()
        lane = t % width
        expected = [
            t - lane + 3,
            np.where(lane >= 2, t - 2, t),
            np.where(lane + 5 < width, t + 5, t),
            t ^ width // 2,
        ]
        assert np.array_equal(read(), expected)


def test_a_graph_replays_what_was_captured(device, bound):
    work, read = bound("count", np.zeros(1, np.int32), grid=(3, 1, 1), block=(64, 1, 1))
    replay = device.capture(lambda: (work(), work()))
    start = device.mark()
    for _ in range(5):
        replay()
    stop = device.mark()
    assert read()[0] == 3 * 64 * 2 * 5
    assert device.elapsed_ms(start, stop) > 0


def test_wrong_arguments_are_refused_before_the_launch(bound):
    data = np.zeros(4, np.int32)
    with pytest.raises(DeviceFault, match="takes 2 arguments, but is given 1"):
        bound("reverse", data)
    with pytest.raises(DeviceFault, match="argument 2 of reverse has 4 bytes, but is given 8"):
        bound("reverse", data, np.int64(4))


def test_an_impossible_allocation_is_not_fatal(device):
    with pytest.raises(DeviceFault) as caught:
        device.allocate(2**45)
    assert (caught.value.kind, caught.value.fatal) == ("does_not_fit", False)
    device.free(device.allocate(8))
