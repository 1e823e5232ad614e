"""Pointwise assignments from a file, fused.

kernels/fused_map.cu describes the tunables, and fused_strided.cuh those for strided arrays.
"""

from functools import partial
from typing import Any

import numpy as np
from _fusion import calling, values
from _fusion.formula import Operation, terms
from _fusion.grouping import Group, groups, reasons
from _fusion.program import PROFILES, Field, Program, read_program, temporary
from _fusion.source import argument_names, source
from _fusion.storage import Storage

import autotune
from autotune import Call, Case, Dimension, Launch, Problem, icon
from autotune.icon import Arrays, Config, pointwise

DISTINCT_COLUMNS = 509
LEVELS_IN_RANGE = {"full": icon.VERTICAL, "half": f"({icon.VERTICAL} + 1)"}
STRIDED_PARAMETERS: dict[str, list[Any]] = {
    "block_size_x": [64, 128, 256, 512],
    "block_size_y": [1],
    "vector_width": [1],
    "thread_mapping": ["flat"],
}


def program_of(case: Case | Call) -> Program:
    return read_program(case.files["assignments"])


def storage_of(case: Case) -> Storage:
    return Storage(case, program_of(case))


def levels_of(case: Case) -> values.Levels:
    return values.Levels(*(case.size[n] for n in ("levels", "vertical_start", "vertical_end")))


def groups_of(case: Case, config: Config) -> list[Group]:
    most, by_fields = config["assignments_per_kernel"], config["grouping"] == "shared_fields"
    storage = storage_of(case)
    return groups(storage.program, storage.most_fields, most, by_fields)


def points(case: Case, space: str) -> int:
    """How many values of a field lie in the range."""
    lengths = icon.length(case, "vertical"), icon.length(case, "horizontal")
    return int(np.prod(values.shape_of(space, *lengths)))


def arguments(case: Case) -> dict[str, Any]:
    storage = storage_of(case)
    program = storage.program
    if program.needs_all_levels and icon.length(case, "vertical") < case.size["levels"]:
        assignment, read = program.needs_all_levels
        raise autotune.AutotuneError(
            f"The assignment on {assignment} reads {read} beyond the vertical range, and "
            f"{read.name} is computed only within it.",
            f"Take all levels, or compute {read.name} in an earlier call.",
        )

    def argument(name: str) -> Any:
        field = program.fields[name]
        if field.space == "scalar":
            return case.dtype.type(values.scalar(program, name))
        shape = storage.shape(name)
        if temporary(name):
            return autotune.Scratch(
                lambda config: (
                    shape if any(name in g.stores for g in groups_of(case, config)) else 0
                )
            )
        if name not in program.outputs:
            return autotune.Input(shape, np.uint8 if field.mask else None)
        kind = autotune.InPlace if name in program.inputs else autotune.Output
        return kind(shape, rtol=icon.epsilons(case, values.TOLERANCE))

    names = [*program.inputs, *(assignment.target for assignment in program.assignments)]
    return {
        **{name: argument(name) for name in names},
        **storage.arguments,
        **icon.range_arguments("horizontal", "vertical"),
    }


def inputs(case: Case, rng: np.random.Generator) -> Arrays:
    storage, fields = storage_of(case), {}
    program, plain = storage.program, storage.plain_case
    drawn = values.draw(program, levels_of(case), DISTINCT_COLUMNS, case.dtype, rng)
    for name, some in drawn.items():
        field = program.fields[name]
        if field.space in PROFILES:
            fields[name] = some
        elif some.ndim:
            # Unlike NaN, a 1 shows a write, and fits a mask.
            gaps = 1 if name in program.outputs or field.mask else np.nan
            rows = icon.spread(plain, some)
            rows[..., plain.size["columns"] :] = gaps
            fields[name] = storage.packed(name, rows.astype(some.dtype, copy=False), gaps)
    return fields


