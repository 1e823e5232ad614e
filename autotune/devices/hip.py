"""AMD GPUs, through hip-python."""

import ctypes
import weakref
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from hip import hip as api
from numpy.typing import NDArray

from autotune.compile.compiler import Binary
from autotune.compile.hip_metadata import kernel_notes, parameter_bytes
from autotune.devices import hip_runtime
from autotune.devices.device import DeviceFault, Kernel, Packed, Work
from autotune.devices.hip_runtime import call
from autotune.problem.launch import ResolvedLaunch

# hipEventDisableSystemFence, which hip-python lacks. Without it, recording an event writes back
# and invalidates caches, and the timed kernel pays for that.
_TIMING_ONLY = 0x2000_0000
_MAX_THREADS_A_DIMENSION = 2**32 - 1


class _Ledger:
    """The resources held on one GPU: for each handle, the function that frees it."""

    def __init__(self, index: int) -> None:
        self._index = index
        self._taken: dict[int, tuple[str, Any, object]] = {}
        self.unused: deque[int] = deque()

    def call(self, function: str, *arguments: object) -> Any:
        """Call the runtime on this GPU, and leave the thread's current GPU as it was."""
        with hip_runtime.on_device(self._index):
            return call(function, *arguments)

    def take(self, function: str, *arguments: object, undo: str) -> Any:
        """Create and record a resource. Its arguments are kept: a module may read its image."""
        handle = self.call(function, *arguments)
        self._taken[int(handle)] = (undo, handle, arguments)
        return handle

    def give_back(self, handle: Any) -> None:
        undo, handle, _arguments = self._taken.pop(int(handle))
        self.call(undo, handle)

    def tie(self, handle: Any, owner: object) -> None:
        """Move a handle to ``unused`` once ``owner`` is gone.

        Queued work may still need it then.
        """
        weakref.finalize(owner, self.unused.append, int(handle))

    def give_back_all(self) -> None:
        """Free every resource. After a fatal fault only the end of the process can."""
        with suppress(DeviceFault):
            self.call("hipDeviceSynchronize")
        for handle in reversed(list(self._taken)):
            with suppress(DeviceFault):
                self.give_back(handle)


@dataclass(frozen=True)
class _Owner:
    """Stands for a module or a graph. It keeps the device open, and the graph's kernels loaded."""

    device: "HipDevice"
    work: Work | None = None
    module: Any = None


