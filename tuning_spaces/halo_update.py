"""Boundary and halo updates, with pack and unpack. kernels/halo_update.cu describes the steps."""

from typing import Any

import numpy as np

from autotune import (
    Call,
    Case,
    Dimension,
    Form,
    InPlace,
    Input,
    Launch,
    Output,
    Problem,
    Scalar,
    Signature,
    icon,
)
from autotune.icon import CVD, P0, RD, Array, Arrays, Config
from autotune.icon.icosahedron import bisections_for, sphere

FIELDS = {"rho": (0.1, 1.3), "theta_v": (270, 750), "w": (-2, 2)}
CONSTANTS = {"rd_over_p0": RD / P0, "rd_over_cvd": RD / CVD}
DT = 10.0
NULL = np.uintp(0)
PACK_ARRAYS = ("send_index", "send_buffer")
UNPACK_ARRAYS = ("receive_index", "receive_buffer", "halo_mask")

# The number of cells of each step, and the steps of each launch.
CELLS = {
    **dict.fromkeys(("kAdvance", "kBoundaryExner"), icon.HORIZONTAL),
    "kPack": "sent",
    **dict.fromkeys(("kUnpack", "kHaloExner"), "received"),
}
MERGES = {
    "none": ["kAdvance", "kBoundaryExner", "kPack", "kUnpack", "kHaloExner"],
    "by_cells": ["kAdvance kBoundaryExner", "kPack", "kUnpack kHaloExner"],
    "all": ["kAdvance kBoundaryExner kPack kUnpack kHaloExner"],
}


def counts(case: Case) -> tuple[int, int, int]:
    """The numbers of boundary, sent and received cells."""
    return icon.length(case, "horizontal"), case.size["sent"], case.size["received"]


def arguments(case: Case) -> dict[str, Any]:
    """The arrays of a step that has no cells are null."""
    boundary, sent, received = counts(case)
    pitch, rows = icon.pitch(), "3 * levels + 1"
    shapes = dict.fromkeys((*FIELDS, "exner"), ("levels", pitch)) | {"w": ("levels + 1", pitch)}
    rtol, atol = icon.epsilons(case, 16), icon.epsilons(case, 4)
    return {
        **{f"{name}_now": Input(shapes[name]) if boundary else NULL for name in FIELDS},
        **{f"{name}_tendency": Input(shapes[name]) if boundary else NULL for name in FIELDS},
        "send_index": Input("sent", np.int32) if sent else NULL,
        "receive_index": Input("received", np.int32) if received else NULL,
        "halo_mask": Input("received", np.uint8) if received else NULL,
        "receive_buffer": Input((rows, "received")) if received else NULL,
        "send_buffer": Output((rows, "sent"), rtol=rtol, atol=atol) if sent else NULL,
        **{name: InPlace(shapes[name], rtol=rtol, atol=atol) for name in FIELDS},
        "exner": InPlace(shapes["exner"], rtol=rtol, atol=atol) if boundary or received else NULL,
        **{name: case.dtype.type(value) for name, value in {"dt": DT, **CONSTANTS}.items()},
        "pitch": icon.pitch_argument(),
        "levels": Scalar("levels", np.int32),
        **icon.range_arguments("horizontal"),
        "sent": Scalar("sent", np.int32),
        "received": Scalar("received", np.int32),
    }


def rim(owned: int, count: int) -> Array:
    """The cells nearest to the rim of a subdomain: the first ``owned`` cells of a sphere."""
    neighbours = sphere(bisections_for(cells=owned + 1))["neighbor_cell_index"]
    reached = np.arange(neighbours.shape[1]) >= owned
    rings: list[Array] = []
    while sum(map(len, rings)) < min(count, owned):
        rings.append(np.flatnonzero(reached[neighbours].any(axis=0) & ~reached))
        reached[rings[-1]] = True
    return np.sort(np.resize(np.concatenate(rings), count))


def inputs(case: Case, rng: np.random.Generator) -> Arrays:
    """The halo is at the end of the cells, and comes from six neighbours, in no special order."""
    levels, columns = case.size["levels"], case.size["columns"]
    boundary, sent, received = counts(case)

    def field(name: str, scale: float = 1) -> Array:
        return scale * icon.uniform(case, rng, *FIELDS[name], levels + (name == "w"))

    arrays = {name: np.nan_to_num(field(name), nan=1) for name in FIELDS}
    if boundary or received:
        arrays["exner"] = np.zeros_like(arrays["rho"])
    if boundary:
        arrays |= {f"{name}_now": field(name) for name in FIELDS}
        arrays |= {f"{name}_tendency": field(name, 0.01) for name in FIELDS}
    if sent:
        arrays["send_index"] = rim(columns - received, sent)
    if received:
        parts = np.array_split(np.arange(columns - received, columns), 6)
        arrays["receive_index"] = np.concatenate([parts[n] for n in rng.permutation(6)])
        arrays["halo_mask"] = np.arange(received) // 100 % 2 == 0
        arrays["receive_buffer"] = np.vstack(
            [rng.uniform(*FIELDS[name], (len(arrays[name]), received)) for name in FIELDS]
        )
    return arrays


