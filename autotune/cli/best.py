"""``autotune best``: the configuration to use on a device, at a size."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from autotune.cli import case, reading
from autotune.cli.output import JsonFlag, note, print_json, print_table, problem_prints_aside

Sources = Annotated[
    list[Path] | None,
    typer.Argument(
        metavar="[FILE...]",
        help="Results, or folders of them. Default: your stored sweeps and the shipped winners.",
    ),
]
ProblemOption = Annotated[
    str | None,
    typer.Option("--problem", help="A name in the results, a built-in name, or a .py file."),
]
Timing = Annotated[
    str | None,
    typer.Option("--timing", help="Use only cold or only warm results. Cold come first."),
]
SameBits = Annotated[
    bool,
    typer.Option(
        "--same-bits/--no-same-bits", help="Keep a column's bits the same at all sizes of a model."
    ),
]


def best(
    files: Sources = None,
    device: Annotated[
        list[str] | None,
        typer.Option(
            help="A model, an architecture, a vendor, cuda[:N], hip[:N], cpu, or all. "
            "Repeat it for the one most portable configuration."
        ),
    ] = None,
    architecture: Annotated[
        str | None, typer.Option(help="Such as sm_90, for a device whose name does not tell.")
    ] = None,
    problem: ProblemOption = None,
    size: case.Size = None,
    precision: case.Precision = None,
    layout: case.Layout = None,
    timing: Timing = None,
    input_files: case.InputFiles = None,
    grid: case.Grid = None,
    where: reading.WhereOption = None,
    objective: reading.ObjectiveOption = None,
    direction: reading.DirectionOption = None,
    same_bits: SameBits = True,
    as_json: JsonFlag = False,
) -> None:
    """Choose a configuration for a device and a size, and say what supports it."""
    from autotune.deploy.best import best
    from autotune.results.naming import printable

    with problem_prints_aside():
        choice = best(
            files or (),
            problem=problem,
            device=device or None,
            architecture=architecture,
            size=case.sizes_of(size),
            precision=precision,
            layout=layout,
            timing=timing,
            files=case.files_of(input_files, grid),
            objective=objective,
            direction=direction,
            where=where,
            same_bits=same_bits,
        )
    for text in choice.notes:
        note(text)
    if as_json:
        print_json(asdict(choice))
        return
    sizes = (f"{name}={value}" for name, value in choice.size.items())
    words = filter(None, [choice.problem, choice.precision, choice.layout, *sizes])
    print(printable(", ".join(words)))
    print(f"match: {choice.match}\n{choice.explanation}\n")
    print_table(["parameter", "value"], ([*map(printable, item)] for item in choice.config.items()))
