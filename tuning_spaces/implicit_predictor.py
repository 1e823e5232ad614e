"""ICON's whole implicit solver at the predictor step. kernels/implicit_predictor.cu has more."""

import numpy as np

from autotune import InPlace, icon
from autotune.icon import Arrays
from autotune.icon.implicit import (
    CORRECTION,
    FIELDS,
    HALF,
    NUMBERS,
    TENDENCY,
    Field,
    Step,
    advanced,
    divergence,
)

ON_EDGES = "contravariant_correction_at_edges_on_model_levels"
SHEAR = "dwdz_at_cells_on_model_levels"
FLAT = "(levels // 4 + 1)"


def compute(fields: Arrays, piece: slice) -> Arrays:
    names = (CORRECTION, TENDENCY, "wgtfac_c", "wgtfacq_c", "inv_ddqz_z_full")
    correction, tendency, inner, surface, inv_dz = icon.piece_of(fields, piece, *names)
    layers, flat = divergence(fields, piece, ON_EDGES, "e_bln_c_s"), len(inner) // 4 + 1
    correction[flat:-1] = inner[flat:] * layers[flat:] + (1 - inner[flat:]) * layers[flat - 1 : -1]
    correction[-1] = (surface * layers[-3:]).sum(axis=0)
    correction = correction.astype(fields[CORRECTION].dtype).astype(np.float64)
    new = advanced(fields, piece, tendency, correction)
    shear = inv_dz * np.diff(correction - new["next_w"], axis=0)
    return {**new, CORRECTION: correction, SHEAR: shear}


problem = Step(
    "implicit_predictor",
    fields={
        **FIELDS,
        CORRECTION: Field(HALF, InPlace, single=True),
        SHEAR: Field(kind=InPlace, single=True),
        ON_EDGES: Field(single=True, of="edges"),
        "e_bln_c_s": Field("3"),
        "wgtfac_c": Field(single=True),
        "wgtfacq_c": Field("3", single=True),
    },
    numbers={
        **NUMBERS,
        **{"divdamp_type": "32", "flat_level_index_plus1": FLAT},
        **{"start_cell_index_lateral_lvl3": "0", "end_cell_index_halo_lvl1": "cells"},
    },
    phases=("correct", "prepare", "solve", "update"),
    compute=compute,
    rows_moved={ON_EDGES: f"levels - {FLAT} + 1", "wgtfac_c": f"levels - {FLAT}"},
).problem("ICON's whole vertically implicit solver at the predictor step.", flops=85)
