"""NVIDIA GPUs, through CuPy's bindings of the driver and the runtime."""

import ctypes
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from itertools import count
from typing import Any

import cupy
import numpy as np
import pynvml
from cuda.bindings import driver as bindings
from cupy.cuda import driver, runtime
from numpy.typing import NDArray

from autotune.compile.compiler import Binary
from autotune.devices.device import DeviceFault, DeviceInfo, Kernel, Packed, Work
from autotune.problem.case import Limits
from autotune.problem.launch import NO_CLUSTER, ResolvedLaunch
from autotune.problem.tensor_map import ALIGNMENT_BYTES, SWIZZLES, ResolvedTensorMap

# The driver and the runtime number these errors alike.
_OUT_OF_MEMORY = 2
_OUT_OF_RESOURCES = 701
_BAD_ADDRESS = (700, 716, 717)
_TENSOR_MAP_BYTES = 128


@contextmanager
def _faults() -> Iterator[None]:
    try:
        yield
    except (driver.CUDADriverError, runtime.CUDARuntimeError) as error:
        if error.status in (_OUT_OF_MEMORY, _OUT_OF_RESOURCES):
            raise DeviceFault("does_not_fit", str(error)) from None
        if error.status in _BAD_ADDRESS:
            raise DeviceFault("illegal_address", str(error), fatal=True) from None
        raise DeviceFault("launch_error", str(error), fatal=True) from None


class CudaDevice:
    def __init__(self, index: int) -> None:
        with _faults():
            cupy.cuda.Device(index).use()
            self.stream = cupy.cuda.Stream(non_blocking=True)
            self.info = _describe(index)
            self._mailbox = runtime.hostAlloc(8, runtime.hostAllocMapped)
        self._spare_events: list[int] = []

    @_faults()
    def allocate(self, nbytes: int) -> int:
        return int(runtime.malloc(max(nbytes, 1)))

    @_faults()
    def free(self, address: int) -> None:
        runtime.free(address)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        self.copy(address, array.ctypes.data, array.nbytes)
        self.synchronize()

    def download(self, address: int, array: NDArray[Any]) -> None:
        self.copy(array.ctypes.data, address, array.nbytes)
        self.synchronize()

    @_faults()
    def copy(self, destination: int, source: int, nbytes: int) -> None:
        runtime.memcpyAsync(destination, source, nbytes, runtime.memcpyDefault, self.stream.ptr)

    @_faults()
    def wait_for(self, stream: int) -> bool:
        if runtime.streamIsCapturing(stream):
            return False
        runtime.streamSynchronize(stream)
        return True

    @_faults()
    def load(self, binary: Binary) -> Mapping[str, Kernel]:
        module = cupy.cuda.Module()
        module.load(binary.image)
        return {name: self._kernel(module, symbol) for name, symbol in binary.symbols.items()}

    def _kernel(self, module: Any, symbol: str) -> Kernel:
        handle = module.get_function(symbol).ptr

        def attribute(name: str) -> int:
            return int(
                driver.funcGetAttribute(getattr(driver, f"CU_FUNC_ATTRIBUTE_{name}"), handle)
            )

        return Kernel(
            handle=handle,
            owner=module,
            max_threads=attribute("MAX_THREADS_PER_BLOCK"),
            parameter_bytes=_parameter_bytes(handle),
            static_shared_bytes=attribute("SHARED_SIZE_BYTES"),
            registers=attribute("NUM_REGS"),
            local_bytes=attribute("LOCAL_SIZE_BYTES"),
        )

    def locate(self, kernel: Kernel, symbol: str) -> tuple[int, int]:
        module = bindings.CUmodule(kernel.owner.ptr)
        status, address, nbytes = bindings.cuModuleGetGlobal(module, symbol.encode())
        if status != bindings.CUresult.CUDA_SUCCESS:
            raise DeviceFault("launch_error", f"looking for {symbol} gave {status.name}")
        return int(address), int(nbytes)

    @_faults()
    def bind(
        self,
        kernel: Kernel,
        step: ResolvedLaunch,
        values: Sequence[np.generic],
        stream: int | None = None,
    ) -> Work:
        packed = Packed(kernel, step, values, self.info.limits)
        # A block gets more than 48 KB only on request. Launches may share a kernel: never lower it.
        limit = driver.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        if step.shared_bytes and step.shared_bytes > driver.funcGetAttribute(limit, kernel.handle):
            driver.funcSetAttribute(kernel.handle, limit, step.shared_bytes)
        shape = (*step.grid, *step.block, step.shared_bytes)
        queue = self.stream.ptr if stream is None else stream
        arguments = (kernel.handle, *shape, queue, packed.address, 0)
        if step.cluster != NO_CLUSTER:
            return _in_clusters(kernel, step, packed, queue)

        # The defaults keep the arguments' memory and the module alive.
        def launch(_packed: Packed = packed, _kernel: Kernel = kernel) -> None:
            try:
                driver.launchKernel(*arguments)
            except Exception:
                with _faults():  # Entered ahead, it would cost half as much again as the launch.
                    raise

        return launch

    def encode(self, tensor_map: ResolvedTensorMap, address: int) -> np.void:
        wide, narrow, given = bindings.cuuint64_t, bindings.cuuint32_t, tensor_map
        status, encoded = bindings.cuTensorMapEncodeTiled(
            bindings.CUtensorMapDataType(given.type_number),
            len(given.shape),
            address,
            [*map(wide, given.shape[::-1])],
            [wide(stride * given.itemsize) for stride in given.strides[::-1]] or [wide(0)],
            [*map(narrow, given.box[::-1])],
            [narrow(1)] * len(given.shape),
            bindings.CUtensorMapInterleave.CU_TENSOR_MAP_INTERLEAVE_NONE,
            bindings.CUtensorMapSwizzle(SWIZZLES.index(given.swizzle)),
            bindings.CUtensorMapL2promotion.CU_TENSOR_MAP_L2_PROMOTION_L2_256B,
            bindings.CUtensorMapFloatOOBfill.CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE,
        )
        if status != bindings.CUresult.CUDA_SUCCESS:
            raise DeviceFault(
                "launch_error",
                f"the driver refuses the tensor map of '{given.array}' ({status.name}): the array "
                f"must start at a multiple of {ALIGNMENT_BYTES} bytes",
            )
        return np.void(ctypes.string_at(encoded.getPtr(), _TENSOR_MAP_BYTES))

    @_faults()
    def capture(self, work: Work) -> Work:
        self.stream.begin_capture()
        try:
            work()
        finally:
            graph = self.stream.end_capture()
        graph.upload(self.stream)

        @_faults()
        def replay() -> None:
            graph.launch(self.stream)

        return replay

    @_faults()
    def mark(self) -> int:
        event = self._spare_events.pop() if self._spare_events else int(runtime.eventCreate())
        runtime.eventRecord(event, self.stream.ptr)
        return event

    @_faults()
    def elapsed_ms(self, start: int, stop: int) -> float:
        self._spare_events += [start, stop]
        return float(runtime.eventElapsedTime(start, stop))

    def mailbox(self) -> tuple[int, NDArray[np.uint32]]:
        # With unified addressing, mapped host memory has the same address on the device.
        words = (ctypes.c_uint32 * 2).from_address(self._mailbox)
        return self._mailbox, np.ctypeslib.as_array(words)

    @_faults()
    def synchronize(self) -> None:
        self.stream.synchronize()


