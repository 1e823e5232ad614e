"""Refusing a size that cannot fit, before any memory is taken for it."""

from autotune.devices import host
from autotune.devices.device import DeviceInfo
from autotune.errors import AutotuneError
from autotune.measure.timing import FLUSH_FACTOR
from autotune.problem.arrays import footprint
from autotune.problem.config import Config, describe
from autotune.problem.planner import Planner

# The driver holds the arrays, and making them takes about half as much again.
_HOST_COPIES = 1.5


def check_capacity(planner: Planner, device: DeviceInfo, default: Config | None = None) -> None:
    """``default``, once it is known, adds that configuration's scratch."""
    arrays_bytes, device_bytes = footprint(planner)
    device_bytes += FLUSH_FACTOR * device.l2_bytes
    device_bytes += sum(planner.scratch_bytes(default).values()) if default else 0
    host_bytes = int(_HOST_COPIES * arrays_bytes)
    if device.emulated or device.integrated:  # Both take from one pool.
        host_bytes = device_bytes = host_bytes + device_bytes
    demands = [("the host", host_bytes, host.memory_bytes()[1])]
    if not device.emulated:
        demands.insert(0, (device.name, device_bytes, device.free_bytes))
    for where, needed, free in demands:
        if needed > free:
            raise AutotuneError(
                f"{planner.problem.name} at {describe(planner.case.size)} needs "
                f"{needed / 1e9:,.1f} GB of memory, with its reference; "
                f"{where} has {free / 1e9:,.1f} GB free.",
                "Choose a smaller --size.",
            )
