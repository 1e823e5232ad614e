"""``autotune plot``: one figure."""

from contextlib import AbstractContextManager
from pathlib import Path
from typing import Annotated

import typer

from autotune.cli import reading
from autotune.cli.output import ForceFlag, JsonFlag, note, print_json
from autotune.errors import AutotuneError, unknown

SizeOption = Annotated[
    str | None, typer.Option("--size", metavar="WxH", help="The figure's inches, such as 3.4x2.5.")
]
TitleOption = Annotated[str | None, typer.Option("--title", help="The title; '' for none.")]
LogOption = Annotated[str, typer.Option("--log", metavar="x|y|xy", help="Logarithmic axes.")]
StyleOption = Annotated[
    list[str] | None, typer.Option("--style", help="A Matplotlib style, or a .mplstyle file.")
]


def inches_of(text: str | None) -> tuple[float, float] | None:
    if text is None:
        return None
    try:
        width, height = map(float, text.lower().split("x"))
    except ValueError:
        raise AutotuneError(f"--size cannot read {text!r}.", "Write it as 3.4x2.5.") from None
    return width, height


def styled(styles: list[str] | None) -> AbstractContextManager[None]:
    """Matplotlib would also fetch an address or import a package of that name; we do not."""
    from matplotlib import style

    known = ["default", *style.available]
    for name in styles or ():
        if name not in known and not Path(name).is_file():
            raise unknown("style", name, known)
    return style.context(
        [name if name in known else Path(name).absolute() for name in styles or ()]
    )


@reading.reads_study
def plot(
    read: reading.Read,
    kind: Annotated[
        str,
        typer.Argument(
            metavar="KIND",
            help="violin, centrality, portability, importance, effects, interactions, failures, "
            "versus, noise, flow, search, roofline or resources.",
        ),
    ],
    output: Annotated[Path, typer.Option("-o", "--output", help="A .png, .svg or .pdf file.")],
    problem: Annotated[
        str | None, typer.Option(help="Draw only the problem with this name or title.")
    ] = None,
    size: SizeOption = None,
    title: TitleOption = None,
    log: LogOption = "",
    style: StyleOption = None,
    as_json: JsonFlag = False,
    force: ForceFlag = False,
) -> None:
    """Draw a figure, with a panel for each problem."""
    from autotune.report import figures

    figures.check_request(kind, output, log, force=force)
    inches, drawn = inches_of(size), []
    with styled(style):
        if (study := read()).groups:
            drawn = figures.plot(
                kind, study, output, problem=problem, size=inches, title=title, log=log, force=force
            )
    for group in figures.groups_named(problem, study) if study.groups else ():
        if group.title not in drawn:
            note(f"{group.title} has no panel: it needs {figures.KINDS[kind].needs}.")
    if as_json:
        print_json({"file": str(output) if drawn else None, "kind": kind, "problems": drawn})
    elif drawn:
        print(output)
    if not drawn:
        raise typer.Exit(1)
