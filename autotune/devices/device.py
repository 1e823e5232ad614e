"""What every device offers: memory, launches and a clock, all on one in-order queue."""

import ctypes
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from autotune.compile.compiler import Binary
from autotune.problem.case import Limits
from autotune.problem.launch import ResolvedLaunch
from autotune.problem.tensor_map import ResolvedTensorMap

Work: TypeAlias = Callable[[], None]
FaultKind: TypeAlias = Literal["does_not_fit", "launch_error", "illegal_address", "out_of_bounds"]


@dataclass(frozen=True, kw_only=True)
class DeviceInfo:
    """A device's description. ``spec`` is what --device takes, ``target`` what compilers do.

    An ``integrated`` GPU shares one pool of memory with the host, and an ``exclusive`` one takes
    one process at a time.
    ``pci_address`` is given where the UUID may be missing. With ``graphs_wait_for_host``, what
    follows a graph in the queue starts only after a round trip to the host.
    """

    spec: str
    kind: str
    name: str
    vendor: str
    architecture: str
    target: str
    uuid: str
    driver: str
    limits: Limits
    multiprocessors: int
    l2_bytes: int
    memory_bytes: int
    free_bytes: int
    integrated: bool = False
    exclusive: bool = False
    pci_address: str = ""
    graphs_wait_for_host: bool = False

    def __post_init__(self) -> None:
        # Restrictions see the architecture through the limits.
        object.__setattr__(self, "limits", replace(self.limits, architecture=self.architecture))

    @property
    def emulated(self) -> bool:
        """True for the CPU device, whose times say nothing about any GPU."""
        return self.kind == "cpu"


@dataclass(frozen=True, kw_only=True)
class Kernel:
    """A loaded kernel. Its module stays loaded for as long as ``owner`` is referred to."""

    handle: Any
    owner: Any
    max_threads: int
    parameter_bytes: tuple[int, ...] | None
    static_shared_bytes: int = 0
    registers: int | None = None
    local_bytes: int | None = None


class DeviceFault(Exception):
    """A launch or an allocation failed. After a ``fatal`` one the process cannot use the device."""

    def __init__(self, kind: FaultKind, message: str, fatal: bool = False) -> None:
        super().__init__(kind, message, fatal)
        self.kind = kind
        self.message = message
        self.fatal = fatal


class Device(Protocol):
    """A GPU or the emulator. ``upload`` and ``download`` wait; the rest may only enqueue."""

    info: DeviceInfo

    def allocate(self, nbytes: int) -> int: ...

    def free(self, address: int) -> None: ...

    def upload(self, address: int, array: NDArray[Any]) -> None: ...

    def download(self, address: int, array: NDArray[Any]) -> None: ...

    def copy(self, destination: int, source: int, nbytes: int) -> None: ...

    def wait_for(self, stream: int) -> bool:
        """Wait for a caller's stream. False, at once, if it is being captured into a graph."""

    def load(self, binary: Binary) -> Mapping[str, Kernel]: ...

    def locate(self, kernel: Kernel, symbol: str) -> tuple[int, int]:
        """The address and the bytes of a variable in the kernel's module."""

    def bind(
        self,
        kernel: Kernel,
        step: ResolvedLaunch,
        values: Sequence[np.generic],
        stream: int | None = None,
    ) -> Work:
        """A function that enqueues this launch; on a caller's ``stream``, if one is given."""

    def capture(self, work: Work) -> Work:
        """A function that replays what ``work`` enqueues, as one graph."""

    def mark(self) -> Any:
        """Enqueue a reading of the device's clock."""

    def elapsed_ms(self, start: Any, stop: Any) -> float:
        """The time between two marks that the device has passed."""

    def mailbox(self) -> tuple[int, NDArray[np.uint32]] | None:
        """Two words that the host and a running kernel both see; None if launches run at once."""

    def synchronize(self) -> None: ...


class EncodesTensorMaps(Protocol):
    """A device whose limits have clusters is one of these too."""

    def encode(self, tensor_map: ResolvedTensorMap, address: int) -> np.void:
        """The bytes that a kernel takes for this map of the array at ``address``."""


class Packed:
    """Arguments as every launch interface takes them: an array of pointers to their values."""

    def __init__(
        self, kernel: Kernel, step: ResolvedLaunch, values: Sequence[np.generic], limits: Limits
    ) -> None:
        _check_launch(kernel, step, values, limits)
        self._values = [
            ctypes.create_string_buffer(value.tobytes(), 16 + value.nbytes) for value in values
        ]
        self._pointers = (ctypes.c_void_p * (len(values) + 1))(*map(ctypes.addressof, self._values))
        self.address = ctypes.addressof(self._pointers)


def _check_launch(
    kernel: Kernel, step: ResolvedLaunch, values: Sequence[np.generic], limits: Limits
) -> None:
    """Refuse what only the compiled kernel can show to be wrong, before it is launched."""
    given, wanted = [value.nbytes for value in values], kernel.parameter_bytes
    if wanted is not None and len(given) != len(wanted):
        message = f"{step.kernel} takes {len(wanted)} arguments, but is given {len(given)}"
        raise DeviceFault("launch_error", message)
    for place, (have, want) in enumerate(zip(given, wanted or (), strict=False), start=1):
        if have != want:
            message = f"argument {place} of {step.kernel} has {want} bytes, but is given {have}"
            raise DeviceFault("launch_error", message)
    if limit := step.exceeds(limits):
        raise DeviceFault("does_not_fit", f"{step.kernel} breaks {limit}")
    if (threads := step.block[0] * step.block[1] * step.block[2]) > kernel.max_threads:
        raise DeviceFault(
            "does_not_fit",
            f"{step.kernel} has {threads} threads per block, but its {kernel.registers} registers "
            f"or its launch bounds allow {kernel.max_threads}",
        )
    if (shared := kernel.static_shared_bytes + step.shared_bytes) > limits.max_shared_bytes:
        raise DeviceFault(
            "does_not_fit",
            f"{step.kernel} needs {shared} bytes of shared memory; the device has "
            f"{limits.max_shared_bytes}",
        )
