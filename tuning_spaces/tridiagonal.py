"""A tridiagonal system in every column. kernels/tridiagonal.cu describes layouts and tunables."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from autotune import (
    AutotuneError,
    Call,
    Case,
    Dimension,
    Form,
    InPlace,
    Input,
    Launch,
    Output,
    Problem,
    Scalar,
    Scratch,
    Signature,
)
from autotune.icon import (
    GRID_COLUMNS,
    adapter,
    called_size,
    epsilons,
    growth,
    in_threads,
    pitch,
    single_arrays,
)

Array = NDArray[Any]

ELEMENT_COLUMNS = 16  # ClimaCore's usual 4 x 4 nodes
DISTINCT_SYSTEMS = 4099  # a prime, so that no block or element lines up with the repetition

RANGE = "(columns - skip_first - skip_last)"

# By layout: the kernel's element_columns, stride and element_stride, and the length of one field.
GROUP = f"(nproma or {ELEMENT_COLUMNS})"
ROW = f"(nproma + padding if nproma else {pitch()})"
BLOCK = f"(levels * {ROW} + element_gap if nproma else 0)"
ELEMENT = f"({GROUP} * (levels + padding) + element_gap)"
STRIDES: dict[str | None, tuple[str, str, str, str]] = {
    "column": (
        "nproma",
        ROW,
        BLOCK,
        f"ceil(columns / nproma) * {BLOCK} if nproma else levels * {ROW}",
    ),
    "level": (GROUP, "levels + padding", ELEMENT, f"ceil(columns / {GROUP}) * {ELEMENT}"),
}
# The last three for a model's dense arrays, which may end within an element.
DENSE: dict[str | None, tuple[str, str, str]] = {
    "column": (
        "(nproma or columns) + padding",
        "levels * stride + element_gap if nproma else 0",
        "((columns - 1) // nproma * element_stride if nproma else 0) + levels * stride",
    ),
    "level": (
        "levels + padding",
        f"{GROUP} * stride + element_gap",
        f"(columns - 1) // {GROUP} * element_stride + ((columns - 1) % {GROUP} + 1) * stride",
    ),
}


def offsets(case: Case, column: Array) -> Array:
    """Where these columns lie in a field, shaped (levels, columns)."""
    group, stride, element_stride, _ = (int(case.evaluate(text)) for text in STRIDES[case.layout])
    element, within = np.divmod(column, group) if group else (0, column)
    level = np.arange(case.size["levels"])[:, None]
    inner = level * stride + within if case.layout == "column" else within * stride + level
    return np.asarray(element * element_stride + inner)


def shared(case: Case) -> list[str]:
    """The coefficients that all columns share."""
    return [name for name in "abc" if case.size[f"shared_{name}"]]


def sides(case: Case) -> str:
    """The array that holds the right-hand sides."""
    return "x" if case.size["in_place"] else "d"


def arguments(case: Case) -> dict[str, Any]:
    group, *swept = STRIDES[case.layout]
    pairs, length = zip(swept, DENSE[case.layout], strict=True), swept[-1]
    stride, element_stride, rhs_stride = (Scalar(a, np.int64, dense=b) for a, b in pairs)
    in_place, atol = case.size["in_place"], epsilons(case, 32, "x") * growth(case)
    apart = int(in_place or "x" in case.single)  # Then x cannot hold intermediate values.
    return {
        **{name: Input("levels" if name in shared(case) else length) for name in "abc"},
        "d": np.uintp(0) if in_place else Input(("rhs", length)),
        "x": (InPlace if in_place else Output)(("rhs", length), rtol=0, atol=atol),
        "scratch": Scratch(
            f"levels * columns * (1 + {apart} * rhs if algorithm == 'thomas' else {apart})"
        ),
        "mask": Input("columns", np.uint8) if case.size["masked_percent"] else np.uintp(0),
        "columns": Scalar("columns - skip_last", np.int32),
        "stride": stride,
        "element_columns": Scalar(group, np.int32),
        "element_stride": element_stride,
        "rhs_stride": rhs_stride,
        "first_column": Scalar("skip_first", np.int32),
    }


def systems(case: Case, rng: np.random.Generator, count: int) -> tuple[Array, ...]:
    """Strongly dominant systems with mixed signs, and in every third column weakly dominant ones.

    Those are diffusion with |b| = |a| + |c| exactly in all inner rows, so the top of a column
    feels its bottom and every round of PCR counts. Their solutions are of size 1 and the others'
    of size growth(), so that one absolute tolerance is tight for both. Where coefficients are
    shared, all systems are near the first.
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

    if shared(case):
        for name, values, change in (("a", a, -0.1), ("b", b, 0.1), ("c", c, -0.1)):
            own = 0 if name in shared(case) else change
            values[:] = values[:, :1] * (1 + own * rng.uniform(0, 1, count))
        x = rng.uniform(0.5, 1, x.shape)

    d = b * x
    d[:, 1:] += a[1:] * x[:, :-1]
    d[:, :-1] += c[:-1] * x[:, 1:]
    a[0] = c[-1] = np.nan  # These must have no effect.
    return tuple(array.astype(case.dtype) for array in (a, b, c, d))


