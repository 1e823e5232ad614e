"""The hydrostatic pressure of each column. kernels/vertical_scan.cu describes the tunables."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from autotune import Call, Case, Dimension, Input, Launch, Output, Problem, Signature, icon
from autotune.icon import GRAVITY, RD, Arrays

INPUTS = ("virtual_temperature", "dz", "surface_pressure")
OUTPUTS = ("pressure_half", "pressure")


def arguments(case: Case) -> dict[str, Any]:
    count = 16 + 2 * case.size["levels"]  # Each level's rounding reaches all above it.
    half, full = (icon.epsilons(case, count, name) for name in OUTPUTS)
    return {
        "virtual_temperature": Input(icon.in_blocks("levels")),
        "dz": Input(icon.in_blocks("levels")),
        "surface_pressure": Input(icon.in_blocks()),
        "pressure_half": Output(icon.in_blocks("levels + 1"), rtol=half, atol=0),
        "pressure": Output(icon.in_blocks("levels"), rtol=full, atol=0),
        "g_over_rd": case.dtype.type(GRAVITY / RD),
        "pitch": icon.BLOCK_PITCH_ARGUMENT,
        **icon.range_arguments("horizontal"),
    }


def inputs(case: Case, rng: np.random.Generator) -> Arrays:
    levels = case.size["levels"]
    return {
        "virtual_temperature": icon.uniform(case, rng, 200, 310, levels),
        "dz": icon.uniform(case, rng, 6e3 / levels, 54e3 / levels, levels),
        "surface_pressure": icon.uniform(case, rng, 6e4, 1.04e5),
    }


def reference(case: Case, fields: Arrays) -> Arrays:
    fields = icon.unblocked(case, fields)

    def integrate(piece: slice) -> Arrays:
        temperature, dz, surface = icon.piece_of(fields, piece, *INPUTS)
        heights = np.cumsum((dz / temperature)[::-1], axis=0)[::-1]
        half = np.vstack([surface * np.exp(-GRAVITY / RD * heights), surface])
        return {"pressure_half": half, "pressure": np.sqrt(half[:-1] * half[1:])}

    levels = case.size["levels"]
    return icon.in_pieces(case, {"pressure_half": (levels + 1,), "pressure": (levels,)}, integrate)


def parameters(case: Case) -> dict[str, list[Any]]:
    threads = {1} | {math.ceil(case.size["levels"] / run) for run in (2, 4, 5, 8, 10, 16, 20)}
    return {
        "algorithm": ["serial", "parallel"],
        "block_size_x": [8, 16, 32, 64, 128, 256, 512],
        "threads_per_column": sorted(n for n in threads if n <= 128),
        "unroll_levels": [1, 2, 4, 8, 16],
        "resident_threads": [0, 1024],
        "fast_division": [0, 1],
    }


def rows(levels: int) -> dict[str, int | None]:
    return dict(zip(INPUTS + OUTPUTS, (levels, levels, None, levels + 1, levels), strict=True))


def signature(call: Call) -> Signature:
    fields = icon.called_in_blocks(call, "virtual_temperature", rows)
    return replace(fields, scalars={"g_over_rd": GRAVITY / RD})


def bytes_moved(case: Case) -> int:
    column = (
        (count or 1) * case.dtype_of(name).itemsize
        for name, count in rows(case.size["levels"]).items()
    )
    return icon.length(case, "horizontal") * sum(column)


THREADS = "block_size_x * threads_per_column"

problem = Problem(
    name="vertical_scan",
    description="The hydrostatic pressure, scanned upward from the surface: serial or parallel.",
    source="vertical_scan.cu",
    size={
        "columns": Dimension(327_680, maximum=icon.MOST_COLUMNS),
        "levels": Dimension(80, maximum=2**20),
        **icon.index_range("horizontal", "columns"),
        **icon.PADDING,
        **icon.NPROMA,
    },
    cpu_size={"columns": 300},
    named_sizes=icon.GRID_COLUMNS,
    mixed=INPUTS + OUTPUTS,
    parameters=parameters,
    restrictions=[
        "algorithm == 'parallel' or threads_per_column == 1",
        "algorithm == 'serial' or unroll_levels == 1 and levels <= 20 * threads_per_column",
        f"64 <= {THREADS} <= max_threads",
        f"resident_threads == 0 or {THREADS} <= resident_threads / 2",
        "block_size_x * itemsize >= 128 or threads_per_column > 40",
    ],
    default={"algorithm": "serial", "block_size_x": 64},
    defines=lambda case, config: {
        "REAL": case.ctype,
        "LEVELS": case.size["levels"],
        **icon.single_arrays(case),
    },
    arguments=arguments,
    inputs=inputs,
    reference=reference,
    launches=Launch(
        "vertical_scan",
        grid=icon.tiles("True"),
        block=("block_size_x", "threads_per_column"),
        shared_bytes=f"{THREADS} * itemsize if algorithm == 'parallel' else 0",
    ),
    signature=signature,
    arithmetic=["algorithm", "threads_per_column", "fast_division"],
    adapt=icon.adapter(parameters, {"resident_threads": 0}, "80 // itemsize"),
    bytes_moved=bytes_moved,
    # A division and an exponential count as one each.
    flops=lambda case: icon.length(case, "horizontal") * case.size["levels"] * 5,
)
