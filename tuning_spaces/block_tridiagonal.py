"""A block-tridiagonal system in every column. kernels/block_tridiagonal.cu has the tunables."""

import math
from typing import Any

import numpy as np

from autotune import (
    AutotuneError,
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
    icon,
)
from autotune.icon import Array, Arrays, growth

# The values in a column of each array.
MATRICES, VECTORS = "levels * m * m", "levels * m"
VALUES = {"a": MATRICES, "b": MATRICES, "c": MATRICES, "d": VECTORS, "x": VECTORS}


def column_pitch(name: str) -> str:
    """The formula of the distance between an array's columns, if the level is fastest."""
    return f"({VALUES[name]} + padding)"


def shape(case: Case, name: str) -> tuple[str, str]:
    if case.layout == "level":
        return "columns", column_pitch(name)
    return VALUES[name], icon.pitch()


def by_column(case: Case, name: str, array: Array) -> Array:
    """A view of (columns, values in a column), in either layout."""
    rows = array if case.layout == "level" else array.T
    return rows[: case.size["columns"], : case.evaluate(VALUES[name])]


def blank(case: Case, name: str, value: float, dtype: Any = None) -> Array:
    return np.full([case.evaluate(n) for n in shape(case, name)], value, dtype or case.dtype)


def arguments(case: Case) -> dict[str, Any]:
    pitches: list[Any] = [icon.pitch_argument(), np.int64(0)]  # One serves all arrays.
    if case.layout == "level":
        pitches = [Scalar(column_pitch(name), np.int64, dense=column_pitch(name)) for name in "ad"]
    return {
        **{name: Input(shape(case, name)) for name in "abcd"},
        "x": Output(shape(case, "x"), rtol=0, atol=icon.epsilons(case, 64) * growth(case)),
        "scratch": Scratch(
            f"{icon.HORIZONTAL} * (2 * {MATRICES} + {VECTORS}) if algorithm == 'thomas' else 0"
        ),
        **dict(zip(("pitch", "vector_pitch"), pitches, strict=True)),
        **icon.range_arguments("horizontal"),
    }


def systems(case: Case, rng: np.random.Generator, count: int) -> tuple[Array, ...]:
    """Strongly dominant systems with mixed signs, and in every third column weakly dominant ones.

    Those are diffusion between all components of neighbouring levels, and every inner equation
    sums to 0 exactly. So the top of a column feels its bottom, and every round of the reduction
    counts. Their solutions are of size 1 and the others' of size growth(), so that one absolute
    tolerance is tight for both.
    """
    levels, m = case.size["levels"], case.size["m"]
    a, b, c = rng.uniform(-1, 1, (3, count, levels, m, m))
    x = rng.uniform(-1, 1, (count, levels, m)) * growth(case)
    signs, margin = rng.choice([-1, 1], x.shape), rng.uniform(0.5, 1.5, x.shape)

    weak = np.s_[::3]
    flux = rng.integers(2**17, 2**18, (len(a[weak]), levels + 1, m, m)) / 2**18  # sums stay exact
    flux[:, [0, -1]] = 4 / 2 ** np.ceil(np.log2(levels))
    a[weak], b[weak], c[weak] = -flux[:, :-1], -flux[:, 1:] / 4, -flux[:, 1:].swapaxes(2, 3)
    x[weak], signs[weak], margin[weak] = 0.75 + 0.25 * x[weak] / growth(case), 1, 0

    own = np.arange(m)
    b[..., own, own] = 0
    b[..., own, own] = signs * ((abs(a) + abs(b) + abs(c)).sum(axis=-1) + margin)
    x = x[..., None]
    d = b @ x
    d[:, 1:] += a[:, 1:] @ x[:, :-1]
    d[:, :-1] += c[:, :-1] @ x[:, 1:]
    a[:, 0] = c[:, -1] = np.nan  # These must have no effect.
    return a, b, c, d


