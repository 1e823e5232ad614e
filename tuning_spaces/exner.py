"""The Exner pressure from the equation of state. kernels/pointwise.cuh describes the tunables."""

from typing import Any

from autotune import Call, Case, Dimension, Input, Output, Problem, Signature, icon
from autotune.icon import CVD, P0, RD, Arrays, pointwise

CONSTANTS = {"rd_over_p0": RD / P0, "rd_over_cvd": RD / CVD}


def arguments(case: Case) -> dict[str, Any]:
    shape = ("levels", icon.pitch())
    return {
        "rho": Input(shape),
        "theta_v": Input(shape),
        "exner": Output(shape, rtol=icon.epsilons(case, 16), atol=0),
        **{name: case.dtype.type(value) for name, value in CONSTANTS.items()},
        "pitch": icon.pitch_argument(),
        **icon.range_arguments("horizontal", "vertical"),
    }


def reference(case: Case, fields: Arrays) -> Arrays:
    levels = icon.span(case, "vertical")

    def state(piece: slice) -> Arrays:
        rho, theta_v = icon.piece_of(fields, piece, "rho", "theta_v")
        return {"exner": (RD * rho[levels] * theta_v[levels] / P0) ** (RD / CVD)}

    return icon.in_pieces(case, {"exner": (case.size["levels"],)}, state, levels)


def signature(call: Call) -> Signature:
    levels, columns = call.shape("rho", "levels", "columns")
    size = {"columns": columns, "levels": levels}
    return Signature(
        icon.called_size(call, size, horizontal=columns, vertical=levels),
        dict.fromkeys(("rho", "theta_v", "exner"), icon.rows(levels, columns)),
        CONSTANTS,
    )


problem = Problem(
    name="exner",
    description="The Exner pressure from density and virtual potential temperature.",
    source="exner.cu",
    size={
        "columns": Dimension(327_680, maximum=icon.MOST_COLUMNS),
        "levels": Dimension(80, maximum=65_535),
        **icon.index_range("horizontal", "columns"),
        **icon.index_range("vertical", "levels"),
        **icon.PADDING,
    },
    cpu_size={"columns": 300},
    named_sizes=icon.GRID_COLUMNS,
    parameters={**pointwise.PARAMETERS, "use_pow": [0, 1]},
    restrictions=[*pointwise.RESTRICTIONS, pointwise.FLAT_FITS],
    default=icon.GT4PY_BLOCK,
    defines=lambda case, config: {"REAL": case.ctype},
    arguments=arguments,
    inputs=lambda case, rng: {
        "rho": icon.uniform(case, rng, 0.02, 1.3, case.size["levels"]),
        "theta_v": icon.uniform(case, rng, 270, 750, case.size["levels"]),
    },
    reference=reference,
    launches=pointwise.launch("exner"),
    signature=signature,
    arithmetic=["use_pow"],
    bytes_moved=lambda case: 3 * icon.points(case) * case.dtype.itemsize,
    flops=lambda case: 3 * icon.points(case),  # The power counts as one.
)
