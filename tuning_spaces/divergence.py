"""The divergence at cells of a flux on edges. kernels/unstructured.cuh describes the tunables."""

from typing import Any

import numpy as np

from autotune import AutotuneError, Call, Case, Input, Output, Problem, Signature, icon
from autotune.icon import Arrays, mesh

VARIABLES = ("edge_of_cell", "orientation_of_normal", "edge_length", "cell_area")
CELLS, EDGES = icon.pitch("cells"), icon.pitch("edges")
ARGUMENTS: dict[str, Any] = {
    "flux": Input(("levels", EDGES)),
    "c2e": Input((3, CELLS), np.int32),
    "weights": Input((3, CELLS)),
    "out": Output(("levels", CELLS)),
    "cell_pitch": icon.pitch_argument("cells"),
    "edge_pitch": icon.pitch_argument("edges"),
    **icon.range_arguments("horizontal", "vertical"),
}


def inputs(case: Case, rng: np.random.Generator) -> Arrays:
    edges, orientation, length, area = mesh.variables(case, *VARIABLES)
    c2e = mesh.table(case, edges, "cells", "edges")
    return {
        "flux": icon.uniform(case, rng, -1, 1, case.size["levels"], of="edges"),
        "c2e": c2e,
        "weights": mesh.weights(case, orientation * length[edges] / area, c2e, "cells"),
    }


def reference(case: Case, fields: Arrays) -> Arrays:
    levels = icon.span(case, "vertical")

    def divergence(piece: slice) -> Arrays:
        edges, weights = fields["c2e"][:, piece], fields["weights"][:, piece]
        return {"out": mesh.gathered(fields["flux"][levels], edges, weights).sum(axis=1)}

    return icon.in_pieces(case, {"out": (case.size["levels"],)}, divergence, levels, "cells")


def signature(call: Call) -> Signature:
    levels, edges = call.shape("flux", "levels", "edges")
    slots, cells = call.shape("c2e", "3", "cells")
    if slots != 3:
        raise AutotuneError(f"'c2e' has the shape {(slots, cells)}, not (3, cells).")
    size = {"cells": cells, "edges": edges, "levels": levels}
    return Signature(
        icon.called_size(call, size, horizontal=cells, vertical=levels),
        {
            "flux": icon.rows(levels, edges, "edge_pitch"),
            "c2e": mesh.table_form(3, cells, "cell_pitch", below=edges),
            "weights": icon.rows(3, cells, "cell_pitch"),
            "out": icon.rows(levels, cells, "cell_pitch"),
        },
    )


problem = Problem(
    name="divergence",
    description="The divergence at the cells of an icosahedral mesh, from a flux on its edges.",
    source="divergence.cu",
    size=mesh.size(cells=327_680, edges="ceil(1.5 * cells)"),
    cpu_size={"cells": 300},
    named_sizes=mesh.named_sizes("cells", "edges"),
    files={"grid": None},
    file_size=mesh.file_size(VARIABLES, "cells", "edges"),
    parameters=mesh.PARAMETERS,
    restrictions=mesh.RESTRICTIONS,
    default=icon.GT4PY_BLOCK,
    defines=lambda case, config: {"REAL": case.ctype},
    arguments=ARGUMENTS,
    inputs=inputs,
    reference=reference,
    launches=mesh.launch("divergence"),
    signature=signature,
    arithmetic=[],
    bytes_moved=lambda case: mesh.least_bytes(
        case, "cells", case.size["cells"] + case.size["edges"], once=3, slots=3
    ),
    flops=lambda case: 5 * icon.points(case),
)