def inputs(case: Case, rng: np.random.Generator) -> dict[str, Array]:
    columns, length = case.size["columns"], case.evaluate(STRIDES[case.layout][-1])
    count = min(columns, DISTINCT_SYSTEMS)
    drawn = dict(zip((*"abc", sides(case)), systems(case, rng, count), strict=True))
    fields = {name: drawn.pop(name)[:, 0] for name in shared(case)}
    # In place, what lies between the columns is compared too, and NaN equals nothing.
    blanks = in_threads(
        lambda n: np.full((*drawn[n].shape[:-2], length), -7 if n == "x" else np.nan, case.dtype),
        drawn,
    )
    fields |= zip(drawn, blanks, strict=True)

    def fill(first: int) -> None:
        at = offsets(case, np.arange(first, min(first + count, columns)))
        for name, values in drawn.items():
            fields[name][..., at] = values[..., : at.shape[1]]

    in_threads(fill, range(0, columns, count))
    if case.size["masked_percent"]:
        fields["mask"] = rng.uniform(0, 100, columns) >= case.size["masked_percent"]
        fields["mask"][case.size["skip_first"]] = True
    return fields


def reference(case: Case, fields: Mapping[str, Array]) -> dict[str, Array]:
    """Gaussian elimination in float64, a few thousand columns at a time."""
    shape, end = fields[sides(case)].shape, case.size["columns"] - case.size["skip_last"]
    x, untouched = np.zeros(shape, case.dtype), np.ones(shape, bool)

    def solve(first: int) -> None:
        column = np.arange(first, min(first + 4096, end))
        at = offsets(case, column[fields["mask"][column] != 0] if "mask" in fields else column)
        level = np.broadcast_to(np.arange(len(at))[:, None], at.shape)
        a, b, c, d = (
            fields[name].take(level if name in shared(case) else at, axis=-1).astype(np.float64)
            for name in (*"abc", sides(case))
        )
        for k in range(1, len(b)):
            factor = a[k] / b[k - 1]
            b[k] -= factor * c[k - 1]
            d[:, k] -= factor * d[:, k - 1]
        d[:, -1] /= b[-1]
        for k in reversed(range(len(b) - 1)):
            d[:, k] = (d[:, k] - c[k] * d[:, k + 1]) / b[k]
        x[:, at], untouched[:, at] = d, False

    in_threads(solve, range(case.size["skip_first"], end, 4096))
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


# By layout and rank: a field's axes in C order, and their strides.
AXES: dict[str | None, dict[int, dict[str, int | str]]] = {
    "column": {
        2: {"levels": "stride", "columns": 1},
        3: {"blocks": "element_stride", "levels": "stride", "nproma": 1},
    },
    "level": {
        2: {"columns": "stride", "levels": 1},
        3: {"elements": "element_stride", "columns": "stride", "levels": 1},
        4: {"elements": "element_stride", "j": "{i} * stride", "i": "stride", "levels": 1},
    },
}


def called_field(call: Call) -> tuple[dict[str, int], dict[str, int | str]]:
    """A field's extents and strides by axis. d and x may have one more axis ahead."""
    ranks = AXES[call.layout]
    name = next((n for n in "abc" if len(call.shapes.get(n, ())) != 1), "d")
    shape = call.shapes.get(name, ())
    if name == "d":  # With no coefficient to go by, its first axis is a field's if it can be.
        shape = shape[-(len(call.shapes["mask"]) + 1 if "mask" in call.shapes else max(ranks)) :]
    if len(shape) not in ranks:
        known = " or ".join(f"({', '.join(axes)})" for axes in ranks.values())
        given = f"has the shape {call.shapes[name]}" if name in call.shapes else "is missing"
        raise AutotuneError(f"'{name}' {given}.", f"In the {call.layout} layout, give {known}.")
    extents = dict(zip(ranks[len(shape)], shape, strict=True))
    steps = ranks[len(shape)].items()
    return extents, {n: s.format(**extents) if isinstance(s, str) else s for n, s in steps}


