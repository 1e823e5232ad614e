"""``autotune plot``: one figure."""

from pathlib import Path
from typing import Annotated

import typer

from autotune.cli import reading
from autotune.cli.output import ForceFlag, JsonFlag, note, print_json


@reading.reads_study
def plot(
    read: reading.Read,
    kind: Annotated[
        str,
        typer.Argument(
            metavar="KIND",
            help="violin, centrality, portability, importance, effects, noise, flow, search, "
            "roofline or resources.",
        ),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", help="A .png, .svg or .pdf file.")],
    as_json: JsonFlag = False,
    force: ForceFlag = False,
) -> None:
    """Draw a figure, with a panel for each problem."""
    from autotune.report import figures

    figures.check_request(kind, output, force=force)
    study = read()
    drawn = figures.plot(kind, study, output, force=force) if study.groups else []
    for group in study.groups:
        if group.title not in drawn:
            note(f"{group.title} has no panel: it needs {figures.KINDS[kind].needs}.")
    if as_json:
        print_json({"file": str(output) if drawn else None, "kind": kind, "problems": drawn})
    elif drawn:
        print(output)
    if not drawn:
        raise typer.Exit(1)
