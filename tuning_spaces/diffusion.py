"""Fourth-order horizontal diffusion with a halo. kernels/diffusion.cu describes the tunables."""

from typing import Any

import numpy as np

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
    Signature,
    icon,
)
from autotune.icon import Array, Arrays

HALO = 2
COEFFICIENT = 1 / 64  # It removes the shortest wave in one step.

PITCH = icon.pitch("nx")
SHAPE = ("levels", "ny", PITCH)
WIDTH, HEIGHT = "(block_size_x * vector_width)", "(block_size_y * rows_per_thread)"


def arguments(case: Case) -> dict[str, Any]:
    return {
        "field": Input(SHAPE),
        "out": Output(SHAPE, rtol=0, atol=icon.epsilons(case, 8)),
        "coefficient": case.dtype.type(COEFFICIENT),
        "pitch": icon.pitch_argument("nx"),
        "level_pitch": Scalar(f"ny * {PITCH}", np.int64, dense="ny * pitch"),
        **icon.range_arguments("x", "y", "vertical"),
    }


def inputs(case: Case, rng: np.random.Generator) -> Arrays:
    field = rng.random([*map(case.evaluate, SHAPE)], case.dtype)
    field[..., case.size["nx"] :] = np.nan
    return {"field": field}


def laplacian(f: Array) -> Array:
    result: Array = f[1:-1, :-2] + f[1:-1, 2:] + f[:-2, 1:-1] + f[2:, 1:-1] - 4 * f[1:-1, 1:-1]
    return result


def reference(case: Case, fields: Arrays) -> Arrays:
    out, untouched = np.zeros_like(fields["field"]), np.ones(fields["field"].shape, bool)
    y, x = icon.span(case, "y"), icon.span(case, "x")
    around = np.s_[y.start - HALO : y.stop + HALO, x.start - HALO : x.stop + HALO]
    for k in range(case.size["vertical_start"], case.size["vertical_end"]):
        level = fields["field"][k][around].astype(np.float64)
        out[k, y, x] = level[HALO:-HALO, HALO:-HALO] - COEFFICIENT * laplacian(laplacian(level))
        untouched[k, y, x] = False
    return {"out": np.ma.masked_array(out, untouched)}


def signature(call: Call) -> Signature:
    levels, ny, nx = call.shape("field", "levels", "y", "x")
    size = {"nx": nx, "ny": ny, "levels": levels}
    for axis, extent in (("x", nx), ("y", ny)):
        end = max(HALO, extent - HALO)
        start = size[f"{axis}_start"] = call.option(f"{axis}_start", HALO, HALO, end)
        size[f"{axis}_end"] = call.option(f"{axis}_end", end, start, end)
    empty = any(size[f"{axis}_start"] == size[f"{axis}_end"] for axis in "xy")
    whole = icon.called_size(call, size, vertical=levels)
    form = Form((levels, ny, nx), ("level_pitch", "pitch", 1))
    return Signature(None if empty else whole, {"field": form, "out": form}, {"coefficient": None})


def inner_range(axis: str) -> dict[str, Dimension]:
    end = f"n{axis} - {HALO}"
    return {
        f"{axis}_start": Dimension(HALO, minimum=HALO, maximum=f"{end} - 1"),
        f"{axis}_end": Dimension(end, minimum=f"{axis}_start + 1", maximum=end),
    }


def points(case: Case, halo: int = 0) -> int:
    x, y = (icon.length(case, axis) + 2 * halo for axis in "xy")
    return x * y * icon.length(case, "vertical")


problem = Problem(
    name="diffusion",
    description="Fourth-order horizontal diffusion of a structured field with a halo of two.",
    source="diffusion.cu",
    size={
        "nx": Dimension(772, minimum=2 * HALO + 1, maximum=icon.MOST_COLUMNS),
        "ny": Dimension(772, minimum=2 * HALO + 1, maximum=500_000),
        "levels": Dimension(80, maximum=65_535),
        **inner_range("x"),
        **inner_range("y"),
        **icon.index_range("vertical", "levels"),
        **icon.PADDING,
    },
    cpu_size={"nx": 75, "ny": 41, "levels": 5},
    named_sizes={f"square{n}": {"nx": n + 2 * HALO, "ny": n + 2 * HALO} for n in (128, 256, 768)},
    parameters={
        "block_size_x": [32, 64, 128, 256],
        "block_size_y": [1, 2, 4, 8],
        "vector_width": [1, 2, 4],
        "rows_per_thread": [1, 2, 4, 8, 16],
        "levels_per_thread": [1, 4],
        "use_shared": [0, 1],
        "resident_threads": [0, 1024],
    },
    restrictions=[
        f"64 <= {icon.THREADS} <= 512",
        "vector_width * itemsize <= 16",
        "vector_width * rows_per_thread <= 16",
        # The halo of a lower tile would be half of what is staged, or more.
        "not use_shared or block_size_y * rows_per_thread >= 8",
    ],
    default=icon.GT4PY_BLOCK,
    defines=lambda case, config: {"REAL": case.ctype},
    arguments=arguments,
    inputs=inputs,
    reference=reference,
    launches=Launch(
        "diffusion",
        grid=(
            f"ceil((x_end - x_start + {icon.LINE} - 1) / {WIDTH})",
            f"ceil((y_end - y_start) / {HEIGHT})",
            f"ceil({icon.VERTICAL} / levels_per_thread)",
        ),
        block=icon.BLOCK,
        shared_bytes=f"use_shared * ({WIDTH} + 8) * ({HEIGHT} + {2 * HALO}) * itemsize",
    ),
    signature=signature,
    arithmetic=[],
    bytes_moved=lambda case: (points(case, HALO) + points(case)) * case.dtype.itemsize,
    flops=lambda case: 12 * points(case),
)