def signature(call: Call) -> Signature:
    extents, strides = called_field(call)
    shape, steps = tuple(extents.values()), tuple(strides.values())
    grid = tuple(extent for axis, extent in extents.items() if axis != "levels")
    columns, levels = math.prod(grid), extents["levels"]
    ends = called_size(call, {}, horizontal=columns, vertical=levels)
    top = ends["vertical_start"] if ends else 0
    first = tuple(top * (axis == "levels") for axis in extents)
    rhs = call.shapes["d"][:1] if len(call.shapes.get("d", ())) > len(shape) else ()
    one_column = {name: len(call.shapes.get(name, ())) == 1 for name in "abc"}
    sides_or_blocks = all(one_column.values()) and not rhs and "mask" not in call.shapes
    if ends and sides_or_blocks and len(shape) > 2 and shape[0] > 1:
        start, end, width = ends["horizontal_start"], ends["horizontal_end"], columns // shape[0]
        if end <= width or (end == columns and 0 < start < width):
            raise AutotuneError(
                "The range may count the columns of one right-hand side, or those of all of 'd'.",
                f"Give d and x {max(AXES[call.layout]) + 1} axes, with the right-hand sides first.",
            )
    size = ends and {
        "columns": columns,
        "levels": ends["vertical_end"] - top,
        "rhs": math.prod(rhs),
        "masked_percent": int("mask" in call.shapes),
        "skip_first": ends["horizontal_start"],
        "skip_last": columns - ends["horizontal_end"],
        "nproma": math.prod(grid[1:]) if grid[1:] else 0,
        "in_place": int(call.same("x", "d")),
        **{f"shared_{name}": int(yes) for name, yes in one_column.items()},
    }
    profile, field = Form((levels,), first=(top,)), Form(shape, steps, first=first)
    stacked = Form(rhs + shape, ("rhs_stride", *steps), first=(0, *first)) if rhs else field
    return Signature(
        size if size and size["rhs"] else None,
        {
            **{name: profile if yes else field for name, yes in one_column.items()},
            **dict.fromkeys("dx", stacked),
            "mask": Form(grid),
        },
        derived={"element_stride": f"{ELEMENT_COLUMNS} * stride"}
        if (call.layout, len(shape)) == ("level", 2)
        else {},
    )


def points(case: Case) -> float:
    solved: float = case.evaluate(f"{RANGE} * (1 - masked_percent / 100) * levels")
    return solved


def bytes_moved(case: Case) -> int:
    size = {name: case.dtype_of(name).itemsize for name in "abcdx"}
    matrix = sum(size[name] for name in "abc" if name not in shared(case))
    return round(points(case) * (matrix + case.size["rhs"] * (size[sides(case)] + size["x"])))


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
        # In these, 0 is the plain case, as a C struct's members are that are left out.
        "skip_first": Dimension(0, minimum=0, maximum="columns - 1"),
        "skip_last": Dimension(0, minimum=0, maximum="columns - skip_first - 1"),
        "nproma": Dimension(0, minimum=0),
        **dict.fromkeys(
            ("in_place", "shared_a", "shared_b", "shared_c"), Dimension(0, 0, 1, structural=True)
        ),
    },
    cpu_size={"columns": 300},
    named_sizes={**GRID_COLUMNS, "ClimaCore": {"columns": 86_400, "levels": 63}},
    mixed=list("abcdx"),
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
        "IN_PLACE": case.size["in_place"],
        "SHARED_ARRAYS": "|".join(shared(case)) or 0,
        **single_arrays(case),
    },
    arguments=arguments,
    inputs=inputs,
    reference=reference,
    launches=Launch(
        "tridiagonal",
        grid=f"ceil(({RANGE} + skip_first % block_size_x * (layout == 'column')) / block_size_x)",
        block=("block_size_x", "threads_per_column"),
        shared_bytes=f"({SHARED_PER_THREAD}) * {THREADS} * itemsize",
    ),
    signature=signature,
    arithmetic=["algorithm", "threads_per_column", "fast_division"],
    adapt=adapter(parameters, {"resident_threads": 0, "fast_division": 1}),
    bytes_moved=bytes_moved,
    # Thomas's count, a division as one: 3 a level for the matrix and 5 for each right-hand side.
    flops=lambda case: round(points(case) * (3 + 5 * case.size["rhs"])),
)
