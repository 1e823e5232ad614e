"""Options for GT4Py's DaCe backend, each only where it means there what was measured here.

DaCe gives a thread one point of a field, with x across columns and y down levels; or, in a scan,
one whole column. A block, an unrolling or a register limit says nothing of DaCe's kernel if it
was tuned for another division of the work.
"""

import math
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import partial
from operator import attrgetter
from typing import Any

from autotune.deploy.choice import NothingFits
from autotune.deploy.export.table import Row
from autotune.deploy.index import LEVELS, Query, ResultIndex
from autotune.deploy.selection import Chooser
from autotune.deploy.targets import TargetDevice
from autotune.errors import AutotuneError
from autotune.problem.config import Config, Value

_support = attrgetter("match", "stale", "carried")
_BLOCK = ("block_size_x", "block_size_y", "block_size_z")
# The parameters that divide the work, each with the values at which that is DaCe's division.
_AS_DACE: dict[str, tuple[Value, ...]] = {
    "algorithm": ("serial", "thomas"),
    "threads_per_column": (1,),
    "levels_per_thread": (1,),
    "rows_per_thread": (1,),
    "items_per_thread": (1,),
    "vector_width": (1,),
    "tile_size_x": (1,),
    "tile_size_y": (1,),
    "thread_mapping": ("columns",),
    "levels_first": (0,),
    "resident_threads": (0,),
    "resident_blocks": (0,),
}


@dataclass(frozen=True)
class _Map:
    """A launch as DaCe has it: a map of one dimension, as a scan is, or of two."""

    block: list[int]
    dimensions: int


def entry_of(index: ResultIndex, target: TargetDevice, row: Row) -> dict[str, Any]:
    """The options of the best measured configuration that divides its work as DaCe does.

    There are none unless that is as well supported as the winner.
    """
    choice = row.choice
    map_of = partial(_map_of, index, target, row.query)
    options: dict[str, Any] = {}
    conveyed: set[str] = set()
    if choice.match != "default" and row.query.layout != "level":
        with suppress(NothingFits):
            found = Chooser(index, same_bits=False).choose(
                [target], [row.query], only=lambda config: bool(map_of(config))
            )
            if _support(found) == _support(choice):
                choice = found
                if shape := map_of(found.config):
                    options, conveyed = _options(found.config, shape, target.vendor)
    return {
        **asdict(row.query),
        "match": choice.match,
        "stale": choice.stale,
        "checked_against": choice.checked_against,
        "optimization_args": options,
        "unmapped": {name: value for name, value in choice.config.items() if name not in conveyed},
    }


def _map_of(index: ResultIndex, target: TargetDevice, query: Query, config: Config) -> _Map | None:
    """A configuration's launch as a DaCe map; None unless it is known to divide work alike."""
    lower = {name.lower(): value for name, value in config.items()}
    if any(lower[name] not in values for name, values in _AS_DACE.items() if name in lower):
        return None
    if not index.problem:
        block = [n for name in _BLOCK if isinstance(n := lower.get(name, 1), int) and n > 0]
        if _BLOCK[0] not in lower or block[2:] != [1]:
            return None
        return _Map(block, 2 if _BLOCK[1] in lower else 1)
    try:
        steps = index.planner(query, target.limits[0]).steps(config)
    except AutotuneError:  # It was stored for another case, and this one does not take it.
        return None
    block, size = list(steps[0].block), query.size
    if any(s.block != steps[0].block or s.shared_bytes or s.grid[2] * block[2] > 1 for s in steps):
        return None
    if any(step.grid[1] * block[1] > 1 for step in steps):
        return _Map(block, 2)
    # A row of threads that is longer than a level runs over the points, and not the columns.
    columns = max((n for name, n in size.items() if name != LEVELS), default=math.inf)
    if LEVELS in size and any((step.grid[0] - 1) * block[0] >= 2 * columns for step in steps):
        return None
    return _Map(block, 1)


def _options(config: Config, shape: _Map, vendor: str) -> tuple[dict[str, Any], set[str]]:
    """The options, and the parameters that they convey. What is off is left to the model."""
    block_option = "gpu_block_size_1d" if shape.dimensions == 1 else "gpu_block_size"
    options: dict[str, Any] = {block_option: shape.block}
    conveyed = {name for name in config if name.lower() in (*_BLOCK, *_AS_DACE)}
    registers, unroll = config.get("compiler_max_registers"), config.get("unroll_levels")
    # DaCe writes this limit as __maxnreg__, which HIP refuses.
    if vendor == "NVIDIA" and isinstance(registers, int) and registers > 0:
        options["gpu_maxnreg"] = registers
        conveyed.add("compiler_max_registers")
    if shape.dimensions == 1 and isinstance(unroll, int) and unroll > 1:
        options |= {"scan_loop_unrolling": True, "scan_loop_unrolling_factor": unroll}
        conveyed.add("unroll_levels")
    return options, conveyed
