"""A captured kernel as a Problem. Its default is the kernel as GT4Py built it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune.compile.flags import RELOCATABLE
from autotune.errors import AutotuneError
from autotune.frontends.gt4py.model.kernels import CannotVary, tiles
from autotune.frontends.gt4py.model.watching import FLAGS
from autotune.frontends.gt4py.records import CapturedArray, CapturedKernel, read_kernel
from autotune.problem.arguments import InPlace, Input, Output
from autotune.problem.case import Case, Dimension
from autotune.problem.config import Config, key_of
from autotune.problem.definition import Problem
from autotune.problem.launch import Launch

_STAND_IN = '#include "dace.cuh"\n'
_DACE = f"#ifdef PORTABLE_CPU_WARP_SIZE\n{_STAND_IN}#else\n#include <dace/dace.h>\n#endif\n"
_REALS = {"float": "float32", "double": "float64"}
_UNIFORM = 4  # different values, padding included
_THREADS = "block_size_x * block_size_y"
_FINE = f"levels_first and {_THREADS} == 128"
# To keep a step's sweep short, the finer tunables are tried with two shapes of block.
_OVER_LEVELS = [
    f"128 <= {_THREADS} <= 256",
    f"levels_per_thread == 1 or {_THREADS} == 128 or block_size_y == 1",
    f"resident_threads == 0 or {_FINE} and block_size_x != 64",
    "resident_threads <= 1024 or levels_per_thread <= 2",
    "resident_threads not in (768, 1536) or block_size_y == 1 and streaming == 0",
    f"streaming == 0 or {_FINE} and block_size_y == 1 and unroll_levels == 4",
    f"unroll_levels == 4 or {_FINE} and block_size_y == 1 and levels_per_thread > 4",
]


def problem_of(file: Path) -> Problem:
    record = read_kernel(file)
    if record.reason:
        raise AutotuneError(f"{file.stem} cannot be varied: {record.reason}.")
    try:
        axes = len(record.kernel.point[1])
        scalars = {
            name: np.frombuffer(bytes.fromhex(scalar.hex), scalar.type)[0]
            for name, scalar in record.scalars.items()
        }
        if axes != len(record.extents) or len(record.arguments) != len(record.kernel.parameters):
            raise ValueError("its range or its arguments are not those of its source")
    except (CannotVary, ValueError) as error:
        raise AutotuneError(f"{file} is damaged: {error}.") from None
    values, default, restrictions = _space(record)
    double = any(each.type == "double" for each in record.kernel.parameters)
    return Problem(
        name=file.stem,
        description=f"{record.kernel.name} of {record.program}",
        folder=Path(__file__).parent,
        source=lambda _, config: _STAND_IN + _text(record, config),
        # DaCe's CMake project adds the last, whatever the model's flags are.
        flags=[*filter(FLAGS.fullmatch, record.flags), RELOCATABLE],
        size={name: Dimension(n, n, n) for name, n in record.size.items()},
        precisions=["float64" if double else "float32"],
        parameters=values,
        default=default,
        restrictions=restrictions,
        arguments={**{array.name: _declared(array) for array in record.arrays}, **scalars},
        inputs=lambda *_: {a.name: _content(file, a) for a in record.arrays if a.content},
        launches=lambda case, config: _launch(record, case, config),
        bytes_moved=None if record.bytes_moved is None else lambda _: record.bytes_moved or 0,
    )


def as_production_builds(file: Path, configs: Sequence[Config]) -> Problem:
    """Only these configurations and the default, with DaCe's headers, which take nvcc or hipcc."""
    problem, record = problem_of(file), read_kernel(file)
    assert isinstance(problem.default, dict)
    wanted = {key_of(config) for config in (*configs, problem.default)}
    names, headers = [*problem.default], file.absolute().parents[1] / "dace/runtime/include"
    if not headers.is_dir():
        raise AutotuneError(f"{headers} is missing.", "Copy a capture with all of its folders.")
    reals = {p.name: _REALS[p.type] for p in record.kernel.parameters if p.type in _REALS}

    def inputs(_: Case, rng: np.random.Generator) -> dict[str, NDArray[Any]]:
        arrays = {a.name: _content(file, a) for a in record.arrays if a.content}
        return arrays | {n: _telling(a, reals[n], rng) for n, a in arrays.items() if n in reals}

    return replace(
        problem,
        inputs=inputs,
        source=lambda _, config: _DACE + _text(record, config),
        include_dirs=[headers],
        flags=[*problem.flags, "-std=c++20"],  # type: ignore[misc]
        restrictions=[lambda config: key_of({name: config[name] for name in names}) in wanted],
    )


