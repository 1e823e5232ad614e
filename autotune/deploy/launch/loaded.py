"""A device opened in the caller's process, with the kernels that have been loaded on it."""

import sys
import threading
import weakref
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.compile.cache import BinaryCache
from autotune.compile.compiler import Binary, CompileError, Compiler, compiler_for
from autotune.compile.usage import with_usage
from autotune.deploy.launch.binding import Binding
from autotune.deploy.launch.checks import check_values
from autotune.devices.binding import bind
from autotune.devices.device import Device, DeviceFault, Kernel, Work
from autotune.devices.discovery import open_device
from autotune.errors import AutotuneError
from autotune.paths import binaries_folder
from autotune.problem.source import CompileUnit


class Allocation:
    """Device memory that lasts as long as it is referred to."""

    def __init__(self, device: Device, nbytes: int) -> None:
        self.nbytes = nbytes
        self.address = device.allocate(nbytes)
        self.free = weakref.finalize(self, _free, device, self.address)
        self.free.atexit = False


def _free(device: Device, address: int) -> None:
    with suppress(DeviceFault):  # After a fatal fault, only the end of the process frees anything.
        device.free(address)


class LoadedKernels:
    """Compiles and loads kernels on one device, once each, and binds their launches."""

    def __init__(self, spec: str) -> None:
        self.device = open_device(spec)
        self._compiler = compiler_for(self.device.info.target)
        self._by_digest: dict[str, Mapping[str, Kernel]] = {}
        self._queue_lock = threading.Lock()

    def launches(
        self, binding: Binding, values: Mapping[str, int | np.generic], stream: int | None
    ) -> list[Work]:
        if binding.plan is None:
            return []
        kernels = self._kernels(binding.plan.unit)
        first = {n: int(values[n]) + view.address for n, view in binding.arrays.items()}
        return bind(self.device, kernels, binding.launches, {**values, **first}, stream)

    def run_on_copies(
        self, binding: Binding, scalars: Mapping[str, np.generic], given: Mapping[str, Any]
    ) -> dict[str, Any]:
        """Copy host arrays to the device, launch, and give the outputs, copied back."""
        arrays = {}
        for name, view in binding.arrays.items():
            if name in given:
                check_values(name, given[name], binding.forms[name], view.dtype)
                arrays[name] = np.ascontiguousarray(given[name], view.dtype)
            else:
                arrays[name] = np.zeros(view.shape, view.dtype)
        outputs = {name: given.get(name, arrays[name]) for name in binding.outputs}
        if binding.plan is None:
            return outputs
        sizes = {**binding.plan.scratch_bytes, **{n: array.nbytes for n, array in arrays.items()}}
        with self._queue_lock, ExitStack() as stack:
            addresses = {}
            for name, nbytes in sizes.items():
                block = Allocation(self.device, nbytes)
                stack.callback(lambda held=block: held.free())  # type: ignore[misc]
                addresses[name] = block.address
            for name, array in arrays.items():
                self.device.upload(addresses[name], array)
            for launch in self.launches(binding, {**scalars, **addresses}, None):
                launch()
            for name in binding.outputs:
                self.device.download(addresses[name], arrays[name])
        for name, output in outputs.items():
            if output is not arrays[name]:
                output[...] = arrays[name]
        return outputs

    def read(self, address: int, nbytes: int) -> NDArray[np.uint8]:
        """A copy of device memory."""
        memory = np.empty(nbytes, np.uint8)
        with self._queue_lock:
            self.device.download(address, memory)
        return memory

    def _kernels(self, unit: CompileUnit) -> Mapping[str, Kernel]:
        if unit.digest not in self._by_digest:
            try:
                binary = _compiled(unit, self._compiler)
            except CompileError as error:
                try:  # It may be a source that was tuned with nvcc or hipcc.
                    binary = _compiled(unit, compiler_for(self.device.info.target, offline=True))
                except (AutotuneError, CompileError):
                    raise AutotuneError(f"The kernel does not compile: {error}") from None
            self._by_digest.setdefault(unit.digest, self.device.load(binary))
        return self._by_digest[unit.digest]


def _compiled(unit: CompileUnit, compiler: Compiler) -> Binary:
    binaries = BinaryCache(binaries_folder(), compiler.info)
    if (binary := binaries.get(unit)) is None:
        binaries.put(unit, binary := with_usage(compiler.compile(unit)))
    return binary


_kernels_of = cache(LoadedKernels)


def kernels_on(kind: str, index: int | None) -> AbstractContextManager[LoadedKernels]:
    """Open a device, by default the current one. The caller's is current again afterwards."""
    if kind == "cpu":
        return nullcontext(_kernels_of(kind if index is None else f"{kind}:{index}"))
    return _on_hip(index) if kind == "hip" else _on_cuda(index)


@contextmanager
def _on_hip(index: int | None) -> Iterator[LoadedKernels]:
    if index is None:
        with suppress(ImportError, DeviceFault):  # Opening the device says what is wrong.
            from autotune.devices.hip_runtime import current_device

            index = current_device()
    loaded = _kernels_of(f"hip:{index or 0}")
    from autotune.devices.hip_runtime import on_device

    with on_device(index or 0):  # New outputs are allocated on the current GPU.
        yield loaded


@contextmanager
def _on_cuda(index: int | None) -> Iterator[LoadedKernels]:
    with suppress(ImportError):  # Opening the device says what to install.
        import cupy  # noqa: F401
    cuda = getattr(sys.modules.get("cupy"), "cuda", None)
    count = 0
    if cuda:
        with suppress(cuda.runtime.CUDARuntimeError):  # And it says what is wrong with the driver.
            count = cuda.runtime.getDeviceCount()
            index = cuda.runtime.getDevice() if index is None else index
    with cuda.Device(index) if cuda and (index or 0) < count else nullcontext() as gpu:
        if gpu is not None:
            gpu.use()  # A new thread has no context until then.
        yield _kernels_of("cuda" if index is None else f"cuda:{index}")