def inputs(case: Case, rng: np.random.Generator) -> Arrays:
    columns = case.size["columns"]
    count = min(columns, icon.DISTINCT_COLUMNS)
    drawn = dict(zip("abcd", systems(case, rng, count), strict=True))

    def repeated(name: str) -> Array:
        field = blank(case, name, np.nan)
        view, values = by_column(case, name, field), drawn[name].reshape(count, -1)
        for first in range(0, columns, count):
            view[first : first + count] = values[: columns - first]
        return field

    return dict(zip(drawn, icon.in_threads(repeated, drawn), strict=True))


def reference(case: Case, fields: Arrays) -> Arrays:
    """Block elimination in float64, a few thousand columns at a time."""
    levels, m, end = case.size["levels"], case.size["m"], case.size["horizontal_end"]
    x, untouched = blank(case, "x", 0), blank(case, "x", True, bool)

    def solve(first: int) -> None:
        piece = slice(first, min(first + 2048, end))
        count = piece.stop - first
        a, b, c, d = (
            by_column(case, name, fields[name])[piece].reshape(count, levels, m, -1).astype(float)
            for name in "abcd"
        )
        c[:, -1] = 0
        for k in range(levels):
            if k:
                b[:, k] -= a[:, k] @ c[:, k - 1]
                d[:, k] -= a[:, k] @ d[:, k - 1]
            solved = np.linalg.solve(b[:, k], np.concatenate([c[:, k], d[:, k]], axis=-1))
            c[:, k], d[:, k] = solved[..., :m], solved[..., m:]
        for k in reversed(range(levels - 1)):
            d[:, k] -= c[:, k] @ d[:, k + 1]
        by_column(case, "x", x)[piece] = d.reshape(count, -1)
        by_column(case, "x", untouched)[piece] = False

    icon.in_threads(solve, range(case.size["horizontal_start"], end, 2048))
    return {"x": np.ma.masked_array(x, untouched)}


def parameters(case: Case) -> dict[str, list[Any]]:
    threads = {1} | {math.ceil(case.size["levels"] / run) for run in (1, 2, 3, 4, 6, 8, 16)}
    return {
        "algorithm": ["thomas", "hybrid"],
        "block_size_x": [1, 2, 3, 4, 6, 8, 16, 32, 64, 128],
        "threads_per_column": sorted(n for n in threads if n <= 256),
        "unroll_levels": [1, 2],
        "resident_threads": [0, 512],
        "prefetch_columns": [0, 384, 768],
        "staging": ["none", "plain", "async"],
    }


def parameters_that_fit(case: Case) -> dict[str, list[Any]]:
    """Without the blocks that have too many columns for the hybrid's shared memory."""
    most = case.evaluate(f"max_shared_bytes / (2 * ({MATRICES} + {VECTORS}) * itemsize)")
    values = parameters(case)
    return values | {"block_size_x": [n for n in values["block_size_x"] if n <= most]}


def signature(call: Call) -> Signature:
    if call.layout == "level":
        columns, levels, m, other = call.shape("b", "columns", "levels", "m", "m")
        matrices = Form((columns, levels, m, m), ("pitch", m * m, m, 1))
        vectors = Form((columns, levels, m), ("vector_pitch", m, 1))
    else:
        levels, m, other, columns = call.shape("b", "levels", "m", "m", "columns")
        matrices = Form((levels, m, m, columns), (f"{m * m} * pitch", f"{m} * pitch", "pitch", 1))
        vectors = Form((levels, m, columns), (f"{m} * pitch", "pitch", 1))
    if m != other or m not in (2, 3):
        raise AutotuneError(
            f"'b' has the shape {call.shapes['b']}, so its entries are {m} x {other}.",
            "They must be 2 x 2 or 3 x 3. Give (columns, levels, m, m) with layout='level', and"
            " (levels, m, m, columns) with layout='column'.",
        )
    size = {"columns": columns, "levels": levels, "m": m}
    ranged = icon.called_size(call, size, horizontal=columns)
    forms = dict.fromkeys("abc", matrices) | dict.fromkeys("dx", vectors)
    return Signature(ranged if levels else None, forms)


