"""``autotune export``: the best configurations as files that need no tuner."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

import typer

from autotune.cli import best, case, reading
from autotune.cli.output import ForceFlag, JsonFlag, note, print_json, problem_prints_aside
from autotune.errors import AutotuneError

ExportFormat = Literal["c", "fortran", "json", "wisdom", "gt4py"]


def export(
    kind: Annotated[ExportFormat, typer.Option("--format", help="What to write.")],
    output: Annotated[
        Path, typer.Option("--output", "-o", help="A file, or a folder if it has no suffix.")
    ],
    files: best.Sources = None,
    problem: best.ProblemOption = None,
    device: Annotated[
        list[str] | None,
        typer.Option(help="Only this model, architecture or vendor. May be repeated."),
    ] = None,
    size: Annotated[
        list[str] | None,
        typer.Option(
            help="Only this size; repeat it for more. Beside --levels: such as in_place=1."
        ),
    ] = None,
    levels: Annotated[
        list[str] | None,
        typer.Option(metavar="65,90", help="These numbers of levels, each for any other size."),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="What C and Fortran names begin with. Default: the problem.")
    ] = None,
    fused_solver: Annotated[
        bool,
        typer.Option(
            "--fused-solver",
            help="For gt4py: our implicit steps replace ICON4Py's. The last bits differ.",
        ),
    ] = False,
    same_bits: best.SameBits = True,
    precision: case.Precision = None,
    layout: case.Layout = None,
    timing: best.Timing = None,
    input_files: case.InputFiles = None,
    grid: case.Grid = None,
    where: reading.WhereOption = None,
    objective: reading.ObjectiveOption = None,
    direction: reading.DirectionOption = None,
    as_json: JsonFlag = False,
    force: ForceFlag = False,
) -> None:
    """Write the best configurations for C, C++, Fortran, Kernel Launcher or GT4Py."""
    from autotune.deploy.best import targets_of
    from autotune.deploy.export.captured import export_of_captures
    from autotune.deploy.export.solvers import solvers_for
    from autotune.deploy.export.table import ExportTable, build_table
    from autotune.deploy.export.writing import export_of
    from autotune.deploy.loading import open_indexes
    from autotune.frontends.gt4py.records import is_capture
    from autotune.results.naming import printable

    tables: list[ExportTable] = []
    captures = [file for file in files or () if kind == "gt4py" and is_capture(file)]
    if fused_solver and kind != "gt4py":
        raise AutotuneError("--fused-solver is for --format gt4py.")
    if fused_solver or (captures and captures == files):
        narrowing = (problem, size, name, precision, layout, timing, input_files, grid, where)
        if any(narrowing) or (levels and not fused_solver):
            remedy = "Only --device narrows it, and --levels the fused solver."
            raise AutotuneError("A model's module is exported whole.", remedy)
        sweeps = [file for file in files or () if file not in captures]
        counts = _counts(levels or [])
        solvers, more = solvers_for(sweeps, device or (), counts) if fused_solver else ({}, [])
        made, problems = export_of_captures(captures, output, device or (), solvers)
        made = replace(made, notes=(*made.notes, *more))
    else:
        with problem_prints_aside():
            indexes = open_indexes(
                files or (),
                problem,
                precision=precision,
                timing=timing,
                files=case.files_of(input_files, grid),
                objective=objective,
                direction=direction,
                where=where,
            )
            devices = targets_of(indexes[0], device) if device and "all" not in device else []
            request = (devices, size or (), precision, layout, _counts(levels or []), same_bits)
            tables = [build_table(each, *request) for each in indexes]
            made = export_of(tables, kind, output, any(each.emulated for each in devices), name)
        problems = [table.index.name for table in tables]
    made.write(force=force)
    notes = list(dict.fromkeys([*(note for table in tables for note in table.notes), *made.notes]))
    for text in notes:
        note(text)
    if as_json:
        print_json(
            {
                "format": kind,
                "problems": problems,
                "files": [str(file) for file in made.files],
                "stale": any(row.choice.stale for table in tables for row in table.rows),
                "notes": notes,
            }
        )
    else:
        print("\n".join(map(printable, made.files)))


def _counts(texts: list[str]) -> list[int]:
    try:
        return [int(count) for text in texts for count in text.split(",")]
    except ValueError:
        given = ",".join(texts)
        raise AutotuneError(f"--levels cannot read {given!r}.", "Write it as 65,90.") from None
