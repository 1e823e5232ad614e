"""ICON's whole implicit solver at the corrector step. kernels/implicit_corrector.cu has more."""

from autotune import InPlace, icon
from autotune.icon import Arrays
from autotune.icon.implicit import (
    CORRECTION,
    FIELDS,
    IMPLICIT,
    NUMBERS,
    RHO_HALF,
    TENDENCY,
    Field,
    Step,
    advanced,
)

LATER = "corrector_vertical_wind_advective_tendency"
MASS, VOLUME = (
    f"dynamical_vertical_{n}_flux_at_cells_on_half_levels" for n in ("mass", "volumetric")
)
EARLIER_WEIGHT, SUBSTEPS = 0.25, 5.0


def compute(fields: Arrays, piece: slice) -> Arrays:
    names = (CORRECTION, TENDENCY, LATER, RHO_HALF, IMPLICIT, MASS, VOLUME)
    correction, earlier, later, rho, weight, mass, volume = icon.piece_of(fields, piece, *names)
    tendency = EARLIER_WEIGHT * earlier + (1 - EARLIER_WEIGHT) * later
    new = advanced(fields, piece, tendency, correction)
    flux = (new["flux"] + rho * weight * new["next_w"])[1:-1] / SUBSTEPS
    mass[1:] += flux
    volume[1:] += flux / rho[1:-1]
    return {**new, MASS: mass, VOLUME: volume}


problem = Step(
    "implicit_corrector",
    fields={
        **FIELDS,
        LATER: Field(single=True),
        **dict.fromkeys((MASS, VOLUME), Field(kind=InPlace)),
    },
    numbers={
        **NUMBERS,
        "advection_explicit_weight_parameter": EARLIER_WEIGHT,
        "advection_implicit_weight_parameter": 1 - EARLIER_WEIGHT,
        **{"r_nsubsteps": 1 / SUBSTEPS, "ndyn_substeps_var": SUBSTEPS},
        **{"lprep_adv": "1", "at_last_substep": "0"},
    },
    phases=("prepare", "solve", "update"),
    compute=compute,
    rows_moved=dict.fromkeys((MASS, VOLUME), "2 * levels"),
).problem("ICON's whole vertically implicit solver at the corrector step.", flops=80)
