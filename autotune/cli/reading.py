"""The arguments that all commands which read results share."""

from collections.abc import Callable
from functools import partial
from inspect import Signature, signature
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeAlias

import typer

from autotune.cli.output import note
from autotune.errors import AutotuneError
from autotune.results.objective import Direction

if TYPE_CHECKING:
    from autotune.landscape.study import Study


Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Files of results, or folders of them.")
]
Labels = Annotated[
    list[str] | None,
    typer.Option(
        "--label", metavar="FILE=NAME", help="Rename a device. FILE may be a pattern or a label."
    ),
]
ObjectiveOption = Annotated[
    str | None,
    typer.Option("--objective", metavar="NAME", help="Rank by this field, not the file's own."),
]
DirectionOption = Annotated[
    Direction | None, typer.Option("--direction", help="Whether less or more of it is better.")
]
NeighboursOption = Annotated[
    Literal["adjacent", "hamming"],
    typer.Option(
        "--neighbours", help="Move one parameter by one place (adjacent) or to any value (hamming)."
    ),
]
WhereOption = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="EXPR",
        help='Keep the configurations for which this holds: "unroll > 1". May be repeated.',
    ),
]
# What a command decorated with reads_study calls to read its files.
Read: TypeAlias = Callable[[], "Study"]


def pairs(texts: list[str] | None, flag: str) -> dict[str, str]:
    found = {}
    for text in texts or ():
        # Files may have '=' in their names, so the last one parts the two.
        key, _, value = text.rpartition("=")
        if not key or not value.strip():
            raise AutotuneError(f"Cannot read {flag} {text!r}.", f"Write it as {flag} FILE=NAME.")
        if key in found:
            raise AutotuneError(f"{flag} names {key!r} twice.", "Give it once.")
        found[key] = value.strip()
    return found


def read_study(
    files: Files,
    where: WhereOption = None,
    neighbours: NeighboursOption = "adjacent",
    paper: Annotated[
        bool, typer.Option("--paper", help="Stop PageRank early, as the HIP auto-tuning paper did.")
    ] = False,
    resamples: Annotated[
        int, typer.Option(min=0, help="Draws behind the interval on centrality; 0 for none.")
    ] = 200,
    seed: Annotated[int, typer.Option(min=0, help="Seeds resampling and local search.")] = 0,
    label: Labels = None,
    vendor: Annotated[
        list[str] | None, typer.Option(metavar="FILE=VENDOR", help="Set a device's vendor.")
    ] = None,
    objective: ObjectiveOption = None,
    direction: DirectionOption = None,
) -> "Study":
    from autotune.landscape.study import analyze

    study = analyze(
        files,
        where=where,
        neighbours=neighbours,
        paper=paper,
        resamples=resamples,
        seed=seed,
        labels=pairs(label, "--label"),
        vendors=pairs(vendor, "--vendor"),
        objective=objective,
        direction=direction,
    )
    for text in study.notes:
        note(text)
    return study


def reads_study(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the arguments of a study, in place of its own ``read`` parameter."""
    shared = signature(read_study).parameters

    def run(**arguments: Any) -> None:
        read = partial(read_study, **{name: arguments.pop(name) for name in shared})
        command(read=read, **arguments)

    own = [p for p in signature(command).parameters.values() if p.name != "read"]
    merged = [p.replace(kind=p.KEYWORD_ONLY) for p in (*own, *shared.values())]
    run.__name__, run.__doc__ = command.__name__, command.__doc__
    run.__annotations__ = {p.name: p.annotation for p in merged}
    run.__signature__ = Signature(merged)  # type: ignore[attr-defined]
    return run