def reference(case: Case, fields: Arrays) -> Arrays:
    storage, levels = storage_of(case), levels_of(case)
    program = storage.program
    spaces = {name: field.space for name, field in program.fields.items()}
    plain = {name: storage.unpacked(name, array) for name, array in fields.items()}

    def run(piece: slice) -> Arrays:
        given: dict[str, Any] = {n: case.dtype.type(values.scalar(program, n)) for n in spaces}
        given |= {n: f if spaces[n] in PROFILES else f[..., piece] for n, f in plain.items()}
        return values.run(program, given, levels)

    shapes = {n: values.shape_of(spaces[n], levels.count, 0)[:-1] for n in program.outputs}
    return {
        name: np.ma.masked_array(
            storage.packed(name, np.ma.getdata(answer), 0),
            storage.packed(name, np.ma.getmaskarray(answer) | ~levels.in_range(spaces[name]), True),
        )
        for name, answer in icon.in_pieces(storage.plain_case, shapes, run).items()
    }


def parameters(case: Case) -> dict[str, list[Any]]:
    """Only what could change this file's kernels."""
    storage = storage_of(case)
    grouped = partial(groups, storage.program, storage.most_fields)
    largest = max(len(group.assignments) for group in grouped())
    limits = [2**n for n in range(8) if 2**n < largest]
    matters = any(grouped(most, True) != grouped(most) for most in limits[1:])
    return {
        "assignments_per_kernel": [0, *limits],
        "grouping": ["in_order", "shared_fields"][: 1 + matters],
        **pointwise.PARAMETERS,
        **(STRIDED_PARAMETERS if storage.strided else {}),
    }


def launches(case: Case, config: Config) -> list[Launch]:
    storage = storage_of(case)

    def launch(number: int, group: Group) -> Launch:
        kernel, names = f"fused_map_{number}", argument_names(storage, group)
        levels = LEVELS_IN_RANGE.get(group.space, "1")
        if not storage.strided:
            return pointwise.launch(kernel, levels, names)
        width = f"min({storage.adjacent}, {icon.HORIZONTAL})"
        count = f"ceil({icon.HORIZONTAL} / {width}) * {width} * {levels}"
        return Launch(
            kernel,
            f"ceil({count} / (block_size_x * items_per_thread))",
            icon.BLOCK,
            arguments=names,
        )

    return [launch(*each) for each in enumerate(groups_of(case, config))]


def notes(case: Case) -> list[str]:
    storage = storage_of(case)
    program = storage.program
    unmeant = [n for n in ("inf", "Inf") if n in program.inputs and program.fields[n] == Field()]
    return [
        *reasons(program, storage.most_fields),
        *(f"{name} is an input here. For infinity, write math.inf." for name in unmeant),
    ]


def bytes_moved(case: Case) -> int:
    program = program_of(case)
    fields = [program.fields[name] for name in (*program.inputs, *program.outputs)]
    arrays = (field for field in fields if field.space != "scalar")
    return sum(points(case, f.space) * (1 if f.mask else case.dtype.itemsize) for f in arrays)


def flops(case: Case) -> int:
    return sum(
        points(case, a.space) * sum(isinstance(term, Operation) for term in terms(a.formula))
        for a in program_of(case).assignments
    )


problem = Problem(
    name="fused_map",
    description="Your own pointwise assignments (--file assignments=FILE), fused into few kernels.",
    source=lambda case, config: source(storage_of(case), groups_of(case, config)),
    size={
        "columns": Dimension(81_920, maximum=icon.MOST_COLUMNS),
        "levels": Dimension(80, maximum=65_534),
        **icon.index_range("horizontal", "columns"),
        **icon.index_range("vertical", "levels"),
        **icon.PADDING,
        "nproma": Dimension(0, minimum=0, maximum=icon.MOST_COLUMNS, structural=True),
    },
    cpu_size={"columns": 300},
    named_sizes={**icon.GRID_COLUMNS, "ClimaCore": {"columns": 86_400, "levels": 63, "nproma": 16}},
    layouts=["column", "level"],
    files={"assignments": "fused_map.txt"},
    parameters=parameters,
    restrictions=[
        *pointwise.RESTRICTIONS,
        pointwise.FLAT_FITS,
        "grouping == 'in_order' or assignments_per_kernel > 1",
    ],
    default=lambda case: {"block_size_x": 256} if storage_of(case).strided else icon.GT4PY_BLOCK,
    defines=lambda case, config: {"REAL": case.ctype},
    arguments=arguments,
    inputs=inputs,
    reference=reference,
    launches=launches,
    notes=notes,
    signature=lambda call: calling.signature(program_of(call), call),
    arithmetic=["assignments_per_kernel", "grouping"],
    bytes_moved=bytes_moved,
    flops=flops,
)
