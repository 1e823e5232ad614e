"""Calls into HIP's runtime through hip-python 6.3, 7 or 10, each with its status checked."""

import ctypes
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from hip import hip as api

from autotune.devices.device import DeviceFault, DeviceInfo
from autotune.problem.case import Limits

_NO_DEVICE = "hipErrorNoDevice"
_NO_ROOM = ("hipErrorOutOfMemory", "hipErrorLaunchOutOfResources")
_UUID_BYTES = 16
_MIB = 2**20
# HIP 6.4.43484, of ROCm 6.4.2. Before it, hipGraphLaunch ends with a barrier on a host callback.
_GRAPHS_STAY_ON_DEVICE = 60_443_484


def call(function: str, *arguments: object) -> Any:
    """Call a HIP function, check its status, and return None, one value or a list of them."""
    try:
        status, *values = getattr(api, function)(*arguments)
    except (RuntimeError, ValueError) as error:
        # The library or the symbol is missing, or the status is newer than the bindings.
        raise DeviceFault("launch_error", f"{function}: {error}", fatal=True) from None
    if status == api.hipError_t.hipSuccess:
        return values if len(values) > 1 else next(iter(values), None)
    message = f"{function} gave {status.name}"
    # By value: some statuses have two names, and the bindings pick one.
    if any(status == getattr(api.hipError_t, name) for name in _NO_ROOM):
        raise DeviceFault("does_not_fit", message)
    bad_address = status == api.hipError_t.hipErrorIllegalAddress
    raise DeviceFault("illegal_address" if bad_address else "launch_error", message, fatal=True)


def device_count() -> int:
    try:
        return int(call("hipGetDeviceCount"))
    except DeviceFault as fault:
        if fault.message.endswith(_NO_DEVICE):
            return 0
        raise


def current_device() -> int:
    return int(call("hipGetDevice"))


@contextmanager
def on_device(index: int) -> Iterator[None]:
    """Make a GPU this thread's current one, and afterwards the one that was."""
    if (before := current_device()) == index:
        yield
        return
    call("hipSetDevice", index)
    try:
        yield
    finally:
        call("hipSetDevice", before)


def describe(index: int) -> DeviceInfo:
    properties = _properties(index)
    target = _text(properties.gcnArchName)
    architecture = target.partition(":")[0]
    with on_device(index):
        free_bytes, memory_bytes = call("hipMemGetInfo")
    return DeviceInfo(
        spec=f"hip:{index}",
        kind="hip",
        name=_model(_text(properties.name), architecture, properties.multiProcessorCount),
        vendor="AMD",
        architecture=architecture,
        target=target,
        uuid=_uuid(properties),
        driver=_driver_version(),
        limits=Limits(
            warp_size=properties.warpSize,
            max_threads=properties.maxThreadsPerBlock,
            max_shared_bytes=properties.sharedMemPerBlock,
            max_block=_dim3(properties.maxThreadsDim),
            max_grid=_dim3(properties.maxGridSize),
        ),
        multiprocessors=properties.multiProcessorCount,
        l2_bytes=max(properties.l2CacheSize, _infinity_cache_bytes(architecture)),
        memory_bytes=memory_bytes,
        free_bytes=free_bytes,
        # The name counts too, lest a runtime not mark this APU.
        integrated=bool(properties.integrated) or "MI300A" in _text(properties.name),
        pci_address=(
            f"{properties.pciDomainID:04x}:{properties.pciBusID:02x}:{properties.pciDeviceID:02x}"
        ),
        graphs_wait_for_host=call("hipRuntimeGetVersion") < _GRAPHS_STAY_ON_DEVICE,
    )


def _properties(index: int) -> Any:
    """A GPU's properties. hip-python 10 returns the structure; earlier ones fill it in."""
    try:
        return call("hipGetDeviceProperties", index)
    except TypeError:
        properties = api.hipDeviceProp_t()
        call("hipGetDeviceProperties", properties, index)
        return properties


def _model(name: str, architecture: str, compute_units: int) -> str:
    """The GPU's name. It keys results, so it must tell models, and partitions of one, apart.

    Where libdrm does not know a card, HIP gives no name, or the same one for every model.
    """
    known = name not in ("", "AMD Radeon Graphics")
    return f"{name if known else f'AMD {architecture}'} ({compute_units} CUs)"


def _infinity_cache_bytes(architecture: str) -> int:
    """The largest last-level cache in a family, which cold timing must flush.

    HIP cannot tell it: for an MI300 it reports the 4 MiB of L2 that one of the dies has.
    """
    if architecture.startswith("gfx90"):
        return 0
    return (128 if architecture.startswith(("gfx10", "gfx11", "gfx120")) else 256) * _MIB


def _uuid(properties: Any) -> str:
    """The GPU's UUID as rocminfo shows it. Its bytes are hexadecimal digits, with no final zero."""
    digits = ctypes.string_at(int(properties.uuid), _UUID_BYTES).rstrip(b"\0")
    return f"GPU-{digits.decode() if digits.isalnum() else digits.hex()}" if digits else ""


def _driver_version() -> str:
    """The driver's version. The kernel's own amdgpu has none; one that AMD packaged does."""
    version = call("hipRuntimeGetVersion")
    runtime = f"HIP {version // 10**7}.{version // 10**5 % 100}.{version % 10**5}"
    with suppress(OSError):
        return f"amdgpu {Path('/sys/module/amdgpu/version').read_text().strip()} ({runtime})"
    return runtime


def _text(value: bytes | str) -> str:
    text = value.decode(errors="replace") if isinstance(value, bytes) else value
    return text.partition("\0")[0].strip()


def _dim3(extents: Iterable[int]) -> tuple[int, int, int]:
    x, y, z = extents
    return x, y, z
