"""Running the tuner's own kernels in the place of ICON4Py's two implicit solvers."""

import math
import os
import sys
from collections.abc import Mapping
from functools import cache
from typing import Any

from .builds import wrong_version
from .selection import ENABLED, _current_gpu, _tell

# By program: its source, its kernel's parameters, and its builds by GPU, levels and precision.
SOLVERS: dict[str, dict[str, Any]] = {}
# The release whose equations they have. Set it to yours if you know that those are the same.
ICON4PY = "0.4.1"

# Arrays that are not touched without their switch, and for which a model may pass a dummy.
_SWITCHED = {"_iau_increment": "is_iau_active", "dynamical_vertical_": "lprep_adv"}
_LARGEST_STATIC_BYTES = 48 * 1024


class _UnfitError(Exception):
    """Why a call is left to GT4Py."""


def _address(array: Any) -> int:
    return int(array.data.ptr)


def _installed() -> str:
    return str(
        getattr(sys.modules.get("icon4py.model.atmosphere.dycore"), "__version__", "unknown")
    )


@cache
def _gpu_of(device: int) -> str:
    return _current_gpu()


@cache
def _functions(program: str, key: tuple[str, int, str], device: int) -> list[Any]:
    import cupy

    build = SOLVERS[program]["builds"][key]
    names = [launch["kernel"] for launch in build["launches"]]
    code = build["macros"] + SOLVERS[program]["source"]
    module = cupy.RawModule(code=code, options=("--std=c++17",), name_expressions=names)
    functions = [*map(module.get_function, names)]
    for function, launch in zip(functions, build["launches"], strict=True):
        if launch["shared_bytes"] > _LARGEST_STATIC_BYTES and not cupy.cuda.runtime.is_hip:
            function.max_dynamic_shared_size_bytes = launch["shared_bytes"]
    return functions


def _placed(
    name: str, field: Any, form: Mapping[str, Any], cells: int, pitches: dict[str, int]
) -> int:
    """The address of the first value that the kernel uses. Fills in the pitch that it has."""
    import cupy

    array, ranges = field.ndarray, field.domain.ranges
    if not isinstance(array, cupy.ndarray) or array.dtype != form["dtype"]:
        raise _UnfitError(f"{name} is not an array of {form['dtype']} on the GPU")
    needed = {"cells": [(0, cells)], "edges": [(0, 1)], "levels": []}[form["of"]]
    needed += [form["rows"]] if form["rows"] else []
    pairs = zip(ranges, needed, strict=False)
    if len(ranges) != len(needed) or any(r.start > a or r.stop < b for r, (a, b) in pairs):
        raise _UnfitError(f"the domain of {name} is too small")
    steps = [stride // array.itemsize for stride in array.strides]
    if steps[0] != 1 or (steps[1:] and pitches.setdefault(form["pitch"], steps[1]) != steps[1]):
        raise _UnfitError(f"{name} does not have the others' layout, with the horizontal fastest")
    first = zip(ranges, needed, array.strides, strict=True)
    return _address(array) + int(sum((a - r.start) * stride for r, (a, _), stride in first))


def _solve(program: str, given: Mapping[str, Any]) -> None:
    import cupy
    import numpy as np

    if given["vertical_start_index_model_top"] != 0:
        raise _UnfitError("its levels do not start at 0")
    types = {given[name].ndarray.dtype.name for name in ("next_w", "inv_ddqz_z_full")}
    device, levels = cupy.cuda.runtime.getDevice(), given["vertical_end_index_model_surface"] - 1
    key = (_gpu_of(device), int(levels), "mixed" if len(types) > 1 else types.pop())
    if not (build := SOLVERS[program]["builds"].get(key)):
        raise _UnfitError("it was not exported for {} at {} levels in {}".format(*key))
    cells = int(max(value for name, value in given.items() if name.startswith("end_cell_index")))
    pitches: dict[str, int] = {}
    addresses = {
        name: _placed(name, given[name], form, cells, pitches)
        for name, form in build["arrays"].items()
        if all(given[switch] for part, switch in _SWITCHED.items() if part in name)
    }
    places = [*addresses.values()]
    if any(places.count(addresses[n]) > 1 for n in addresses if build["arrays"][n]["written"]):
        raise _UnfitError("an output is also another argument")
    # CuPy's pool hands this memory on only to later work on the same stream.
    scratch = cupy.empty(build["scratch_bytes"] * math.ceil(cells / 32) * 32, np.uint8)
    known = {**given, **pitches, "cells": cells, "scratch": _address(scratch)}
    known |= dict.fromkeys(build["arrays"], 0) | addresses
    values = tuple(np.dtype(kind).type(known.get(name, 0)) for name, kind in build["parameters"])
    for function, launch in zip(_functions(program, key, device), build["launches"], strict=True):
        if blocks := math.ceil(cells / launch["columns"]):
            function((blocks,), launch["block"], values, shared_mem=launch["shared_bytes"])


def replace_solvers() -> None:
    from gt4py.next.ffront.decorator import Program

    if wrong_version() or "AUTOTUNE_CAPTURE" in os.environ:
        return
    original = Program.__call__

    def call(self: Any, *arguments: Any, **given: Any) -> None:
        if (program := self.__name__) in SOLVERS and ENABLED:
            names = [str(each.id) for each in self.past_stage.past_node.params]
            named = {**dict(zip(names, arguments, strict=False)), **given}
            try:
                if {*names} != named.keys() - {"offset_provider", "enable_jit"}:
                    raise _UnfitError("the call lacks arguments, or has others")
                if _installed() != ICON4PY:
                    raise _UnfitError(f"ours is that of ICON4Py {ICON4PY}, not {_installed()}")
                return _solve(program, {**named, "c2e": named["offset_provider"]["C2E"]})
            except _UnfitError as reason:
                _tell(f"{program} runs as built, since {reason}")
        return original(self, *arguments, **given)  # type: ignore[no-any-return]

    Program.__call__ = call
