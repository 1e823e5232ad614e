"""Binding the arguments of launches to values and addresses, for sweeps and for calls alike."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, cast

import numpy as np
from numpy.typing import NDArray

from autotune.compile.compiler import Binary
from autotune.devices.device import Device, DeviceFault, EncodesTensorMaps, Kernel, Work
from autotune.problem.launch import Passed, ResolvedLaunch
from autotune.problem.tensor_map import ResolvedTensorMap


def bind(
    device: Device,
    kernels: Mapping[str, Kernel],
    launches: Iterable[ResolvedLaunch],
    values: Mapping[str, int | np.generic],
    stream: int | None = None,
) -> list[Work]:
    """For each launch, a function that enqueues it.

    ``values`` has what the launches give by name: an array's address, or a NumPy scalar.
    """

    def value_of(argument: Passed) -> np.generic:
        if isinstance(argument, ResolvedTensorMap):
            return cast("EncodesTensorMaps", device).encode(argument, int(values[argument.array]))
        value = values[argument] if isinstance(argument, str) else argument
        return value if isinstance(value, np.generic) else np.uint64(value)

    def bound(launch: ResolvedLaunch) -> Work:
        if limit := launch.exceeds(device.info.limits):
            raise DeviceFault("does_not_fit", f"{launch.kernel} breaks {limit}")
        fitted = replace(launch, grid=launch.grid_on(device.info.multiprocessors))
        return device.bind(
            kernels[launch.kernel], fitted, [*map(value_of, launch.arguments)], stream
        )

    return [*map(bound, launches)]


def fill_variables(
    device: Device,
    binary: Binary,
    kernels: Mapping[str, Kernel],
    contents: Mapping[str, NDArray[Any]],
) -> None:
    """Upload the ``__constant__`` and ``__device__`` variables of a loaded binary."""
    for name, symbol in binary.variables.items():
        address, nbytes = device.locate(next(iter(kernels.values())), symbol)
        if contents[name].nbytes > nbytes:
            message = f"{name} has {nbytes:,} bytes, but is given {contents[name].nbytes:,}"
            raise DeviceFault("launch_error", message)
        device.upload(address, contents[name])
