"""A space's place in its device's roofline: FLOP per second against FLOP per byte."""

from dataclasses import dataclass

import numpy as np

from autotune.landscape.centrality import Vector
from autotune.results.bounds import floors_of
from autotune.results.table import Results


@dataclass(frozen=True, kw_only=True)
class Roof:
    """A space's roofline. All configurations share the problem's ``flops_per_byte``.

    ``achieved_gflop_per_s`` has a value for each row, NaN for a failure. ``launch_gflop_per_s`` is
    the rate if the work took as long as an empty kernel. ``cached_gb_per_s`` is there where a warm
    sweep's data came faster than memory can bring it.
    """

    flops_per_byte: float
    gflop_per_s: float
    matrix_units: bool = False
    copy_gb_per_s: float
    cached_gb_per_s: float | None
    launch_gflop_per_s: float | None
    achieved_gflop_per_s: Vector

    @property
    def ridge_flops_per_byte(self) -> float:
        return self.gflop_per_s / self.copy_gb_per_s


def roof_of(results: Results) -> Roof | None:
    """A file's roofline; None unless it has both counts, both rates and a time."""
    floors = floors_of(results)
    if not (floors and floors.bytes_moved and floors.flops and floors.copy_gb_per_s):
        return None
    if floors.ceilings is None or np.isnan(results.time_ms).all():
        return None
    launch_ms, memory_ms = floors.ceilings.launch_ms, floors.memory_ms
    fastest = floors.bytes_moved / memory_ms / 1e6 if memory_ms else 0
    return Roof(
        flops_per_byte=floors.flops / floors.bytes_moved,
        gflop_per_s=floors.ceilings.gflop_per_s,
        matrix_units=bool(floors.ceilings.matrix_units),
        copy_gb_per_s=floors.copy_gb_per_s,
        cached_gb_per_s=fastest if fastest > 1.01 * floors.copy_gb_per_s else None,
        launch_gflop_per_s=floors.flops / launch_ms / 1e6 if launch_ms else None,
        achieved_gflop_per_s=floors.flops / results.settled_time_ms / 1e6,
    )
