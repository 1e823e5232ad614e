"""Reading an ICON grid file, one checked variable at a time."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from autotune import AutotuneError
from autotune.icon import Array

MOST_ENTITIES = 2**27  # R02B10's edges

# What each variable is given for, its slots, and what a table's entries count.
VARIABLES: dict[str, tuple[str, int, str | None]] = {
    "edge_of_cell": ("cells", 3, "edges"),
    "neighbor_cell_index": ("cells", 3, "cells"),
    "vertex_of_cell": ("cells", 3, "vertices"),
    "adjacent_cell_of_edge": ("edges", 2, "cells"),
    "edge_vertices": ("edges", 2, "vertices"),
    "orientation_of_normal": ("cells", 3, None),
    "cell_area": ("cells", 0, None),
    "edge_length": ("edges", 0, None),
    "dual_edge_length": ("edges", 0, None),
}
_MOST_NEIGHBOURS = 6
_MEASURES = {"cells": "cell_area", "edges": "edge_length"}
_NOT_A_GRID = "Give an ICON grid file, not a model's output or its external parameters."


def counts(file: Path, variables: tuple[str, ...], entities: tuple[str, ...]) -> dict[str, int]:
    """How many of these entities a file has. It must hold all of ``variables``."""
    with _opened(file) as data:
        for name in variables:
            _variable(data, file, name)
        return {entity: _count(data, file, entity) for entity in entities}


def read(file: Path, name: str) -> Array:
    """A variable, shaped (slots, entities). A table counts from 0, with -1 for a missing entry."""
    entity, slots, target = VARIABLES[name]
    with _opened(file) as data:
        variable, count = _variable(data, file, name), _count(data, file, entity)
        shape = (slots, count) if slots else (count,)
        if variable.shape not in (shape, shape[::-1]):
            raise AutotuneError(f"'{name}' in {file} has the shape {variable.shape}, not {shape}.")
        values: Array = np.nan_to_num(np.ma.filled(variable[...], 0), posinf=0, neginf=0)
        values = values if variable.shape == shape else values.T
        most = _count(data, file, target) if target else None
    if most is None:
        if not slots and not np.any(values > 0):
            raise AutotuneError(f"'{name}' in {file} has no positive values.")
        return values.astype(np.float64)
    if values.max() > most or np.any(values % 1):
        raise AutotuneError(
            f"'{name}' in {file} must count {target} from 1 to {most:,}, "
            f"but holds {values.flat[np.argmax((values > most) | (values % 1 != 0))]}."
        )
    if values.max() < 1:
        raise AutotuneError(f"'{name}' in {file} has only missing entries.")
    # Counted from 0, the last entity never occurs, and the first looks like a few missing entries.
    if values.max() == most - 1 and 0 < np.count_nonzero(values == 0) <= _MOST_NEIGHBOURS:
        raise AutotuneError(
            f"'{name}' in {file} seems to count {target} from 0.", "Add 1: ICON's count from 1."
        )
    table: Array = np.maximum(values, 0).astype(np.int64) - 1
    return table


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        with warnings.catch_warnings(action="ignore"):
            import netCDF4
    except ImportError:
        raise AutotuneError(
            "Reading a grid file needs the package netCDF4.",
            "Install the extra 'grid': pip install '.[grid]' in a checkout.",
        ) from None
    try:
        # An absolute path is never taken for a URL.
        with netCDF4.Dataset(file.resolve()) as data:
            # The classic format reads what is cut off as zeros, which are missing neighbours.
            if data.disk_format == "NETCDF3" and _stored_bytes(data) > file.stat().st_size:
                raise RuntimeError("it is cut short")
            yield data
    except (OSError, RuntimeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise AutotuneError(
            f"{file} cannot be read as NetCDF: {reason}.",
            "Unpack it if it is compressed, and check that it is whole.",
        ) from None


def _stored_bytes(data: Any) -> int:
    return sum(int(each.size) * each.dtype.itemsize for each in data.variables.values())


def _variable(data: Any, file: Path, name: str) -> Any:
    if name not in data.variables:
        raise AutotuneError(f"{file} has no variable '{name}'.", _NOT_A_GRID)
    variable = data.variables[name]
    if not variable.shape or np.dtype(variable.dtype).kind not in "iuf":
        raise AutotuneError(f"'{name}' in {file} is not an array of numbers.", _NOT_A_GRID)
    return variable


def _count(data: Any, file: Path, entity: str) -> int:
    if entity in _MEASURES:
        count = _variable(data, file, _MEASURES[entity]).shape[-1]
    elif "vertex" in data.dimensions:
        count = len(data.dimensions["vertex"])
    elif "dual_area" in data.variables:
        count = _variable(data, file, "dual_area").shape[-1]
    else:
        raise AutotuneError(f"{file} has no dimension 'vertex'.", _NOT_A_GRID)
    if not 0 < count <= MOST_ENTITIES:
        raise AutotuneError(f"{file} has {count:,} {entity}; the limit is 1 to {MOST_ENTITIES:,}.")
    return int(count)