def bytes_moved(case: Case) -> int:
    values = sum(int(case.evaluate(formula)) for formula in VALUES.values())
    return icon.length(case, "horizontal") * values * case.dtype.itemsize


def flops(case: Case) -> int:
    """Block Thomas's count, a division as one."""
    m = case.size["m"]
    products = 2 * m**3 + 2 * 2 * m**2
    factors = m * (m - 1) * (4 * m + 1) // 6
    solves = (m + 1) * (2 * m**2 - m)
    return int(
        icon.length(case, "horizontal") * case.size["levels"] * (products + factors + solves)
    )


RUN = "ceil(levels / threads_per_column)"
THREADS = "block_size_x * threads_per_column"
SLOT = "(2 * m * m + 2 * m if staging == 'none' else 3 * m * m + m)"
SHARED_BYTES = f"(0 if algorithm == 'thomas' else ({RUN} * {SLOT} | 1) * {THREADS} * itemsize)"

problem = Problem(
    name="block_tridiagonal",
    description="A tridiagonal system of 2 x 2 or 3 x 3 entries in every column, with pivoting.",
    source="block_tridiagonal.cu",
    size={
        "columns": Dimension(86_400, maximum=icon.MOST_COLUMNS),
        "levels": Dimension(63, maximum=2**20),
        "m": Dimension(2, minimum=2, maximum=3, structural=True),
        **icon.index_range("horizontal", "columns"),
        **icon.PADDING,
    },
    cpu_size={"columns": 150},
    named_sizes={**icon.GRID_COLUMNS, "ClimaCore": {"columns": 86_400, "levels": 63}},
    layouts=["column", "level"],
    parameters=parameters,
    restrictions=[
        "(algorithm == 'thomas') == (threads_per_column == 1)",
        "algorithm == 'hybrid' or staging == 'none' and resident_threads == prefetch_columns == 0",
        # Unstaged, the level layout does not coalesce.
        "algorithm == 'thomas' or layout == 'column' or staging != 'none'",
        # A run's first and last level lie outside its loop.
        f"unroll_levels == 1 or unroll_levels < 2 * ({RUN} - 2)",
        # Larger blocks, or a cap, would leave too few registers for 3 x 3 entries of float64.
        f"32 <= {THREADS} <= 256",
        "resident_threads == 0 or m * m * itemsize <= 36",
        # With the column fastest, a prefetch for each row costs more than it saves.
        "prefetch_columns == 0 or layout == 'level' and unroll_levels == 1",
        # Plain copies are for GPUs that have neither asynchronous ones nor prefetches.
        "staging != 'plain' or unroll_levels == 1 and prefetch_columns == 0",
        # A plain copy holds a thread's share of an array in registers.
        f"staging != 'plain' or {RUN} * m * m * itemsize <= 600",
        # GPUs with wider warps have no asynchronous copies.
        "staging != 'async' or warp_size == 32",
        # Whole sectors of 32 bytes from each row, unless so many columns do not fit.
        "layout == 'level' or block_size_x * itemsize % 32 == 0"
        f" or 2 * {SHARED_BYTES} > max_shared_bytes",
    ],
    default={"algorithm": "thomas", "block_size_x": 64},
    defines=lambda case, config: {
        "REAL": case.ctype,
        "LEVELS": case.size["levels"],
        "ENTRY_SIZE": case.size["m"],
        "LEVEL_FASTEST": case.layout == "level",
    },
    arguments=arguments,
    inputs=inputs,
    reference=reference,
    launches=Launch(
        "block_tridiagonal",
        grid=f"ceil(({icon.HORIZONTAL} + horizontal_start % block_size_x * (layout == 'column'))"
        " / block_size_x)",
        block=("block_size_x", "threads_per_column"),
        shared_bytes=SHARED_BYTES,
    ),
    signature=signature,
    arithmetic=["algorithm", "threads_per_column"],
    adapt=icon.adapter(parameters_that_fit, {"unroll_levels": 1, "resident_threads": 0}),
    bytes_moved=bytes_moved,
    flops=flops,
)