def _telling(bits: NDArray[Any], real: str, rng: np.random.Generator) -> NDArray[Any]:
    """With noise if it is uniform, as a model's first winds are: those hide how sums round."""
    if len(np.unique(bits[rng.integers(len(bits), size=4096)])) > _UNIFORM:
        return bits
    noise = rng.random(len(bits), real) / 1024  # type: ignore[call-overload]
    with np.errstate(all="ignore"):
        noisy: NDArray[Any] = bits.view(real) * (1 + noise) + noise * (bits == 0)
    return noisy.view(bits.dtype)


def _space(record: CapturedKernel) -> tuple[dict[str, list[int]], dict[str, int], list[str]]:
    levels, (x, y, _) = record.size.get("levels", 1), record.kernel.block
    values = {
        "block_size_x": [32, 64, 128, 256],
        "block_size_y": [1],
        "levels_per_thread": [1],
        "levels_first": [0],
        "resident_threads": [0, 512, 768, 1024, 1536, 2048],
        "unroll_levels": [0, 1, 4, 8, 16] if record.kernel.is_scan else [0],
        "streaming": [0],
    }
    rules = ["block_size_x == 128 or resident_threads == 0"]
    if math.prod(record.extents[1:]) > 1:
        values |= {
            "block_size_y": [n for n in (1, 2, 4, 8) if n < 2 * record.extents[1]],
            "levels_per_thread": [n for n in (1, 2, 4, 10, 20) if n <= levels],
            "levels_first": [0, 1],
            "unroll_levels": [4, 1, 10],
            "streaming": [0, 1],
        }
        rules = [*_OVER_LEVELS]
        if len(record.extents) == 2:
            rules.append("block_size_y * levels_per_thread < 2 * levels")
    default = {name: some[0] for name, some in values.items()} | {
        "block_size_x": x,
        "block_size_y": y,
    }
    own = " and ".join(f"{name} == {value}" for name, value in default.items())
    return (
        {"as_built": [0, 1], **{n: sorted({default[n], *some}) for n, some in values.items()}},
        {"as_built": 1, **default},
        [f"not as_built or {own}", *(f"as_built or {rule}" for rule in rules)],
    )


def _text(record: CapturedKernel, config: Any) -> str:
    kernel = record.kernel if config["as_built"] else record.kernel.variant(config)
    return "\n".join((*kernel.helpers, kernel.definition))


def _launch(record: CapturedKernel, case: Case, config: Any) -> Launch:
    name, arguments = record.kernel.name, record.arguments
    if config["as_built"]:
        return Launch(name, record.grid, record.kernel.block, arguments=arguments)
    pairs = zip(record.extents, tiles(len(record.extents), config), strict=True)
    blocks = math.prod(-(-extent // tile) for extent, tile in pairs)
    return Launch(
        name, blocks, (config["block_size_x"], config["block_size_y"]), arguments=arguments
    )


def _declared(array: CapturedArray) -> Input | Output:
    """As whole numbers, which are compared bit for bit."""
    kind = Input if not array.written else InPlace if array.content else Output
    return kind(array.bytes // array.itemsize, f"u{array.itemsize}")


def _content(file: Path, array: CapturedArray) -> NDArray[Any]:
    path = file.absolute().parents[1] / "arrays" / f"{array.content}.bin"
    if not path.is_file() or path.stat().st_size != array.bytes:
        raise AutotuneError(f"{path} is missing or cut short.", "Capture the model again.")
    return np.memmap(path, f"u{array.itemsize}", "r")
