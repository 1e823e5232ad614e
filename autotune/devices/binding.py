"""Binding the arguments of launches to values and addresses, for sweeps and for calls alike."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.compile.compiler import Binary
from autotune.devices.device import Device, DeviceFault, Kernel, Work
from autotune.problem.launch import ResolvedLaunch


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

    def value_of(argument: str | np.generic) -> np.generic:
        value = values[argument] if isinstance(argument, str) else argument
        return value if isinstance(value, np.generic) else np.uint64(value)

    return [
        device.bind(kernels[launch.kernel], launch, [*map(value_of, launch.arguments)], stream)
        for launch in launches
    ]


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