def _in_clusters(kernel: Kernel, step: ResolvedLaunch, packed: Packed, stream: int) -> Work:
    """CuPy has no such launch."""
    cluster, config = bindings.CUlaunchAttribute(), bindings.CUlaunchConfig()
    cluster.id = bindings.CUlaunchAttributeID.CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION
    counts = cluster.value.clusterDim
    counts.x, counts.y, counts.z = step.cluster
    config.gridDimX, config.gridDimY, config.gridDimZ = step.grid
    config.blockDimX, config.blockDimY, config.blockDimZ = step.block
    config.sharedMemBytes, config.hStream = step.shared_bytes, bindings.CUstream(stream)
    config.attrs, config.numAttrs = [cluster], 1
    function = bindings.CUfunction(kernel.handle)

    def launch(_kernel: Kernel = kernel) -> None:  # The default keeps the module alive.
        (status,) = bindings.cuLaunchKernelEx(config, function, packed.address, 0)
        if status:
            with _faults():
                raise driver.CUDADriverError(int(status))

    return launch


def _describe(index: int) -> DeviceInfo:
    properties = runtime.getDeviceProperties(index)
    architecture = f"sm_{properties['major']}{properties['minor']}"
    free_bytes, memory_bytes = runtime.memGetInfo()
    # CuPy's copy of the UUID is not reliably 16 bytes long.
    _, identity = bindings.cuDeviceGetUuid(bindings.cuDeviceGet(index)[1])
    return DeviceInfo(
        spec=f"cuda:{index}",
        kind="cuda",
        name=properties["name"].decode(errors="replace"),
        vendor="NVIDIA",
        architecture=architecture,
        target=architecture,
        uuid=f"GPU-{uuid.UUID(bytes=bytes(identity.bytes))}",
        driver=_driver_version(),
        limits=Limits(
            warp_size=properties["warpSize"],
            max_threads=properties["maxThreadsPerBlock"],
            max_shared_bytes=properties["sharedMemPerBlockOptin"],
            max_block=tuple(properties["maxThreadsDim"]),
            max_grid=tuple(properties["maxGridSize"]),
        ),
        multiprocessors=properties["multiProcessorCount"],
        l2_bytes=properties["l2CacheSize"],
        memory_bytes=memory_bytes,
        free_bytes=free_bytes,
        integrated=bool(properties["integrated"]),
        exclusive=bool(runtime.deviceGetAttribute(runtime.cudaDevAttrComputeMode, index)),
    )


@cache
def _driver_version() -> str:
    version = runtime.driverGetVersion()
    cuda = f"CUDA {version // 1000}.{version % 1000 // 10}"
    with suppress(pynvml.NVMLError):
        pynvml.nvmlInit()
        try:
            return f"{pynvml.nvmlSystemGetDriverVersion()} ({cuda})"
        finally:
            pynvml.nvmlShutdown()
    return cuda


def _parameter_bytes(handle: int) -> tuple[int, ...] | None:
    """The size of each of a kernel's parameters; None from a driver older than 12.4."""
    sizes: list[int] = []
    with suppress(RuntimeError):
        for place in count():
            status, _, size = bindings.cuFuncGetParamInfo(bindings.CUfunction(handle), place)
            if status == bindings.CUresult.CUDA_ERROR_INVALID_VALUE:
                return tuple(sizes)
            if status != bindings.CUresult.CUDA_SUCCESS:
                break
            sizes.append(size)
    return None
