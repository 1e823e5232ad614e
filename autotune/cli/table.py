"""``autotune table``: a table for a paper."""

from typing import Annotated, Literal

import typer

from autotune.cli import reading
from autotune.cli.output import JsonFlag, print_json
from autotune.cli.top import TableFormat


@reading.reads_study
def table(
    read: reading.Read,
    kind: Annotated[
        Literal["statistics", "centrality", "portability"], typer.Argument(metavar="KIND")
    ],
    style: Annotated[TableFormat, typer.Option("--format", help="How to print it.")] = "table",
    as_json: JsonFlag = False,
) -> None:
    """Print statistics, centrality or portability as CSV or LaTeX, with means over problems."""
    from autotune.report import markup, paper

    study = read()
    made = paper.KINDS[kind](study) if study.groups else None
    if as_json:
        rows = [[*map(markup.value_of, row)] for row in made.rows] if made else []
        print_json({"kind": kind, "columns": made.header if made else [], "rows": rows})
    elif made:
        print(markup.FORMATS[style](made), end="")
    if not made:
        raise typer.Exit(1)
