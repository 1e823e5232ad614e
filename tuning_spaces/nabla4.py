"""The fourth-order diffusion term at edges. kernels/nabla4.cu describes the tunables."""

from dataclasses import replace
from typing import Any

import numpy as np

from autotune import Call, Case, Form, Input, Output, Problem, Signature, icon
from autotune.icon import Array, Arrays, mesh

VARIABLES = ("edge_vertices", "adjacent_cell_of_edge", "vertex_of_cell", "edge_length", "cell_area")
NORMALS = ("normal_u", "normal_v")
INVERSES = ("inv_edge_length", "inv_vertex_distance")
EDGES, VERTICES = icon.pitch("edges"), icon.pitch("vertices")
ARGUMENTS: dict[str, Any] = {
    **dict.fromkeys("uv", Input(("levels", VERTICES))),
    "nabla2": Input(("levels", EDGES)),
    "e2c2v": Input((4, EDGES), np.int32),
    **dict.fromkeys(NORMALS, Input((4, EDGES))),
    **dict.fromkeys(INVERSES, Input(EDGES)),
    "out": Output(("levels", EDGES)),
    "edge_pitch": icon.pitch_argument("edges"),
    "vertex_pitch": icon.pitch_argument("vertices"),
    **icon.range_arguments("horizontal", "vertical"),
}
SHARED_BYTES = "(16 + block_size_x * (16 + 2 * unroll_levels * itemsize) if staged else 0)"
STAGED_RULES = [
    f"not staged or {mesh.WIDE} and block_size_x <= 512 and 2 <= unroll_levels <= 8"
    " and resident_threads > 0 and levels_first and prefetch_levels == 0",
    f"{SHARED_BYTES} <= max_shared_bytes",
]


def diamonds(ends: Array, cells: Array, corners: Array) -> Array:
    """Each edge's two ends, then the corner of each adjacent cell that is neither of them."""
    around = corners[:, cells]
    opposite = np.where((around == ends[0]) | (around == ends[1]), -1, around).max(axis=0)
    return np.vstack([ends, np.where(cells < 0, -1, opposite)])


def inputs(case: Case, rng: np.random.Generator) -> Arrays:
    """The tables and lengths are the mesh's. Normals point anywhere, which changes no timing."""
    ends, cells, corners, length, area = mesh.variables(case, *VARIABLES)
    e2c2v = mesh.table(case, diamonds(ends, cells, corners), "edges", "vertices")
    distance = 3**0.5 * area[cells].mean(axis=0) / length  # two heights of such a triangle
    angle, levels = rng.uniform(0, 2 * np.pi, (4, len(length))), case.size["levels"]
    return {
        **{name: icon.uniform(case, rng, -1, 1, levels, of="vertices") for name in "uv"},
        "nabla2": icon.uniform(case, rng, -1, 1, levels, of="edges"),
        "e2c2v": e2c2v,
        "normal_u": mesh.weights(case, np.cos(angle), e2c2v, "edges"),
        "normal_v": mesh.weights(case, np.sin(angle), e2c2v, "edges"),
        "inv_edge_length": icon.spread(case, 1 / length, "edges"),
        "inv_vertex_distance": icon.spread(case, 1 / distance, "edges"),
    }


def reference(case: Case, fields: Arrays) -> Arrays:
    levels = icon.span(case, "vertical")

    def nabla4(piece: slice) -> Arrays:
        own, nu, nv, along, across = icon.piece_of(fields, piece, "nabla2", *NORMALS, *INVERSES)
        vertices, twice = fields["e2c2v"][:, piece], 2 * own[levels]
        p = mesh.gathered(fields["u"][levels], vertices, nu)
        p += mesh.gathered(fields["v"][levels], vertices, nv)
        ends, opposites = p[:, 0] + p[:, 1] - twice, p[:, 2] + p[:, 3] - twice
        return {"out": 4 * (ends * along**2 + opposites * across**2)}

    return icon.in_pieces(case, {"out": (case.size["levels"],)}, nabla4, levels, "edges")


def signature(call: Call) -> Signature:
    levels, edges = call.shape("nabla2", "levels", "edges")
    _, vertices = call.shape("u", "levels", "vertices")
    size = {"edges": edges, "vertices": vertices, "levels": levels}
    return Signature(
        icon.called_size(call, size, horizontal=edges, vertical=levels),
        {
            **dict.fromkeys("uv", icon.rows(levels, vertices, "vertex_pitch")),
            **dict.fromkeys(("nabla2", "out"), icon.rows(levels, edges, "edge_pitch")),
            "e2c2v": mesh.table_form(4, edges, "edge_pitch", below=vertices),
            **dict.fromkeys(NORMALS, icon.rows(4, edges, "edge_pitch")),
            **dict.fromkeys(INVERSES, Form((edges,))),
        },
    )


problem = Problem(
    name="nabla4",
    description="ICON's fourth-order diffusion term at the edges of an icosahedral mesh.",
    source="nabla4.cu",
    size=mesh.size(edges=491_520, vertices="edges // 3 + 2"),
    cpu_size={"edges": 450},
    named_sizes=mesh.named_sizes("edges", "vertices"),
    files={"grid": None},
    file_size=mesh.file_size(VARIABLES, "edges", "vertices"),
    parameters={**mesh.PARAMETERS, "staged": [0, 1]},
    restrictions=[*mesh.RESTRICTIONS, *STAGED_RULES],
    default=icon.GT4PY_BLOCK,
    defines=lambda case, config: {
        "REAL": case.ctype,
        "STAGED_THREADS": config["block_size_x"] if config["staged"] else 1,
    },
    arguments=ARGUMENTS,
    inputs=inputs,
    reference=reference,
    launches=replace(mesh.launch("nabla4"), shared_bytes=SHARED_BYTES),
    signature=signature,
    arithmetic=[],
    bytes_moved=lambda case: mesh.least_bytes(
        case, "edges", 2 * (case.size["edges"] + case.size["vertices"]), once=10, slots=4
    ),
    flops=lambda case: 17 * icon.points(case),
)
