"""A field at the surface, from its lowest levels. kernels/pointwise.cuh describes the tunables."""

from typing import Any

import numpy as np

from autotune import (
    AutotuneError,
    Call,
    Case,
    Dimension,
    Form,
    Input,
    Output,
    Problem,
    Signature,
    icon,
)
from autotune.icon import Arrays, pointwise

LEVELS = 4  # Those above the lowest three are never read, so their number does not matter.


def arguments(case: Case) -> dict[str, Any]:
    pitch = icon.pitch()
    return {
        "field": Input((LEVELS, pitch)),
        "weights": Input((3, pitch)),
        "surface": Output(pitch, rtol=0, atol=icon.epsilons(case, 16)),
        "levels": np.int32(LEVELS),
        "pitch": icon.pitch_argument(),
        **icon.range_arguments("horizontal"),
    }


def inputs(case: Case, rng: np.random.Generator) -> Arrays:
    field = icon.uniform(case, rng, 0.5, 1.5, LEVELS)
    field[:-3] = np.nan
    # Those of a parabola through equally thick layers, with some noise.
    weights = rng.normal([[15 / 8], [-5 / 4], [3 / 8]], 0.05, (3, icon.DISTINCT_COLUMNS))
    return {"field": field, "weights": icon.spread(case, weights)}


def reference(case: Case, fields: Arrays) -> Arrays:
    def extrapolate(piece: slice) -> Arrays:
        field, weights = icon.piece_of(fields, piece, "field", "weights")
        return {"surface": np.sum(weights * field[::-1][:3], axis=0)}

    return icon.in_pieces(case, {"surface": ()}, extrapolate)


def signature(call: Call) -> Signature:
    levels, columns = call.shape("field", "levels", "columns")
    if levels < 3:
        raise AutotuneError(f"'field' has {levels} levels, and extrapolation needs three.")
    return Signature(
        icon.called_size(call, {"columns": columns}, horizontal=columns),
        {
            "field": icon.rows(levels, columns),
            "weights": icon.rows(3, columns),
            "surface": Form((columns,)),
        },
        derived={"levels": levels},
    )


problem = Problem(
    name="surface_extrapolation",
    description="A field extrapolated to the surface from its lowest three levels.",
    source="surface_extrapolation.cu",
    size={
        "columns": Dimension(5_242_880, maximum=icon.MOST_COLUMNS),
        **icon.index_range("horizontal", "columns"),
        **icon.PADDING,
    },
    cpu_size={"columns": 5000},
    named_sizes=icon.GRID_COLUMNS,
    # There is one level, so rows of threads and the other mappings have nothing to offer.
    parameters={**pointwise.PARAMETERS, "block_size_y": [1], "thread_mapping": ["columns"]},
    restrictions=pointwise.RESTRICTIONS,
    default={"block_size_x": 64},
    defines=lambda case, config: {"REAL": case.ctype},
    arguments=arguments,
    inputs=inputs,
    reference=reference,
    launches=pointwise.launch("surface_extrapolation", levels="1"),
    signature=signature,
    arithmetic=[],
    bytes_moved=lambda case: 7 * icon.length(case, "horizontal") * case.dtype.itemsize,
    flops=lambda case: 5 * icon.length(case, "horizontal"),
)
