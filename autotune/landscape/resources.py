"""Each configuration's registers, shared memory and occupancy, in columns beside its time."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from autotune.landscape.centrality import Vector
from autotune.results.table import Results


@dataclass(frozen=True, kw_only=True)
class Resources:
    """Resource use for each row of the results: its most demanding launch's, or NaN.

    ``local_bytes`` is what a thread keeps in memory, spilled or in an array that it indexes.
    """

    registers: Vector
    shared_bytes: Vector
    occupancy: Vector
    local_bytes: Vector


def resources_of(results: Results) -> Resources | None:
    """Collect resource use; None unless a timed configuration has registers, as on a GPU."""

    def column(field: str, worst: Callable[[Iterable[float]], float]) -> Vector:
        values = np.full(len(results), np.nan)
        for row, launches in results.resources.items():
            stored = [getattr(launch, field) for launch in launches]
            if None not in stored and np.isfinite(results.time_ms[row]):
                values[row] = worst(value for value in stored if value is not None)
        return values

    registers = column("registers", max)
    if results.emulated or np.isnan(registers).all():
        return None
    return Resources(
        registers=registers,
        shared_bytes=column("shared_bytes", max),
        occupancy=column("occupancy", min),
        local_bytes=column("local_bytes", max),
    )
