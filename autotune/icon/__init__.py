"""What the problems in ICON's layout share: padded rows, index ranges and the usual grids."""

import math
import os
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from autotune import Call, Case, Dimension, Form, Scalar, Signature

Array = NDArray[Any]
Arrays = Mapping[str, Array]
Config = Mapping[str, Any]
T = TypeVar("T")

RD, CPD, GRAVITY, P0 = 287.04, 1004.64, 9.80665, 1e5
CVD = CPD - RD

GRIDS = {
    **{
        f"R02B{n:02}": {"cells": 80 * 4**n, "edges": 120 * 4**n, "vertices": 40 * 4**n + 2}
        for n in range(4, 10)
    },
    "MeteoSwiss": {"cells": 44_528, "edges": 67_096, "vertices": 22_569},
}
GRID_COLUMNS = {name: {"columns": grid["cells"]} for name, grid in GRIDS.items()}

MOST_COLUMNS = 2**31 - 2**16  # so that the last block's indices fit an int
PADDING = {"padding": Dimension(0, minimum=0)}
# 0 is for no blocks. Blocks are dense, and so cannot have padding.
NPROMA = {"nproma": Dimension(0, minimum=0, maximum=f"0 if padding else {MOST_COLUMNS}")}
DISTINCT_COLUMNS = 4099  # a prime, so that no block lines up with the repetition
BLOCK = ("block_size_x", "block_size_y")
THREADS = "block_size_x * block_size_y"
_BLOCK = 512  # threads; a larger block leaves each too few registers for its run
GT4PY_BLOCK = {"block_size_x": 32, "block_size_y": 8}

# Parts of formulas: the lengths of the two ranges, and the values in a cache line.
HORIZONTAL = "(horizontal_end - horizontal_start)"
VERTICAL = "(vertical_end - vertical_start)"
LINE = "(128 // itemsize)"


def index_range(axis: str, extent: str, end: str | None = None) -> dict[str, Dimension]:
    """The sizes AXIS_start and AXIS_end. By default they take in the whole extent."""
    return {
        f"{axis}_start": Dimension(0, minimum=0, maximum=f"{extent} - 1"),
        f"{axis}_end": Dimension(end or extent, minimum=f"{axis}_start + 1", maximum=extent),
    }


def span(case: Case, axis: str) -> slice:
    return slice(case.size[f"{axis}_start"], case.size[f"{axis}_end"])


def length(case: Case, axis: str) -> int:
    return case.size[f"{axis}_end"] - case.size[f"{axis}_start"]


def points(case: Case) -> int:
    return length(case, "horizontal") * length(case, "vertical")


def range_arguments(*axes: str) -> dict[str, Scalar]:
    names = [f"{axis}_{end}" for axis in axes for end in ("start", "end")]
    return {name: Scalar(name, np.int32) for name in names}


def called_size(call: Call, size: dict[str, int], **extents: int) -> dict[str, int] | None:
    """``size`` with the ranges that a call gives on these axes. None if one is empty."""
    empty = False
    for axis, extent in extents.items():
        start = size[f"{axis}_start"] = call.option(f"{axis}_start", 0, 0, extent)
        end = size[f"{axis}_end"] = call.option(f"{axis}_end", extent, start, extent)
        empty |= start == end
    return None if empty else size


def rows(count: int, columns: int, stride: str = "pitch") -> Form:
    return Form((count, columns), (stride, 1))


def pitch(extent: str = "columns") -> str:
    """The formula of a row's length: padded to a cache line, and then by the size's ``padding``."""
    return f"(ceil({extent} / {LINE}) * {LINE} + padding)"


def pitch_argument(extent: str = "columns") -> Scalar:
    """Sweeps pad their rows, and a model's are dense unless it says otherwise."""
    return Scalar(pitch(extent), np.int64, dense=f"{extent} + padding")


BLOCKS = "(ceil(columns / nproma) if nproma else 1)"
BLOCK_PITCH = f"(nproma or {pitch()})"
BLOCK_PITCH_ARGUMENT = Scalar(
    BLOCK_PITCH, np.int64, dense="nproma or columns + padding", most="nproma or 2**62"
)


def tiles(overlapping: str) -> str:
    """The grid for kernels/column_tile.cuh, whose tiles may overlap where that formula holds."""
    overlap = "(32 // itemsize - 1)"
    return (
        f"ceil(({HORIZONTAL} + {overlap}) / (block_size_x - {overlap}))"
        f" if {overlapping} and pitch * itemsize % 32 and block_size_x >= {LINE}"
        " else ceil(horizontal_end / block_size_x) - horizontal_start // block_size_x"
    )


def in_blocks(rows: str | None = None) -> tuple[str, ...]:
    """The shape of an array that ``nproma`` may split into blocks. A surface field has no rows."""
    return (f"{BLOCKS} * ({rows})", BLOCK_PITCH) if rows else (f"{BLOCKS} * {BLOCK_PITCH}",)


def called_in_blocks(
    call: Call, name: str, rows: Callable[[int], Mapping[str, int | None]]
) -> Signature:
    """The signature of a kernel over whole columns, as the array ``name`` has them.

    That is of (levels, columns) or (blocks, levels, nproma). Given the levels, ``rows`` says how
    many each array has; None is for a surface field.
    """
    blocked = len(call.shapes.get(name, ())) == 3
    *blocks, levels, width = call.shape(name, *["blocks"] * blocked, "levels", "columns")
    size = {"columns": math.prod(blocks) * width, "levels": levels, "nproma": width * blocked}
    forms = {
        array: Form((*blocks, width))
        if count is None
        else Form((*blocks, count, width), None if blocked else ("pitch", 1))
        for array, count in rows(levels).items()
    }
    return Signature(called_size(call, size, horizontal=size["columns"]), forms)


