"""``autotune best``: the configuration to use on a device, at a size."""

import re
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autotune.cli import case, reading
from autotune.cli.output import JsonFlag, print_json, print_table, say

if TYPE_CHECKING:
    from autotune.deploy.library import Library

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
    objective: reading.ObjectiveOption = None,
    direction: reading.DirectionOption = None,
    as_json: JsonFlag = False,
) -> None:
    """Choose a configuration for a device and a size, and say what supports it."""
    from autotune.deploy.best import targets_of
    from autotune.deploy.choice import NothingFits
    from autotune.deploy.library import open_library
    from autotune.deploy.selection import choose
    from autotune.results.naming import printable

    library = open_library(
        files or (),
        problem,
        precision=precision,
        timing=timing,
        files=case.files_of(input_files),
        objective=objective,
        direction=direction.value if direction else None,
    )
    targets = targets_of(library, device or None, architecture)
    question = library.question(size_of(size, library), precision, layout, targets[0].emulated)
    try:
        choice = choose(library, targets, question)
    except NothingFits as error:
        say(f"error: {error}")
        if as_json:
            print_json({"config": None, "match": None, "error": error.cause})
        raise typer.Exit(1) from None
    for text in choice.notes:
        reading.note(text)
    if as_json:
        print_json(asdict(choice))
        return
    sizes = (f"{name}={value}" for name, value in choice.size.items())
    print(
        printable(
            ", ".join(filter(None, [choice.problem, choice.precision, choice.layout, *sizes]))
        )
    )
    print(f"match: {choice.match}\n{choice.explanation}\n")
    print_table(["parameter", "value"], ([*map(printable, item)] for item in choice.config.items()))


def size_of(texts: list[str] | None, library: "Library") -> dict[str, int]:
    """Other tools' sizes have no names, so 4096x4096 is taken too."""
    if texts and len(texts) == 1 and re.fullmatch(r"\d{1,18}([x,]\d{1,18}){0,2}", texts[0]):
        from autotune.deploy.evidence import AXES

        if set(library.dimensions) <= set(AXES):
            return dict(zip(AXES, map(int, re.split("[x,]", texts[0])), strict=False))
    return case.sizes_of(texts)