class HipDevice:
    """An AMD GPU. Its resources are freed once nothing refers to it, its kernels or its work."""

    def __init__(self, index: int) -> None:
        self._ledger = ledger = _Ledger(index)
        # At exit the driver frees it all, and waiting for an endless kernel would hang.
        weakref.finalize(self, ledger.give_back_all).atexit = False
        self.info = hip_runtime.describe(index)
        self._stream = ledger.take(
            "hipStreamCreateWithFlags", api.hipStreamNonBlocking, undo="hipStreamDestroy"
        )
        # Only coherent memory shows the host's writes to a kernel that is already running.
        flags = api.hipHostMallocMapped | api.hipHostMallocCoherent
        self._mailbox = int(ledger.take("hipHostMalloc", 8, flags, undo="hipHostFree"))
        self._mailbox_on_device = int(ledger.call("hipHostGetDevicePointer", self._mailbox, 0))
        self._spare_events: list[Any] = []

    def allocate(self, nbytes: int) -> int:
        return int(self._ledger.take("hipMalloc", max(nbytes, 1), undo="hipFree"))

    def free(self, address: int) -> None:
        self._ledger.give_back(address)

    def upload(self, address: int, array: NDArray[Any]) -> None:
        self.copy(address, array.ctypes.data, array.nbytes)
        self.synchronize()

    def download(self, address: int, array: NDArray[Any]) -> None:
        self.copy(array.ctypes.data, address, array.nbytes)
        self.synchronize()

    def copy(self, destination: int, source: int, nbytes: int) -> None:
        direction = api.hipMemcpyKind.hipMemcpyDefault
        self._ledger.call("hipMemcpyAsync", destination, source, nbytes, direction, self._stream)

    def wait_for(self, stream: int) -> bool:
        idle = api.hipStreamCaptureStatus.hipStreamCaptureStatusNone
        if self._ledger.call("hipStreamIsCapturing", stream) != idle:
            return False
        self._ledger.call("hipStreamSynchronize", stream)
        return True

    def load(self, binary: Binary) -> Mapping[str, Kernel]:
        module = self._ledger.take("hipModuleLoadData", binary.image, undo="hipModuleUnload")
        owner = _Owner(self, module=module)
        self._ledger.tie(module, owner)
        notes = kernel_notes(binary.image)
        return {
            name: self._kernel(owner, module, symbol, notes)
            for name, symbol in binary.symbols.items()
        }

    def _kernel(self, owner: _Owner, module: Any, symbol: str, notes: Mapping[str, Any]) -> Kernel:
        handle = self._ledger.call("hipModuleGetFunction", module, symbol.encode())
        wave, expected = notes[symbol][".wavefront_size"], self.info.limits.warp_size
        if wave != expected:
            # It would run, but portable::kWarpSize and every restriction assume the device's.
            message = f"{symbol} is compiled for waves of {wave}; the device reports {expected}"
            raise DeviceFault("launch_error", message)

        def attribute(name: str) -> int:
            which = getattr(api.hipFunction_attribute, f"HIP_FUNC_ATTRIBUTE_{name}")
            return int(self._ledger.call("hipFuncGetAttribute", which, handle))

        return Kernel(
            handle=handle,
            owner=owner,
            max_threads=attribute("MAX_THREADS_PER_BLOCK"),
            parameter_bytes=parameter_bytes(notes[symbol]),
            static_shared_bytes=attribute("SHARED_SIZE_BYTES"),
            registers=attribute("NUM_REGS"),
            local_bytes=attribute("LOCAL_SIZE_BYTES"),
        )

    def locate(self, kernel: Kernel, symbol: str) -> tuple[int, int]:
        module = kernel.owner.module
        address, nbytes = self._ledger.call("hipModuleGetGlobal", module, symbol.encode())
        return int(address), int(nbytes)

    def bind(
        self,
        kernel: Kernel,
        step: ResolvedLaunch,
        values: Sequence[np.generic],
        stream: int | None = None,
    ) -> Work:
        packed = Packed(kernel, step, values, self.info.limits)
        threads = max(blocks * size for blocks, size in zip(step.grid, step.block, strict=True))
        if threads > _MAX_THREADS_A_DIMENSION:
            raise DeviceFault(
                "does_not_fit",
                f"{step.kernel} has {threads:,} threads along one dimension of its grid; "
                f"HIP allows {_MAX_THREADS_A_DIMENSION:,}",
            )
        queue = self._stream if stream is None else stream
        shape = (*step.grid, *step.block, step.shared_bytes, queue)

        def launch() -> None:
            self._ledger.call("hipModuleLaunchKernel", kernel.handle, *shape, packed.address, None)

        return launch

    def capture(self, work: Work) -> Work:
        ledger = self._ledger
        mode = api.hipStreamCaptureMode.hipStreamCaptureModeThreadLocal
        ledger.call("hipStreamBeginCapture", self._stream, mode)
        try:
            work()
        except BaseException:
            with suppress(DeviceFault):  # The stream must leave capture; report the first trouble.
                ledger.give_back(self._end_capture())
            raise
        graph = self._end_capture()
        owner = _Owner(self, work)
        ledger.tie(graph, owner)
        ready = ledger.take("hipGraphInstantiateWithFlags", graph, 0, undo="hipGraphExecDestroy")
        ledger.tie(ready, owner)

        def replay() -> None:
            ledger.call("hipGraphLaunch", ready, owner.device._stream)

        return replay

    def _end_capture(self) -> Any:
        return self._ledger.take("hipStreamEndCapture", self._stream, undo="hipGraphDestroy")

    def mark(self) -> Any:
        if self._spare_events:
            event = self._spare_events.pop()
        else:
            event = self._ledger.take(
                "hipEventCreateWithFlags", _TIMING_ONLY, undo="hipEventDestroy"
            )
        self._ledger.call("hipEventRecord", event, self._stream)
        return event

    def elapsed_ms(self, start: Any, stop: Any) -> float:
        self._spare_events += [start, stop]
        return float(self._ledger.call("hipEventElapsedTime", start, stop))

    def mailbox(self) -> tuple[int, NDArray[np.uint32]]:
        words = (ctypes.c_uint32 * 2).from_address(self._mailbox)
        return self._mailbox_on_device, np.ctypeslib.as_array(words)

    def synchronize(self) -> None:
        self._ledger.call("hipStreamSynchronize", self._stream)
        while self._ledger.unused:  # Oldest first, so that a graph goes before its kernels do.
            self._ledger.give_back(self._ledger.unused.popleft())
