"""``autotune capture`` and ``autotune step``: a whole model's kernels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from autotune.cli.output import JsonFlag, note, print_json, print_table
from autotune.errors import AutotuneError

if TYPE_CHECKING:
    from autotune.results.step import Step


def capture(
    command: Annotated[
        list[str], typer.Argument(metavar="-- COMMAND...", help="What runs the model.")
    ],
    output: Annotated[Path, typer.Option("--output", "-o", metavar="DIR", help="A new folder.")],
    program: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Only these programs. It may have * and be repeated."),
    ] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Say how much would be stored, and store nothing.")
    ] = False,
    as_json: JsonFlag = False,
) -> None:
    """Run a GT4Py model, and keep its GPU kernels with their arguments. Exits as the model does."""
    from autotune.frontends.gt4py.capture import capture as run

    made = run(command, output, program or (), dry_run, quiet=as_json)
    if not made.kernels and not made.status:
        raise AutotuneError(
            " ".join(["No kernel was captured.", *made.notes]),
            "The command must call a program on GT4Py's DaCe backend for GPUs, in a Python that "
            "reads PYTHONPATH.",
        )
    fixed = [
        f"{k.kernel.name} of {k.program} cannot be varied: {k.reason}."
        for k in made.kernels
        if k.reason
    ]
    for text in (*made.notes, *fixed):
        note(text)
    nbytes = sum({a.content: a.bytes for k in made.kernels for a in k.arrays if a.content}.values())
    programs = sorted({kernel.program for kernel in made.kernels})
    if as_json:
        counts = {"kernels": len(made.kernels), "bytes": nbytes, "exit_code": made.status}
        print_json({"programs": programs, **counts, "notes": [*made.notes, *fixed]})
    else:
        where = "would take" if dry_run else f"are in {output}, and take"
        print(
            f"{len(made.kernels)} kernels of {len(programs)} programs",
            where,
            f"{nbytes / 1e6:,.0f} MB.",
        )
    raise typer.Exit(made.status)


def step(
    sources: Annotated[
        list[Path],
        typer.Argument(
            metavar="DIR|CSV...",
            help="A capture, or a kernel summary from Nsight Systems or rocprofv3.",
        ),
    ],
    as_json: JsonFlag = False,
) -> None:
    """Show where a model's GPU time goes, kernel by kernel, and what tuning saves."""
    from autotune.frontends.gt4py.outcome import steps_of
    from autotune.results.step import read_summary

    found = (steps_of(path) if path.is_dir() else [read_summary(path)] for path in sources)
    show([each for some in found for each in some], as_json)


def show(steps: Sequence[Step], as_json: bool) -> None:
    from autotune.report.step import conclusions, step_table

    if as_json:
        figures = ("total_ms", "saved_ms", "gain", "untimed")
        print_json({"steps": [asdict(s) | {n: getattr(s, n) for n in figures} for s in steps]})
    else:
        print_table(*step_table(steps))
        print("", *conclusions(steps), sep="\n")
