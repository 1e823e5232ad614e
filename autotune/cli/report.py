"""``autotune report``: one HTML page to explore."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from autotune.cli import reading
from autotune.cli.output import ForceFlag, JsonFlag, print_json
from autotune.errors import AutotuneError
from autotune.files.output import OutputKind, check_output, write_output


@reading.reads_study
def report(
    read: reading.Read,
    output: Annotated[
        Path, typer.Option("-o", "--output", metavar="DIR", help="The folder for index.html.")
    ],
    repeats: Annotated[
        int | None,
        typer.Option(
            min=0, max=1000, help="Runs behind each search curve. Default: 30; none above 8 files."
        ),
    ] = None,
    as_json: JsonFlag = False,
    force: ForceFlag = False,
) -> None:
    """Write one HTML page on which to explore the results."""
    from autotune.frontends.gt4py.outcome import steps_of
    from autotune.frontends.gt4py.records import is_capture
    from autotune.report.conclusions import conclusions_of
    from autotune.report.page import page_of

    if output.exists() and not output.is_dir():
        raise AutotuneError(f"{output} is not a folder.", "Give -o a folder for index.html.")
    page = output / "index.html"
    check_output(page, OutputKind.REPORT, force=force)
    study = read()
    if study.groups:
        paths = (space.results.path for space in study.spaces)
        captures = filter(is_capture, dict.fromkeys(path.parent for path in paths if path))
        steps = [step for folder in captures for step in steps_of(folder)]
        write_output(page, page_of(study, repeats, steps).encode(), OutputKind.REPORT, force=force)
    if as_json:
        problems = [
            {"problem": group.title, "conclusions": list(map(asdict, conclusions_of(group)))}
            for group in study.groups
        ]
        print_json({"file": str(page) if problems else None, "problems": problems})
    elif study.groups:
        print(page)
    if not study.groups:
        raise typer.Exit(1)
