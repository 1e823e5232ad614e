"""ICON's vertically implicit solver, fused. kernels/w_solver.cu describes the tunables."""

import math
from collections.abc import Mapping
from itertools import product
from operator import itemgetter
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
from autotune.icon import CPD, CVD, RD, Arrays, Config
from autotune.icon.vertical_solver import DT, INTERFACES, LAYERS, SURFACES, atmosphere, step

STATE = ("out_rho", "out_exner", "out_theta_v")
LAST_DAMPED_LEVEL = "levels // 4"


def arguments(case: Case) -> dict[str, Any]:
    levels, real = case.size["levels"], case.dtype.type
    layers, interfaces = icon.in_blocks("levels"), icon.in_blocks("levels + 1")
    # Thinner layers make the system stiffer. Winds are of size 1.
    tolerance = icon.epsilons(case, 256 * max(1, levels / 80) ** 1.5)
    return {
        **{name: Input(layers) for name in LAYERS},
        **{name: Input(interfaces) for name in INTERFACES},
        **{name: Input(icon.in_blocks()) for name in SURFACES},
        "damping_factor": Input("levels"),
        "out_w": Output(interfaces, rtol=0, atol=tolerance),
        **{name: Output(layers, rtol=tolerance, atol=0) for name in STATE},
        **{"dt": real(DT), "rd": real(RD), "cpd": real(CPD), "cvd": real(CVD)},
        "last_damped_level": Scalar(LAST_DAMPED_LEVEL, np.int32),
        "pitch": icon.BLOCK_PITCH_ARGUMENT,
        **icon.range_arguments("horizontal"),
    }


def reference(case: Case, fields: Arrays) -> Arrays:
    shapes = {name: (case.size["levels"] + (name == "out_w"),) for name in ("out_w", *STATE)}
    damped, fields = case.evaluate(LAST_DAMPED_LEVEL), icon.unblocked(case, fields)
    return icon.in_pieces(case, shapes, lambda piece: step(fields, piece, damped))


def parameters(case: Case) -> dict[str, list[Any]]:
    runs = (2, 3, 4, 5, 6, 8, 10, 12)
    threads = {1} | {math.ceil(case.size["levels"] / run) for run in runs}
    return {
        "algorithm": ["thomas", "hybrid"],
        "block_size_x": [4, 8, 16, 32, 64, 128, 256],
        "threads_per_column": sorted(n for n in threads if n <= 256),
        "unroll_levels": [1, 2, 4],
        "old_state": ["registers", "shared", "reload"],
        "early_loads": [0, 1],
        "resident_blocks": [0, 1, 2, 3, 4],
        "fast_division": [0, 1],
    }


def adapt(case: Case, config: Config, measured: Mapping[str, int]) -> list[Config]:
    """First the blocks that fill NVIDIA's registers best, since those hold the loads in flight."""
    lighter = {"old_state": "shared", "early_loads": 0, "resident_blocks": 0}
    alike = icon.adapter(parameters, lighter, "5")(case, config, measured)
    levels, line, ranked = case.size["levels"], 128 // case.dtype.itemsize, []
    if levels == measured["levels"] or config["algorithm"] == "thomas":
        return alike
    for width, threads in product((line, 2 * line), parameters(case)["threads_per_column"]):
        run, warps = math.ceil(levels / threads), math.ceil(width * threads / 32)
        registers = 40 + run * (7 if line == 32 else 17)  # about what the compiler needs
        blocks = min(4, 4 * (64 // math.ceil(registers / 8)) // warps)
        filled = blocks * width * threads * registers * (1 if width > line else 0.9)
        shape = {"block_size_x": width, "threads_per_column": threads, "resident_blocks": blocks}
        keep = "registers" if run < 10 else "shared"
        if blocks and 4 <= run <= 12:
            ranked.append((filled, {**lighter, **shape, "old_state": keep}))
    return [changes for _, changes in sorted(ranked, key=itemgetter(0), reverse=True)] + alike


def rows(levels: int) -> dict[str, int | None]:
    interfaces = dict.fromkeys((*INTERFACES, "out_w"), levels + 1)
    return {**dict.fromkeys(LAYERS + STATE, levels), **interfaces, **dict.fromkeys(SURFACES)}


def signature(call: Call) -> Signature:
    fields = icon.called_in_blocks(call, "rho", rows)
    return Signature(
        fields.size,
        {**fields.arrays, "damping_factor": Form((call.shapes["rho"][-2],))},
        {"dt": None, "last_damped_level": None, "rd": RD, "cpd": CPD, "cvd": CVD},
    )


def bytes_moved(case: Case) -> int:
    """Eleven fields in and four out. Rows that have no effect are not counted."""
    point = sum(case.dtype_of(name).itemsize for name in (*LAYERS, *INTERFACES, *STATE, "out_w"))
    return icon.length(case, "horizontal") * case.size["levels"] * point


RUN = "ceil(levels / threads_per_column)"
THREADS = "block_size_x * threads_per_column"
PARKED = "((6 if old_state == 'shared' else 0) + 2 * early_loads)"  # values for each level of a run

problem = Problem(
    name="w_solver",
    description="ICON's vertically implicit solver: coefficients, solve, damping and update.",
    source="w_solver.cu",
    size={
        "columns": Dimension(327_680, maximum=icon.MOST_COLUMNS),
        "levels": Dimension(80, maximum=2**20),
        **icon.index_range("horizontal", "columns"),
        **icon.PADDING,
        **icon.NPROMA,
    },
    cpu_size={"columns": 150},
    named_sizes=icon.GRID_COLUMNS,
    mixed=(*LAYERS, *INTERFACES, *SURFACES, "damping_factor"),
    parameters=parameters,
    restrictions=[
        "algorithm == 'hybrid' or threads_per_column == 1 and old_state == 'registers'"
        " and early_loads == resident_blocks == 0",
        f"algorithm == 'thomas' or unroll_levels == 1 and {RUN} <= 12",
        # Division's slow path splits up the hybrid's loads, so it is offered in one form only.
        "fast_division or early_loads == resident_blocks == 0",
        f"64 <= {THREADS} <= max_threads and resident_blocks * {THREADS} <= 1536",
        # What a run keeps must fit the registers that a thread of such a block can have.
        f"algorithm == 'thomas' or {RUN} * (9 if old_state == 'registers' else 4) * itemsize / 4"
        f" + 24 <= min(255, 65536 / ({THREADS} * max(resident_blocks, 1)))",
        # Rows of less than a cache line cost a quarter of the bandwidth.
        "block_size_x * itemsize >= 128 or block_size_x * threads_per_column > 256"
        " and threads_per_column > 40",
    ],
    default={"algorithm": "thomas", "block_size_x": 64},
    defines=lambda case, config: {
        "REAL": case.ctype,
        "LEVELS": case.size["levels"],
        **icon.single_arrays(case),
    },
    arguments=arguments,
    inputs=atmosphere,
    reference=reference,
    launches=Launch(
        "w_solver",
        grid=icon.tiles("algorithm == 'hybrid'"),
        block=("block_size_x", "threads_per_column"),
        shared_bytes=f"(6 + {PARKED} * {RUN}) * {THREADS} * itemsize"
        " if algorithm == 'hybrid' else 0",
    ),
    signature=signature,
    arithmetic=["algorithm", "threads_per_column", "unroll_levels", "fast_division"],
    adapt=adapt,
    bytes_moved=bytes_moved,
    flops=lambda case: icon.length(case, "horizontal") * case.size["levels"] * 42,
)
