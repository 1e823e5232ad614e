"""Pointwise assignments from a file, fused. kernels/fused_map.cu describes the tunables."""

from typing import Any

import numpy as np
from _fusion import values
from _fusion.formula import Formula, Operation
from _fusion.grouping import Group, groups, reasons
from _fusion.program import Program, read_program, temporary
from _fusion.source import argument_names, source

import autotune
from autotune import Call, Case, Dimension, Form, Launch, Problem, Scalar, Signature, icon
from autotune.icon import Arrays, Config, pointwise

DISTINCT_COLUMNS = 509
PITCH = icon.pitch()
SHAPES = {
    "full": ("levels", PITCH),
    "half": ("levels + 1", PITCH),
    "surface": (PITCH,),
    "profile": ("levels",),
    "scalar": (),
}
LEVELS_IN_RANGE = {"full": icon.VERTICAL, "half": f"({icon.VERTICAL} + 1)"}


def program_of(case: Case | Call) -> Program:
    return read_program(case.files["assignments"])


def groups_of(case: Case, config: Config) -> list[Group]:
    most, by_fields = config["assignments_per_kernel"], config["grouping"] == "shared_fields"
    return groups(program_of(case), most, by_fields)


def extent(case: Case, space: str) -> tuple[int, ...]:
    """The shape of the part of a field that lies in the range."""
    return values.shape_of(space, icon.length(case, "vertical"), icon.length(case, "horizontal"))


def arguments(case: Case) -> dict[str, Any]:
    program = program_of(case)

    def argument(name: str) -> Any:
        shape = SHAPES[program.fields[name].space]
        if not shape:
            return case.dtype.type(values.scalar(program, name))
        if temporary(name):
            return autotune.Scratch(
                lambda config: (
                    shape if any(name in g.stores for g in groups_of(case, config)) else 0
                )
            )
        if name not in program.outputs:
            return autotune.Input(shape)
        kind = autotune.InPlace if name in program.inputs else autotune.Output
        return kind(shape, rtol=icon.epsilons(case, values.TOLERANCE))

    names = [*program.inputs, *(assignment.target for assignment in program.assignments)]
    return {
        **{name: argument(name) for name in names},
        "pitch": icon.pitch_argument(),
        "scratch_pitch": Scalar(PITCH, np.int64),
        **icon.range_arguments("horizontal", "vertical"),
    }


def inputs(case: Case, rng: np.random.Generator) -> Arrays:
    program, fields = program_of(case), {}
    for name, drawn in values.draw(
        program, case.size["levels"], DISTINCT_COLUMNS, case.dtype, rng
    ).items():
        if program.fields[name].space == "profile":
            fields[name] = drawn
        elif drawn.ndim:
            fields[name] = icon.spread(case, drawn)
            if name in program.outputs:
                fields[name][..., case.size["columns"] :] = 1  # Unlike NaN, this shows a write.
    return fields


def reference(case: Case, fields: Arrays) -> Arrays:
    program, levels = program_of(case), case.size["levels"]
    spaces = {name: field.space for name, field in program.fields.items()}

    def run(piece: slice) -> Arrays:
        given: dict[str, Any] = {n: case.dtype.type(values.scalar(program, n)) for n in spaces}
        given |= {n: f if spaces[n] == "profile" else f[..., piece] for n, f in fields.items()}
        return values.run(program, given)

    shapes = {name: values.shape_of(spaces[name], levels, 0)[:-1] for name in program.outputs}
    answers = icon.in_pieces(case, shapes, run)
    for name, answer in answers.items():
        if shapes[name]:
            answer[: case.size["vertical_start"]] = np.ma.masked
            answer[case.size["vertical_end"] + (spaces[name] == "half") :] = np.ma.masked
    return answers


def parameters(case: Case) -> dict[str, list[Any]]:
    """Only what could change this file's kernels."""
    program = program_of(case)
    largest = max(len(group.assignments) for group in groups(program))
    limits = [2**n for n in range(8) if 2**n < largest]
    matters = any(groups(program, most, True) != groups(program, most) for most in limits[1:])
    return {
        "assignments_per_kernel": [0, *limits],
        "grouping": ["in_order", "shared_fields"][: 1 + matters],
        **pointwise.PARAMETERS,
    }


def launches(case: Case, config: Config) -> list[Launch]:
    return [
        pointwise.launch(
            f"fused_map_{number}", LEVELS_IN_RANGE.get(g.space, "1"), argument_names(g)
        )
        for number, g in enumerate(groups_of(case, config))
    ]


def signature(call: Call) -> Signature:
    """The size comes from any given field of full or half levels, else from the others."""
    program = program_of(call)
    spaces = {n: program.fields[n].space for n in (*program.inputs, *program.outputs)}
    given = {space: name for name, space in reversed(spaces.items()) if name in call.shapes}
    levels = call.shape(given["profile"], "levels")[0] if "profile" in given else 1
    if solid := given.get("full") or given.get("half"):
        levels, columns = call.shape(solid, "levels", "columns")
        levels -= spaces[solid] == "half"
    else:
        arrays = (name for name, space in spaces.items() if space not in ("scalar", "profile"))
        name = given.get("surface") or next(arrays)
        (columns,) = call.shape(name, *["levels"] * (spaces[name] != "surface"), "columns")
        if "profile" not in given and {"full", "half"} & set(spaces.values()):
            raise autotune.AutotuneError("No array tells the levels.", "Pass the outputs too.")
    shapes = {name: values.shape_of(space, levels, columns) for name, space in spaces.items()}
    size = {"columns": columns, "levels": levels}
    return Signature(
        icon.called_size(call, size, horizontal=columns, vertical=max(levels, 0)),
        {n: Form(shape, ("pitch", 1)[-len(shape) :]) for n, shape in shapes.items() if shape},
        {name: None for name, shape in shapes.items() if not shape},
    )


def bytes_moved(case: Case) -> int:
    program = program_of(case)
    spaces = [program.fields[name].space for name in (*program.inputs, *program.outputs)]
    count = sum(int(np.prod(extent(case, space))) for space in spaces if space != "scalar")
    return count * case.dtype.itemsize


def operations(formula: Formula) -> int:
    return 1 + sum(map(operations, formula.operands)) if isinstance(formula, Operation) else 0


problem = Problem(
    name="fused_map",
    description="Your own pointwise assignments (--file assignments=FILE), fused into few kernels.",
    source=lambda case, config: source(program_of(case), groups_of(case, config)),
    size={
        "columns": Dimension(81_920, maximum=icon.MOST_COLUMNS),
        "levels": Dimension(80, maximum=65_534),
        **icon.index_range("horizontal", "columns"),
        **icon.index_range("vertical", "levels"),
        **icon.PADDING,
    },
    cpu_size={"columns": 300},
    named_sizes=icon.GRID_COLUMNS,
    files={"assignments": "fused_map.txt"},
    parameters=parameters,
    restrictions=[
        *pointwise.RESTRICTIONS,
        pointwise.FLAT_FITS,
        "grouping == 'in_order' or assignments_per_kernel > 1",
    ],
    default=icon.GT4PY_BLOCK,
    defines=lambda case, config: {"REAL": case.ctype},
    arguments=arguments,
    inputs=inputs,
    reference=reference,
    launches=launches,
    notes=lambda case: reasons(program_of(case)),
    signature=signature,
    arithmetic=["assignments_per_kernel", "grouping"],
    bytes_moved=bytes_moved,
    flops=lambda case: sum(
        operations(a.formula) * int(np.prod(extent(case, a.space)))
        for a in program_of(case).assignments
    ),
)