def single_arrays(case: Case) -> dict[str, str | int]:
    """The macro that tells kernels/mixed.cuh of the case's precision."""
    return {"SINGLE_ARRAYS": "|".join(case.single) or 0}


def adapter(
    parameters: Callable[[Case], Mapping[str, list[Any]]],
    lighter: Config,
    longest_run: str = "levels",
) -> Callable[[Case, Config, Mapping[str, int]], list[Config]]:
    """The ``adapt`` of a problem whose threads share a column.

    It keeps each thread's run of levels, which decides its registers, up to the formula
    ``longest_run``. It also keeps the threads per block, and with the column fastest the block's
    width. The ``lighter`` values ask less of a block that has changed, or that does not fit.
    """

    def adapt(case: Case, config: Config, measured: Mapping[str, int]) -> list[Config]:
        levels, threads = case.size["levels"], config["threads_per_column"]
        run = min(math.ceil(measured["levels"] / threads), case.evaluate(longest_run))
        width, level_fastest = config["block_size_x"], case.layout == "level"
        block = width * threads if level_fastest else min(_BLOCK, width * measured["levels"] / run)

        def unlikeness(shape: tuple[int, ...]) -> float:
            columns, count = shape
            own_run, size = math.ceil(levels / count), abs(math.log(columns * count / block))
            cost = abs(math.log(own_run / run)) + math.log(count * own_run / levels)
            if level_fastest:
                return cost + size / 2
            narrower = max(0, math.log2(width / columns))
            return cost + size / 4 + narrower**2 / 3 + (columns * count > _BLOCK)

        if threads == 1:
            return [config]
        same = [{}, lighter] if levels == measured["levels"] else []
        names = ("block_size_x", "threads_per_column")
        shapes = sorted(product(*map(parameters(case).__getitem__, names)), key=unlikeness)
        return same + [
            {**dict(zip(names, shape, strict=True)), **more}
            for shape in shapes
            for more in (({}, lighter) if level_fastest else (lighter, {}))
        ]

    return adapt


def in_threads(function: Callable[[Any], T], items: Iterable[Any]) -> list[T]:
    """``map`` on a few threads. NumPy frees the interpreter's lock while it works on arrays."""
    with ThreadPoolExecutor(min(8, os.cpu_count() or 1)) as threads:
        return list(threads.map(function, items))


def spread(case: Case, values: Array, extent: str = "columns") -> Array:
    """Rows of ``values``, repeated to fill the extent. The padding holds NaN."""
    count, period = case.size[extent], values.shape[-1]
    field = np.empty((*values.shape[:-1], _width(case, extent)), case.dtype)
    for first in range(0, count, period):
        field[..., first : min(first + period, count)] = values[..., : count - first]
    field[..., count:] = np.nan
    return _blocked(case, field)


def _width(case: Case, extent: str) -> int:
    """A row's length, over all blocks."""
    return int(case.evaluate(in_blocks()[0] if case.size.get("nproma") else pitch(extent)))


def _blocked(case: Case, field: Array) -> Array:
    if not (nproma := case.size.get("nproma")) or field.ndim == 1:
        return field
    return field.reshape(len(field), -1, nproma).swapaxes(0, 1).reshape(-1, nproma)


def unblocked(case: Case, fields: Arrays) -> Arrays:
    """Arrays of ``in_blocks`` as (rows, columns), for a reference."""
    if not (nproma := case.size["nproma"]):
        return fields
    blocks = case.evaluate(BLOCKS)
    return {
        name: np.hstack([*field.reshape(blocks, -1, nproma)]) if field.ndim == 2 else field
        for name, field in fields.items()
    }


def uniform(
    case: Case, rng: np.random.Generator, low: float, high: float, *shape: int, of: str = "columns"
) -> Array:
    return spread(case, rng.uniform(low, high, (*shape, DISTINCT_COLUMNS)), of)


def in_pieces(
    case: Case,
    shapes: Mapping[str, tuple[int, ...]],
    compute: Callable[[slice], Arrays],
    levels: slice = slice(None),
    extent: str = "columns",
) -> dict[str, Array]:
    """A reference, from ``compute`` on a few thousand columns of the range at a time.

    ``shapes`` leave out the last axis. All that lies outside the range is masked.
    """
    start, end = case.size["horizontal_start"], case.size["horizontal_end"]
    whole = {name: (*shape, _width(case, extent)) for name, shape in shapes.items()}
    values = {name: np.zeros(shape, case.dtype) for name, shape in whole.items()}
    untouched = {name: np.ones(shape, bool) for name, shape in whole.items()}

    def fill(first: int) -> None:
        piece = slice(first, min(first + 2048, end))
        for name, answer in compute(piece).items():
            where = (levels, piece) if shapes[name] else (piece,)
            values[name][where], untouched[name][where] = answer, False

    in_threads(fill, range(start, end, 2048))
    return {
        name: _blocked(case, np.ma.masked_array(values[name], untouched[name])) for name in shapes
    }


def piece_of(fields: Arrays, piece: slice, *names: str) -> list[Array]:
    return [fields[name][..., piece].astype(np.float64) for name in names]


def growth(case: Case) -> float:
    """How many times more rounding error a weakly dominant system gathers than a strong one."""
    return max(1.0, float(case.size["levels"] ** 1.5) / 16)


def epsilons(case: Case, count: float, output: str = "") -> float:
    """With one more of float32's, if a mixed precision rounds this output to it."""
    rounded = np.finfo(np.float32).eps if output in case.single else 0
    return float(count * np.finfo(case.dtype).eps) + float(rounded)
