"""The Laplacian at cells. kernels/unstructured.cuh describes the tunables."""

from typing import Any

import numpy as np

from autotune import Call, Case, Input, Output, Problem, Signature, icon
from autotune.icon import Arrays, mesh

VARIABLES = ("neighbor_cell_index", "edge_of_cell", "edge_length", "dual_edge_length", "cell_area")
PITCH = icon.pitch("cells")
ARGUMENTS: dict[str, Any] = {
    "field": Input(("levels", PITCH)),
    "c2e2c": Input((3, PITCH), np.int32),
    "weights": Input((4, PITCH)),
    "out": Output(("levels", PITCH)),
    "cell_pitch": icon.pitch_argument("cells"),
    **icon.range_arguments("horizontal", "vertical"),
}


def inputs(case: Case, rng: np.random.Generator) -> Arrays:
    """No flux crosses an edge that has no cell behind it."""
    cells, edges, length, distance, area = mesh.variables(case, *VARIABLES)
    c2e2c = mesh.table(case, cells, "cells", "cells")
    theirs = mesh.weights(case, length[edges] / distance[edges] / area, c2e2c, "cells")
    return {
        "field": icon.uniform(case, rng, -1, 1, case.size["levels"], of="cells"),
        "c2e2c": c2e2c,
        "weights": np.vstack([-np.nansum(theirs, axis=0), theirs]),
    }


def reference(case: Case, fields: Arrays) -> Arrays:
    levels = icon.span(case, "vertical")

    def laplacian(piece: slice) -> Arrays:
        cells = np.vstack([np.arange(piece.start, piece.stop), fields["c2e2c"][:, piece]])
        terms = mesh.gathered(fields["field"][levels], cells, fields["weights"][:, piece])
        return {"out": terms.sum(axis=1)}

    return icon.in_pieces(case, {"out": (case.size["levels"],)}, laplacian, levels, "cells")


def signature(call: Call) -> Signature:
    levels, cells = call.shape("field", "levels", "cells")
    size = {"cells": cells, "levels": levels}
    return Signature(
        icon.called_size(call, size, horizontal=cells, vertical=levels),
        {
            **dict.fromkeys(("field", "out"), icon.rows(levels, cells, "cell_pitch")),
            "c2e2c": mesh.table_form(3, cells, "cell_pitch", below=cells),
            "weights": icon.rows(4, cells, "cell_pitch"),
        },
    )


problem = Problem(
    name="nabla2",
    description="The Laplacian at the cells of an icosahedral mesh.",
    source="nabla2.cu",
    size=mesh.size(cells=327_680),
    cpu_size={"cells": 300},
    named_sizes=mesh.named_sizes("cells"),
    files={"grid": None},
    file_size=mesh.file_size(VARIABLES, "cells"),
    parameters=mesh.PARAMETERS,
    restrictions=mesh.RESTRICTIONS,
    default=icon.GT4PY_BLOCK,
    defines=lambda case, config: {"REAL": case.ctype},
    arguments=ARGUMENTS,
    inputs=inputs,
    reference=reference,
    launches=mesh.launch("nabla2"),
    signature=signature,
    arithmetic=[],
    bytes_moved=lambda case: mesh.least_bytes(
        case, "cells", 2 * case.size["cells"], once=4, slots=3
    ),
    flops=lambda case: 7 * icon.points(case),
)
