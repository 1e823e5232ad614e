"""A tridiagonal system in every column. kernels/tridiagonal.cu describes layouts and tunables."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune import (
    Call,
    Case,
    Dimension,
    Form,
    Input,
    Launch,
    Output,
    Problem,
    Scalar,
    Scratch,
    Signature,
)
from autotune.icon import GRID_COLUMNS, adapter, in_threads, pitch

Array = NDArray[Any]

ELEMENT_COLUMNS = 16  # ClimaCore's usual 4 x 4 nodes
DISTINCT_SYSTEMS = 4099  # a prime, so that no block or element lines up with the repetition

# By layout: the kernel's stride and element_stride, and the length of one field.
ELEMENT = f"({ELEMENT_COLUMNS} * (levels + padding) + element_gap)"
STRIDES: dict[str | None, tuple[str, str, str]] = {
    "column": (pitch(), "0", f"levels * {pitch()}"),
    "level": ("levels + padding", ELEMENT, f"ceil(columns / {ELEMENT_COLUMNS}) * {ELEMENT}"),
}
# The same three for a model's dense arrays, which may end within an element.
DENSE: dict[str | None, tuple[str, str | None, str]] = {
    "column": ("columns + padding", None, "levels * stride"),
    "level": (
        "levels + padding",
        f"{ELEMENT_COLUMNS} * stride + element_gap",
        f"(columns - 1) // {ELEMENT_COLUMNS} * element_stride"
        f" + ((columns - 1) % {ELEMENT_COLUMNS} + 1) * stride",
    ),
}


def offsets(case: Case, first: int, count: int) -> Array:
    """Where up to ``count`` columns lie in a field, shaped (levels, columns)."""
    stride, element_stride, _ = (int(case.evaluate(text)) for text in STRIDES[case.layout])
    column = np.arange(first, min(first + count, case.size["columns"]))
    level = np.arange(case.size["levels"])[:, None]
    if case.layout == "column":
        return level * stride + column
    return column // ELEMENT_COLUMNS * element_stride + column % ELEMENT_COLUMNS * stride + level


def growth(case: Case) -> float:
    """How many times more rounding error the weakly dominant systems gather than the others."""
    return max(1.0, float(case.size["levels"] ** 1.5) / 16)


def arguments(case: Case) -> dict[str, Any]:
    length, pairs = (
        STRIDES[case.layout][2],
        zip(STRIDES[case.layout], DENSE[case.layout], strict=True),
    )
    stride, element_stride, rhs_stride = (Scalar(a, np.int64, dense=b) for a, b in pairs)
    return {
        **{name: Input(length) for name in "abc"},
        "d": Input(("rhs", length)),
        "x": Output(("rhs", length), rtol=0, atol=32 * np.finfo(case.dtype).eps * growth(case)),
        "scratch": Scratch("levels * columns if algorithm == 'thomas' else 0"),
        "mask": Input("columns", np.uint8) if case.size["masked_percent"] else np.uintp(0),
        "columns": Scalar("columns", np.int32),
        "stride": stride,
        "element_columns": np.int32(ELEMENT_COLUMNS),
        "element_stride": element_stride,
        "rhs_stride": rhs_stride,
    }


def systems(case: Case, rng: np.random.Generator, count: int) -> tuple[Array, ...]:
    """Strongly dominant systems with mixed signs, and in every third column weakly dominant ones.

    Those are diffusion with |b| = |a| + |c| exactly in all inner rows, so the top of a column
    feels its bottom and every round of PCR counts. Their solutions are of size 1 and the others'
    of size growth(), so that one absolute tolerance is tight for both.
    """
    levels, rhs = case.size["levels"], case.size["rhs"]
    a, c = rng.uniform(-1, 1, (2, levels, count))
    b = (abs(a) + abs(c) + rng.uniform(0.5, 1.5, a.shape)) * rng.choice([-1, 1], a.shape)
    x = rng.uniform(-1, 1, (rhs, levels, count)) * growth(case)

    weak = np.s_[..., ::3]
    flux = rng.integers(2**19, 2**20, (levels + 1, a[weak].shape[1])) / 2**20  # sums stay exact
    flux[[0, -1]] = 4 / 2 ** np.ceil(np.log2(levels))
    a[weak], b[weak], c[weak] = -flux[:-1], flux[:-1] + flux[1:], -flux[1:]
    x[weak] = 0.75 + 0.25 * x[weak] / growth(case)

    d = b * x
    d[:, 1:] += a[1:] * x[:, :-1]
    d[:, :-1] += c[:-1] * x[:, 1:]
    a[0] = c[-1] = np.nan  # These must have no effect.
    return tuple(array.astype(case.dtype) for array in (a, b, c, d))


def inputs(case: Case, rng: np.random.Generator) -> dict[str, Array]:
    columns, length = case.size["columns"], case.evaluate(STRIDES[case.layout][2])
    count = min(columns, DISTINCT_SYSTEMS)
    drawn = dict(zip("abcd", systems(case, rng, count), strict=True))
    shapes = [(*values.shape[:-2], length) for values in drawn.values()]
    blanks = in_threads(lambda shape: np.full(shape, np.nan, case.dtype), shapes)
    fields = dict(zip(drawn, blanks, strict=True))

    def fill(first: int) -> None:
        at = offsets(case, first, count)
        for name, values in drawn.items():
            fields[name][..., at] = values[..., : at.shape[1]]

    in_threads(fill, range(0, columns, count))
    if case.size["masked_percent"]:
        fields["mask"] = rng.uniform(0, 100, columns) >= case.size["masked_percent"]
        fields["mask"][0] = True
    return fields


def reference(case: Case, fields: Mapping[str, Array]) -> dict[str, Array]:
    """Gaussian elimination in float64, a few thousand columns at a time."""
    x, untouched = np.zeros(fields["d"].shape, fields["d"].dtype), np.ones(fields["d"].shape, bool)

    def solve(first: int) -> None:
        at = offsets(case, first, 4096)
        if "mask" in fields:
            at = at[:, fields["mask"][first : first + 4096] != 0]
        a, b, c, d = (fields[name].take(at, axis=-1).astype(np.float64) for name in "abcd")
        for k in range(1, len(b)):
            factor = a[k] / b[k - 1]
            b[k] -= factor * c[k - 1]
            d[:, k] -= factor * d[:, k - 1]
        d[:, -1] /= b[-1]
        for k in reversed(range(len(b) - 1)):
            d[:, k] = (d[:, k] - c[k] * d[:, k + 1]) / b[k]
        x[:, at], untouched[:, at] = d, False

    in_threads(solve, range(0, case.size["columns"], 4096))
    return {"x": np.ma.masked_array(x, untouched)}


def parameters(case: Case) -> dict[str, list[Any]]:
    levels = case.size["levels"]
    # Powers of two suit warps; the others leave runs of just these lengths, with few idle rows.
    threads = {2**n for n in range(11)} | {-(-levels // run) for run in (1, 2, 4, 5, 8, 10)}
    level_fastest = [0, 1] if case.layout == "level" else [0]
    return {
        "algorithm": ["thomas", "pcr", "hybrid"],
        "block_size_x": [1, 2, 4, 8, 16, 32, 64, 128, 256],
        "threads_per_column": sorted(n for n in threads if n < 2 * levels and n <= 1024),
        "unroll_levels": [1, 4, 8],
        "resident_threads": [0, 1024],
        "fast_division": [0, 1],
        "streaming": [0, 1, 2],
        "staged": level_fastest,
        "use_shuffle": level_fastest,
    }


def signature(call: Call) -> Signature:
    """Arrays are in C order, so the layout decides their axes. d and x may have one more ahead."""
    derived: dict[str, int | str] = {}
    if call.layout == "column":
        shape = levels, *grid = call.shape("a", "levels", "columns")
    elif len(call.shapes.get("a", ())) == 3:
        shape = *grid, levels = call.shape("a", "elements", "columns", "levels")
        derived = {"element_columns": grid[1]}
    else:
        shape = *grid, levels = call.shape("a", "columns", "levels")
        derived = {"element_stride": f"{ELEMENT_COLUMNS} * stride"}
    steps = ("element_stride", "stride", 1)[-len(shape) :]
    rhs = call.shapes["d"][:1] if len(call.shapes.get("d", ())) > len(shape) else ()
    size = {"columns": math.prod(grid), "levels": levels, "rhs": math.prod(rhs)}
    return Signature(
        {**size, "masked_percent": int("mask" in call.shapes)} if all(size.values()) else None,
        {
            **dict.fromkeys("abc", Form(shape, steps)),
            **dict.fromkeys("dx", Form(rhs + shape, ("rhs_stride",) * len(rhs) + steps)),
            "mask": Form(tuple(grid)),
        },
        derived=derived,
    )


RUN = "ceil(levels / threads_per_column)"
THREADS = "block_size_x * threads_per_column"
SHARED_PER_THREAD = (
    f"(3 + rhs) * ({RUN} | 1) if staged"
    " else 0 if algorithm == 'thomas' or use_shuffle"
    f" else (2 + rhs) * ({RUN} if algorithm == 'pcr' else 1)"
)

problem = Problem(
    name="tridiagonal",
    description="A tridiagonal system in every column: Thomas, PCR or their hybrid, and pivoting.",
    source="tridiagonal.cu",
    size={
        "columns": Dimension(327_680, maximum=2**31 - 1024),
        "levels": Dimension(80, maximum=4096),
        "rhs": Dimension(1, maximum=64, structural=True),
        "masked_percent": Dimension(0, minimum=0, maximum=99),
        "padding": Dimension(0, minimum=0),
        "element_gap": Dimension(0, minimum=0),
    },
    cpu_size={"columns": 300},
    named_sizes={**GRID_COLUMNS, "ClimaCore": {"columns": 86_400, "levels": 63}},
    layouts=["column", "level"],
    parameters=parameters,
    restrictions=[
        "algorithm != 'thomas' or threads_per_column == 1",
        "algorithm == 'thomas' or unroll_levels == 1",
        "algorithm == 'hybrid' or staged == use_shuffle == 0",
        f"algorithm != 'pcr' or {RUN} <= 4",
        f"32 <= {THREADS} <= max_threads",
        # A run must fit the registers that a thread of such a block, or under such a cap, can have.
        f"algorithm == 'thomas' or {RUN} * (2 + rhs) * itemsize / 4"
        f" <= 0.8 * min(255, 65536 / max(resident_threads, {THREADS}))",
        f"resident_threads == 0 or 64 <= {THREADS} <= resident_threads / 2",
        f"not use_shuffle or warp_size % threads_per_column == {THREADS} % warp_size == 0",
        # Narrower blocks would use less than a 32-byte sector of each row that they touch.
        "layout == 'level' or block_size_x * itemsize >= 32 or threads_per_column > 128",
    ],
    default={"algorithm": "thomas", "block_size_x": 64},
    defines=lambda case, config: {
        "REAL": case.ctype,
        "LEVELS": case.size["levels"],
        "RIGHT_HAND_SIDES": case.size["rhs"],
        "LEVEL_FASTEST": case.layout == "level",
    },
    arguments=arguments,
    inputs=inputs,
    reference=reference,
    launches=Launch(
        "tridiagonal",
        grid="ceil(columns / block_size_x)",
        block=("block_size_x", "threads_per_column"),
        shared_bytes=f"({SHARED_PER_THREAD}) * {THREADS} * itemsize",
    ),
    signature=signature,
    arithmetic=["algorithm", "threads_per_column", "fast_division"],
    adapt=adapter(parameters, {"resident_threads": 0}),
    bytes_moved=lambda case: round(
        case.size["columns"]
        * (1 - case.size["masked_percent"] / 100)
        * case.size["levels"]
        * (3 + 2 * case.size["rhs"])
        * case.dtype.itemsize
    ),
    # Thomas's count, a division as one: 3 a level for the matrix and 5 for each right-hand side.
    flops=lambda case: round(
        case.size["columns"]
        * (1 - case.size["masked_percent"] / 100)
        * case.size["levels"]
        * (3 + 5 * case.size["rhs"])
    ),
)
