"""Rayleigh damping of the upper levels, in place. kernels/pointwise.cuh describes the tunables."""

from typing import Any

import numpy as np

from autotune import Call, Case, Dimension, Form, InPlace, Input, Problem, Signature, icon
from autotune.icon import Arrays, pointwise


def arguments(case: Case) -> dict[str, Any]:
    pitch = icon.pitch()
    return {
        "w": InPlace(("levels", pitch), rtol=icon.epsilons(case, 1), atol=0),
        "damping_factor": Input("levels"),
        "pitch": icon.pitch_argument(),
        **icon.range_arguments("horizontal", "vertical"),
    }


def inputs(case: Case, rng: np.random.Generator) -> Arrays:
    w = icon.uniform(case, rng, -2, 2, case.size["levels"])
    w[:, case.size["columns"] :] = 1  # Unlike NaN, this shows if it is damped.
    return {"w": w, "damping_factor": rng.uniform(0.5, 0.99, case.size["levels"])}


def reference(case: Case, fields: Arrays) -> Arrays:
    w, levels = fields["w"].copy(), icon.span(case, "vertical")
    w[levels, icon.span(case, "horizontal")] *= fields["damping_factor"][levels, None]
    return {"w": w}


def signature(call: Call) -> Signature:
    levels, columns = call.shape("w", "levels", "columns")
    size = {"columns": columns, "levels": levels}
    # As in ICON, the factors may stop short of the surface, and the damping then does too.
    (factors,) = call.shape("damping_factor", "levels")
    return Signature(
        icon.called_size(call, size, horizontal=columns, vertical=min(levels, factors)),
        {"w": icon.rows(levels, columns), "damping_factor": Form((min(levels, factors),))},
    )


problem = Problem(
    name="rayleigh_damping",
    description="The vertical wind times a factor for each of the upper levels, in place.",
    source="rayleigh_damping.cu",
    size={
        "columns": Dimension(1_310_720, maximum=icon.MOST_COLUMNS),
        "levels": Dimension(81, maximum=65_535),
        **icon.index_range("horizontal", "columns"),
        **icon.index_range("vertical", "levels", end="ceil((2 * vertical_start + levels) / 3)"),
        **icon.PADDING,
    },
    cpu_size={"columns": 300},
    named_sizes=icon.GRID_COLUMNS,
    parameters=pointwise.PARAMETERS,
    restrictions=[*pointwise.RESTRICTIONS, pointwise.FLAT_FITS],
    default=icon.GT4PY_BLOCK,
    defines=lambda case, config: {"REAL": case.ctype},
    arguments=arguments,
    inputs=inputs,
    reference=reference,
    launches=pointwise.launch("rayleigh_damping"),
    signature=signature,
    arithmetic=[],
    bytes_moved=lambda case: 2 * icon.points(case) * case.dtype.itemsize,
    flops=icon.points,
)
