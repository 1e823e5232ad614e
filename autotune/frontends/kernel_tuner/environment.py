"""The device as Kernel Tuner describes one, for a script and for its observers."""

from collections.abc import Sequence
from typing import Any

from autotune.devices.device import DeviceInfo


def environment(
    info: DeviceInfo, iterations: int, compiler_options: Sequence[str] | None
) -> dict[str, Any]:
    limits = info.limits
    return {
        "device_name": info.name,
        "uuid": info.uuid or None,
        "compute_capability": info.architecture.removeprefix("sm_"),
        "driver_version": info.driver,
        "iterations": iterations,
        "compiler_options": compiler_options,
        "device_properties": {
            "WarpSize": limits.warp_size,
            "MaxThreadsPerBlock": limits.max_threads,
            "MaxSharedMemoryPerBlockOptin": limits.max_shared_bytes,
            "MultiProcessorCount": info.multiprocessors,
        },
    }
