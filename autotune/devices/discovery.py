"""From what --device says to an open device. This starts the GPU driver in this process."""

import ctypes
import os
import re
from pathlib import Path

from autotune.compile import hiprtc
from autotune.compile.nvrtc import INSTALL_HINT
from autotune.devices.cpu import CpuDevice, describe_cpu
from autotune.devices.device import Device, DeviceFault, DeviceInfo
from autotune.errors import AutotuneError

AMD_DRIVER = Path("/dev/kfd")

_CUDA_NO_DEVICE = 100
_USE_THE_CPU = "To check a kernel without a GPU, pass --device cpu."


def check_spec(spec: str) -> None:
    if not re.fullmatch(r"auto|(cuda|hip)(:\d{1,4})?|cpu(:32|:64)?", spec):
        raise AutotuneError(
            f"Unknown device {spec!r}.",
            "Choose auto, cuda[:N], hip[:N], cpu, or cpu:64 for a warp of 64.",
        )


def kind_of(spec: str) -> str:
    """The kind of device that a spec names: cuda, hip or cpu. No device is opened."""
    check_spec(spec)
    if spec == "auto":
        return "cuda" if _nvidia_gpus() else "hip" if _amd_gpus() else "cpu"
    return spec.partition(":")[0]


def open_device(spec: str) -> Device:
    kind, number = kind_of(spec), spec.partition(":")[2]
    if kind == "cpu":
        return CpuDevice(int(number or 32))
    if kind == "hip":
        return _open_hip(int(number or 0))
    return _open_cuda(int(number or 0))


def describe_devices() -> tuple[list[DeviceInfo], list[str]]:
    """The usable devices, and why any other GPU is not."""
    usable, reasons, specs = [], [], []
    for kind, count in (("cuda", _nvidia_gpus), ("hip", _amd_gpus)):
        try:
            specs += [f"{kind}:{index}" for index in range(count())]
        except AutotuneError as error:
            reasons.append(str(error))
    for spec in specs:
        try:
            usable.append(open_device(spec).info)
        except AutotuneError as error:
            reasons.append(str(error))
    return [*usable, describe_cpu(32), describe_cpu(64)], list(dict.fromkeys(reasons))


def _open_cuda(index: int) -> Device:
    found = _nvidia_gpus()
    if index >= found:
        raise AutotuneError(
            f"There is no cuda:{index}: this process sees {found or 'no'} NVIDIA GPU(s).",
            f"Check nvidia-smi and CUDA_VISIBLE_DEVICES. {_USE_THE_CPU}",
        )
    try:
        from autotune.devices.cuda import CudaDevice
    except ImportError as error:
        cause = " ".join(str(error).split())[:300]
        raise AutotuneError(
            f"An NVIDIA GPU is present, but its Python packages do not load: {cause}", INSTALL_HINT
        ) from None
    try:
        return CudaDevice(index)
    except DeviceFault as fault:
        raise AutotuneError(f"Cannot open cuda:{index}: {fault.message}", INSTALL_HINT) from None


def _nvidia_gpus() -> int:
    """Count NVIDIA GPUs through the driver itself, so that they are found without CuPy."""
    try:
        library = ctypes.CDLL("libcuda.so.1")
    except OSError as error:
        trouble = str(error)
    else:
        found = ctypes.c_int(0)
        status = library.cuInit(0) or library.cuDeviceGetCount(ctypes.byref(found))
        if status in (0, _CUDA_NO_DEVICE):
            return found.value
        trouble = f"cuInit gave error {status}"
    if Path("/dev/nvidiactl").exists():
        raise AutotuneError(
            f"An NVIDIA GPU is present, but its driver does not work: {trouble}.",
            f"Check nvidia-smi and LD_LIBRARY_PATH. {_USE_THE_CPU}",
        )
    return 0


def _open_hip(index: int) -> Device:
    found = _amd_gpus()
    if index >= found:
        raise AutotuneError(
            f"There is no hip:{index}: this process sees {found or 'no'} AMD GPU(s).",
            f"Check rocminfo, ROCR_VISIBLE_DEVICES and HIP_VISIBLE_DEVICES. {_USE_THE_CPU}",
        )
    from autotune.devices.hip import HipDevice

    try:
        return HipDevice(index)
    except DeviceFault as fault:
        raise AutotuneError(
            f"Cannot open hip:{index}: {fault.message}.",
            "Check rocminfo, and that hip-python is of the same release as ROCm.",
        ) from None


def _amd_gpus() -> int:
    """Count AMD GPUs. The driver's file shows one even where ROCm or hip-python is missing."""
    if not AMD_DRIVER.exists():
        return 0
    if not os.access(AMD_DRIVER, os.R_OK | os.W_OK):
        raise AutotuneError(
            f"An AMD GPU is present, but this user may not open {AMD_DRIVER}.",
            f"Join the group that owns it, usually render or video. {_USE_THE_CPU}",
        )
    try:
        from autotune.devices.hip_runtime import device_count

        return device_count()
    except ImportError as error:
        cause = f"hip-python does not load: {error}"
    except DeviceFault as fault:
        cause = f"HIP's runtime does not work: {fault.message}"
    raise AutotuneError(
        f"An AMD GPU is present, but {cause}.", f"{hiprtc.INSTALL_HINT} {_USE_THE_CPU}"
    )