def reference(case: Case, given: Arrays) -> Arrays:
    new = {name: given[name].astype(np.float64) for name in (*FIELDS, "exner") if name in given}
    boundary, levels = icon.span(case, "horizontal"), case.size["levels"]

    def equation_of_state(cells: slice | Array) -> None:
        base = RD * new["rho"][:, cells] * new["theta_v"][:, cells] / P0
        new["exner"][:, cells] = base ** (RD / CVD)

    if "rho_now" in given:
        for name in FIELDS:
            now, tendency = icon.piece_of(given, boundary, f"{name}_now", f"{name}_tendency")
            new[name][:, boundary] = now + DT * tendency
        equation_of_state(boundary)
    if "send_index" in given:
        new["send_buffer"] = np.vstack([new[name][:, given["send_index"]] for name in FIELDS])
    if "receive_index" in given:
        parts = np.split(given["receive_buffer"], [levels, 2 * levels])
        for name, part in zip(FIELDS, parts, strict=True):
            new[name][:, given["receive_index"]] = part
        equation_of_state(given["receive_index"][given["halo_mask"] != 0])
    return new


def launches(case: Case, config: Config) -> list[Launch]:
    """A step that has no cells is left out."""
    boundary, sent, received = counts(case)
    present = {icon.HORIZONTAL: boundary, "sent": sent, "received": received}
    down = "ceil((levels + 1) / (block_size_y * levels_per_thread))"
    found = []
    for group in MERGES[config["merge"]]:
        if steps := [step for step in group.split() if present[CELLS[step]]]:
            across = " + ".join(sorted({f"ceil({CELLS[step]} / block_size_x)" for step in steps}))
            name = f"halo_update<{' + '.join(f'halo::{step}' for step in steps)}>"
            found.append(Launch(name, (across, down), icon.BLOCK))
    return found


def signature(call: Call) -> Signature:
    """A step whose arrays are left out is not taken, so packing and unpacking can be apart."""
    levels, columns = call.shape("rho", "levels", "columns")
    sent, received = (
        call.shape(names[0], "cells")[0] if call.shapes.keys() & names else 0
        for names in (PACK_ARRAYS, UNPACK_ARRAYS)
    )
    advances = any(name.endswith(("_now", "_tendency")) for name in call.shapes)
    start = call.option("horizontal_start", 0, 0, columns)
    end = call.option("horizontal_end", None if advances else start, start, columns)
    forms = {name: icon.rows(levels + (name == "w"), columns) for name in (*FIELDS, "exner")}
    forms |= {f"{name}_{kind}": forms[name] for name in FIELDS for kind in ("now", "tendency")}
    for kind, count in (("send", sent), ("receive", received)):
        forms[f"{kind}_index"] = Form((count,), at_least=0, below=columns)
        forms[f"{kind}_buffer"] = Form((3 * levels + 1, count))
    size = {"columns": columns, "levels": levels, "sent": sent, "received": received}
    # A sweep has its halo last, and its range before that. A caller's may lie the other way round.
    shift = min(start, max(0, end + received - columns))
    size |= {"horizontal_start": start - shift, "horizontal_end": end - shift}
    return Signature(
        size if sent or received or end > start else None,
        {**forms, "halo_mask": Form((received,))},
        {"dt": None if end > start else 0, **CONSTANTS},
        derived={"horizontal_start": start, "horizontal_end": end},
    )


def bytes_moved(case: Case) -> int:
    """Half of the halo is masked. Sent cells count as read even where they are advanced too."""
    levels, (boundary, sent, received) = case.size["levels"], counts(case)
    values = (3 * levels + 1) * (3 * boundary + 2 * sent + 2 * received)
    values += levels * (boundary + received // 2)
    return values * case.dtype.itemsize + 4 * sent + 5 * received


problem = Problem(
    name="halo_update",
    description="Boundary and masked-halo updates, pack and unpack: separate launches or one.",
    source="halo_update.cu",
    size={
        "columns": Dimension(44_528, maximum=2**27),
        "levels": Dimension(80, maximum=65_534),
        "sent": Dimension("min(3316, columns // 4)", minimum=0, maximum=2**27),
        "received": Dimension("min(3316, columns // 4)", minimum=0, maximum="columns - (sent > 0)"),
        "horizontal_start": Dimension(0, minimum=0, maximum="columns"),
        "horizontal_end": Dimension(
            "min(horizontal_start + 3316, max(horizontal_start, columns // 2))",
            minimum="horizontal_start + (sent + received == 0)",
            maximum="max(horizontal_start, columns - received)",
        ),
        **icon.PADDING,
    },
    cpu_size={"columns": 300},
    named_sizes=icon.GRID_COLUMNS,
    parameters={
        "merge": list(MERGES),
        "block_size_x": [32, 64, 128, 256],
        "block_size_y": [1, 2, 4, 8],
        "levels_per_thread": [1, 2, 3, 4, 6],
    },
    restrictions=[f"64 <= {icon.THREADS} <= 512"],
    default=icon.GT4PY_BLOCK,
    defines=lambda case, config: {"REAL": case.ctype},
    arguments=arguments,
    inputs=inputs,
    reference=reference,
    launches=launches,
    signature=signature,
    arithmetic=[],
    bytes_moved=bytes_moved,
    flops=lambda case: (
        case.size["levels"] * (9 * counts(case)[0] + 3 * (case.size["received"] // 2))
    ),
)
