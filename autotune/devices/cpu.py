"""The CPU device: it runs GPU kernels under an emulator, to check them where there is no GPU."""

import _ctypes
import ctypes
import os
import platform
import time
import weakref
from collections.abc import Mapping, Sequence
from itertools import count, takewhile
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.compile.compiler import Binary
from autotune.devices import host
from autotune.devices.device import DeviceFault, DeviceInfo, FaultKind, Kernel, Packed, Work
from autotune.errors import AutotuneError
from autotune.problem.case import Limits
from autotune.problem.launch import ResolvedLaunch

_ALIGNMENT = 256
_CLOEXEC = 1
_FAULTS: dict[int, tuple[FaultKind, str]] = {
    1: ("launch_error", "has a warp with lanes at a warp function and others at __syncthreads"),
    2: ("out_of_bounds", "wrote outside its dynamic shared memory"),
}


class _Export(ctypes.Structure):
    _fields_ = (
        ("launch", ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)),
        ("parameter_bytes", ctypes.POINTER(ctypes.c_int)),
    )


class _Library:
    """A shared library loaded from memory, and unloaded when nothing refers to it."""

    def __init__(self, image: bytes) -> None:
        # The descriptor stays open: the loader would take a reused path for the same library.
        # conda-forge's Python lacks os.memfd_create.
        if (descriptor := ctypes.CDLL(None, use_errno=True).memfd_create(b"kernel", _CLOEXEC)) < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        with open(descriptor, "wb", closefd=False) as file:
            file.write(image)
        self.symbols = ctypes.CDLL(f"/proc/self/fd/{descriptor}")
        weakref.finalize(self, _unload, self.symbols._handle, descriptor)


def _unload(handle: int, descriptor: int) -> None:
    _ctypes.dlclose(handle)
    try:
        _ctypes.dlclose(_ctypes.dlopen(f"/proc/self/fd/{descriptor}", os.RTLD_NOLOAD))
    except OSError:
        os.close(descriptor)


def describe_cpu(warp_size: int) -> DeviceInfo:
    total, free = host.memory_bytes()
    return DeviceInfo(
        spec="cpu" if warp_size == 32 else f"cpu:{warp_size}",
        kind="cpu",
        name=f"CPU emulator ({platform.machine()}, warp {warp_size})",
        vendor="CPU",
        architecture=platform.machine(),
        target=f"cpu{warp_size}",
        uuid="",
        driver="",
        limits=Limits(warp_size=warp_size, max_shared_bytes=64 * 1024),
        multiprocessors=1,
        l2_bytes=256 * 1024,
        memory_bytes=total,
        free_bytes=free,
    )


class CpuDevice:
    def __init__(self, warp_size: int = 32) -> None:
        if platform.machine() not in ("x86_64", "aarch64"):
            raise AutotuneError(
                f"The CPU device runs on x86-64 and aarch64, not {platform.machine()}."
            )
        self.info = describe_cpu(warp_size)
        self._memory: dict[int, NDArray[np.uint8]] = {}

    def allocate(self, nbytes: int) -> int:
        if nbytes > 2**26 and nbytes > host.memory_bytes()[1]:
            raise DeviceFault("does_not_fit", f"there is no room for {nbytes:,} bytes")
        block = np.empty(nbytes + _ALIGNMENT, np.uint8)
        address = -(-block.ctypes.data // _ALIGNMENT) * _ALIGNMENT
        self._memory[address] = block
        return address

    def free(self, address: int) -> None:
        del self._memory[address]

    def upload(self, address: int, array: NDArray[Any]) -> None:
        self.copy(address, array.ctypes.data, array.nbytes)

    def download(self, address: int, array: NDArray[Any]) -> None:
        self.copy(array.ctypes.data, address, array.nbytes)

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        ctypes.memmove(destination, source, nbytes)

    def wait_for(self, stream: int) -> bool:
        return True

    def load(self, binary: Binary) -> Mapping[str, Kernel]:
        library = _Library(binary.image)
        kernels = {}
        for name, symbol in binary.symbols.items():
            export = _Export.in_dll(library.symbols, symbol)
            sizes = takewhile(bool, map(export.parameter_bytes.__getitem__, count()))
            kernels[name] = Kernel(
                handle=export.launch,
                owner=library,
                max_threads=self.info.limits.max_threads,
                parameter_bytes=tuple(sizes),
            )
        return kernels

    def locate(self, kernel: Kernel, symbol: str) -> tuple[int, int]:
        address, nbytes = (ctypes.c_size_t * 2).in_dll(kernel.owner.symbols, symbol)
        return address, nbytes

    def bind(
        self,
        kernel: Kernel,
        step: ResolvedLaunch,
        values: Sequence[np.generic],
        stream: int | None = None,
    ) -> Work:
        packed = Packed(kernel, step, values, self.info.limits)
        shape = (ctypes.c_uint * 7)(*step.grid, *step.block, step.shared_bytes)

        def launch() -> None:
            if status := kernel.handle(shape, packed.address):
                kind, message = _FAULTS[status]
                raise DeviceFault(kind, f"{step.kernel} {message}", fatal=True)

        return launch

    def capture(self, work: Work) -> Work:
        return work

    def mark(self) -> float:
        return time.perf_counter()

    def elapsed_ms(self, start: float, stop: float) -> float:
        return (stop - start) * 1000

    def mailbox(self) -> None:
        return None

    def synchronize(self) -> None:
        """Do nothing: launches have ended by the time they return."""
